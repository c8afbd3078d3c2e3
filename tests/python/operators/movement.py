import numpy as np
from onnx import TensorProto, helper, numpy_helper

from harness import port

from .notation import among, drawn, flags, floats, listed, op, size, weight, whole, x

MAP = x("n 4 h w")
LAST, FIRST = 2**63 - 1, -(2**63)
HEIGHT, WIDTH = size(MAP, 2), size(MAP, 3)


def real(operand):
    return op("Cast", operand, to=TensorProto.FLOAT)


def distinct(axes):
    """Indices from -2 to 2 along the last axis, none of which names the same place in an axis of five."""
    return drawn(
        axes, np.int64, lambda random, shape: np.argsort(random.random((*shape[:-1], 5)))[..., : shape[-1]] - 2
    )


def constant_branch(*values):
    node = helper.make_node("Constant", [], ["branch"], value_floats=floats(*values).tolist())
    return helper.make_graph([node], "branch", [], [port("branch", [len(values)])])


BRANCHES = [constant_branch(3, 4), constant_branch(5, 6, 7)]

SHAPES = [
    op("Shape", MAP),
    op("Shape", MAP, start=1, end=-1),
    op("Shape", MAP, start=-9, end=9),
    op("Shape", MAP, start=3, end=1),
    op("Size", MAP),
    op("Add", x("n 2"), op("Constant", value_floats=[1.0, 2.0])),
    op("Add", whole("n"), op("Constant", value_int=3)),
    op("ConstantOfShape", op("Shape", MAP)),
    op("ConstantOfShape", listed(HEIGHT, 2), value=numpy_helper.from_array(np.array([7]))),
    op("ConstantOfShape", listed(HEIGHT, 0), value=numpy_helper.from_array(np.array([True]))),
    op("EyeLike", x("h w"), k=-2),
    op("EyeLike", x("h w"), dtype=TensorProto.INT64),
    *(op("If", op("Less", HEIGHT, WIDTH), then_branch=constant_branch(1, 2), else_branch=other) for other in BRANCHES),
    op("Range", 0, WIDTH, 1),
    op("Range", WIDTH, 2, -3),
    op("Range", HEIGHT, WIDTH, 2),
    op("Range", 0.5, real(WIDTH), 0.75),
    op("Div", op("Sub", HEIGHT, WIDTH), 4),
    op("Mod", op("Sub", HEIGHT, WIDTH), 4),
    op("Mod", op("Sub", HEIGHT, WIDTH), -4),
    op("Mod", op("Sub", HEIGHT, WIDTH), 4, fmod=1),
    op("Cast", op("Ceil", op("Div", real(WIDTH), 3.0)), to=TensorProto.INT64),
    op("Where", op("Less", HEIGHT, WIDTH), op("Neg", HEIGHT), op("Max", HEIGHT, 3)),
    op("ReduceProd", op("Shape", MAP), keepdims=0),
    op("Mul", MAP, op("Sqrt", real(WIDTH))),
]

VIEWS = [
    *(op("Reshape", MAP, shape) for shape in ([-1], [0, -1], [0, 2, 2, -1], [-1, 2], [0, 0, 0, 0, 1])),
    op("Reshape", MAP, listed(-1, WIDTH, HEIGHT)),
    op("Reshape", op("Transpose", MAP, perm=[0, 2, 3, 1]), [0, -1, 2]),
    op("Reshape", x("1 1"), np.zeros(0, np.int64)),
    op("Reshape", x("0 h"), [3, 0], allowzero=1),
    *(op("Flatten", MAP, axis=axis) for axis in (0, 1, 3, 4, -1)),
    op("Squeeze", x("h 1 w 1"), [-1, 1]),
    op("Squeeze", x("h 1 w 1"), axes=[1], opset=11),
    op("Squeeze", x("n 1 m")),
    op("Unsqueeze", x("h w"), [3, 0]),
    op("Unsqueeze", x(""), [-1]),
    op("Unsqueeze", x("h w"), axes=[-1, 1], opset=11),
    op("Transpose", MAP),
    *(op("Transpose", MAP, perm=perm) for perm in ([0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2], [2, 1, 0, 3])),
    op("Transpose", whole("m k", 0, 256, np.uint8)),
    op("Expand", x("h 1"), [2, 1, 3]),
    op("Expand", x("n m"), [1]),
    op("Expand", weight(4, 1, 1), op("Shape", MAP)),
    op("Expand", x("n"), [3, 1]),
    op("Tile", x("n h w"), [2, 1, 3]),
    op("Tile", x("n h"), [0, 2]),
    op("Tile", weight(2, 3), listed(HEIGHT, WIDTH)),
    *(op("DepthToSpace", x("n 12 h w"), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    op("SpaceToDepth", x("n 2 6 9"), blocksize=3),
    op("Trilu", x("n h w")),
    op("Trilu", x("h w"), -2, upper=0),
    op("Trilu", whole("h w"), 3),
]

PIECES = [
    op("Slice", MAP, [1], [3], [1]),
    op("Slice", MAP, [0, 1], [1, LAST]),
    op("Slice", MAP, [1, 0], [LAST, LAST], [2, 3], [2, 2]),
    op("Slice", MAP, [-3], [-1], [-1]),
    op("Slice", MAP, [-100], [8], [3], [3]),
    op("Slice", MAP, [8], [100], [2]),
    op("Slice", MAP, [-1], [FIRST], [3], [-1]),
    op("Slice", MAP, [100], [1], [3], [-3]),
    op("Slice", MAP, [-2], [-8], [3], [-2]),
    op("Slice", MAP, [3], [1], [1]),
    op("Slice", MAP, np.int32([1]), np.int32([2**31 - 1]), np.int32([2])),
    op("Slice", MAP, starts=[1, -4], ends=[3, 1000], axes=[1, 3], opset=9),
    op("Slice", weight(32, 3), [0], listed(WIDTH)),
    op("Concat", MAP, x("n 3 h w"), MAP, axis=1),
    op("Concat", x("n k"), x("n m"), axis=-1),
    op("Concat", whole("h 2"), np.ones((1, 2), np.int64), whole("0 2"), whole("w 2"), axis=0),
    op("Concat", flags("n"), axis=0),
    op("Concat", *[x("n k") for _ in range(40)], axis=1),
    op("Split", MAP, axis=1, outputs=2),
    op("Split", MAP, [1, 0, 3], axis=-3, outputs=3),
    op("Split", MAP, split=[3, 1], axis=1, outputs=2, opset=11),
    op("Split", MAP, axis=3, num_outputs=3, outputs=3, opset=18),
    op("Split", MAP, listed(2, op("Sub", WIDTH, 2)), axis=3, outputs=2),
    *(
        op("Pad", MAP, [0, 0, 1, 4, 0, 0, 3, 2], mode=mode, opset=19)
        for mode in ("constant", "reflect", "edge", "wrap")
    ),
    *(op("Pad", MAP, [0, 0, -1, 2, 0, 0, 2, -1], mode=mode) for mode in ("constant", "edge")),
    op("Pad", MAP, [1, 1, 0, 0, 0, 2, 0, 0], 2.5),
    op("Pad", MAP, [1, 2], x(""), [-2], opset=18),
    op("Pad", MAP, pads=[0, 0, 1, 1, 0, 0, 1, 1], value=-1.0, opset=10),
    op("Pad", whole("h w"), [1, 0, 0, 2], 9),
    op("Pad", MAP, listed(0, 0, 0, 0, 0, 0, 0, op("Mod", op("Neg", WIDTH), 7))),
]

INDEXING = [
    *(op("Gather", MAP, index, axis=3) for index in (0, -1, [4, -5, 0], [[0, 1], [1, 2]], np.zeros(0, np.int64))),
    op("Gather", weight(50, 8), whole("n k", -50, 50)),
    op("Gather", x("n 9 m"), whole("k", -9, 9, np.int32), axis=-2),
    op("Gather", whole("h w"), whole("", 0, 5), axis=1),
    op("Gather", MAP, op("Sub", HEIGHT, 2), axis=2),
    op("GatherElements", x("n h 6"), whole("n h k", -6, 6), axis=-1),
    op("GatherElements", x("h w"), whole("k 3", -7, 7, np.int32)),
    op("GatherND", x("h w 3"), whole("k 2", -5, 5)),
    op("GatherND", x("h w"), whole("n k 2", 0, 5)),
    op("GatherND", x("n h w"), whole("n k 1", -7, 7), batch_dims=1),
    op("ScatterND", x("h w"), [[3], [-1]], x("2 w")),
    op("ScatterND", x("n h w"), [[0, 1, 2], [0, 4, 0]], floats(7, 8)),
    op("ScatterElements", x("n 5"), distinct("n 3"), x("n 3"), axis=1),
    op("Scatter", x("n 5"), op("Mod", distinct("n 3"), 5), x("n 3"), axis=1, opset=10),
    op("OneHot", whole("n k", -7, 8), 5, floats(-1, 3)),
    op("OneHot", whole("n k", 0, 5), [5], [0, 1], axis=0),
    op("OneHot", among("k", [0, 1, 2]), 3.0, floats(0, 1), axis=-2),
]

CASES = SHAPES + VIEWS + PIECES + INDEXING
