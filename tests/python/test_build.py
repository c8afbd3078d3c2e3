"""The build command, and engine files in the other commands."""

import resource

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image

from harness import (
    ROOT,
    TINY_DETECTOR,
    assert_same,
    make_model,
    onnxruntime_outputs,
    pliant,
    pliant_json,
    port,
    run_sets,
    save_model,
)
from tiny_sam import save_checkpoint


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_an_engine_runs_on_every_device(folder, device):
    built = pliant_json("build", TINY_DETECTOR, "-o", "tiny.pliant")
    assert built["bytes"] == (folder / "tiny.pliant").stat().st_size
    random = np.random.default_rng(0)
    sets = [{"images": random.random(shape, np.float32)} for shape in [(1, 3, 32, 64), (2, 3, 57, 32)]]
    _, outputs = run_sets("tiny.pliant", sets, folder, "--device", device, "--precision", "fp32")
    for got, wanted in zip(outputs, onnxruntime_outputs(onnx.load(TINY_DETECTOR), sets), strict=True):
        assert_same(got, wanted)


@pytest.mark.parametrize("case", ["if_from_squeeze", "dim_names_are_formulas", "output_size_from_values"])
def test_an_engine_has_its_models_contract(case):
    model = ROOT / "tests" / "cases" / f"{case}.onnx"
    pliant("build", model, "-o", "case.pliant")
    assert pliant_json("inspect", "case.pliant") == pliant_json("inspect", model)


def test_the_same_model_gives_the_same_bytes(folder):
    onnx.save(onnx.load(TINY_DETECTOR), "other.onnx", save_as_external_data=True, size_threshold=100)
    for source, name in [(TINY_DETECTOR, "a.pliant"), ("other.onnx", "b.pliant"), ("a.pliant", "c.pliant")]:
        pliant("build", source, "-o", name)
    assert len({path.read_bytes() for path in folder.glob("*.pliant")}) == 1


def test_segment_takes_an_engine(folder):
    save_checkpoint(folder / "sam")
    assert "'encoder', 'decoder' and 'refiner'" in pliant("build", "sam", "-o", "sam.pliant").stdout
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)).save("a.png")
    words = ["segment", "a.png", "--boxes", "12,21,59,43", "--device", "reference", "--model"]
    assert pliant_json(*words, "sam.pliant") == pliant_json(*words, "sam")


@pytest.mark.parametrize("op", ["NoSuchOperator", "StringNormalizer"])
def test_a_model_that_cannot_run_is_refused(folder, op):
    model = make_model([helper.make_node(op, ["x"], ["y"])], [port("x", ["n"])], [port("y", None, np.int64)])
    assert op in pliant("build", save_model(model, "m.onnx"), "-o", "m.pliant", status=2).stderr
    assert not (folder / "m.pliant").exists()


def test_a_failed_write_leaves_the_old_file(folder):
    (folder / "tiny.pliant").write_text("old")
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))}
    assert "cannot write" in pliant("build", TINY_DETECTOR, "-o", "tiny.pliant", status=2, **limit).stderr
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"tiny.pliant": "old"}


def test_wrong_calls(folder):
    assert "only for --tune" in pliant("build", TINY_DETECTOR, "-o", "a", "--shape", "1x3x32x32", status=2).stderr
    (folder / "m.onnx").write_bytes(TINY_DETECTOR.read_bytes())
    assert "overwrite" in pliant("build", "m.onnx", "-o", "./m.onnx", status=2).stderr


def test_tuning_leaves_the_file_as_it_is(folder, device):
    tune = ["build", TINY_DETECTOR, "-o", "tuned.pliant", "--tune", "--device", device]
    assert "--shape" in pliant(*tune, status=2).stderr
    assert "/neck/Concat" in pliant(*tune, "--shape", "1x3x64x72", status=1).stderr
    assert not (folder / "tuned.pliant").exists()
    said = pliant(*tune, "--shape", "1x3x64x64").stdout
    assert ("tuned " if device == "cuda" else "nothing to tune") in said
    pliant("build", TINY_DETECTOR, "-o", "plain.pliant")
    assert (folder / "tuned.pliant").read_bytes() == (folder / "plain.pliant").read_bytes()
