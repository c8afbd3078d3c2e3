"""The Python package as a guest in a process: signals, threads, forks, other libraries, and its command."""

import ast
import itertools
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from onnx import helper

import harness
import pliant
from harness import PACKAGE_ENV, ROOT, TINY_DETECTOR, make_model, port, save_model
from mock_hub import MODEL_ID, mock_hub
from tiny_sam import checkpoint_files


def python(script, *words, env=None):
    command = [sys.executable, "-c", script, *map(str, words)]
    done = subprocess.run(command, env=PACKAGE_ENV | (env or {}), capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def counter(tmp_path):
    """Adds 1 to x, `trips` times."""
    body = helper.make_graph(
        [helper.make_node("Identity", ["go"], ["on"]), helper.make_node("Add", ["a", "one"], ["b"])],
        "body",
        [port("trip", [], np.int64), port("go", [], bool), port("a", [100])],
        [port("on", [], bool), port("b", [100])],
    )
    loop = helper.make_node("Loop", ["trips", "", "x"], ["y"], body=body)
    inputs = [port("trips", [], np.int64), port("x", [100])]
    return save_model(make_model([loop], inputs, [port("y", [100])], {"one": np.float32(1)}), tmp_path / "counter.onnx")


# The thread can send the signal only if the run has released the GIL, and nothing else ends the run.
INTERRUPTED_RUN = """
import os, signal, sys, threading, numpy as np, pliant
signal.signal(signal.SIGINT, signal.default_int_handler)
engine = pliant.Engine(sys.argv[1], sys.argv[2], threads=2)
for options in ({}, {"outputs": {}}):
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        engine.run({"trips": 2**62, "x": [0] * 100}, **options)
    except KeyboardInterrupt:
        print(np.asarray(engine.run({"trips": 3, "x": [0] * 100}, **options)["y"])[0])
"""


def test_ctrl_c_stops_a_run_and_the_engine_lives(counter, device):
    assert python(INTERRUPTED_RUN, counter, device) == "3.0\n3.0\n"


def test_ctrl_c_stops_a_stalled_download(tmp_path):
    asked, ended = threading.Event(), threading.Event()

    def stall(handler, name):
        asked.set()
        return ended.wait(100)

    script = "import signal, sys, pliant; signal.signal(2, signal.default_int_handler); pliant.Model(sys.argv[1])"
    with mock_hub(checkpoint_files()) as hub:
        hub.intercept = stall
        env = {name: value for name, value in PACKAGE_ENV.items() if not name.startswith(("HF_", "HUGGINGFACE_"))}
        env |= {"HF_ENDPOINT": hub.endpoint, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1,127.0.0.2"}
        child = subprocess.Popen([sys.executable, "-c", script, MODEL_ID], env=env, stderr=subprocess.PIPE, text=True)
        try:
            assert asked.wait(60)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
            assert len(hub.requests) == 1
        finally:
            child.kill()
            ended.set()


def test_python_exits_while_a_daemon_thread_runs():
    script = """
import sys, threading, numpy as np, pliant
engine, ran = pliant.Engine(sys.argv[1], "cpu", threads=1), threading.Event()
def work():
    while engine.run({"images": np.zeros((1, 3, 32, 32), np.float32)}):
        ran.set()
threading.Thread(target=work, daemon=True).start()
print(ran.wait())
"""
    assert python(script, TINY_DETECTOR) == "True\n"


def test_a_forked_child_runs_on_several_threads():
    script = """
import multiprocessing, sys, warnings, numpy as np, pliant
warnings.simplefilter("ignore", DeprecationWarning)
engine = pliant.Engine(sys.argv[1], "cpu", threads=2)
def total(_):
    return engine.run({"images": np.ones((1, 3, 64, 64), np.float32)})["scores"].sum()
before = total(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(total, [0]).get(60) == [before] == [total(0)])
"""
    assert python(script, TINY_DETECTOR) == "True\n"


def test_it_needs_only_numpy():
    script = """
import sys
before = set(sys.modules)
import pliant
print(sorted({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
"""
    assert python(script) == "['numpy', 'pliant']\n"


# Each library does its work as soon as it is imported, and again once all are there.
SHARED_PROCESS = """
import importlib, sys, numpy as np
path, *order = sys.argv[1:]
x = np.random.default_rng(0).standard_normal((1, 3, 64, 96), np.float32)
def use_pliant(m): return m.Engine(path, "cpu", threads=2).run({"images": x})["scores"]
def use_onnxruntime(m): return m.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"images": x})[0]
def use_onnx(m): m.checker.check_model(m.load(path), full_check=True)
def use_torch(m): assert m.conv2d(m.ones(2, 8, 64, 64), m.ones(8, 8, 3, 3)).eq(72).all()
results = {name: globals()["use_" + name](importlib.import_module(name)) for name in order * 2}
print(np.allclose(results["pliant"], results["onnxruntime"], atol=1e-4))
print(len({line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}))
"""


@pytest.mark.parametrize("order", list(itertools.permutations(["pliant", "onnx", "onnxruntime"])), ids=" ".join)
def test_any_order_of_imports(order):
    assert python(SHARED_PROCESS, TINY_DETECTOR, *order) == "True\n1\n"


@pytest.mark.full
@pytest.mark.parametrize("order", ["torch pliant onnx onnxruntime", "onnxruntime pliant torch onnx"])
def test_either_side_of_torch_with_one_openmp(order):
    assert python(SHARED_PROCESS, TINY_DETECTOR, *order.split()) == "True\n1\n"


def test_the_command_is_the_program():
    def command(*words):
        done = subprocess.run([sys.executable, "-m", "pliant", *words], env=PACKAGE_ENV, capture_output=True, text=True)
        return done.returncode, done.stdout

    assert command("--version") == (0, f"pliant {pliant.__version__}\n")
    words = ["check", str(TINY_DETECTOR), "--shape", "1x3x608x456"]
    assert command(*words) == (1, harness.pliant(*words, status=1).stdout)
    assert f'\nversion = "{pliant.__version__}"\n' in (ROOT / "pyproject.toml").read_text()


def test_the_stub_has_the_native_modules_names():
    def names(owner, prefix=""):
        for name, member in vars(owner).items():
            if not name.startswith("_"):
                yield prefix + name
                yield from names(member, f"{name}.") if isinstance(member, type) else ()

    def declared(body, prefix=""):
        for node in body:
            name = node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", "_")
            if not name.startswith("_"):
                yield prefix + name
                yield from declared(node.body, f"{name}.") if isinstance(node, ast.ClassDef) else ()

    stub = ast.parse((ROOT / "python" / "pliant" / "_native.pyi").read_text())
    assert set(declared(stub.body)) == set(names(pliant._native))
