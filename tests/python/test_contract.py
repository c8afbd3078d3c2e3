"""`pliant check` on random networks, with ONNX Runtime as the judge, and on real ones."""

import os
import random
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import ROOT, pliant, pliant_json

pytestmark = pytest.mark.full

NETWORKS = int(os.environ.get("PLIANT_RANDOM_NETWORKS", "150"))
LARGEST, SMALLEST = 2**63 - 1, -(2**63)


class Network:
    """A chain of operators on 4-D maps with two channels, some of which reach back to earlier maps."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes, self.weights, self.maps = [], [], ["x"]
        layers = [self.conv, self.pool, self.deconv, self.resize, self.resize_like, self.slice, self.crop_like]
        layers += [self.pad, self.pad_to_multiple, self.windows, self.shuffle, self.halves, self.join, self.join]
        for _ in range(self.random.randint(2, 5)):
            self.maps.append(self.random.choice(layers)(self.maps[-1]))

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [f"{kind}_{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, f"{kind}_{len(self.nodes)}", **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, values, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.array(values, dtype), f"constant_{len(self.weights)}"))
        return self.weights[-1].name

    def sizes(self, x, start, end):
        return self.op("Slice", self.op("Shape", x), self.constant([start]), self.constant([end]))

    def window(self):
        kernel = self.random.randint(1, 3)
        attributes = {"kernel_shape": [kernel] * 2, "strides": [self.random.randint(1, 3)] * 2}
        if self.random.random() < 0.25:
            return attributes | {"auto_pad": self.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        return attributes | {"pads": [self.random.randrange(kernel) for _ in range(4)]}

    def kernel(self, window):
        return self.constant(np.ones([2, 2, *window["kernel_shape"]]), np.float32)

    def conv(self, x):
        window = self.window()
        if "pads" in window:
            window["dilations"] = [self.random.randint(1, 2)] * 2
        return self.op("Conv", x, self.kernel(window), **window)

    def pool(self, x):
        window = self.window()
        # ONNX Runtime's pools depart from the specification where SAME padding is negative or a window overhangs
        # the whole map, so the map is first made large enough.
        window.pop("auto_pad", None)
        padded = self.op("Pad", x, self.constant([0, 0, 1, 1] * 2))
        kind = self.random.choice(["MaxPool", "AveragePool"])
        return self.op(kind, padded, ceil_mode=self.random.randint(0, 1), **window)

    def deconv(self, x):
        window = self.window()
        window.pop("auto_pad", None)
        extra = [self.random.randrange(window["strides"][0])] * 2
        return self.op("ConvTranspose", x, self.kernel(window), output_padding=extra, **window)

    def resize(self, x):
        scale = self.random.choice([2, 0.5, 1.5, 0.7, 1 / 0.7, 1 / 3, 3])
        return self.op("Resize", x, "", self.constant([1, 1, scale, scale], np.float32))

    def resize_like(self, x):
        sizes = self.op("Concat", self.sizes(x, 0, 2), self.sizes(self.random.choice(self.maps), 2, 4), axis=0)
        return self.op("Resize", x, "", "", sizes)

    def slice(self, x):
        step = self.random.choice([1, 1, 2, 3, -1, -2])
        start = self.random.choice([0, 1, 3, -9] if step > 0 else [-1, LARGEST, 12])
        end = self.random.choice([LARGEST, -1, 20] if step > 0 else [SMALLEST, 0, -15])
        return self.op("Slice", x, *(self.constant([v]) for v in (start, end, self.random.choice([2, 3, -1]), step)))

    def crop_like(self, x):
        ends = self.sizes(self.random.choice(self.maps), 2, 4)
        return self.op("Slice", x, self.constant([0, 0]), ends, self.constant([2, 3]))

    def pad(self, x):
        pads = [0, 0, self.random.randint(0, 4), self.random.randint(0, 4)] * 2
        return self.op("Pad", x, self.constant(pads), mode=self.random.choice(["constant", "reflect", "edge"]))

    def pad_to_multiple(self, x):
        multiple = self.constant([self.random.choice([2, 4, 7])])
        missing = self.op("Mod", self.op("Sub", multiple, self.op("Mod", self.sizes(x, 2, 4), multiple)), multiple)
        return self.op("Pad", x, self.op("Concat", self.constant([0] * 6), missing, axis=0))

    def windows(self, x):
        length = self.random.randint(2, 4)
        if self.random.random() < 0.5:
            return self.op("Reshape", x, self.constant([0, 0, -1, length]))
        rows = self.op("Div", self.sizes(x, 2, 3), self.constant([length]))
        columns = self.op("Mul", self.sizes(x, 3, 4), self.constant([length]))
        return self.op("Reshape", x, self.op("Concat", self.sizes(x, 0, 2), rows, columns, axis=0))

    def shuffle(self, x):
        return self.op("DepthToSpace", self.op("SpaceToDepth", x, blocksize=2), blocksize=2)

    def halves(self, x):
        return self.op("Sub", *self.op("Split", x, outputs=2, axis=3, num_outputs=2))

    def join(self, x):
        other = self.random.choice(self.maps)
        if self.random.random() < 0.5:
            return self.op("Add", x, other)
        return self.op("Concat", x, other, axis=self.random.choice([0, 2, 3]))

    def joins_an_empty_map(self, problems, shapes):
        """ONNX Runtime's Concat ignores the other sizes of an empty tensor, which the specification does not allow."""
        blamed = [node for node in self.nodes if node.name == problems[0]["node"] and node.op_type == "Concat"]
        return any(0 in shapes.get(name, []) for node in blamed for name in node.input)

    def model(self):
        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 2, "height", "width"])
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self.maps[1:]]
        graph = helper.make_graph(self.nodes, "random", [source], results, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def shapes_from(session, shape):
    """The shape of every map, or None if the run fails."""
    try:
        results = session.run(None, {"x": np.zeros(shape, np.float32)})
    except Exception:  # ONNX Runtime's errors share no base class of their own.
        return None
    return {output.name: list(result.shape) for output, result in zip(session.get_outputs(), results, strict=True)}


@pytest.mark.parametrize("seed", range(NETWORKS))
def test_check_agrees_with_onnxruntime(seed, tmp_path):
    import onnxruntime

    network = Network(seed)
    path = tmp_path / "random.onnx"
    onnx.save(network.model(), path)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.enable_mem_reuse = False
    session = onnxruntime.InferenceSession(str(path), options)

    for largest in (6, 12, 24, 24, 60, 60):
        shape = [network.random.randint(1, 2), 2, *(network.random.randint(2, largest) for _ in range(2))]
        verdict = pliant_json("check", path, "--shape", "x".join(map(str, shape)), status=None)
        expected = shapes_from(session, shape)
        if expected and not verdict["ok"] and network.joins_an_empty_map(verdict["problems"], expected):
            continue
        assert (verdict["outputs"] if verdict["ok"] else None) == expected, (shape, verdict["problems"])
        nearest = verdict["nearest"].get("x")
        if nearest and np.prod(nearest) < 100_000:
            assert shapes_from(session, nearest) is not None, (shape, nearest)


def exported(name):
    path = Path(os.environ.get("PLIANT_MODELS", ROOT / "build" / "models")) / f"{name}.onnx"
    if not path.exists():
        pytest.skip(f"set PLIANT_MODELS to a folder that holds {path.name}")
    return path


def test_yolov3_states_its_rule_and_refuses_456():
    assert pliant("inspect", exported("yolov3")).stdout.count("a multiple of 32, or up to 7 below one") == 2
    refusal = pliant("check", exported("yolov3"), "--shape", "1x3x608x456", status=1).stdout
    assert all(words in refusal for words in ("/Concat", "30 and 29", "448, 473"))


def test_blips_width_is_fixed_by_a_weight():
    shapes = ["--shape", "input_ids=1x5", "--shape", "image_embeds=1x577x768"]
    (problem,) = pliant_json("check", exported("blip_decoder"), *shapes, status=1)["problems"]
    assert (problem["input"], problem["axis"], problem["nearest"]) == ("image_embeds", 2, [1024])
    assert "axis 0 of the weight" in problem["message"]
