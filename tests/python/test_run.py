"""`pliant run` and `pliant bench`: their results, and their messages and exit statuses for what goes wrong."""

import json
import resource

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from harness import (
    TINY_DETECTOR,
    assert_same,
    load_npz,
    make_model,
    onnxruntime_outputs,
    pliant,
    pliant_json,
    port,
    run_sets,
    save_model,
)


def images(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", images(1, 3, 64, 32))


@pytest.fixture
def adder():
    """Its inputs' names hold the characters that options use."""
    inputs = [port("a=b", ["n"]), port("c:0", ["n"])]
    return save_model(
        make_model([make_node("Add", ["a=b", "c:0"], ["sum/0"])], inputs, [port("sum/0", None)]), "m.onnx"
    )


def test_one_engine_runs_several_shapes(device, tmp_path):
    sets = [{"images": images(*shape)} for shape in [(1, 3, 64, 32), (2, 3, 57, 96), (1, 3, 25, 25)]]
    _, outputs = run_sets(TINY_DETECTOR, sets, tmp_path, "--device", device, "--precision", "fp32")
    for got, wanted in zip(outputs, onnxruntime_outputs(onnx.load(TINY_DETECTOR), sets), strict=True):
        assert_same(got, wanted)


def test_fp16_keeps_the_declared_types(device):
    pliant("run", TINY_DETECTOR, "--input", "x.npy", "-o", "y.npz", "--device", device, "--precision", "fp16")
    (wanted,) = onnxruntime_outputs(onnx.load(TINY_DETECTOR), [{"images": np.load("x.npy")}])
    assert_same(load_npz("y.npz"), wanted, tolerance=1e-2)


def test_outputs_are_listed():
    words = ["run", TINY_DETECTOR, "--input", "images=x.npy", "-o", "y.npz"]
    assert pliant(*words).stdout == "  scores  float32 1x4x8x4\nwrote y.npz\n"
    assert pliant_json(*words) == {"file": "y.npz", "outputs": {"scores": {"type": "float32", "shape": [1, 4, 8, 4]}}}


def test_names_and_paths_may_hold_an_equals_sign(adder):
    np.save("lr=0.1.npy", np.float32([1, 2]))
    pliant("run", adder, "--input", "a=b=lr=0.1.npy", "--value", "c:0=10,-0.5", "-o", "y.npz")
    assert load_npz("y.npz")["sum/0"].tolist() == [11, 1.5]


def test_one_of_several_inputs_must_be_named(adder):
    assert "say which input" in pliant("run", adder, "--input", "x.npy", status=2).stderr


def test_missing_input(adder):
    assert "'c:0'" in pliant("run", adder, "--value", "a=b=1,2", status=2).stderr


def test_inputs_are_never_overwritten():
    np.savez("set.npz", images=np.load("x.npy"))
    assert "overwrite" in pliant("run", TINY_DETECTOR, "set.npz", "-o", ".", status=2).stderr
    assert list(load_npz("set.npz")) == ["images"]


@pytest.mark.parametrize("words", [["run", "--input", "x.npy"], ["profile", "--for", "trtexec"]])
def test_the_model_is_never_overwritten(words, tmp_path):
    model = tmp_path / "copy.onnx"
    model.write_bytes(TINY_DETECTOR.read_bytes())
    assert "overwrite the model" in pliant(words[0], model, *words[1:], "-o", "./copy.onnx", status=2).stderr
    assert model.read_bytes() == TINY_DETECTOR.read_bytes()


def test_a_weight_is_not_taken_for_an_input(tmp_path):
    ones = np.ones(3, np.float32)
    model = make_model(
        [make_node("Add", ["x", "w"], ["y"])], [port("x", [3]), port("w", [3])], [port("y", [3])], {"w": ones}
    )
    done, _ = run_sets(save_model(model, tmp_path / "m.onnx"), [{"x": ones, "w": ones}], tmp_path, status=2)
    assert "'w' is a weight" in done.stderr


def test_values_that_set_a_shape_are_never_rounded(tmp_path):
    ports = [port(name, [], np.int64) for name in ("start", "end")]
    nodes = [make_node("Range", ["start", "end", "one"], ["y"])]
    model = save_model(make_model(nodes, ports, [port("y", None, np.int64)], {"one": np.int64(1)}), tmp_path / "m.onnx")
    _, [got] = run_sets(model, [{"start": np.int64(2**53 - 2), "end": np.int64(2**53)}], tmp_path)
    assert got["y"].tolist() == [2**53 - 2, 2**53 - 1]
    done, _ = run_sets(model, [{"start": np.int64(2**60), "end": np.int64(2**60 + 7)}], tmp_path, status=2)
    assert f"'end' holds {2**60 + 7}" in done.stderr


def test_run_and_bench_refuse_in_the_words_of_check():
    np.save("x.npy", images(1, 3, 608, 456))
    refusal = pliant("run", TINY_DETECTOR, "--input", "x.npy", "-o", "y.npz", status=1).stderr
    for fact in ("/neck/Concat", "30", "29", "448", "473"):
        assert fact in refusal
    assert pliant("bench", TINY_DETECTOR, "--shape", "1x3x608x456", status=1).stderr == refusal
    checked = pliant("check", TINY_DETECTOR, "--shape", "1x3x608x456", status=1)
    assert refusal.removeprefix("error: ") in checked.stdout + checked.stderr


@pytest.mark.parametrize("kept", [0, 1, 100, 3000, -1])
def test_truncated_model(kept, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(TINY_DETECTOR.read_bytes()[:kept])
    message = pliant("run", "cut.onnx", "--input", "x.npy", status=2).stderr
    assert "cut.onnx" in message
    assert ("empty" if kept == 0 else "truncated") in message


def test_truncated_array(tmp_path):
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-4])
    message = pliant("run", TINY_DETECTOR, "--input", "cut.npy", status=2).stderr
    assert "cut.npy" in message
    assert "truncated" in message


@pytest.mark.parametrize("words", [["absent.onnx", "--input", "x.npy"], [TINY_DETECTOR, "--input", "absent.npy"]])
def test_missing_file(words):
    assert "absent." in pliant("run", *words, status=2).stderr


def test_missing_weight():
    model = onnx.load(TINY_DETECTOR)
    name = model.graph.initializer.pop().name
    assert f"'{name}'" in pliant("run", save_model(model, "m.onnx"), "--input", "x.npy", status=2).stderr


def test_missing_file_of_weights(tmp_path):
    onnx.save(onnx.load(TINY_DETECTOR), "m.onnx", save_as_external_data=True, location="m.data", size_threshold=100)
    pliant("run", "m.onnx", "--input", "x.npy")
    (tmp_path / "m.data").unlink()
    assert "m.data" in pliant("run", "m.onnx", "--input", "x.npy", status=2).stderr


def test_wrong_input_name():
    np.savez("set.npz", image=np.load("x.npy"))
    for words in (["--input", "image=x.npy"], ["set.npz"]):
        message = pliant("run", TINY_DETECTOR, *words, status=2).stderr
        assert "'image'" in message
        assert "'images'" in message


@pytest.mark.parametrize("dtype", ["float64", "uint8"])
def test_wrong_input_type(dtype):
    np.save("x.npy", np.ones((1, 3, 64, 32), dtype))
    message = pliant("run", TINY_DETECTOR, "--input", "x.npy", status=2).stderr
    for fact in ("'images'", dtype, "float32"):
        assert fact in message


def test_wrong_input_rank():
    np.save("x.npy", images(3, 64, 32))
    message = pliant("run", TINY_DETECTOR, "--input", "x.npy", status=1).stderr
    for fact in ("'images'", "3x64x32", "4 axes"):
        assert fact in message


def test_missing_gpu():
    done = pliant(
        "run", TINY_DETECTOR, "--input", "x.npy", "--device", "cuda", status=3, env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert any(cause in done.stderr for cause in ("GPU", "driver", "CUDA"))
    assert done.stdout == ""


def test_unsupported_operators_are_listed_at_once():
    nodes = [
        make_node("StringNormalizer", ["x"], ["a"]),
        make_node("Relu", ["a"], ["b"]),
        make_node("BlackmanWindow", ["b"], ["c"]),
        make_node("Swizzle", ["c"], ["y"], domain="com.example"),
    ]
    model = save_model(make_model(nodes, [port("x", [1, 3, "h", "w"])], [port("y", None)]), "m.onnx")
    message = pliant("run", model, "--input", "x.npy", status=2).stderr
    for op in ("StringNormalizer", "BlackmanWindow", "Swizzle"):
        assert op in message
    assert "Relu" not in message


def test_unwritable_output():
    assert "absent/y.npz" in pliant("run", TINY_DETECTOR, "--input", "x.npy", "-o", "absent/y.npz", status=2).stderr


def test_running_out_of_memory_is_not_a_signal():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))

    words = ["bench", TINY_DETECTOR, "--shape", "64x3x4096x4096", "--device", "cpu", "--threads", "1"]
    assert "memory" in pliant(*words, status=3, preexec_fn=limit_memory).stderr


def test_bench_json(device):
    result = pliant_json("bench", TINY_DETECTOR, "--shape", "2x3x64x32", "--device", device, "--runs", "7")
    assert result["device"].startswith(device)
    assert result["precision"] == ("fp16" if device == "cuda" else "fp32")
    assert result["runs"] == 7
    assert result["p99_ms"] >= result["median_ms"] > 0
    assert min(result["build_ms"], result["first_ms"]) > 0
    assert result["peak_bytes"] >= 2 * 3 * 64 * 32 * 4
    assert result["kernels"] >= 6


def test_bench_shows_steps_and_plan(device):
    words = ["bench", TINY_DETECTOR, "--input", "x.npy", "--device", device, "--runs", "1", "--steps", "--plan"]
    result = json.loads(pliant(*words, "--json").stdout)
    assert "/head/Conv" in [step["node"] for step in result["steps"]]
    assert result["plan"] in pliant(*words).stdout


def test_bench_needs_no_shape_for_a_fixed_input():
    model = make_model([make_node("Relu", ["x"], ["y"])], [port("x", [2, 5])], [port("y", None)])
    assert pliant_json("bench", save_model(model, "m.onnx"), "--runs", "1")["shapes"] == {"x": [2, 5]}


@pytest.mark.parametrize(("value", "message"), [("1,2,3", "3 values, but its shape 2 holds 2"), ("1.5,2", "int64")])
def test_values_must_fit_their_input(value, message):
    model = make_model([make_node("Neg", ["x"], ["y"])], [port("x", [2], np.int64)], [port("y", None, np.int64)])
    assert message in pliant("run", save_model(model, "m.onnx"), "--value", value, status=2).stderr


def test_bench_takes_the_values_that_set_a_shape(device):
    inputs = [port("x", [1, 1]), port("size", [2], np.int64)]
    model = save_model(make_model([make_node("Expand", ["x", "size"], ["y"])], inputs, [port("y", None)]), "m.onnx")
    np.save("size.npy", np.array([48, 64]))
    for given in (["--value", "size=48,64"], ["--input", "size=size.npy"]):
        result = pliant_json("bench", model, *given, "--device", device, "--runs", "1", "--steps", "--plan")
        assert "48x64" in result["steps"][-1]["description"]
    assert "'size'" in pliant("bench", model, status=2).stderr
