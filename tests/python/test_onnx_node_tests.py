"""ONNX's own tests of single operators. Each gets the right answer, or a refusal that names what is unsupported."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from harness import run_sets

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
NAMES = sorted(path.name for path in DATA.glob("test_*"))


def read_arrays(folder, kind, ports):
    """Leaves out what an .npz file cannot hold: sequences, text and the narrow floats."""
    arrays = {}
    for number, port in enumerate(ports):
        if port.type.HasField("tensor_type"):
            array = numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{number}.pb"))
            if array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1:
                arrays[port.name] = array
    return arrays


def nameable(graph):
    """The words by which a refusal may name its cause."""
    words = {node.op_type for node in graph.node}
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
    graph = onnx.load(path).graph
    inputs = read_arrays(data, "input", graph.input)
    done, outputs = run_sets(path, [inputs], tmp_path, "--device", device, "--precision", "fp32", status=None)
    record_property("outcome", "refused" if done.returncode else "ran")
    if done.returncode != 0:
        message = done.stderr.replace(str(path), "")
        assert done.returncode == 2, message
        assert any(re.search(word, message, re.IGNORECASE) for word in nameable(graph)), message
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
