"""Running the pliant program, and making small ONNX models for it."""

import json
import os
import re
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("PLIANT_BIN", ROOT / "build" / "bin")).resolve() / "pliant"
# For a child process that imports the built package.
PACKAGE_ENV = {**os.environ, "PYTHONPATH": str(PROGRAM.parents[1] / "python")}
TINY_DETECTOR = ROOT / "examples" / "tiny_detector.onnx"


def pliant(*words, status=0, env=None, timeout=120, **options):
    """Runs the program and checks its exit status. With `status=None` it may be any but a signal's."""
    command = [str(PROGRAM), *map(str, words)]
    options = {"stdout": subprocess.PIPE, "env": {**os.environ, **(env or {})}, "timeout": timeout, **options}
    done = subprocess.run(command, stderr=subprocess.PIPE, encoding="utf-8", errors="replace", **options)
    assert done.returncode in ((0, 1, 2, 3) if status is None else (status,)), f"{done.returncode}: {done.stderr}"
    return done


def pliant_json(*words, **options):
    return json.loads(pliant(*words, "--json", **options).stdout)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@contextmanager
def torch_if_present():
    """For a file's imports. The quick tests have no PyTorch, and deselect the tests that need it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise


def command_names():
    return re.findall(r"^  (\w+)  ", pliant("--help").stdout, re.MULTILINE)


def installed_package(scratch):
    """The environment of a process that finds the entry points of pyproject.toml, as if the package were installed."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    folder = scratch / "site" / "pliant-0.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text("Name: pliant\nVersion: 0\n")
    lines = [line for group, points in groups.items() for line in (f"[{group}]", *map(" = ".join, points.items()))]
    (folder / "entry_points.txt").write_text("\n".join(lines))
    return PACKAGE_ENV | {
        "PYTHONPATH": f"{folder.parent}:{PACKAGE_ENV['PYTHONPATH']}",
        "PATH": f"{PROGRAM.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
    }


def run_sets(model_path, input_sets, folder, *options, status=0):
    """Runs each set of inputs on one engine. Returns the finished process, and the outputs of the sets that ran."""
    files = [folder / f"set{number}.npz" for number in range(len(input_sets))]
    for file, inputs in zip(files, input_sets, strict=True):
        np.savez(file, **inputs)
    done = pliant("run", model_path, *files, "-o", f"{folder}/outputs/", *options, status=status)
    written = [folder / "outputs" / file.name for file in files]
    return done, [load_npz(file) for file in written if file.exists()]


def load_npz(path):
    with np.load(path) as file:
        return dict(file)


def port(name, axes, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), axes)


def make_model(nodes, inputs, outputs, weights=None, opset=17):
    initializers = [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def save_model(model, path):
    onnx.save(model, path)
    return path


def onnxruntime_outputs(model, input_sets):
    """What ONNX Runtime gives for the model just as it is written."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, inputs), strict=True)) for inputs in input_sets]


def assert_same(got, wanted, tolerance=2e-5):
    """Names, types, shapes and whole numbers must be equal. Floats may differ by `tolerance` of the largest one."""
    assert sorted(got) == sorted(wanted)
    for name, expected in wanted.items():
        actual = got[name]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected, err_msg=name)
            continue
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        allowed = max(tolerance, float(np.finfo(expected.dtype).eps)) * largest
        np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed, err_msg=name)
