"""The kernels compile under CUDA 12's NVRTC too, which the package's extra `cuda12` brings."""

import os
import subprocess
import sys

import pytest

from harness import PROGRAM, ROOT

OLDEST_NVRTC = "nvidia-cuda-nvrtc-cu12==12.3.107"
# All of "*Compile*" takes a core for over three minutes.
SAMPLE = "HopperPlanning.EachKind*:*.EveryCaseCompiles/SM90:*.CompilesTheHandMadePlans/SM75:CudaResampler.Compiles*"


@pytest.mark.full
def test_the_kernels_compile_under_the_oldest_nvrtc(tmp_path):
    tests = PROGRAM.with_name("cuda_tests")
    if not tests.exists():
        pytest.skip("the CUDA back end's tests were not built")
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", tmp_path, OLDEST_NVRTC], check=True)
    libraries = tmp_path / "nvidia" / "cuda_nvrtc" / "lib"
    env = {"PLIANT_CUDA_PREFER_12": "1", "LD_LIBRARY_PATH": str(libraries), "LD_DEBUG": "libs"}
    command = [tests, f"--gtest_filter={SAMPLE}", "--gtest_brief=1"]
    done = subprocess.run(command, env=os.environ | env, cwd=ROOT, capture_output=True, text=True)
    assert f"calling init: {libraries}/libnvrtc.so.12" in done.stderr
    assert done.returncode == 0, done.stdout[-4000:]
    assert "SKIPPED" not in done.stdout
