"""Operators that sort, scan, scatter and recur."""

import numpy as np

from .notation import among, drawn, flags, op, uniform, weight, whole, x

TIES = [-1, -0.0, 0.0, 2, 3, np.inf, -np.inf]


def small(*shape):
    return weight(*shape) / np.float32(np.sqrt(shape[-1]))


def recurrent(name, units=5, direction="forward", given="", **attributes):
    """`given` has a letter for each optional input: biases, lengths, hidden state, cell state, peepholes."""
    sums, ways = {"RNN": 1, "GRU": 3, "LSTM": 4}[name] * units, 2 if direction == "bidirectional" else 1
    optional = {
        "b": small(ways, 2 * sums),
        "l": whole("n", 0, 8, np.int32),
        "h": x(f"{ways} n {units}"),
        "c": x(f"{ways} n {units}"),
        "p": small(ways, 3 * units),
    }
    operands = [value if letter in given else None for letter, value in optional.items()]
    return op(
        name,
        *(x("h n 6"), small(ways, sums, 6), small(ways, sums, units), *operands[: 5 if name == "LSTM" else 3]),
        outputs=3 if name == "LSTM" else 2,
        hidden_size=units,
        direction=direction,
        **attributes,
    )


def rows_of_places(axes, *sizes):
    return drawn(axes, np.int64, lambda random, shape: random.integers(np.negative(sizes), sizes, shape))


CASES = [
    op("TopK", x("n 9000"), [4000], outputs=2),
    op("TopK", x("n 40000"), [100], largest=0, outputs=2),
    op("TopK", among("n 2500", TIES), [2500], outputs=2),
    op("TopK", among("m 70 n", TIES, np.float64), [33], axis=1, largest=0, outputs=2),
    op("TopK", whole("n 5000", -(2**62), 2**62), [2049], outputs=2),
    op("TopK", whole("n 1500", -(2**63), 2**63 - 1), [1500], largest=0, outputs=2),
    op("TopK", whole("k w", dtype=np.int32), [1], outputs=2),
    op("TopK", x("n w"), [0], outputs=2),
    op("CumSum", uniform("n 20000", -1, 1), 1),
    op("CumSum", whole("20011 n", -(2**40), 2**40), 0, reverse=1, exclusive=1),
    op("CumSum", x("m 5 n", np.float64), 1, exclusive=1),
    *(op("CumProd", uniform("n k h", 0.5, 1.5), 1, opset=26, exclusive=flag, reverse=flag) for flag in (0, 1)),
    op("CumProd", whole("n 3"), -1, opset=26),
    *(
        op("ScatterElements", x("n 5"), whole("n m", -5, 5), x("n m"), axis=1, reduction=reduction, opset=18)
        for reduction in ("none", "add", "mul", "min", "max")
    ),
    op("ScatterElements", whole("7 h 3"), whole("3000 4 2", 0, 7, np.int32), whole("3000 4 2"), reduction="add"),
    op("ScatterElements", flags("4 n"), whole("k n", 0, 4), flags("k n"), reduction="add"),
    op("ScatterElements", x("n 4"), [[2, 2, -2]], x("1 3"), axis=1),
    *(
        op("ScatterND", x("3 4 w"), rows_of_places("k n 2", 3, 4), x("k n w"), reduction=reduction, opset=18)
        for reduction in ("none", "add", "max")
    ),
    op("ScatterND", x("h w"), [[3], [1], [3]], x("3 w")),
    op("Det", x("n 4 4")),
    op("Det", op("Mul", x("k k"), 0.3)),
    op("Det", among("m 2 2", [0, 1])),
    *(recurrent(name) for name in ("RNN", "GRU", "LSTM")),
    *(recurrent(name, 19, "bidirectional", "blhcp") for name in ("RNN", "GRU", "LSTM")),
    # Large enough for a GPU to share a step among blocks.
    *(recurrent(name, 212, "bidirectional", "blhc") for name in ("RNN", "GRU", "LSTM")),
    recurrent("LSTM", 96, given="b"),
    recurrent("GRU", 33, "reverse", "bh", linear_before_reset=1),
    recurrent("GRU", 130, "forward", "bl", linear_before_reset=1),
    recurrent(
        "GRU",
        given="b",
        clip=0.5,
        activations=["HardSigmoid", "Softsign"],
        activation_alpha=[0.3],
        activation_beta=[0.4],
    ),
    recurrent("LSTM", given="bhc", input_forget=1),
    recurrent("LSTM", given="bhcp", clip=0.7),
    recurrent("LSTM", activations=["Sigmoid", "ScaledTanh", "Elu"], activation_alpha=[1.5, 0.7], activation_beta=[0.6]),
    recurrent("RNN", direction="bidirectional", activations=["Relu", "Softplus"]),
    recurrent("RNN", activations=["LeakyRelu"], activation_alpha=[0.2]),
    recurrent("RNN", activations=["Affine"], activation_alpha=[0.5], activation_beta=[0.1]),
    recurrent("RNN", activations=["ThresholdedRelu"], activation_alpha=[0.3]),
]
