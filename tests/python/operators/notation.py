"""A short way to write a small model: `op("Add", x("n 4 h w"), weight(4, 1, 1))`.

An operand is an input, another `op`, an array or number (a constant), or None (absent). A letter among an input's axes
is a free size, which takes each of its values in SIZES in turn.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import helper

from harness import make_model, port

# Odd and even, either side of a vector's width, and with a batch of 1.
SIZES = [
    {"n": 2, "h": 7, "w": 10, "k": 5, "m": 67},
    {"n": 1, "h": 12, "w": 5, "k": 32, "m": 1},
    {"n": 3, "h": 9, "w": 19, "k": 3, "m": 260},
]


@dataclass(eq=False)
class Input:
    axes: list
    dtype: type
    draw: Callable

    def sample(self, random, sizes):
        shape = tuple(sizes.get(axis, axis) for axis in self.axes)
        return np.asarray(self.draw(random, shape)).astype(self.dtype)


@dataclass(eq=False)
class Op:
    name: str
    operands: tuple
    attributes: dict
    outputs: int
    opset: int


def op(name, *operands, outputs=1, opset=17, **attributes):
    return Op(name, operands, attributes, outputs, opset)


def drawn(axes, dtype, draw):
    return Input([int(axis) if axis.isdigit() else axis for axis in axes.split()], dtype, draw)


def x(axes, dtype=np.float32, scale=1.0, shift=0.0):
    return drawn(axes, dtype, lambda random, shape: random.standard_normal(shape) * scale + shift)


def uniform(axes, low, high):
    return drawn(axes, np.float32, lambda random, shape: random.uniform(low, high, shape))


def whole(axes, low=-9, high=10, dtype=np.int64):
    return drawn(axes, dtype, lambda random, shape: random.integers(low, high, shape))


def among(axes, values, dtype=np.float32):
    return drawn(axes, dtype, lambda random, shape: random.choice(np.array(values, dtype), shape))


def flags(axes):
    return among(axes, [False, True], np.bool_)


def weight(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def floats(*values):
    return np.array(values, np.float32)


def size(operand, axis):
    """One axis's size as a scalar, the way exporters ask for it."""
    return op("Gather", op("Shape", operand), axis)


def listed(*sizes):
    """Sizes and whole numbers, joined into a shape."""
    return op("Concat", *([item] if isinstance(item, int) else op("Unsqueeze", item, [0]) for item in sizes), axis=0)


def ops_in(operand):
    if isinstance(operand, Op):
        for inner in operand.operands:
            yield from ops_in(inner)
        yield operand


def build(case):
    """The model, whose outputs have no types yet, and a set of inputs for each of SIZES."""
    names, nodes, inputs, weights = {}, [], {}, {}

    def name_of(operand):
        if operand is None:
            return ""
        if id(operand) in names:
            return names[id(operand)]
        operands = [name_of(inner) for inner in operand.operands] if isinstance(operand, Op) else []
        name = names[id(operand)] = f"v{len(names)}"
        if isinstance(operand, Op):
            outputs = [name, *(f"{name}_{number}" for number in range(1, operand.outputs))]
            nodes.append(helper.make_node(operand.name, operands, outputs, **operand.attributes))
        elif isinstance(operand, Input):
            inputs[name] = operand
        else:
            weights[name] = np.float32(operand) if isinstance(operand, float) else operand
        return name

    name_of(case)
    ports = [port(name, given.axes, given.dtype) for name, given in inputs.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
    random = np.random.default_rng(0)
    sets = [{name: given.sample(random, sizes) for name, given in inputs.items()} for sizes in SIZES]
    return make_model(nodes, ports, outputs, weights, case.opset), sets
