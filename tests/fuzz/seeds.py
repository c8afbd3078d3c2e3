"""Write the first inputs of each fuzz target into FOLDER/TARGET. Usage: seeds.py FOLDER

Most are the models of the other tests, and the text that those tests and the docs quote.
"""

import ast
import collections
import gzip
import hashlib
import io
import itertools
import json
import pickle
import re
import struct
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import onnx.parser
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests" / "python"), str(ROOT / "examples")]

import mmdetection_files  # noqa: E402
import staged_cases  # noqa: E402
import test_operators  # noqa: E402
from operators.notation import build  # noqa: E402

LONGEST_SEED = 10_000

FUNCTIONS = """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
main (float[n, 4] x) => (float[n, 4] y) { y = local.Twice<slope = 0.2>(x) }
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Twice<slope>(a) => (c) { b = local.Leak<slope: float = @slope>(a)  c = local.Leak(b) }
<domain: "local", opset_import: ["" : 18]>
Leak<slope: float = 0.1>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""

DARKNET = """[net] width=32 height=32 channels=3
[convolutional] batch_normalize=1 filters=4 size=3 stride=2 pad=1 groups=1 dilation=1 activation=leaky
[convolutional] filters=4 size=1 padding=0 activation=mish [shortcut] from=-2 activation=linear
[maxpool] size=2 stride=2 [upsample] stride=2 scale=1 [route] layers=-1,0 groups=2 group_id=1
[convolutional] filters=6 size=1 activation=linear [yolo] mask=1 anchors=10,14,23,27 classes=1 scale_x_y=1.05"""


def onnx_files():
    yield from (path.read_bytes() for path in sorted((ROOT / "tests" / "cases").glob("*.onnx")))
    models = [build(case)[0] for family in test_operators.FAMILIES for case in family.CASES]
    models += [case.model() for case in staged_cases.CASES.values()]
    models.append(onnx.parser.parse_model(FUNCTIONS))
    yield from (model.SerializeToString() for model in models)


def with_empty_operands(files):
    """Each one-node model again, once for each operand that can be emptied. An operator may trust it not to be."""
    for file in files:
        graph = onnx.load_from_string(file).graph
        for index in range(len(graph.initializer) if len(graph.node) == 1 else 0):
            model = onnx.load_from_string(file)
            weight = model.graph.initializer[index]
            weight.dims[:], weight.raw_data = [0, *weight.dims[1:]], b""
            yield model.SerializeToString()


def safetensors_files():
    weights = {"a": ("F16", [2], [0, 4]), "b": ("I64", [1, 1], [4, 12]), "c": ("BOOL", [0, 3], [12, 12])}
    header = {
        name: dict(zip(("dtype", "shape", "data_offsets"), facts, strict=True)) for name, facts in weights.items()
    }
    text = json.dumps({"__metadata__": {"format": "pt"}} | header).encode()
    yield struct.pack("<Q", len(text)) + text + bytes(12)


def zipped(entries, method):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, contents in entries.items():
            archive.writestr(zipfile.ZipInfo(name), contents, method)
    return file.getvalue()


def torch_name(module, name):
    """A class that pickles under one of PyTorch's names, which saves installing it."""
    made = type(name, (), {"__module__": module})
    setattr(sys.modules.setdefault(module, types.ModuleType(module)), name, made)
    return made


class Call:
    def __init__(self, name, *arguments):
        self.reduced = name, arguments

    def __reduce__(self):
        return self.reduced


class TorchPickler(pickle.Pickler):
    def persistent_id(self, value):
        return ("storage", sys.modules["torch"].FloatStorage, "0", "cpu", 24) if value is ... else None


def torch_files():
    torch_name("torch", "FloatStorage")
    v2, v3, parameter = (torch_name("torch._utils", f"_rebuild_{x}") for x in ("tensor_v2", "tensor_v3", "parameter"))
    weights = collections.OrderedDict(
        whole=Call(v2, ..., 0, (2, 3), (3, 1), False, {}),
        turned=Call(parameter, Call(v2, ..., 2, (3, 2), (1, 3), False, {}), True, {}),
        repeated=Call(v3, ..., 1, (4, 2), (0, 1), False, {}, torch_name("torch", "uint16")),
    )
    module = torch_name("torch.nn", "Module")()
    module.__dict__.update(_parameters=weights, _buffers={}, _modules={}, _non_persistent_buffers_set={"turned"})
    trained = {"state_dict": weights, "meta": {"CLASSES": ("cat", "café"), "lr": 0.1, "seed": 2**40, 3: [None, b"x"]}}

    def pickled(value, protocol=2):
        file = io.BytesIO()
        TorchPickler(file, protocol).dump(value)
        return file.getvalue()

    for root in (weights, module, trained):
        yield from (pickled(root, protocol) for protocol in (2, 5))
    legacy = (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}, trained, ["0"])
    yield b"".join(map(pickled, legacy)) + struct.pack("<Q", 24) + bytes(96)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        yield zipped({"a/data.pkl": pickled(weights), "a/byteorder": "little", "a/data/0": bytes(96)}, method)


def numpy_files():
    for dtype, order, shape in [("<f4", "C", (2, 3)), (">i2", "F", (2, 3, 4)), ("?", "C", ()), ("<f8", "F", (0, 2))]:
        file = io.BytesIO()
        np.save(file, np.ones(shape, dtype, order))
        yield file.getvalue()
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        yield zipped({"a.npy": file.getvalue(), "b.npy": file.getvalue()}, method)


def jpeg_files():
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (67, 19, 3), np.uint8))
    codings = itertools.product(("RGB", "L", "CMYK"), (0, 1, 2), (False, True), (0, 3))
    for mode, subsampling, optimize, restarts in codings:
        file = io.BytesIO()
        picture.convert(mode).save(
            file, "JPEG", quality=30, subsampling=subsampling, optimize=optimize, restart_marker_blocks=restarts
        )
        yield file.getvalue()


def http_bodies():
    inputs = [
        {"name": "a", "datatype": "FP16", "shape": [2, 2], "data": [[1, -2.5], [None, 1e3]]},
        {"name": "b", "datatype": "INT8", "shape": [2], "data": [True, -7]},
        {"name": "c", "datatype": "UINT32", "shape": [2], "parameters": {"binary_data_size": 8}},
    ]
    outputs = [{"name": "y", "parameters": {"binary_data": False, "classification": 2}}]
    parameters = {"binary_data_output": True, "priority": 1, "timeout": 100}
    body = json.dumps({"id": "1", "parameters": parameters, "inputs": inputs, "outputs": outputs}).encode()
    yield body + bytes(9)
    yield gzip.compress(body + bytes(9), mtime=0)


def grpc_messages():
    def field(number, *parts):
        contents = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
        return bytes([number << 3 | 2, len(contents)]) + contents

    def tensor(datatype, *contents):
        return field(5, field(1, "x"), field(2, datatype), field(3, b"\1\2"), *contents)

    start = field(1, "model") + field(2, "1") + field(3, "id") + field(4, field(1, "priority"), field(2, b"\x10\1"))
    output = field(6, field(1, "y"), field(2, field(1, "classification"), field(2, b"\x10\2")))
    yield start + tensor("FP16") + output + field(7, bytes(4))
    for number, datatype in enumerate(["BOOL", "INT8", "INT64", "UINT16", "UINT64", "FP32", "FP64"], 1):
        yield start + tensor(datatype, field(5, field(number, bytes({"FP32": 8, "FP64": 16}.get(datatype, 2)))))


def task_bodies():
    boxes, points = [[1, 2, 30.5, 40], [5, 5, 900, 900]], [[[4, 5], [6, 7, 0]], [[1e1, 2]]]
    yield json.dumps({"picture": "data:image/png;base64,AAAA", "boxes": boxes, "points": points})
    yield json.dumps({"picture": "AAAA", "boxes": "array([[1., 2., 3., 4.]], dtype=float32)", "points": "(2, 3)"})
    yield json.dumps({"picture": "AAAA", "everything": True, "grid": 4, "threshold": 0.5})


def label_files():
    yield json.dumps(json.loads((ROOT / "tests" / "python" / "label_format_1.json").read_text()))
    shape = {"label": "a", "type": "point", "points": [[1, 2]], "group": 3, "rest": '{"flags": {"difficult": 1}}'}
    yield json.dumps({"shapes": [shape], "caption": "c", "width": 4, "height": 3})
    yield from ("cat\r\ndog\n", '["cat", "dog"]', '{"id2label": {"0": "cat"}}', "{0: 'cat', 1: 'dog'}")
    yield from ("names:\n  0: cat\n  1: dog\n", '{"categories": [{"id": 1, "name": "cat"}]}')


def quoted_texts():
    """The tests' string constants, with 4 for each field of an f-string, and the docs' code."""
    for path in sorted((ROOT / "tests" / "python").glob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
            elif isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "4" for part in node.values)
    for path in sorted((ROOT / "docs").glob("*.md")):
        yield from re.findall(r"^```\w*\n(.*?)^```", path.read_text(), re.MULTILINE | re.DOTALL)


def seeds():
    texts, models = list(quoted_texts()), list(onnx_files())

    def quoting(pattern):
        return [text for text in texts if re.search(pattern, text)]

    return {
        "onnx": models,
        "run": [*models, *with_empty_operands(models)],
        "engine": [(ROOT / "tests" / "engine" / "format_1.pliant").read_bytes()],
        "safetensors": safetensors_files(),
        "torch": torch_files(),
        "npy": numpy_files(),
        "darknet": ["\n".join(DARKNET.split()), struct.pack("<3iq2f", 0, 2, 0, 64, 1, 2)],
        "profile": quoting(r"(?s)(?i:(min|opt|max)[-_]?(shape|scale)|shape_ranges|Profile\(\)).*\d"),
        "pbtxt": quoting(r"max_batch_size *:|dims *:|dynamic_batching *\{|instance_group|version_policy"),
        "log": quoting(r"\[[EW]\]|\[TRT\]|Error|ERROR|logging\.cc"),
        "labels": label_files(),
        "mmcv": [*quoting(r"_base_|dict\(type="), json.dumps(mmdetection_files.VERSION_3)],
        "jpeg": jpeg_files(),
        "http": http_bodies(),
        "grpc": grpc_messages(),
        "task": task_bodies(),
    }


def main(folder):
    for target, inputs in seeds().items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        encoded = (seed.encode(errors="replace") if isinstance(seed, str) else seed for seed in inputs)
        kept = [seed for seed in encoded if len(seed) <= LONGEST_SEED]
        if not kept:
            sys.exit(f"there is no seed for {target}")
        for seed in kept:
            (folder / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
