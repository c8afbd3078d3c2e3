"""Files as NumPy and the onnx package write them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import assert_same, load_npz, make_model, pliant, port, save_model

TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def sample(dtype):
    values = np.arange(24).reshape(2, 3, 4) * 5 - (0 if dtype[0] in "u?" else 60)
    return (values / 8 if dtype[0] == "f" else values).astype(dtype)


def run(model, folder, *inputs):
    pliant("run", model, *inputs, "-o", folder / "out.npz", "--device", "reference")
    return load_npz(folder / "out.npz")


def identities(folder):
    nodes = [helper.make_node("Identity", [f"x{dtype}"], [f"y{dtype}"]) for dtype in TYPES]
    inputs, outputs = ([port(f"{side}{dtype}", [2, 3, 4], dtype) for dtype in TYPES] for side in "xy")
    return save_model(make_model(nodes, inputs, outputs), folder / "model.onnx")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("byte_order", ["<", ">"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_in_any_layout(tmp_path, order, byte_order, save):
    save(tmp_path / "in.npz", **{f"x{dtype}": sample(dtype).astype(byte_order + dtype, order) for dtype in TYPES})
    outputs = run(identities(tmp_path), tmp_path, tmp_path / "in.npz")
    assert_same(outputs, {f"y{dtype}": sample(dtype) for dtype in TYPES}, tolerance=0)


@pytest.mark.parametrize("storage", ["raw", "typed", "constant", "one external file", "an external file each"])
def test_weights_however_they_are_stored(tmp_path, storage):
    nodes = [helper.make_node("Identity", [f"w{dtype}"], [f"y{dtype}"]) for dtype in TYPES]
    model = make_model(nodes, [port("x", [1])], [port(f"y{dtype}", None, dtype) for dtype in TYPES])
    for dtype in TYPES:
        weight = numpy_helper.from_array(sample(dtype), f"w{dtype}")
        if storage == "typed":
            weight = helper.make_tensor(weight.name, weight.data_type, weight.dims, sample(dtype))
        if storage == "constant":
            model.graph.node.append(helper.make_node("Constant", [], [weight.name], value=weight))
        else:
            model.graph.initializer.append(weight)
    external = {"save_as_external_data": "external" in storage, "all_tensors_to_one_file": "one" in storage}
    onnx.save(model, tmp_path / "model.onnx", size_threshold=0, **external)
    np.save(tmp_path / "x.npy", np.zeros(1, np.float32))
    outputs = run(tmp_path / "model.onnx", tmp_path, "--input", f"x={tmp_path / 'x.npy'}")
    assert_same(outputs, {f"y{dtype}": sample(dtype) for dtype in TYPES}, tolerance=0)
