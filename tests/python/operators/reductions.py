import numpy as np

from .notation import among, floats, op, uniform, weight, whole, x

MAP = x("n 4 h w")
NAMES = "Sum Mean Max Min Prod L1 L2 SumSquare LogSum LogSumExp".split()
TIES = among("n h w", [0, 1, 2])

REDUCTIONS = [
    *(
        op(f"Reduce{name}", uniform("n 4 h w", 0.8, 1.2), axes, keepdims=keepdims, opset=18)
        for name in NAMES
        for axes, keepdims in (([-1], 1), ([1], 0), ([3, 0], 1), (None, 0))
    ),
    op("ReduceMean", MAP, axes=[2, 3]),
    op("ReduceSum", MAP, axes=[1, 2], keepdims=0, opset=11),
    op("ReduceSum", MAP, np.zeros(0, np.int64)),
    op("ReduceSum", MAP, np.zeros(0, np.int64), noop_with_empty_axes=1),
    op("ReduceSum", x("n 0 h"), [1]),
    op("ReduceSum", x("")),
    op("ReduceMean", x("n m 300", shift=100), axes=[1, 2]),
    op("ReduceLogSumExp", x("n m", scale=200), axes=[1]),
    op("ReduceMax", x("n m", shift=-50), axes=[1]),
    *(op(f"Reduce{name}", whole("n h w", dtype=np.int32), axes=[1], opset=11) for name in NAMES[:5]),
    op("ReduceSum", among("n m", [2**40 + 1, -3], np.int64), [1]),
    *(
        op(name, TIES, axis=axis, keepdims=keepdims, select_last_index=last)
        for name in ("ArgMax", "ArgMin")
        for axis, keepdims, last in ((0, 1, 0), (-1, 0, 0), (1, 1, 1))
    ),
    op("ArgMax", whole("n m", dtype=np.int32), axis=1),
    *(op("CumSum", MAP, 2, exclusive=exclusive, reverse=reverse) for exclusive in (0, 1) for reverse in (0, 1)),
    op("CumSum", whole("n m"), np.int32(-1)),
    op("TopK", x("n h w"), [3], outputs=2),
    op("TopK", x("n h w"), [7], axis=1, largest=0, outputs=2),
    op("TopK", TIES, [4], outputs=2),
    op("TopK", x("n w"), k=2, outputs=2, opset=9),
]

NORMS = [
    *(op(name, MAP, axis=axis) for name in ("Softmax", "LogSoftmax") for axis in (0, 1, -1)),
    *(op(name, MAP, opset=11) for name in ("Softmax", "LogSoftmax")),
    op("Softmax", MAP, axis=2, opset=11),
    op("Softmax", x("n m", scale=500)),
    op("LogSoftmax", x("n m", scale=500)),
    op("Softmax", op("Add", x("n 4"), floats(0, -np.inf, 0, -3.4e38))),
    op("LayerNormalization", x("n h 24"), weight(24), weight(24) + 1),
    op("LayerNormalization", x("n m 7"), weight(7), epsilon=0.1),
    op("LayerNormalization", x("n h w"), x("h w"), x("h w"), axis=1),
    op("LayerNormalization", x("n h 768", shift=10), weight(768), weight(768), outputs=3),
    op("RMSNormalization", x("n h 24"), weight(24), opset=23),
    op("BatchNormalization", MAP, weight(4), weight(4) + 1, -weight(4), np.abs(weight(4)), epsilon=0.01),
    op("BatchNormalization", x("n 4"), x("4"), x("4"), x("4"), uniform("4", 0.5, 2)),
    op("InstanceNormalization", MAP, weight(4), weight(4) + 1),
    op("InstanceNormalization", x("n 4 w"), weight(4), weight(4), epsilon=0.1),
    op("GroupNormalization", x("n 6 h w"), weight(6), weight(6) + 1, num_groups=2, opset=21),
]

PRODUCTS = [
    *(
        op("MatMul", x(a), x(b))
        for a, b in [
            ("m k", "k w"),
            ("n h k", "k m"),
            ("h k", "n k w"),
            ("n 2 h k", "n 2 k w"),
            ("n 1 h k", "3 k w"),
            ("k", "n k w"),
            ("n h k", "k"),
            ("m", "m"),
            ("h 0", "0 w"),
            ("0 k", "k w"),
        ]
    ),
    op("MatMul", x("n m 64"), weight(64, 40)),
    op("MatMul", x("n h 13"), weight(13, 1)),
    op("MatMul", weight(6, 9), x("n 9 m")),
    op("MatMul", op("Transpose", x("n k h"), perm=[0, 2, 1]), op("Transpose", x("w n k"), perm=[1, 2, 0])),
    op("MatMul", whole("h k"), whole("k w")),
    op("Gemm", x("n 12"), weight(7, 12), weight(7), transB=1),
    op("Gemm", x("k h"), x("k w"), transA=1, alpha=0.5),
    op("Gemm", x("k h"), x("w k"), x("h w"), transA=1, transB=1, alpha=-2.0, beta=0.25),
    op("Gemm", x("h k"), x("k w"), x("h 1")),
    op("Gemm", x("h k"), x("k w"), 3.0, beta=0.0),
    *(
        op("Einsum", *map(x, operands), equation=equation)
        for equation, *operands in [
            ("ij,jk->ik", "h k", "k w"),
            ("ij,jk", "h k", "k w"),
            ("bhwc,hkc->bhwk", "n h w 8", "h k 8"),
            ("bhwc,wkc->bhwk", "n h w 8", "w k 8"),
            ("bqc, bchw -> bqhw", "n k 6", "n 6 h w"),
            ("...ij,...kj->...ik", "n 2 h k", "n 2 w k"),
            ("i,j->ji", "h", "w"),
            ("ij,ij->i", "h w", "h w"),
            ("ij,k->k", "h w", "k"),
            ("ijk->ki", "n h w"),
            ("ii->i", "h h"),
            ("ij,jk,kl->il", "n h", "h k", "k w"),
        ]
    ),
]

CASES = REDUCTIONS + NORMS + PRODUCTS
