"""The Python package's Model, Contract and Engine."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import harness
import pliant
from harness import TINY_DETECTOR, assert_same, make_model, onnxruntime_outputs, port
from overflowing import chain, scales_around
from pliant import Contract, Engine, InputError, Model, Port, ShapeError

TYPES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64".split()


def images(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def one_node(op, axes, dtype=np.float32, output_type=None, **attributes):
    node = helper.make_node(op, ["x"], ["y"], **attributes)
    return make_model([node], [port("x", axes, dtype)], [port("y", None, output_type or dtype)])


class Foreign:
    """Another library's tensor: it has DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture(scope="module")
def detector():
    return Engine(TINY_DETECTOR, "cpu", threads=2)


def test_every_shape_gives_what_onnx_runtime_gives(device):
    engine = Engine(TINY_DETECTOR, device, "fp32", threads=2)
    sets = [{"images": images(*shape)} for shape in [(1, 3, 32, 64), (2, 3, 57, 32), (1, 3, 32, 64)]]
    for inputs, wanted in zip(sets, onnxruntime_outputs(onnx.load(TINY_DETECTOR), sets), strict=True):
        assert_same(engine.run(inputs), wanted)
    assert (engine.device.split(":")[0], engine.precision) == (device, "fp32")


def test_a_refusal_is_the_commands(detector):
    shape = (1, 3, 608, 456)
    with pytest.raises(ValueError, match="width 456 does not fit") as raised:
        detector.run({"images": np.zeros(shape, np.float32)})
    words = ["check", TINY_DETECTOR, "--shape", "1x3x608x456"]
    assert str(raised.value) in harness.pliant(*words, status=1).stdout
    wanted = harness.pliant_json(*words, status=1)
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, ShapeError)
        assert [vars(problem) for problem in error.problems] == wanted["problems"]
        assert error.problems[0].nearest == [448, 473]
        assert error.nearest == detector.contract.nearest({"images": shape}) == {"images": (1, 3, 608, 448)}


def test_the_contract(detector):
    contract = detector.contract
    assert f"{contract}\n" == harness.pliant("inspect", TINY_DETECTOR).stdout
    assert contract.conditions == harness.pliant_json("inspect", TINY_DETECTOR)["conditions"]
    assert contract.inputs == detector.inputs == [Port("images", "float32", ("batch", 3, "height", "width"))]
    assert detector.outputs == [Port("scores", "float32", ("batch", 4, "rows", "columns"))]
    assert "height" in contract.outputs[0].shape[2]
    assert contract.accepts({"images": np.int32([1, 3, 64, 96])})
    assert contract.check({"images": (2, 3, 64, 96)}).outputs == {"scores": (2, 4, 8, 12)}
    assert not contract.check({"images": (1, 3, 64, 72)})
    for shapes, words in [({"images": "1x3"}, "whole numbers"), ({"image": (1,)}, "'images'"), ((1, 3), "by name")]:
        with pytest.raises(InputError, match=words):
            contract.check(shapes)


def test_values_that_set_a_shape():
    node = helper.make_node("Reshape", ["x", "to"], ["y"])
    engine = Engine(make_model([node], [port("x", ["n"]), port("to", [2], np.int64)], [port("y", None)]), "cpu")
    shapes = {"x": (6,), "to": (2,)}
    assert engine.contract.value_inputs == ["to"]
    assert engine.prepare(shapes, {"to": np.int64([2, 3])}).outputs == {"y": (2, 3)}
    assert not engine.contract.accepts(shapes, {"to": [4, 2]})
    assert engine.run({"x": images(6), "to": [3, -1]}, outputs={})["y"].shape == (3, 2)
    with pytest.raises(InputError, match="'to' must be int64"):
        engine.run({"x": images(6), "to": [1.5, 4]})


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_and_layout(dtype):
    engine = Engine(one_node("Transpose", ["a", "b"], dtype), "cpu", threads=1)
    whole = (np.arange(24) % 5).astype(dtype).reshape(4, 6)
    frozen = whole.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + whole.tobytes(), dtype, offset=1).reshape(4, 6)
    swapped = whole.astype(whole.dtype.newbyteorder())
    strided = [whole.T, whole[::-1, ::2], whole[:0], whole[:, :1]]
    for array in [whole, frozen, unaligned, swapped, np.broadcast_to(whole[0], (3, 6)), *strided]:
        assert_same(engine.run({"x": array}), {"y": array.T.astype(dtype)}, tolerance=0)
    for array in [whole, *strided]:
        assert_same(engine.run({"x": Foreign(array)}), {"y": array.T}, tolerance=0)


def test_scalars():
    engine = Engine(one_node("Neg", []), "cpu")
    for value in (np.float32(2), np.array(2, np.float32), 2, 2.0):
        assert_same(engine.run({"x": value}), {"y": np.array(-2, np.float32)})


def test_bfloat16():
    engine = Engine(one_node("Neg", ["n"], ml_dtypes.bfloat16), "cpu")
    once = engine.run({"x": np.array([1.5, 0, -3e38, 0], ml_dtypes.bfloat16)[::2]})["y"]
    assert (type(once), once.dtype, once.shape, once.device) == (pliant.Tensor, "bfloat16", (2,), "cpu")
    wanted = np.array([-1.5, 3e38], ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_array_equal(once.numpy(), wanted, strict=True)
    for given in (once, Foreign(once)):
        np.testing.assert_array_equal(np.asarray(engine.run({"x": given})["y"]), -wanted)


def test_nothing_is_copied(detector):
    array = images(1, 3, 32, 32)
    for given in (array, Foreign(array), pliant.Tensor.from_address(array.ctypes.data, np.float32, array.shape)):
        assert detector.to_device(given).ctypes.data == array.ctypes.data
    place = np.zeros((1, 4, 4, 4), np.float32)
    for given in (place, Foreign(place)):
        place[:] = 0
        assert detector.run({"images": array}, outputs={"scores": given})["scores"] is given
        assert_same({"scores": place}, detector.run({"images": array}), tolerance=0)


def test_results_are_their_owners_alone():
    """NonZero runs in stages, whose memory comes from a pool."""
    engine = Engine(one_node("NonZero", ["n"], output_type=np.int64), "cpu")
    assert engine.prepare({"x": (3,)}).outputs == {"y": (1, None)}
    array = np.float32([1, 0, 1])
    first = engine.run({"x": array})["y"]
    second = engine.run({"x": 1 - array}, outputs={"y": np.zeros((1, 3), np.int64)})["y"]
    watched = weakref.ref(array)
    del engine, array
    gc.collect()
    first += 1
    assert (first.tolist(), second.tolist(), watched()) == ([[1, 3]], [[1]], None)


def test_outputs_come_in_the_graphs_order():
    nodes = [helper.make_node("Neg", ["x"], ["z"]), helper.make_node("Abs", ["x"], ["größe"])]
    engine = Engine(make_model(nodes, [port("x", [2])], [port("z", [2]), port("größe", [2])]), "cpu")
    x, y = images(2), images(2)
    assert list(engine.run({"x": x})) == list(engine.run({"x": x}, outputs={"größe": y})) == ["z", "größe"]
    with pytest.raises(InputError, match="shares memory"):
        engine.run({"x": x}, outputs={"z": y, "größe": y})
    with pytest.raises(InputError, match="'z' shares memory with 'x'"):
        engine.run({"x": x}, outputs={"z": x})


@pytest.mark.parametrize(
    ("inputs", "outputs", "words"),
    [
        ({"images": np.zeros((1, 3, 32, 32))}, None, "'images' must be float32, not float64"),
        ({"image": images(1, 3, 32, 32)}, None, "did you mean 'images'"),
        ({}, None, "'images' is missing"),
        ({}, {}, "'images'"),
        ({0: images(1)}, None, "must be a string"),
        (images(1, 3, 32, 32), None, "a dict by name"),
        ({"images": "photo.jpg"}, None, "not str"),
        ({"images": None}, None, "not NoneType"),
        ({"images": [[1], [2, 3]]}, None, "must be float32"),
        ({"images": np.array(["a"])}, None, "which pliant lacks"),
        ({"images": Foreign(np.zeros(1, np.complex64))}, None, "pliant lacks"),
        ({"images": images(1, 3, 32, 32)}, {"scores": images(1, 4, 4, 5)}, "1x4x4x4"),
        ({"images": images(1, 3, 32, 32)}, {"score": images(1, 4, 4, 4)}, "no output 'score'"),
        ({"images": images(1, 3, 32, 32)}, {"scores": images(1, 4, 4, 8)[..., ::2]}, "contiguous"),
        ({"images": images(1, 3, 32, 32)}, {"scores": np.frombuffer(bytes(256), np.float32)}, "writable"),
    ],
)
def test_a_wrong_call_is_named_and_harms_nothing(detector, inputs, outputs, words):
    with pytest.raises(InputError, match=words):
        detector.run(inputs, outputs=outputs)
    assert detector.run({"images": images(1, 3, 32, 32)}, outputs=outputs and {})["scores"].shape == (1, 4, 4, 4)


def test_wrong_options_and_files(tmp_path, backends):
    for arguments, words in [
        ({"device": "gpu"}, "did you mean 'cuda'"),
        ({"precision": "int8"}, "'fp16'"),
        ({"threads": -1}, "threads must be from 0"),
        ({"graph": "encoder"}, "encoder"),
        ({"keep_fp32": "/absent"}, "'/absent'"),
        ({"model": tmp_path / "caf\udce9.onnx"}, "cannot open"),
        ({"model": f"{TINY_DETECTOR}\0"}, "null character"),
        ({"model": 3}, "not int"),
        ({"model": b""}, "empty"),
        ({"model": TINY_DETECTOR.read_bytes()[:999]}, "the model in memory"),
    ]:
        with pytest.raises(InputError, match=words):
            Engine(**{"model": TINY_DETECTOR, "device": "cpu", **arguments})
    assert {name: found.usable for name, found in pliant.backends().items()} == {
        name: found["usable"] for name, found in backends.items()
    }
    with pytest.raises(pliant.DeviceError):
        Engine(TINY_DETECTOR, "cuda:999")


def test_an_overflow_is_raised_and_its_cures_work(tmp_path):
    path, inputs = chain(tmp_path / "m.onnx", scales_around(3)), {"x": np.ones((4, 16), np.float32)}
    with pytest.raises(pliant.Error, match="fp16"):
        Engine(path, "cpu", "fp16").run(inputs)
    assert np.isfinite(Engine(path, "cpu", "fp16", keep_fp32=iter(["/layer*"])).run(inputs)["y"]).all()
    assert not np.isfinite(Engine(path, "cpu", "fp16", allow_non_finite=True).run(inputs)["y"]).all()


def test_models_in_memory_and_pickles(detector, tmp_path):
    harness.pliant("build", TINY_DETECTOR, "-o", tmp_path / "built.pliant")
    detector.model.save(tmp_path / "saved.pliant")
    stored = detector.model.to_bytes()
    assert stored == (tmp_path / "saved.pliant").read_bytes() == (tmp_path / "built.pliant").read_bytes()

    inputs = {"images": images(1, 3, 32, 32)}
    scratch = bytearray(stored)
    sources = [TINY_DETECTOR.read_bytes(), onnx.load(TINY_DETECTOR), memoryview(b"\0" + stored)[1:], Model(scratch)]
    scratch[:] = bytes(len(scratch))
    for engine in [*(Engine(source, "cpu", threads=2) for source in sources), pickle.loads(pickle.dumps(detector))]:
        assert_same(engine.run(inputs), detector.run(inputs), tolerance=0)
    assert str(pickle.loads(pickle.dumps(Contract(stored)))) == str(detector.contract)


def test_metadata():
    model = one_node("Neg", [1])
    helper.set_model_props(model, {"names": "café"})
    assert Model(model).metadata == Model(Model(model).to_bytes()).metadata == {"names": "café"}


def test_a_model_in_memory_reads_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(TINY_DETECTOR), "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert onnx.load("m.onnx", load_external_data=False).graph.initializer[0].data_location == TensorProto.EXTERNAL
    with pytest.raises(InputError, match="has no folder"):
        Model((tmp_path / "m.onnx").read_bytes())


@pytest.mark.parametrize("outputs", [None, {}], ids=["on the host", "on a queue"])
def test_threads_share_an_engine(detector, outputs):
    sets = [{"images": images(1, 3, 32 * (1 + i % 4), 64) + i} for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: detector.run(inputs, outputs=outputs), sets))
    for inputs, result in zip(sets, results, strict=True):
        assert_same(result, detector.run(inputs), tolerance=0)
