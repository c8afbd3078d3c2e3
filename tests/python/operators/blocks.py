"""Runs of operators that the compiler fuses, in exporters' spellings, and near misses that it must leave alone."""

import numpy as np

from .notation import flags, floats, op, uniform, weight, x

MAP, TOKENS = x("n 8 h w"), x("n m 16")


def conv(operand, outputs=8, inputs=8, **attributes):
    return op("Conv", operand, weight(outputs, inputs, 3, 3) / 8, weight(outputs), pads=[1, 1, 1, 1], **attributes)


def batch_norm(operand):
    return op("BatchNormalization", operand, weight(8), weight(8) + 1, -weight(8), np.abs(weight(8)) + 0.5)


def linear(operand, outputs=16, shift=0):
    return op("Add", weight(outputs), op("MatMul", operand, (weight(16, outputs) + shift) / 4))


def gelu(operand, root=2**0.5, half=0.5):
    return op("Mul", op("Mul", operand, op("Add", op("Erf", op("Div", operand, root)), 1.0)), half)


def layer_norm(operand, mean_axis=-1, variance_axis=-1, power=2.0):
    centred = op("Sub", operand, op("ReduceMean", operand, axes=[mean_axis]))
    variance = op("ReduceMean", op("Pow", centred, power), axes=[variance_axis])
    return op("Div", centred, op("Sqrt", op("Add", variance, 1e-6)))


def attention(query, key, value, adjust=lambda scores: scores, axis=-1):
    scores = op("Mul", op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2])), 0.35)
    return op("MatMul", op("Softmax", adjust(scores), axis=axis), value)


def heads(operand):
    return op("Transpose", op("Reshape", operand, [0, 0, 2, 8]), perm=[0, 2, 1, 3])


def cross_attention(width=8, value_width=8, **options):
    return attention(x(f"n 2 h {width}"), x(f"n 2 m {width}"), x(f"n 2 m {value_width}"), **options)


CONVOLVED = conv(MAP)
UPSAMPLED = op("Resize", CONVOLVED, None, floats(1, 1, 2, 2))

CASES = [
    op("Relu", batch_norm(CONVOLVED)),
    conv(batch_norm(MAP)),
    op("Add", batch_norm(CONVOLVED), CONVOLVED),
    batch_norm(op("ConvTranspose", MAP, weight(8, 4, 2, 2), strides=[2, 2], group=2)),
    op("Relu", op("Add", CONVOLVED, MAP)),
    op("Add", op("LeakyRelu", CONVOLVED, alpha=0.1), MAP),
    op("Sub", MAP, CONVOLVED),
    op("Mul", CONVOLVED, op("Sigmoid", CONVOLVED)),
    op("Mul", CONVOLVED, op("Sigmoid", MAP)),
    op("Mul", CONVOLVED, op("HardSigmoid", op("GlobalAveragePool", CONVOLVED))),
    op("Add", conv(x("n 8 1 1")), MAP),
    op("Mul", conv(x("n 8 h 8")), weight(8)),
    conv(op("Pad", MAP, [0, 0, 0, 1, 0, 0, 1, 0]), strides=[2, 2]),
    conv(op("Pad", MAP, [0, 0, 1, 1, 0, 0, 1, 1], 3.0)),
    op("MaxPool", op("Pad", x("n 8 h w", shift=-3), [0, 0, 1, 1, 0, 0, 1, 1]), kernel_shape=[3, 3]),
    conv(op("Concat", op("Relu", CONVOLVED), conv(MAP, 5), MAP, axis=1), inputs=21),
    conv(op("Concat", CONVOLVED, CONVOLVED, axis=1), inputs=16),
    conv(op("Concat", UPSAMPLED, op("Neg", UPSAMPLED), axis=2)),
    conv(op("Slice", conv(MAP, 16), [3], [11], [1])),
    op("Split", op("Sigmoid", CONVOLVED), [3, 5], axis=1, outputs=2),
    op("Flatten", CONVOLVED),
    op("Softmax", CONVOLVED, axis=1),
    linear(op("Transpose", op("Reshape", conv(MAP, 16), [0, 16, -1]), perm=[0, 2, 1])),
    op("Add", TOKENS, linear(gelu(linear(TOKENS)))),
    gelu(TOKENS, root=2.0),
    gelu(TOKENS, half=0.6),
    op("Add", op("Mul", layer_norm(op("Add", TOKENS, linear(TOKENS))), weight(16)), weight(16)),
    conv(op("Mul", layer_norm(CONVOLVED, 1, 1), weight(8, 1, 1))),
    layer_norm(MAP, variance_axis=2),
    layer_norm(MAP, power=4.0),
    cross_attention(),
    cross_attention(width=64, value_width=64),
    cross_attention(width=14, value_width=5),
    cross_attention(axis=2),
    cross_attention(adjust=lambda scores: op("Add", scores, x("2 h m"))),
    cross_attention(adjust=lambda scores: op("Add", x("n 1 1 m"), scores)),
    cross_attention(adjust=lambda scores: op("Mul", op("Add", scores, x("h m")), 2.0)),
    cross_attention(adjust=lambda scores: op("Where", flags("h m"), scores, -1e9)),
    cross_attention(adjust=lambda scores: op("Mul", scores, uniform("2 1 1", -2, 2))),
    attention(x("n 2 h 8"), x("1 1 m 8"), x("1 2 m 8")),
    op("Transpose", attention(*(heads(linear(TOKENS, shift=shift)) for shift in (0, 0.1, 0.2))), perm=[0, 2, 1, 3]),
]
