import numpy as np

from .notation import among, floats, op, uniform, whole, x

U8, I8 = np.uint8, np.int8


def full(axes, dtype=U8):
    return whole(axes, np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dtype)


def weights(*shape, dtype=U8):
    return np.random.default_rng(shape).integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


SCALES = floats(0.02, 0.5, 0.013, 0.1)

CONVERSIONS = [
    *(op("QuantizeLinear", x("n m", scale=3), 0.03, zero) for zero in (U8(120), I8(-7), None)),
    op("QuantizeLinear", among("n m", [-np.inf, -1.25, -0.75, 0.25, 0.75, 1e30, np.inf]), 0.5, I8(1)),
    op("QuantizeLinear", x("n 4 h w"), SCALES, weights(4)),
    op("QuantizeLinear", x("n m", scale=500), 0.03, np.int16(-9), opset=21),
    op("QuantizeLinear", x("n 7"), uniform("n 3", 0.01, 0.1), full("n 3"), block_size=3, opset=21),
    *(op("DequantizeLinear", full("n m", dtype), 0.03, dtype(7)) for dtype in (U8, I8)),
    op("DequantizeLinear", whole("n m", -(10**6), 10**6, np.int32), 0.001),
    op("DequantizeLinear", full("4 h w", I8), SCALES, weights(4, dtype=I8), axis=0),
    op("DequantizeLinear", full("7 m"), uniform("3 m", 0.01, 0.1), full("3 m"), axis=0, block_size=3, opset=21),
    *(op("DynamicQuantizeLinear", given, outputs=3) for given in (x("n h m"), uniform("m", 1, 2), among("n m", [0]))),
]

# ONNX Runtime's uint8 by int8 kernels saturate on some processors, so each case keeps to one of the two.
EXACT = [
    op("MatMulInteger", full("n h m"), full("m w")),
    op("MatMulInteger", full("n h 96"), weights(96, 40), full(""), weights(40)),
    op("MatMulInteger", full("n h k", I8), full("n k w", I8), I8(-5), I8(100)),
    op("MatMulInteger", whole("n h 3000", 250, 256, U8), np.maximum(weights(3000, 24), 200)),  # Sums past 2^24.
    op("ConvInteger", full("n 40 h w"), weights(24, 40, 3, 3), U8(3), U8(130), pads=[1, 1, 1, 1]),
    op("ConvInteger", full("n 4 h w"), weights(6, 2, 3, 2), full(""), group=2, strides=[2, 1], dilations=[1, 2]),
    op("ConvInteger", full("n 4 h w"), weights(8, 1, 3, 3), U8(9), U8(1), group=4, auto_pad="SAME_UPPER"),
    op("ConvInteger", full("n 4 w"), weights(5, 4, 3), U8(200), pads=[2, 0]),
    op("QLinearMatMul", full("n h 32"), 0.02, U8(128), weights(32, 4), SCALES, weights(4), 0.9, U8(100)),
    op("QLinearMatMul", full("n h m", I8), 0.02, I8(1), full("n m w", I8), 0.01, I8(0), 0.3, I8(-9)),
    op(
        "QLinearConv",
        *(full("n 8 h w"), 0.02, U8(128), weights(4, 8, 3, 3), SCALES, U8(120), 1.7, U8(90)),
        np.int32([900, -40000, 0, 7]),
        pads=[1, 1, 1, 1],
    ),
    op("QLinearConv", full("n 4 h w"), 0.02, U8(9), weights(4, 1, 3, 3), 0.01, U8(120), 0.2, U8(90), group=4),
]

CASES = CONVERSIONS + EXACT
