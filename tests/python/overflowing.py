"""Small models whose activations outgrow fp16 where a test says."""

import numpy as np
from onnx import helper

from harness import make_model, port, save_model

WIDTH = 16


def scales_around(layer, lasts=1):
    """For `chain`: the results of `lasts` layers, from `layer` on, are about a million, and all others fit in fp16."""
    scales = [1.0] * 8
    scales[layer - 1] = scales[layer] = 1000
    scales[layer + lasts] = 0.001
    return scales


def chain(path, scales, name="layer{}", tail=(), tail_weights=None):
    """Products with a Relu after each. The scale of a layer multiplies its weights. `tail` leads from 'last' to 'y'."""
    random = np.random.default_rng(0)
    nodes, weights, x = [], dict(tail_weights or {}), "x"
    for i, scale in enumerate(scales):
        weights[f"w{i}"] = random.random((WIDTH, WIDTH), np.float32) * np.float32(scale * 2 / WIDTH)
        nodes.append(helper.make_node("MatMul", [x, f"w{i}"], [f"p{i}"], f"/{name.format(i)}/product"))
        nodes.append(helper.make_node("Relu", [f"p{i}"], [x := f"r{i}"], f"/{name.format(i)}/relu"))
    nodes[-1].output[0] = "last" if tail else "y"
    output = port("y", None, np.int64 if tail and tail[-1].op_type == "ArgMax" else np.float32)
    return save_model(make_model([*nodes, *tail], [port("x", [4, WIDTH])], [output], weights), path)
