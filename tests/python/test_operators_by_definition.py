"""What ONNX Runtime does not run, or does not run exactly, against the definition in NumPy."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import library
from harness import assert_same, make_model, noise, port, save_model


@pytest.fixture
def run(device, tmp_path):
    def single(name, *arrays, opset=29, **attributes):
        inputs = {f"x{k}": array for k, array in enumerate(arrays) if array is not None}
        ports = [port(key, [None] * array.ndim, array.dtype) for key, array in inputs.items()]
        names = [f"x{k}" if array is not None else "" for k, array in enumerate(arrays)]
        model = make_model([helper.make_node(name, names, ["y"], **attributes)], ports, [port("y", None)], opset=opset)
        return library.run(save_model(model, tmp_path / "model.onnx"), [inputs], device)[0]["y"]

    return single


def assert_close(got, wanted):
    assert_same({"y": got}, {"y": wanted.astype(np.float32)})


@pytest.mark.parametrize(("name", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_small_arguments_keep_their_digits(run, name, function):
    x = np.float32([-0.9, -1e-3, -1e-10, 0, 1e-20, 3e-8, 1e-4, 0.5, 20, np.inf])
    np.testing.assert_allclose(run(name, x), function(x), rtol=2e-6)


def test_gated_units(run):
    gate, value = noise(5, 9) * 3, noise(9, 5).T
    assert_close(run("SwiGLU", gate, value, alpha=0.5), gate / (1 + np.exp(-gate / 2)) * value)
    tanh = np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))
    assert_close(run("GeGLU", gate, value, approximate="tanh"), gate / 2 * (1 + tanh) * value)


def test_space_to_depth_with_channels_outermost(run):
    x = noise(2, 3, 4, 6)
    wanted = x.reshape(2, 3, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(2, 12, 2, 3)
    assert_close(run("SpaceToDepth", x, blocksize=2, mode="CRD"), wanted)


def test_a_lone_aligned_pixel_is_at_the_centre_as_in_pytorch(run):
    theta = noise(2, 2, 3)
    assert_close(run("AffineGrid", theta, np.int64([2, 1, 1, 1]), align_corners=1), theta[:, None, None, :, 2])


def test_integer_powers_are_exact(run):
    bases, exponents = np.int64([3, -7, 2, -1, 1, 5, 0]), np.int64([39, 21, 62, -3, 100, -2, 0])
    assert run("Pow", bases, exponents).tolist() == [3**39, (-7) ** 21, 2**62, -1, 1, 0, 1]


def test_signed_shifts(run):
    x, counts = np.int32([-9, -9, 9, -9, 2**30]), np.int32([1, 40, 40, 0, 1])
    assert run("BitShift", x, counts, direction="RIGHT").tolist() == [-5, -1, 0, -9, 2**29]
    assert run("BitShift", x, counts, direction="LEFT").tolist() == [-18, 0, 0, -9, -(2**31)]


def test_extremes_of_unsigned_and_of_empty_rows(run):
    x = np.uint64([5, 2**64 - 1, 2**63])
    assert [run(name, x).item() for name in ("ReduceMin", "ReduceMax", "ArgMax")] == [5, 2**64 - 1, 1]
    assert [run(name, np.int8([])).item() for name in ("ReduceMin", "ReduceMax")] == [127, -128]


def test_a_bit_cast_keeps_every_bit(run):
    bits = np.uint32([0x7FA00001, 0xFFC12345, 0x80000000, 1])  # Two NaNs, minus zero, and a subnormal.
    assert run("BitCast", bits.view(np.float32), to=TensorProto.UINT32).tolist() == bits.tolist()


def test_attention_windows_and_queries_that_see_nothing(run):
    queries, keys, values, lengths = noise(2, 1, 4, 8), noise(2, 1, 9, 8), noise(2, 1, 9, 16), np.int64([8, 2])
    place = np.arange(4)[:, None] + lengths[:, None, None, None] - 4
    sees = (place - 2 <= np.arange(9)) & (np.arange(9) <= place)
    weights = np.exp(queries @ keys.swapaxes(2, 3) / 8**0.5) * sees
    assert not sees[1, 0, 0].any()
    got = run("Attention", queries, keys, values, None, None, None, lengths, is_causal=1, left_window_size=2)
    assert_close(got, weights / np.maximum(weights.sum(axis=3, keepdims=True), 1e-30) @ values)


def test_a_vast_box_takes_no_longer_than_its_map(run):
    boxes = np.float32([[-1e9, -1e9, 1e9, 1e9], [0, 0, np.inf, 2], [0, 0, 4, 4]])
    got = run("RoiAlign", np.ones((1, 1, 4, 4), np.float32), boxes, np.int64([0, 0, 0]))
    np.testing.assert_allclose(got.ravel(), [0, 0, 1], atol=1e-6)


@pytest.mark.parametrize(("opset", "words"), [(6, "reads opsets 7 to"), (99, "opset 99")])
def test_opsets_whose_operators_may_mean_something_else_are_refused(run, opset, words):
    with pytest.raises(library.PliantError, match=words):
        run("Add", noise(2), noise(2), opset=opset)
