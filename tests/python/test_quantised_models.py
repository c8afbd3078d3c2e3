"""A small network, as ONNX Runtime's quantiser writes it in each of its forms."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

import library
from harness import onnxruntime_outputs, save_model

NETWORK = """<ir_version: 9, opset_import: ["": 17]>
main (float[n, 3, h, w] x) => (float[n, 6] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, first, first_bias)
    b = LeakyRelu (a)
    c = Conv <pads = [1, 1, 1, 1], group = 8> (b, depthwise)
    gate = Sigmoid (c)
    d = Mul (c, gate)
    e = Add (b, d)
    f = Concat <axis = 1> (e, b)
    g = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (f)
    pooled = GlobalAveragePool (g)
    flat = Flatten (pooled)
    hidden = MatMul (flat, middle)
    logits = Gemm <transB = 1> (hidden, last, last_bias)
    y = Softmax (logits)
}"""
WEIGHTS = {
    "first": (8, 3, 3, 3),
    "first_bias": (8,),
    "depthwise": (8, 1, 3, 3),
    "middle": (16, 12),
    "last": (6, 12),
    "last_bias": (6,),
}
QOPERATORS = "QLinearConv QLinearLeakyRelu QLinearSigmoid QLinearMul QLinearAdd QLinearConcat QLinearAveragePool "
QOPERATORS += "QLinearGlobalAveragePool QLinearMatMul QGemm QLinearSoftmax"
FORMS = {"QDQ": "QuantizeLinear DequantizeLinear", "QOperator": QOPERATORS, "dynamic": "ConvInteger MatMulInteger"}


def pictures():
    random = np.random.default_rng(1)
    shapes = [(4, 3, 6, 8), (3, 3, 11, 5)]
    return [
        {"x": np.float32(random.standard_normal(shape) + random.normal(size=(shape[0], 3, 1, 1)))} for shape in shapes
    ]


def quantise(form, folder):
    from onnxruntime import quantization

    class Pictures(quantization.CalibrationDataReader):
        remaining = iter(pictures())

        def get_next(self):
            return next(self.remaining, None)

    model, random = onnx.parser.parse_model(NETWORK), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(numpy_helper.from_array(random.standard_normal(shape, np.float32) / 5, name))
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    paths, uint8 = (save_model(model, folder / "real.onnx"), folder / "quantised.onnx"), quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, weight_type=uint8)
    else:
        options = {"quant_format": quantization.QuantFormat[form], "activation_type": uint8, "weight_type": uint8}
        quantization.quantize_static(*paths, Pictures(), **options)
    return paths[1]


@pytest.mark.parametrize("form", FORMS)
def test_agrees_with_onnxruntime(form, device, tmp_path):
    path = quantise(form, tmp_path)
    model = onnx.load(path)
    assert set(FORMS[form].split()) <= {node.op_type for node in model.graph.node}
    for got, wanted in zip(library.run(path, pictures(), device), onnxruntime_outputs(model, pictures()), strict=True):
        assert np.ptp(wanted["y"], axis=0).max() > 0.03
        # A value on the border between two steps may round either way. The output's step is 1/256.
        np.testing.assert_allclose(got["y"], wanted["y"], rtol=0, atol=1.01 / 256)
