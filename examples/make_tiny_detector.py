"""Write tiny_detector.onnx: five strided convolutions and two steps of a feature pyramid, with seeded weights.

It detects nothing. It is here because it accepts the same sizes as YOLOv3, and for the same reason.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 4


def make_model() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights = [numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), "scales")]

    def node(op: str, name: str, inputs: list[str], **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [f"{name}_output"], name, None, None, None, **attributes))
        return nodes[-1].output[0]

    def conv(name: str, x: str, channels: int, stride: int) -> str:
        kernel = random.standard_normal((WIDTH, channels, 3, 3), np.float32) / np.float32(3 * channels**0.5)
        weights.append(numpy_helper.from_array(kernel, f"{name}/weight"))
        return node("Conv", f"{name}/Conv", [x, weights[-1].name], strides=[stride] * 2, pads=[1] * 4)

    levels = ["images"]
    for stage in range(1, 6):
        x = conv(f"/backbone/stage{stage}", levels[-1], 3 if stage == 1 else WIDTH, stride=2)
        levels.append(node("LeakyRelu", f"/backbone/stage{stage}/LeakyRelu", [x], alpha=0.1))
    x = levels[5]
    for suffix, skip in (("", levels[4]), ("_1", levels[3])):
        upsampled = node("Resize", f"/neck/Resize{suffix}", [x, "", "scales"], mode="nearest")
        joined = node("Concat", f"/neck/Concat{suffix}", [upsampled, skip], axis=1)
        x = conv("/head" if suffix else "/neck", joined, 2 * WIDTH, stride=1)
    nodes[-1].output[0] = "scores"

    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, "height", "width"])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", WIDTH, "rows", "columns"])
    graph = helper.make_graph(nodes, "tiny_detector", [images], [scores], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    onnx.save(make_model(), Path(__file__).with_name("tiny_detector.onnx"))
