import numpy as np
from onnx import TensorProto

from .notation import among, flags, floats, op, uniform, weight, whole, x

HALVES = [-2.5, -1.5, -0.5, -0.0, 0.49999997, 0.5, 1.5, 2.5, 3.0, 8388609.0]
EXTREMES = [-np.inf, -1000, -90, -20, -1e-6, 0, 1e-6, 20, 90, 1000, np.inf]
SPECIALS = [-np.inf, -1, 0, 1, np.inf, np.nan]
NOT_ZERO = [-7, -3, -1, 1, 2, 5]
BEYOND_A_FLOAT = [2**24 + 1, -(2**40) - 3, 2**53 + 1, 5]
BROADCASTS = [("n h w", "n h w"), ("n 4 h w", "4 1 1"), ("n 1 w", "h 1"), ("m", ""), ("1", "n m"), ("", "")]

UNARY = [
    *(
        op(name, x("n h m", scale=3))
        for name in "Abs Neg Sign Floor Ceil Round Exp Erf Sin Cos Tanh Atan Sinh Cosh Identity Relu Sigmoid "
        "Softplus Softsign HardSwish HardSigmoid LeakyRelu Elu Selu Celu ThresholdedRelu Dropout".split()
    ),
    *(op(name, uniform("n m", 0.01, 50)) for name in ("Log", "Sqrt", "Reciprocal")),
    *(op(name, uniform("n m", -0.95, 0.95)) for name in ("Tan", "Asin", "Acos")),
    *(op(name, among("n m", HALVES)) for name in ("Round", "Floor", "Ceil", "Sign")),
    *(op(name, among("n m", EXTREMES)) for name in ("Sigmoid", "Tanh", "Erf", "Softplus", "Elu")),
    *(op(name, among("n m", SPECIALS)) for name in ("Exp", "Log", "Sqrt", "Reciprocal", "Abs", "IsNaN", "IsInf")),
    *(op(name, uniform("n m", -700, 700)) for name in ("Sin", "Cos")),
    *(op(name, whole("n m", dtype=dtype)) for name in ("Abs", "Neg", "Sign") for dtype in (np.int32, np.int64)),
    op("IsInf", among("n m", SPECIALS), detect_negative=0),
    op("IsInf", among("n m", SPECIALS), detect_positive=0),
    op("LeakyRelu", x("n m"), alpha=1.5),
    op("HardSigmoid", x("n m", scale=4), alpha=1 / 6, beta=0.4),
    op("Elu", x("n m"), alpha=0.3),
    op("Selu", x("n m"), alpha=2.0, gamma=3.0),
    op("Celu", x("n m"), alpha=2.0),
    op("ThresholdedRelu", x("n m"), alpha=0.25),
    op("Mish", x("n m", scale=10), opset=18),
    op("Gelu", x("n m", scale=3), opset=20),
    op("Gelu", x("n m", scale=3), approximate="tanh", opset=20),
    op("Dropout", x("n m"), 0.5, outputs=2),
    op("Not", flags("n m")),
    op("BitwiseNot", whole("n m", 0, 256, np.uint8), opset=18),
    op("Swish", x("n m", scale=3), alpha=0.5, opset=24),
    op("Clip", x("n m"), -0.5, 0.25),
    op("Clip", x("n m"), None, 0.25),
    op("Clip", x("n m"), x("")),
    op("Clip", x("n m"), 1.0, -1.0),
    op("Clip", x("n m"), min=0.0, max=0.5, opset=9),
    op("Clip", whole("n m"), -2, 3),
]

BINARY = [
    *(op(name, x(a), x(b, shift=5)) for name in ("Add", "Sub", "Mul", "Div", "Min", "Max") for a, b in BROADCASTS),
    *(
        op(name, whole("n m", -50, 50, dtype), among("m", NOT_ZERO, dtype))
        for name in ("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
        for dtype in (np.int32, np.int64)
    ),
    *(op(name, among("n m", BEYOND_A_FLOAT, np.int64), among("m", NOT_ZERO, np.int64)) for name in ("Add", "Div")),
    *(op(name, whole("n m", 0, 256, np.uint8), whole("m", 1, 256, np.uint8)) for name in ("Add", "Sub", "Mul", "Div")),
    op("Div", op("Add", whole("n m", 0, 256, np.uint8), np.uint8(200)), np.uint8(3)),
    op("Mod", whole("n m", -50, 50), among("m", NOT_ZERO, np.int64), fmod=1),
    op("Mod", x("n m", scale=9), among("m", NOT_ZERO), fmod=1),
    op("Add", x("n m", np.float16), x("m", np.float16)),
    op("Mul", x("n m", np.float64), x("m", np.float64)),
    op("Pow", uniform("n m", 0.1, 3), x("m")),
    *(op("Pow", x("n m"), exponent) for exponent in (2.0, 3.0, 1.0, 0.0, 3)),
    *(op("Pow", uniform("n m", 0.1, 3), exponent) for exponent in (0.5, -0.5, -1.0, 1.5)),
    op("Pow", x("n m"), among("m", [0, 1, 2, 3, 5])),
    op("Pow", whole("n m"), whole("m", 0, 5)),
    op("Pow", 10000.0, uniform("m", 0, 1)),
    op("PRelu", x("n 4 h w"), weight(4, 1, 1)),
    op("PRelu", x("n 4 h w"), floats(0.25)),
    *(op(name, x("n h w"), x("w"), x("h 1")) for name in ("Sum", "Mean", "Min", "Max")),
    *(op(name, x("n m")) for name in ("Sum", "Mean", "Max")),
    *(op(name, among("n m", SPECIALS), among("m", SPECIALS)) for name in ("Min", "Max")),
    *(
        op(name, among("n m", values, dtype), among("m", values, dtype))
        for name in ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
        for values, dtype in ((SPECIALS, np.float32), ([2**53, 2**53 + 1, -4], np.int64))
    ),
    *(op(name, flags("n m"), flags("m")) for name in ("And", "Or", "Xor", "Equal")),
    *(op(f"Bitwise{name}", whole("n m"), whole("m"), opset=18) for name in ("And", "Or", "Xor")),
    op("Where", flags("h 1"), x("n h w"), x("w")),
    op("Where", flags("n m"), among("m", SPECIALS), 0.0),
    op("Where", flags("n m"), whole("m"), whole("n 1")),
]

CASTS = [
    *(
        op("Cast", uniform("n m", -100, 100), to=to)
        for to in (TensorProto.INT8, TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT16, TensorProto.DOUBLE)
    ),
    op("Cast", uniform("n m", 0, 255), to=TensorProto.UINT8),
    op("Cast", among("n m", [0, -0.0, 0.25, -3]), to=TensorProto.BOOL),
    *(op("Cast", whole("n m", -300, 300), to=to) for to in (TensorProto.FLOAT, TensorProto.UINT8, TensorProto.BOOL)),
    op("Cast", among("n m", [0, 256, 2**32], np.int64), to=TensorProto.BOOL),
    op("Cast", flags("n m"), to=TensorProto.FLOAT),
    op("Cast", whole("n m", 0, 256, np.uint8), to=TensorProto.FLOAT),
    op("Cast", x("n m", np.float16), to=TensorProto.FLOAT),
    op("Cast", op("Cast", x("n m", scale=9), to=TensorProto.INT32), to=TensorProto.FLOAT),
    op("CastLike", whole("n m"), x("1")),
]

BEYOND_INT64 = [0, 1, 7, 2**63 - 1, 2**63, 2**63 + 12345, 2**64 - 1]
WIDE = among("n m", BEYOND_INT64, np.uint64)
RARE = [
    *(op("Asinh", given) for given in (x("n m", scale=9), x("n m", scale=1e-6), among("n m", [-1e30, 1e30]))),
    *(op("Acosh", given) for given in (uniform("n m", 1, 30), uniform("n m", 1, 1.001), among("n m", SPECIALS))),
    *(op("Atanh", given) for given in (uniform("n m", -1, 1), x("n m", scale=1e-6), among("n m", SPECIALS))),
    *(op("Shrink", given, lambd=1.5, bias=1.0) for given in (x("n m", scale=3), whole("n m", dtype=np.int32))),
    *(
        op("BitShift", operand, whole("m", 0, 8 * np.dtype(operand.dtype).itemsize, operand.dtype), direction=direction)
        for operand in (whole("n m", 0, 256, np.uint8), whole("n m", 0, 2**32, np.uint32), WIDE)
        for direction in ("LEFT", "RIGHT")
    ),
    *(
        op(name, WIDE, among("m", BEYOND_INT64[1:], np.uint64))
        for name in ("Add", "Div", "Mod", "Min", "Max", "Less", "GreaterOrEqual")
    ),
    *(op(name, WIDE) for name in ("Abs", "Sign")),
    op("Clip", WIDE, np.uint64(5), np.uint64(2**63 + 1)),
    op("Cast", WIDE, to=TensorProto.DOUBLE),
    op("Cast", among("n m", [0, 3.5, 2.0**63, 1.5 * 2**63]), to=TensorProto.UINT64),
]

CASES = UNARY + BINARY + CASTS + RARE
