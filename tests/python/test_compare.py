"""The compare command."""

import numpy as np
import pytest
from onnx import helper

from harness import TINY_DETECTOR, make_model, pliant, pliant_json, port, save_model

WIDTH = 16
HALF = ["--device", "reference", "--precision", "fp16"]


def chain(path, scales):
    """Products with a Relu after each. The scale of a layer multiplies its weights."""
    random = np.random.default_rng(0)
    nodes, weights, x = [], {}, "x"
    for i, scale in enumerate(scales):
        weights[f"w{i}"] = random.random((WIDTH, WIDTH), np.float32) * np.float32(scale * 2 / WIDTH)
        nodes.append(helper.make_node("MatMul", [x, f"w{i}"], [f"p{i}"], f"product{i}"))
        nodes.append(helper.make_node("Relu", [f"p{i}"], [x := f"r{i}"], f"relu{i}"))
    return save_model(make_model(nodes, [port("x", [4, WIDTH])], [port(x, None)], weights), path)


@pytest.mark.parametrize(("precision", "least"), [("fp32", 0), ("fp16", 1e-5)])
def test_a_sound_model_agrees(device, precision, least):
    against = "cpu" if device == "reference" else "reference"
    options = ["--shape", "1x3x32x64", "--device", device, "--precision", precision, "--against", against]
    result = pliant_json("compare", TINY_DETECTOR, *options)
    assert (result["ok"], result["first"]) == (True, None)
    assert least <= result["outputs"]["scores"]["error"] <= result["tolerance"]


@pytest.mark.parametrize("layer", [1, 2, 5])
def test_the_layer_that_overflows_is_named(tmp_path, layer):
    scales = [1.0] * 8
    scales[layer - 1 : layer + 2] = [1000, 1000, 0.001]
    model = chain(tmp_path / "m.onnx", scales)
    first = pliant_json("compare", model, *HALF, status=1)["first"]
    assert first["node"] in (f"product{layer}", f"relu{layer}")
    assert "infinite" in first["fault"]
    assert "--precision fp32" in pliant("compare", model, *HALF, status=1).stdout
    pliant("compare", model, "--device", "cpu")


def test_a_nan_on_both_sides_fails_and_is_traced(tmp_path):
    steps = [("Neg", "x", "a"), ("Exp", "x", "b"), ("Sqrt", "a", "c"), ("Tanh", "c", "d")]
    nodes = [helper.make_node(op, [source], [result], op.lower()) for op, source, result in steps]
    nodes.append(helper.make_node("Add", ["b", "d"], ["y"], "add"))
    model = save_model(make_model(nodes, [port("x", ["n"])], [port("y", None)]), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.array([-1, 4, -9], np.float32))
    result = pliant_json("compare", model, "--input", tmp_path / "x.npy", "--device", "cpu", status=1)
    assert (result["first"]["node"], result["first"]["op"]) == ("sqrt", "Sqrt")
    assert result["first"]["fault"].startswith("NaN in 1 of 3")


def test_the_tolerance_decides(tmp_path):
    model = chain(tmp_path / "m.onnx", [1] * 3)
    [output] = pliant_json("compare", model, *HALF)["outputs"].values()
    pliant("compare", model, *HALF, "--tolerance", output["error"] * 1.01)
    assert "DIFFERS" in pliant("compare", model, *HALF, "--tolerance", output["error"] * 0.99, status=1).stdout


def test_wrong_calls():
    assert "/neck/Concat" in pliant("compare", TINY_DETECTOR, "--shape", "1x3x64x72", status=1).stderr
    same = ["--shape", "1x3x32x32", "--device", "reference"]
    assert "both sides" in pliant("compare", TINY_DETECTOR, *same, status=2).stderr
