"""The installed package, used from a prefix that has been moved."""

import json
import subprocess

import numpy as np
import onnx
import pytest

from harness import PROGRAM, ROOT, TINY_DETECTOR, make_model, onnxruntime_outputs, port, save_model

pytestmark = pytest.mark.skipif(
    not (PROGRAM.parents[1] / "cmake_install.cmake").exists(), reason="PLIANT_BIN is not inside a build folder"
)


def call(*words, status=0):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", PROGRAM.parents[1], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_command_and_its_back_ends_work(prefix, backends):
    installed = json.loads(call(prefix / "bin" / "pliant", "doctor", "--json").stdout)["backends"]
    assert {b["name"]: b["usable"] for b in installed} == {name: b["usable"] for name, b in backends.items()}


def test_nothing_points_back_to_the_build(prefix):
    for file in [*prefix.glob("bin/pliant*"), *prefix.rglob("libpliant*.so")]:
        lines = call("readelf", "--dynamic", file).stdout.splitlines()
        folders = [folder for line in lines if "PATH)" in line for folder in line.split("[")[1].split(":")]
        assert all(folder.startswith("$ORIGIN") for folder in folders), file


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_an_example_builds_and_runs(prefix, tmp_path, language):
    strict = "-Wall -Wextra -pedantic -Werror"
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={strict} -std=c99", f"-DCMAKE_CXX_FLAGS={strict}"]
    call("cmake", "-S", ROOT / "examples" / language, "-B", tmp_path, "-G", "Ninja", *options)
    call("cmake", "--build", tmp_path)
    engine = tmp_path / "tiny.pliant"
    call(prefix / "bin" / "pliant", "build", TINY_DETECTOR, "-o", engine)

    [wanted] = onnxruntime_outputs(onnx.load(TINY_DETECTOR), [{"images": np.full((1, 3, 64, 96), 0.5, np.float32)}])
    words, first = call(tmp_path / "run_model", engine, 64, 96).stdout.rsplit(" ", 1)
    assert words == "scores 1x4x8x12 starts with"
    # On a machine with a GPU the example runs in fp16.
    assert abs(float(first) - wanted["scores"].flat[0]) <= 5e-3 * np.abs(wanted["scores"]).max()
    assert "/neck/Concat" in call(tmp_path / "run_model", engine, 64, 72, status=1).stderr


def test_the_example_plugin_builds_and_loads(prefix, tmp_path):
    call("cmake", "-S", ROOT / "examples" / "plugin", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path)
    node = onnx.helper.make_node("Median3", ["x"], ["y"], domain="example")
    path = save_model(make_model([node], [port("x", [2, 9])], [port("y", None)]), tmp_path / "model.onnx")
    done = call(prefix / "bin" / "pliant", "check", path, "--plugin", tmp_path / "libmy_operators.so")
    assert "2x7" in done.stdout
