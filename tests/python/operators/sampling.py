"""Operators that read a map between its pixels."""

import numpy as np

from .notation import drawn, floats, listed, op, size, uniform, weight, whole, x

MAP = x("n 4 h w")
GRID = uniform("n k 6 2", -1.6, 1.6)

GRIDS = [
    *(
        op("GridSample", MAP, GRID, mode=mode, padding_mode=padding, align_corners=corners, opset=20)
        for mode in ("linear", "nearest", "cubic")
        for padding in ("zeros", "border", "reflection")
        for corners in (0, 1)
    ),
    op("GridSample", MAP, uniform("n k m 2", -9, 9), mode="bilinear", padding_mode="reflection", opset=16),
    op("GridSample", op("Conv", MAP, weight(24, 4, 1, 1)), GRID, opset=16),
    op("GridSample", x("n 3 1 w"), GRID, padding_mode="border", align_corners=1, opset=16),
    op("GridSample", x("n 2 k h w"), uniform("n 3 4 5 3", -1.2, 1.2), opset=20),
    op("GridSample", MAP, uniform("n 0 6 2", -1, 1), opset=20),
    *(op("AffineGrid", x("n 2 3"), op("Shape", MAP), align_corners=corners, opset=20) for corners in (0, 1)),
    op("AffineGrid", x("n 3 4"), op("Shape", x("n 1 k h w")), opset=20),
]


def boxes(random, shape):
    """Some reach past the map, and some are smaller than a pixel."""
    corner = random.uniform(-4, 20, (shape[0], 2))
    return np.hstack([corner, corner + random.uniform(0, 5, (shape[0], 2)) ** 2])


def roi_align(features=None, count="k", **attributes):
    operands = (features or x("2 5 h w"), drawn(f"{count} 4", np.float32, boxes), whole(count, 0, 2))
    return op("RoiAlign", *operands, output_height=3, output_width=2, spatial_scale=0.5, **attributes)


REGIONS = [
    *(
        roi_align(sampling_ratio=samples, mode=mode, coordinate_transformation_mode=coordinates)
        for samples in (0, 1, 2, 5)
        for mode in ("avg", "max")
        for coordinates in ("half_pixel", "output_half_pixel")
    ),
    roi_align(sampling_ratio=2, opset=10),
    *(roi_align(op("Conv", x("2 4 h w"), weight(40, 4, 3, 3)), "m", sampling_ratio=samples) for samples in (0, 2)),
    *(roi_align(count="0", sampling_ratio=samples) for samples in (0, 2)),
]

CROP = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0, "opset": 19}
RESIZES = [
    *(
        op("Resize", MAP, None, *target, mode=mode, antialias=1, exclude_outside=excludes, opset=19)
        for mode in ("linear", "cubic")
        for excludes in (0, 1)
        for target in ([floats(1, 1, 0.5, 0.4)], [None, listed(size(MAP, 0), 4, 3, 8)])
    ),
    *(
        op("Resize", MAP, roi, None, listed(size(MAP, 0), 4, 6, 9), mode=mode, **CROP)
        for mode in ("nearest", "linear")
        for roi in (floats(0, 0, 0.21, 0.13, 1, 1, 0.83, 0.67), floats(0, 0, -0.31, 0.43, 1, 1, 0.9, 1.37))
    ),
    *(
        op("Resize", MAP, None, None, [6, 9], axes=[2, 3], keep_aspect_ratio_policy=policy, opset=18)
        for policy in ("not_larger", "not_smaller")
    ),
]

DEFORMED = [
    op("DeformConv", MAP, weight(6, 4, 3, 3), x("n 18 h w", scale=2), pads=[1, 1, 1, 1], opset=19),
    op(
        "DeformConv",
        *(x("n 8 9 11"), weight(6, 4, 3, 2), x("n 24 4 5", scale=2), weight(6), uniform("n 12 4 5", 0, 1)),
        **{"group": 2, "offset_group": 2, "strides": [2, 2], "dilations": [1, 2], "opset": 19},
    ),
]

CASES = GRIDS + REGIONS + RESIZES + DEFORMED
