import numpy as np

from .notation import among, floats, listed, op, size, uniform, weight, whole, x

MAP = x("n 4 h w")
SAME = ("SAME_UPPER", "SAME_LOWER")

CONVOLUTIONS = [
    op("Conv", MAP, weight(6, 4, 3, 3)),
    op("Conv", MAP, weight(6, 4, 1, 1), weight(6)),
    op("Conv", MAP, weight(6, 4, 1, 1), strides=[2, 2]),
    op("Conv", MAP, weight(6, 4, 1, 1), pads=[1, 2, 0, 1]),
    op("Conv", MAP, weight(5, 4, 3, 2), weight(5), strides=[2, 3], pads=[0, 1, 2, 3], kernel_shape=[3, 2]),
    op("Conv", MAP, weight(6, 4, 3, 3), dilations=[3, 2], pads=[1, 1, 1, 1]),
    op("Conv", MAP, weight(6, 2, 3, 3), weight(6), group=2, pads=[1, 1, 1, 1]),
    op("Conv", MAP, weight(8, 1, 3, 3), group=4, strides=[2, 2]),
    op("Conv", x("n 16 h w"), weight(16, 1, 5, 5), weight(16), group=16, pads=[2, 2, 2, 2]),
    op("Conv", x("n 3 h w"), weight(16, 3, 7, 7), weight(16), strides=[2, 2], pads=[3, 3, 3, 3]),
    op("Conv", x("n 64 h w"), weight(72, 64, 3, 3), weight(72), pads=[1, 1, 1, 1]),
    op("Conv", x("n 3 h w"), weight(8, 3, 4, 4), strides=[4, 4]),
    *(op("Conv", MAP, weight(6, 4, 4, 3), strides=[2, 2], auto_pad=mode) for mode in (*SAME, "VALID")),
    op("Conv", MAP, weight(6, 4, 1, 1), strides=[3, 3], auto_pad="SAME_UPPER"),
    op("Conv", x("n 4 w"), weight(6, 4, 3), weight(6), pads=[2, 0]),
    op("Conv", x("n 2 k h w"), weight(3, 2, 2, 3, 3), strides=[1, 2, 1], pads=[1, 0, 1, 0, 1, 1]),
    op("Conv", MAP, x("6 4 3 3"), x("6")),
    op("Conv", x("0 4 h w"), weight(6, 4, 3, 3)),
    op("ConvTranspose", MAP, weight(4, 6, 2, 2), weight(6), strides=[2, 2]),
    op("ConvTranspose", MAP, weight(4, 6, 3, 3)),
    op("ConvTranspose", MAP, weight(4, 6, 4, 4), strides=[2, 2], pads=[1, 1, 1, 1]),
    op("ConvTranspose", MAP, weight(4, 3, 3, 2), weight(3), strides=[3, 2], pads=[1, 0, 0, 1], output_padding=[2, 1]),
    op("ConvTranspose", MAP, weight(4, 3, 3, 3), weight(6), strides=[2, 2], group=2, dilations=[2, 1]),
    op("ConvTranspose", MAP, weight(4, 1, 1, 1), weight(4), strides=[2, 2], group=4),
    *(op("ConvTranspose", MAP, weight(4, 2, 3, 3), strides=[2, 2], auto_pad=mode) for mode in SAME),
    op("ConvTranspose", x("n 4 5 6"), weight(4, 2, 3, 3), strides=[2, 2], output_shape=[10, 12]),
    op("ConvTranspose", x("n 4 w"), weight(4, 2, 3), strides=[2]),
]

WINDOWS = [
    {"kernel_shape": [2, 2], "strides": [2, 2]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
    {"kernel_shape": [3, 2], "pads": [2, 0, 0, 1]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
    {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [2, 2], "dilations": [3, 2]},
    *({"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": mode} for mode in (*SAME, "VALID")),
]
POOLS = [
    *(op("MaxPool", x("n 4 h w", shift=-3), opset=19, **window) for window in WINDOWS),
    *(op("AveragePool", MAP, count_include_pad=pad, opset=19, **window) for window in WINDOWS for pad in (0, 1)),
    *(op(name, x("n 4 w"), kernel_shape=[3], strides=[2]) for name in ("MaxPool", "AveragePool")),
    *(op(name, x("n 2 k h w"), kernel_shape=[2, 3, 2], strides=[1, 2, 2]) for name in ("MaxPool", "AveragePool")),
    *(op(f"Global{kind}Pool", x(axes)) for kind in ("Average", "Max") for axes in ("n 4 h w", "n 20 m", "n 2 k h w")),
]

COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric")
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
TO_SIZES = listed(size(MAP, 0), 4, 1, 16)
RESAMPLING = [
    *(
        op("Resize", MAP, None, *target, mode=mode, coordinate_transformation_mode=coordinates, opset=19)
        for mode in ("nearest", "linear", "cubic")
        for coordinates in COORDINATES
        for target in ([floats(1, 1, 2, 2)], [floats(1, 1, 0.625, 1.75)], [None, TO_SIZES])
    ),
    *(
        op("Resize", MAP, None, floats(1, 1, 2, 0.5), nearest_mode=rounding, coordinate_transformation_mode=coordinates)
        for rounding in ROUNDINGS
        for coordinates in ("asymmetric", "half_pixel")
    ),
    op("Resize", MAP, None, floats(1, 1, 1, 1), mode="linear"),
    op("Resize", MAP, None, floats(1, 1, 1.7, 1.3), nearest_mode="floor", coordinate_transformation_mode="asymmetric"),
    op("Resize", MAP, floats(), floats(), op("Shape", x("n 4 k m")), mode="linear", opset=11),
    op("Resize", MAP, None, floats(1, 1, 3, 3), mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
    op("Resize", MAP, None, None, [6, 9], axes=[3, 2], mode="linear", opset=18),
    op("Resize", x("n 4 w"), None, floats(1, 1, 2.5), mode="linear"),
    op("Resize", x("n h w 3"), None, floats(1, 2, 2, 1), mode="linear"),
    op("Resize", x("n 2 k h w"), None, floats(1, 1, 2, 0.5, 2), mode="linear"),
    *(op("Resize", MAP, floats(1, 1, 2, 3), mode=mode, opset=10) for mode in ("nearest", "linear")),
    *(op("Upsample", MAP, floats(1, 1, 2, 1.5), mode=mode, opset=9) for mode in ("nearest", "linear")),
    op("Upsample", MAP, scales=[1.0, 1.0, 2.0, 2.0], opset=7),
    op("Resize", op("Cast", uniform("n 3 h w", 0, 255), to=2), None, np.float32([1, 1, 2, 2])),
]

HALVED = {"kernel_shape": [2, 2], "strides": [2, 2]}
RARE = [
    *(op("MaxPool", MAP, outputs=2, storage_order=order, **WINDOWS[k]) for order in (0, 1) for k in (1, 3, 6)),
    op("MaxPool", among("n 2 k h w", [0, 1]), outputs=2, kernel_shape=[3, 3, 3]),
    op("MaxUnpool", x("1 1 2 2"), np.int64([[[[5, 3], [8, 15]]]]), **HALVED),
    *(op("LpPool", MAP, p=p, opset=18, **WINDOWS[k]) for p in (1, 2, 3) for k in (1, 3)),
    op("GlobalLpPool", MAP, p=3),
    op("LRN", x("n 8 h w", scale=9), size=5, alpha=0.01, beta=0.6, bias=2.0),
    *(op("LpNormalization", x("n h m"), p=p, axis=axis) for p in (1, 2) for axis in (1, -1)),
    op("LpNormalization", among("n m", [0])),
    op("MeanVarianceNormalization", MAP),
    op("MeanVarianceNormalization", MAP, axes=[2, 3]),
    *(op("Hardmax", among("n h m", [0, 1, 2]), axis=1, opset=opset) for opset in (11, 13)),
    op("CenterCropPad", MAP, [8, 8], axes=[-2, -1], opset=18),
    op("Col2Im", x("n 12 20"), [7, 10], [3, 2], strides=[2, 2], pads=[1, 1, 1, 0], dilations=[1, 2], opset=18),
    op("Col2Im", x("n 72 6"), [8, 7], [6, 6], opset=18),
    op("ReverseSequence", x("h n w"), whole("n", 1, 8)),
    op("ReverseSequence", x("n h"), whole("n", 1, 8), batch_axis=0, time_axis=1),
]

CASES = CONVOLUTIONS + POOLS + RESAMPLING + RARE
