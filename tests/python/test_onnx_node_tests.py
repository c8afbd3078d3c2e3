"""ONNX's own tests of single operators. Each gets the right answer, or a refusal that names what is unsupported.

They come from the installed onnx package. Where that is another release, PLIANT_NODE_TESTS names a copy of its folder.
"""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import library

DATA = Path(os.environ.get("PLIANT_NODE_TESTS", Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"))
NAMES = sorted(path.name.removeprefix("test_") for path in DATA.glob("test_*"))

TRAINING_LOSSES_AND_SIGNALS = re.compile(
    r"(training|batchnorm_.*training|adagrad|adam|momentum|nesterov|sce|nllloss|dft|stft|(hann|hamming|blackman)window|melweight)"
)
# The only ordinary cases that may be refused, and they must be.
REFUSED = re.compile(
    r"(image_decoder|bernoulli|ai_onnx_ml_tree_ensemble|maxunpool_export_with_output_shape"
    r"|resize_downsample_scales_(cubic|linear)_align_corners)"
)


def is_plain(port):
    element = port.type.tensor_type.elem_type
    return element == TensorProto.BFLOAT16 or (0 < element <= TensorProto.UINT64 and element != TensorProto.STRING)


def is_ordinary(name, model):
    return all(map(is_plain, [*model.graph.input, *model.graph.output])) and not TRAINING_LOSSES_AND_SIGNALS.match(name)


def load(name):
    return onnx.load(DATA / f"test_{name}" / "model.onnx")


def read_arrays(name, kind, ports):
    folder = DATA / f"test_{name}" / "test_data_set_0"
    return {
        port.name: numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{number}.pb"))
        for number, port in enumerate(ports)
        if is_plain(port)
    }


def nameable(model):
    """The words by which a refusal may name its cause."""
    graph = model.graph
    words = {node.op_type for node in graph.node}
    for port in [*graph.input, *graph.output]:
        kind = port.type.WhichOneof("value").removesuffix("_type")
        if not is_plain(port):
            words.add(TensorProto.DataType.Name(port.type.tensor_type.elem_type) if kind == "tensor" else kind)
    return words


def test_the_counts():
    """With the test below, this holds how many pass. docs/operators.md gives the same figures."""
    assert len(NAMES) == 1765, "install the onnx release that tests/python/requirements.txt names"
    ordinary = [name for name in NAMES if is_ordinary(name, load(name))]
    assert (len(ordinary), sum(not REFUSED.match(name) for name in ordinary)) == (1402, 1382)


@pytest.mark.parametrize("name", NAMES)
def test_right_or_refused(name, device, record_property):
    model, path = load(name), DATA / f"test_{name}" / "model.onnx"
    try:
        [outputs] = library.run(path, [read_arrays(name, "input", model.graph.input)], device)
    except library.PliantError as error:
        record_property("outcome", "refused")
        message = str(error).replace(str(path), "")
        assert error.status == library.BAD_INPUT, message
        assert REFUSED.match(name) or not is_ordinary(name, model), message
        assert [word for word in nameable(model) if word.lower() in message.lower()], message
        return
    record_property("outcome", "ran")
    assert not REFUSED.match(name), "it runs now, so the counts are out of date"

    wanted = read_arrays(name, "output", model.graph.output)
    assert sorted(outputs) == sorted(wanted) == sorted(port.name for port in model.graph.output)
    for output, expected in wanted.items():
        actual = outputs[output]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), output
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected, err_msg=output)
        else:  # ONNX's tolerances
            np.testing.assert_allclose(np.float64(actual), np.float64(expected), rtol=1e-3, atol=1e-7, err_msg=output)
