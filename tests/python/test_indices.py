"""Every operator that takes a position from its data, at both ends of the range and beyond them."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from onnx import helper

import library
from harness import assert_same, make_model, onnxruntime_outputs, port, save_model
from serving import normal, parsed

FAR = [2**31, 2**32 + 1, 2**63 - 1, -(2**32), -(2**63)]
BINS = {"output_height": 2, "output_width": 2}
BOX = np.float32([[0, 0, 3, 3]])


def single(name, inputs, attributes, constant=None):
    """One node, and what it is fed. A name that starts with _ stands for an absent input."""
    domain, _, name = name.rpartition("::")
    names = ["" if key.startswith("_") else key for key in inputs]
    node = helper.make_node(name, names, ["y"], name="culprit", domain=domain, **attributes)
    fed = {key: array for key, array in inputs.items() if key in names and key != constant}
    ports = [port(key, list(array.shape), array.dtype) for key, array in fed.items()]
    opset = 17 if name == "RoiAlign" else 24  # ONNX Runtime has no later RoiAlign
    model = make_model([node], ports, [port("y", None)], {constant: inputs[constant]} if constant else {}, opset)
    if domain:
        model.opset_import.append(helper.make_opsetid(domain, 1))
    return model, fed


@dataclass
class Case:
    """The index is the last element of the input `at`, or the first where that holds reals."""

    name: str
    least: int
    most: int
    inputs: dict
    attributes: dict = field(default_factory=dict)

    def with_index(self, index):
        at = self.inputs["at"].copy()
        at.flat[0 if at.dtype.kind == "f" else -1] = index
        return self.inputs | {"at": at}

    def wrong_indices(self):
        narrow = self.inputs["at"].dtype == np.int32
        return [self.least - 1, self.most + 1, *([2**31 - 1, -(2**31)] if narrow else FAR)]


def at(*shape, dtype=np.int64):
    return np.zeros(shape, dtype)


def recurrence(name, gates):
    weights = {"w": normal(1, 2 * gates, 3), "r": normal(1, 2 * gates, 2), "_b": None}
    return Case(name, 0, 5, {"x": normal(5, 2, 3), **weights, "at": at(2, dtype=np.int32) + 1}, {"hidden_size": 2})


CASES = [
    Case("Gather", -5, 4, {"x": normal(5, 3), "at": at()}),
    Case("Gather", -5, 4, {"x": normal(3, 5), "at": at(70, dtype=np.int32)}, {"axis": 1}),
    Case("GatherElements", -5, 4, {"x": normal(3, 5), "at": at(3, 40)}, {"axis": 1}),
    Case("GatherND", -5, 4, {"x": normal(3, 5, 2), "at": at(4, 2)}),
    Case("GatherND", -5, 4, {"x": normal(3, 5, 2), "at": at(3, 1)}, {"batch_dims": 1}),
    Case("ScatterElements", -5, 4, {"x": normal(3, 5), "at": at(3, 1), "new": normal(3, 1)}, {"axis": 1}),
    Case("ScatterElements", -5, 4, {"x": normal(5), "at": at(9), "new": normal(9)}, {"reduction": "add"}),
    Case("ScatterND", -5, 4, {"x": normal(5, 3), "at": at(1, 1), "new": normal(1, 3)}),
    Case("ScatterND", -5, 4, {"x": normal(2, 5, 3), "at": np.int64([[0, 0], [1, 0]]), "new": normal(2, 3)}),
    Case("ScatterND", -5, 4, {"x": normal(5, 3), "at": at(4, 1), "new": normal(4, 3)}, {"reduction": "max"}),
    Case("MaxUnpool", 0, 15, {"x": normal(1, 1, 2, 2), "at": np.int64([[[[1, 2], [8, 0]]]])},
         {"kernel_shape": [2, 2], "strides": [2, 2]}),
    Case("ReverseSequence", 0, 5, {"x": normal(5, 2, 3), "at": at(2) + 2}),
    Case("TensorScatter", 0, 3, {"x": normal(2, 5, 3), "new": normal(2, 2, 3), "at": at(2)}),
    Case("RotaryEmbedding", -5, 4, {"x": normal(1, 2, 3, 4), "cos": normal(5, 2), "sin": normal(5, 2), "at": at(1, 3)}),
    Case("ai.onnx.ml::ArrayFeatureExtractor", -5, 4, {"x": normal(3, 5), "at": at(2)}),
    *(recurrence(name, gates) for name, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]),
    *(Case("RoiAlign", 0, 1, {"x": normal(2, 3, 6, 6), "box": BOX, "at": at(1)}, {"sampling_ratio": ratio, **BINS})
      for ratio in (0, 2)),
    Case("mmcv::MMCVRoiAlign", 0, 1, {"x": normal(2, 3, 6, 6), "at": np.float32([[0, *BOX[0]]])}, BINS),
    Case("mmdeploy::MMCVMultiLevelRoiAlign", 0, 1,
         {"at": np.float32([[0, *BOX[0]]]), "x": normal(2, 3, 6, 6), "z": normal(2, 3, 3, 3)},
         {"featmap_strides": [1.0, 2.0], **BINS}),
    Case("mmdeploy::GatherTopk", -5, 4, {"x": normal(2, 5, 3), "at": at(2, 4, dtype=np.int32)}),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_an_index_out_of_range_fails_one_run(case, device, tmp_path):
    model, _ = single(case.name, case.inputs, case.attributes)

    def fed(index):
        return single(case.name, case.with_index(index), case.attributes)[1]

    with library.engine(save_model(model, tmp_path / "model.onnx"), device) as run:
        run(fed(case.least))
        first = run(fed(case.most))
        for index in case.wrong_indices():
            shown = index if case.inputs["at"].dtype.kind == "i" else r"-?\d+"
            with pytest.raises(library.PliantError, match=f"culprit: the index {shown} is out of range") as caught:
                run(fed(index))
            assert caught.value.status == library.BAD_INPUT
            assert_same(run(fed(case.most)), first, tolerance=0)
    if not case.name.startswith("mm"):  # test_sampling_plugins.py has their answers
        assert_same(first, onnxruntime_outputs(model, [fed(case.most)])[0])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_an_index_out_of_range_in_a_weight_is_refused(case, device, tmp_path):
    for index in case.wrong_indices():
        model, fed = single(case.name, case.with_index(index), case.attributes, constant="at")
        with pytest.raises(library.PliantError, match=r"out of range|large enough to hold them") as caught:
            library.run(save_model(model, tmp_path / "model.onnx"), [fed], device)
        assert caught.value.status in (library.REFUSED, library.BAD_INPUT)


SEQUENCE = "(float[3, 2] x, int64 at) => (float[n, 2] y) {{ rows = SplitToSequence(x) {} }}"
JOINED = "y = ConcatFromSequence <axis = 0> (changed)"


@pytest.mark.parametrize(
    ("text", "shape", "right", "wrong"),
    [
        (SEQUENCE.format("y = SequenceAt(rows, at)"), (), [-3, 2], [-4, 3]),
        (SEQUENCE.format(f"changed = SequenceErase(rows, at) {JOINED}"), (), [-3, 2], [-4, 3]),
        (SEQUENCE.format(f"changed = SequenceInsert(rows, x, at) {JOINED}"), (), [-3, 3], [-4, 4]),
        ("(float[3, 2] x, int64[1] at) => (float[3, k] y) { y, places = TopK(x, at) }", (1,), [1, 2], [-1, 3]),
        ("(float[3, 2] x, int64 at) => (float[3, 2] y) { y = CumSum(x, at) }", (), [-2, 1], [-3, 2]),
        ("(float[3, 2] x, int64 at) => (int64 y) { sizes = Shape(x) y = Gather(sizes, at) }", (), [-2, 1], [-3, 2]),
    ],
    ids=["SequenceAt", "SequenceErase", "SequenceInsert", "TopK", "CumSum", "Shape"],
)
def test_a_position_that_sets_a_shape(text, shape, right, wrong, device, tmp_path):
    model = parsed(text)
    sets = {index: {"x": normal(3, 2), "at": np.full(shape, index, np.int64)} for index in right + wrong + FAR}
    with library.engine(save_model(model, tmp_path / "model.onnx"), device) as run:
        for index in wrong + FAR:
            with pytest.raises(library.PliantError) as caught:
                run(sets[index])
            assert caught.value.status in (library.REFUSED, library.BAD_INPUT), caught.value
        for index in right:
            assert_same(run(sets[index]), onnxruntime_outputs(model, [sets[index]])[0])


def test_one_hot_leaves_the_row_of_such_an_index_off_as_onnx_says(device, tmp_path):
    text = "(int64[n] at) => (float[n, 3] y) { y = OneHot(at, depth, values) }"
    path = save_model(parsed(text, depth=np.int64(3), values=np.float32([0, 1])), tmp_path / "model.onnx")
    (got,) = library.run(path, [{"at": np.int64([-3, 2, -4, 3, *FAR])}], device)
    assert got["y"].tolist() == [[1, 0, 0], [0, 0, 1], *[[0, 0, 0]] * (2 + len(FAR))]


def test_compress_cannot_pick_past_the_end(device, tmp_path):
    model = parsed("(float[3] x, bool[n] keep) => (float[k] y) { y = Compress <axis = 0> (x, keep) }")
    with library.engine(save_model(model, tmp_path / "model.onnx"), device) as run:
        (wanted,) = onnxruntime_outputs(model, [inputs := {"x": normal(3), "keep": np.ones(900, bool)}])
        assert_same(run(inputs), wanted)


SAMPLERS = [
    *(("GridSample", {"at": normal(1, 2, 2, 2)}, {"mode": mode, "padding_mode": padding})
      for mode in ("nearest", "linear", "cubic") for padding in ("zeros", "border", "reflection")),
    *(("RoiAlign", {"at": BOX, "picture": at(1)}, {"sampling_ratio": ratio, **BINS}) for ratio in (0, 2, 3)),
    ("DeformConv", {"w": np.ones((1, 1, 1, 1), np.float32), "at": normal(1, 2, 4, 4)}, {}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "inputs", "attributes"), SAMPLERS)
def test_a_coordinate_outside_the_picture_reads_nothing_outside_it(name, inputs, attributes, device, tmp_path):
    """Coordinates may lie anywhere. The picture is all ones, and on the host it lies between vast numbers."""
    memory = np.full((2001, 1, 4, 4), 1e30, np.float32)
    memory[1000] = 1
    model, fed = single(name, {"x": memory[1000:1001], **inputs}, attributes)
    with library.engine(save_model(model, tmp_path / "model.onnx"), device) as run:
        for far in (9, -9, 300, 3e9, -3e9, 1e19, -1e19, 3e38, np.inf, -np.inf, np.nan):
            for places in (slice(None), slice(0, 1), slice(-1, None)):
                coordinates = fed["at"].copy()
                coordinates.flat[places] = far
                y = run(fed | {"at": coordinates})["y"]
                assert not (np.abs(y) > 2).any(), far
