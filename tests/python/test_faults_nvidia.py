"""NVIDIA's libraries missing, old or out of memory, and the kernel cache. The GPU is a stand-in that runs nothing."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness import PROGRAM, assert_same, load_npz, pliant, pliant_json, save_model
from injection import compile_library, make_read_only, obeying_permissions
from serving import Server, normal, parsed, scaling

pytestmark = pytest.mark.skipif(
    not (PROGRAM.parents[1] / "lib" / "libpliant_cuda.so").exists(), reason="the CUDA back end was not built"
)
X = normal(2, 3)
RUN = ["run", "twice.onnx", "--input", "x.npy", "-o", "y.npz"]
ON_GPU = [*RUN, "--device", "cuda"]
PRODUCT = parsed("(float[n, 512] x) => (float[n, 512] y) { y = MatMul(x, k) }", k=normal(512, 512))
CONV = parsed("(float[n, 64, h, w] x) => (float[n, 64, a, b] y) { y = Conv(x, k) }", k=normal(64, 64, 3, 3))


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvidia")
    compile_library("driver", folder / "libcuda.so.1")
    shutil.copy(compile_library("nvrtc", folder / "libnvrtc.so.12"), folder / "libnvrtc.so.13")
    empty = compile_library(None, folder / "empty.so")
    for name in ("libcublasLt.so.12", "libcublasLt.so.13", "libcudnn.so.9"):
        shutil.copy(empty, folder / name)
    return folder


@pytest.fixture(autouse=True)
def machine(stand_ins, faulty_system, tmp_path, monkeypatch):
    for name, value in (faulty_system | {"LD_LIBRARY_PATH": stand_ins, "XDG_CACHE_HOME": tmp_path / "cache"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    save_model(scaling(), "twice.onnx")
    np.save("x.npy", X)


def cuda_report(**env):
    return pliant_json("doctor", env=env)["backends"][-1]


@pytest.mark.parametrize(
    ("env", "words", "has_gpu"),
    [
        ({"HIDDEN_LIBRARY": "libcuda.so"}, "cannot load the NVIDIA driver", False),
        ({"DRIVER_START": "100"}, "the NVIDIA driver finds no GPU", False),
        ({"DRIVER_START": "803"}, "cannot start the NVIDIA driver", True),
        ({"DRIVER_VERSION": "11080"}, "supports CUDA 11.8, but pliant needs 12.3 or later", True),
        ({"DRIVER_LACKS": "cuGraphLaunch"}, "the NVIDIA driver lacks cuGraphLaunch", True),
        ({"GPU_MAJOR": "6"}, "is SM60, but pliant needs SM75 or later", True),
        ({"HIDDEN_LIBRARY": "libnvrtc"}, "cannot load NVRTC", True),
    ],
)
def test_an_unusable_gpu_is_an_error_if_asked_for_and_else_gives_way_to_the_cpu(env, words, has_gpu):
    assert words in cuda_report(**env)["problem"]
    assert words in pliant(*ON_GPU, status=3, env=env).stderr
    said = pliant(*RUN, env=env).stderr
    assert (said.startswith("warning: running on the CPU") and words in said) if has_gpu else "warning" not in said
    assert_same(load_npz("y.npz"), {"y": 2 * X})


def test_an_old_nvrtc_is_named(stand_ins, tmp_path):
    assert "NVRTC 12.1 is too old" in pliant(*ON_GPU, status=3, env={"NVRTC_MINOR": "1"}).stderr
    for major in (12, 13):
        shutil.copy(stand_ins / "empty.so", f"libnvrtc.so.{major}")
    env = {"LD_LIBRARY_PATH": f"{tmp_path}:{stand_ins}"}
    assert "NVRTC is too old: it lacks nvrtcVersion" in pliant(*ON_GPU, status=3, env=env).stderr


@pytest.mark.parametrize(
    ("name", "file", "model", "shape"),
    [("cuBLASLt", "libcublasLt", PRODUCT, "512x512"), ("cuDNN", "libcudnn", CONV, "1x64x64x64")],
    ids=["cuBLASLt", "cuDNN"],
)
@pytest.mark.parametrize("is_missing", [False, True])
def test_a_library_is_needed_only_by_the_steps_that_use_it(name, file, model, shape, is_missing):
    env, words = ({"HIDDEN_LIBRARY": file}, "cannot load") if is_missing else ({}, "is too old")
    problem = cuda_report(**env)["facts"][name]
    assert words in problem
    assert name in problem
    pliant(*ON_GPU, env=env)
    bench = ["bench", save_model(model, "m.onnx"), "--shape", shape, "--device", "cuda"]
    assert problem in pliant(*bench, status=3, env=env).stderr


@pytest.mark.parametrize(
    ("name", "file", "wheel"),
    [
        ("NVRTC", "libnvrtc.so.12", "cuda-nvrtc"),
        ("cuBLASLt", "libcublasLt.so.12", "cublas"),
        ("cuDNN", "libcudnn", "cudnn"),
    ],
)
def test_a_driver_for_cuda_12_asks_for_its_own_libraries_though_those_of_13_are_there(name, file, wheel):
    report = cuda_report(DRIVER_VERSION="12080", HIDDEN_LIBRARY=file)
    problem = report["problem"] if name == "NVRTC" else report["facts"][name]
    assert f"extra cuda12 brings it, as the wheel nvidia-{wheel}-cu12" in problem


def test_the_packages_wheels_come_before_the_systems_libraries_but_after_the_users(stand_ins, tmp_path):
    package, wheels = tmp_path / "site/pliant", tmp_path / "site/nvidia/any/lib"
    for name in ("bin/pliant", "lib/libpliant.so", "lib/libpliant_cuda.so"):
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROGRAM.parents[1] / name, package / name)
    shutil.copytree(stand_ins, wheels, ignore=shutil.ignore_patterns("libcuda.*"))
    loader = re.search(r"/\S+/ld-linux\S+", Path("/proc/self/maps").read_text())[0]

    def folders_used(*options, **env):
        # The loader's --library-path stands for the system's folders: it is searched, and is no setting of the user's.
        command = [loader, "--library-path", f"{package}/lib:{stand_ins}", *options, package / "bin/pliant", "doctor"]
        env = os.environ | {"LD_LIBRARY_PATH": "", "LD_DEBUG": "libs"} | env
        log = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
        found = re.findall(r"calling init: (\S+)/lib(nvrtc|cublasLt|cudnn)\.so", log)
        return sorted((name, Path(folder).resolve()) for folder, name in found)

    assert folders_used() == [("cublasLt", wheels), ("cudnn", wheels), ("nvrtc", wheels)]
    assert {folder for _, folder in folders_used(LD_LIBRARY_PATH=f"/nowhere:{stand_ins}")} == {stand_ins}
    loaded = folders_used("--preload", "libcudnn.so.9")
    assert loaded == [("cublasLt", wheels), ("cudnn", stand_ins), ("nvrtc", wheels)]


def test_a_full_gpu_fails_one_request_and_gives_its_memory_back():
    outer = parsed("(float[n, 1] a, float[1, m] b) => (float[n, m] y) { y = Add(a, b) }")
    with Server(save_model(outer, "outer.onnx"), "--device", "cuda") as server:

        def infer(rows):
            return server.infer("outer", {"a": normal(rows, 1), "b": normal(1, 2**14)})

        for _ in range(3):
            message = infer(2**13).error(503)
            assert "cuda:0 is out of memory: 512 MiB are needed for a tensor, and 256 of 256 MiB are free" in message
            assert infer(2).outputs()["y"].shape == (2, 2**14)
        assert server.get("/v2/health/live").status == 200


def compiles(**options):
    """The stand-in driver refuses any kernel that is not whole."""
    return "compiling" in pliant(*ON_GPU, **options).stderr


def test_processes_share_a_kernel_cache(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        assert True in list(pool.map(lambda _: compiles(), range(6)))
    assert not compiles()
    assert not list(tmp_path.glob("cache/pliant/kernels/*.*"))


@pytest.mark.parametrize(
    "spoil", [lambda entry: b"", lambda entry: entry[:-3], lambda entry: entry.replace(b"whole", b"wrong")]
)
def test_a_damaged_kernel_is_compiled_again(spoil, tmp_path):
    assert compiles()
    for path in tmp_path.glob("cache/pliant/kernels/*"):
        path.write_bytes(spoil(path.read_bytes()))
    assert compiles()
    assert not compiles()


def test_a_kernel_cache_that_is_full_or_read_only_costs_only_time(tmp_path):
    pliant("bench", "twice.onnx", "--input", "x.npy", "--device", "cuda", "--runs", 1, env={"DISK_ROOM": "40"})
    assert not list((tmp_path / "cache/pliant/kernels").iterdir())
    make_read_only("cache")
    assert compiles(**obeying_permissions())
    assert compiles(**obeying_permissions())
