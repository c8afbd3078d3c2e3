"""ONNX's own tests of single operators. Each gets the right answer, or a refusal that names what is unsupported."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from harness import assert_same, onnxruntime_outputs, run_sets

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
NAMES = sorted(path.name for path in DATA.glob("test_*"))

# These scale by the output's size before it is rounded. ONNX Runtime and PyTorch scale by the rounded size, so models
# were trained that way, and pliant follows them.
JUDGED_BY_ONNXRUNTIME = {
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}


def read_arrays(folder, kind, ports):
    """Leaves out what an .npz file cannot hold: sequences, text and the narrow floats."""
    arrays = {}
    for number, port in enumerate(ports):
        if port.type.HasField("tensor_type"):
            array = numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{number}.pb"))
            if kind == "output" and port.type.tensor_type.elem_type == TensorProto.BFLOAT16:
                array = array.astype(np.float32)  # As pliant writes it.
            if array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1:
                arrays[port.name] = array
    return arrays


def nameable(model):
    """The words by which a refusal may name its cause."""
    graph = model.graph
    words = {node.op_type for node in graph.node} | {f"opset {used.version}" for used in model.opset_import}
    for port in [*graph.input, *graph.output]:
        kind = port.type.WhichOneof("value").removesuffix("_type")
        element = port.type.tensor_type.elem_type
        if kind != "tensor":
            words.add(kind)
        elif element == TensorProto.STRING or element > TensorProto.UINT64:
            words.add(TensorProto.DataType.Name(element))
    return words


def test_the_data_is_installed():
    assert len(NAMES) > 1700, "install the onnx release that tests/python/requirements.txt names"


@pytest.mark.parametrize("name", NAMES)
def test_right_or_refused(name, device, tmp_path, record_property):
    path, data = DATA / name / "model.onnx", DATA / name / "test_data_set_0"
    model = onnx.load(path)
    graph = model.graph
    inputs = read_arrays(data, "input", graph.input)
    done, outputs = run_sets(path, [inputs], tmp_path, "--device", device, "--precision", "fp32", status=None)
    record_property("outcome", "refused" if done.returncode else "ran")
    if done.returncode != 0:
        message = done.stderr.replace(str(path), "")
        assert done.returncode == 2, message
        if " is missing" in message and any(p.type.tensor_type.elem_type == TensorProto.BFLOAT16 for p in graph.input):
            pytest.skip("a NumPy file cannot hold a bfloat16 input")
        assert [word for word in nameable(model) if word.lower() in message.lower()], message
        return
    if name in JUDGED_BY_ONNXRUNTIME:
        assert_same(outputs[0], onnxruntime_outputs(model, [inputs])[0])
        return

    wanted = read_arrays(data, "output", graph.output)
    assert sorted(outputs[0]) == sorted(wanted)
    for output, expected in wanted.items():
        actual = outputs[0][output]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), output
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, err_msg=output)  # ONNX's tolerances
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=output)
