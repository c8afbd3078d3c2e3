"""NonMaxSuppression, NonZero, Compress and Unique against ONNX Runtime, and every routine on empty tensors."""

import numpy as np
import pytest
from onnx import helper

import library
from harness import assert_same, make_model, onnxruntime_outputs, port, run_sets, save_model


def node_model(name, inputs, output_types, weights=None, opset=18, **attributes):
    """One node, whose inputs have only free axes."""
    outputs = [port(f"y{number}", None, dtype) for number, dtype in enumerate(output_types)]
    ports = [port(key, [f"{key}{k}" for k in range(value.ndim)], value.dtype) for key, value in inputs.items()]
    node = helper.make_node(name, [*inputs, *(weights or {})], [output.name for output in outputs], **attributes)
    return make_model([node], ports, outputs, weights, opset)


def run(model, sets, device, folder):
    return library.run(save_model(model, folder / "model.onnx"), sets, device)


def check(model, sets, device, folder):
    wanted = onnxruntime_outputs(model, sets)
    for actual, expected in zip(run(model, sets, device, folder), wanted, strict=True):
        assert_same(actual, expected, 0)
    return wanted


def detections(random, images, classes, count, field=600):
    starts = random.uniform(0, field, (images, count, 2))
    boxes = np.concatenate([starts, starts + random.uniform(-10, 80, starts.shape)], -1)
    scores = random.integers(0, 4096, (images, classes, count)) / 4096
    return {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32)}


def limits(most, iou, least=None):
    return {"most": np.int64([most]), "iou": np.float32([iou])} | ({"least": np.float32([least])} if least else {})


@pytest.mark.parametrize(
    ("sizes", "weights", "is_centred"),
    [
        ([(1, 1, 5000), (2, 3, 700), (1, 1, 1), (1, 1, 33), (1, 1, 17000, 300)], limits(2**63 - 1, 0.4), 0),
        ([(1, 80, 22743), (2, 20, 513)], limits(200, 0.45, 0.99), 0),
        ([(2, 20, 1700, 200), (1, 2, 9000), (1, 2, 5)], limits(600, 0.3, 0.1), 0),
        ([(2, 2, 400)], limits(50, 0.5), 1),
        ([(1, 2, 50)], limits(9, 0.5, 2), 0),
        ([(1, 2, 50)], {}, 0),
    ],
)
def test_suppression(sizes, weights, is_centred, device, tmp_path):
    random = np.random.default_rng(0)
    sets = [detections(random, *size) for size in sizes]
    model = node_model("NonMaxSuppression", sets[0], [np.int64], weights, center_point_box=is_centred)
    check(model, sets * 2, device, tmp_path)


def test_a_chain_in_which_each_box_saves_the_next_but_one(device, tmp_path):
    steps = np.arange(1300, dtype=np.float32)
    boxes = np.stack([steps * 0, steps, steps * 0 + 1, steps + 3], -1)
    inputs = {"boxes": boxes[None], "scores": -steps[None, None]}
    wanted = check(node_model("NonMaxSuppression", inputs, [np.int64], limits(9999, 0.4)), [inputs], device, tmp_path)
    assert wanted[0]["y0"][:, 2].tolist() == list(range(0, 1300, 2))


@pytest.mark.parametrize("dtype", [np.float32, np.bool_, np.int64])
def test_non_zero(dtype, device, tmp_path):
    random = np.random.default_rng(0)
    shares = {(2, 3, 5): 0.5, (3, 170, 301): 0.1, (1, 1, 9): 0, (4, 1, 2): 1, (2, 0, 3): 1}
    sets = [{"x": (random.random(shape) < share).astype(dtype)} for shape, share in shares.items()]
    check(node_model("NonZero", sets[0], [np.int64]), sets, device, tmp_path)


@pytest.mark.parametrize("attributes", [{}, {"axis": 1}, {"axis": -3}])
def test_compress(attributes, device, tmp_path):
    random = np.random.default_rng(0)
    sets = [
        {"x": random.integers(0, 99, shape), "keep": random.random(count) < share}
        for shape, count, share in [((6, 7, 2), 5, 0.6), ((300, 300, 1), 300, 0.3), ((4, 4, 4), 4, 0)]
    ]
    check(node_model("Compress", sets[0], [np.int64], **attributes), sets, device, tmp_path)


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(("dtype", "attributes"), [(np.float32, {}), (np.int64, {"axis": 0}), (np.int8, {"axis": -2})])
def test_unique(dtype, attributes, is_sorted, device, tmp_path):
    random = np.random.default_rng(0)
    shapes = [(40, 2, 1), (1, 90, 3), (2500, 5, 1), (1, 1, 1)]
    sets = [{"x": random.integers(-1, 2, shape).astype(dtype)} for shape in shapes]
    model = node_model("Unique", sets[0], [dtype, *[np.int64] * 3], sorted=is_sorted, **attributes)
    check(model, sets, device, tmp_path)


def test_top_k_orders_nan_and_unsigned_numbers(device, tmp_path):
    for values, order in [
        (np.float32([1, np.nan, np.inf, -np.nan, -np.inf]), [1, 3, 2, 0, 4]),
        (np.uint64([1, 2**63 + 1, 0, 2**64 - 1, 2**63 - 1]), [3, 1, 4, 0, 2]),
    ]:
        model = node_model("TopK", {"x": values}, [values.dtype, np.int64], {"k": [5]})
        assert_same(run(model, [{"x": values}], device, tmp_path)[0], {"y0": values[order], "y1": np.int64(order)})


def test_a_scatter_out_of_range_is_refused(device, tmp_path):
    inputs = {"x": ones(4), "places": np.int64([1, 4]), "updates": ones(2)}
    path = save_model(node_model("ScatterElements", inputs, [np.float32], reduction="add"), tmp_path / "model.onnx")
    done, _ = run_sets(path, [inputs], tmp_path, "--device", device, status=2)
    assert "the index 4 is out of range" in done.stderr


@pytest.mark.parametrize("length", [-1, 6])
def test_a_sequence_length_out_of_range_is_refused(length, device, tmp_path):
    inputs = {"x": ones(5, 1, 3), "w": ones(1, 2, 3), "r": ones(1, 2, 2), "b": ones(1, 4), "n": np.int32([length])}
    with pytest.raises(library.PliantError, match=f"{length} is out of range"):
        run(node_model("RNN", inputs, [np.float32]), [inputs], device, tmp_path)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def numbers(*shape):
    return ones(*shape, dtype=np.int64)


@pytest.mark.parametrize(
    ("name", "inputs", "weights", "wanted", "attributes"),
    [
        ("TopK", [ones(0, 9)], {"k": [2]}, [ones(0, 2), numbers(0, 2)], {}),
        ("TopK", [ones(3, 0)], {"k": [0]}, [ones(3, 0), numbers(3, 0)], {}),
        ("CumSum", [ones(0, 99)], {"axis": 1}, [ones(0, 99)], {}),
        ("CumSum", [ones(3, 0)], {"axis": 1}, [ones(3, 0)], {}),
        ("NonMaxSuppression", [ones(1, 0, 4), ones(1, 2, 0)], limits(5, 0.5), [numbers(0, 3)], {}),
        ("NonMaxSuppression", [ones(0, 7, 4), ones(0, 2, 7)], limits(5, 0.5), [numbers(0, 3)], {}),
        ("Unique", [ones(0, 2)], {}, [ones(0), numbers(0), numbers(0), numbers(0)], {}),
        ("Compress", [ones(0, 2), ones(0, dtype=bool)], {}, [ones(0, 2)], {"axis": 0}),
        ("ScatterND", [ones(3, 2), numbers(0, 1), ones(0, 2)], {}, [ones(3, 2)], {"reduction": "add"}),
        ("ScatterElements", [ones(0), numbers(0), ones(0)], {}, [ones(0)], {}),
        ("Det", [ones(2, 0, 0)], {}, [ones(2)], {}),
        ("GRU", [ones(0, 2, 3)], {"w": ones(1, 6, 3), "r": ones(1, 6, 2)}, [ones(0, 1, 2, 2), 0 * ones(1, 2, 2)], {}),
        ("LSTM", [ones(5, 0, 3)], {"w": ones(1, 8, 3), "r": ones(1, 8, 2)}, [ones(5, 1, 0, 2)], {}),
    ],
)
def test_empty(name, inputs, weights, wanted, attributes, device, tmp_path):
    named = {f"x{number}_": value for number, value in enumerate(inputs)}
    model = node_model(name, named, [value.dtype for value in wanted], weights, **attributes)
    assert_same(run(model, [named], device, tmp_path)[0], {f"y{number}": value for number, value in enumerate(wanted)})
