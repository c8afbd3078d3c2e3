"""The real Polygraphy with pliant's runner, and its files in `pliant run`."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from polygraphy.comparator import IterationResult, RunResults
from polygraphy.json import load_json, save_json

import harness
from harness import ROOT, TINY_DETECTOR, assert_same, load_npz, make_model, pliant, port, save_model

# Their bytes leave each remainder by three, which base64 pads in three ways.
FEEDS = [{'é"x': np.arange(count, dtype=np.float32) - 1, "step": np.array(count)} for count in (3, 4, 5)]


def results_of(feed):
    return {"relu": feed['é"x'].clip(0), "negated": np.array(-feed["step"])}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = [make_node("Relu", ['é"x'], ["relu"]), make_node("Neg", ["step"], ["negated"])]
    inputs = [port('é"x', ["n"]), port("step", [], np.int64)]
    save_model(make_model(nodes, inputs, [port("relu", ["n"]), port("negated", [], np.int64)]), "m.onnx")
    save_json(FEEDS, "inputs.json")


@pytest.fixture
def installed(tmp_path):
    return harness.installed_package(tmp_path)


def save_results(path, iterations):
    RunResults([("other", [IterationResult(outputs, 0.1, "other") for outputs in iterations])]).save(path)


def polygraphy_run(env, *words):
    done = subprocess.run(["polygraphy", "run", *words], env=env, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def test_the_example_passes_each_comparison(installed):
    printed = subprocess.check_output([ROOT / "examples" / "polygraphy_compare.sh"], env=installed, text=True)
    assert "pliant-runner" in printed
    assert printed.count("the outputs match the saved ones") == 2
    assert printed.count("PASSED | Runtime") == 3


def test_the_runner_sees_marked_outputs_and_its_own_options(installed):
    words = [TINY_DETECTOR, "--pliant", "--onnxrt", "--input-shapes", "images:[2,3,32,64]"]
    status, printed = polygraphy_run(installed, *words, "--onnx-outputs", "mark", "all", "--save-outputs", "all.json")
    assert status == 0, printed
    ours, theirs = (iterations[0] for iterations in RunResults.load("all.json").values())
    assert list(ours.keys()) == list(theirs.keys())
    assert len(ours) > 10

    status, printed = polygraphy_run(installed, *words, "--pliant-precision", "bf16", "--pliant-device", "reference")
    assert (status, "Difference exceeds tolerance" in printed) == (1, True)


def test_with_no_shapes_the_runner_offers_ones_that_the_model_takes(installed):
    status, printed = polygraphy_run(installed, TINY_DETECTOR, "--pliant", "--onnxrt")
    assert (status, "Pass Rate: 100.00%" in printed) == (0, True), printed


def test_the_runner_explains_a_refused_shape(installed):
    status, printed = polygraphy_run(installed, TINY_DETECTOR, "--pliant", "--input-shapes", "images:[1,3,608,456]")
    assert (status, "nearest that work: 448, 473" in printed, "Traceback" in printed) == (1, True, False)


@pytest.mark.parametrize("words", [["inputs.json", "-o"], ["--load-inputs", "inputs.json", "--save-outputs"]])
def test_polygraphy_reads_the_outputs_and_inputs_that_run_writes(words):
    pliant("run", "m.onnx", *words, "outputs.json", "--save-inputs", "again.json")
    ((runner, iterations),) = RunResults.load("outputs.json").items()
    assert runner == "pliant"
    for feed, again, got in zip(FEEDS, load_json("again.json"), iterations, strict=True):
        assert_same(again, feed)
        assert_same(dict(got.items()), results_of(feed))
        assert list(got.keys()) == ["relu", "negated"]
        assert got.runtime > 0


def test_a_folder_of_iterations_as_windows_saves_them():
    Path("feeds").mkdir()
    for index, feed in enumerate(FEEDS):
        save_json(feed, "one.json")
        text = "\ufeff" + Path("one.json").read_text().replace("\n", "\r\n")
        Path(f"feeds/{index:010}.json").write_bytes(text.encode(["utf-8", "utf-16-le"][index % 2]))
    pliant("run", "m.onnx", "--load-inputs", "feeds/", "-o", "results")
    for index, feed in enumerate(FEEDS):
        assert_same(load_npz(f"results/feeds_{index}.npz"), results_of(feed))


@pytest.mark.parametrize(
    ("relu", "words", "mismatches"),
    [
        ([0, 0, 1.000005], [], []),
        ([0, 0.01, 1.5], [], ["'relu' differs in 2 of 3 elements, by up to 0.5"]),
        ([0, 0.01, 1.5], ["--atol", "0.02"], ["'relu' differs in 1 of 3 elements, by up to 0.5"]),
        ([0, 0.01, 1.5], ["--atol", "0.02", "--rtol", "0.4"], []),
        ([0, np.nan, 1], ["--atol", "9"], ["'relu' differs in 1 of 3 elements, by up to nan"]),
        ([0, np.inf, 1], [], ["'relu' differs in 1 of 3 elements, by up to inf"]),
        ([0, 0], [], ["'relu' is 3, and the saved one 2"]),
    ],
)
def test_saved_outputs_are_compared(relu, words, mismatches):
    save_results("saved.json", [results_of(FEEDS[0]) | {"relu": np.float32(relu)}, *map(results_of, FEEDS[1:])])
    done = pliant(
        "run", "m.onnx", "inputs.json", "--load-outputs", "saved.json", *words, "--json", status=len(mismatches)
    )
    assert [json.loads(line)["mismatches"] for line in done.stdout.splitlines()] == [mismatches, [], []]


def test_outputs_of_another_model_do_not_pass():
    save_results("saved.json", [{"logits": np.zeros(1)}] * 3)
    done = pliant("run", "m.onnx", "inputs.json", "--load-outputs", "saved.json", status=1)
    assert "none of the model's outputs" in done.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"step": {"array": "k05VTV', "is damaged, or is not JSON"),
        ("", "empty"),
        ("[]", "holds no iteration"),
        ("[3]", "must hold arrays by name"),
        ('{"step": [1, 2]}', "'step' in bad.json is not an array as Polygraphy saves it"),
        ('{"step": {"array": "k0 5V!"}}', "is not base64"),
        ('{"step": {"array": "k05VTVBZ"}}', "cannot read 'step' in bad.json"),
        ('{"step": {"tensor": "AAAA", "polygraphy_class": "Tensor"}}', "is a PyTorch tensor"),
        ('{"lst": [], "polygraphy_class": "RunResults"}', "give it to --load-outputs"),
        pytest.param("[" * 100_000 + "]" * 100_000, "must hold arrays by name", id="deep"),
    ],
)
def test_inputs_that_are_refused(text, message):
    Path("bad.json").write_text(text)
    assert message in pliant("run", "m.onnx", "bad.json", "-o", "outputs.json", status=2).stderr
    assert not Path("outputs.json").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "./inputs.json"], "would be overwritten"),
        (["--save-inputs", "a.json", "--save-outputs", "a.json"], "both be written to a.json"),
        (["--load-outputs", "inputs.json"], "does not hold a runner's results"),
        (["--load-outputs", "short.json"], "the outputs of 2 runs, not of 3"),
        (["--atol", "1"], "only for --load-outputs"),
    ],
)
def test_calls_that_are_refused(words, message):
    save_results("short.json", map(results_of, FEEDS[:2]))
    before = Path("inputs.json").read_bytes()
    assert message in pliant("run", "m.onnx", "inputs.json", *words, status=2).stderr
    assert Path("inputs.json").read_bytes() == before
