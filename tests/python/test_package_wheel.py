"""The wheel, and an installation from git, each in a new environment outside the checkout."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import harness
from harness import PROGRAM, ROOT
from mock_hub import MODEL_ID, mock_hub
from tiny_sam import checkpoint_files, save_checkpoint

pytestmark = pytest.mark.full

BOXES = "[[12, 21, 59, 43], [23, 6, 43, 11]]"
# What any Linux that the wheel's tag names has.
SYSTEM_LIBRARIES = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|z|gcc_s|stdc\+\+|atomic|expat))\.so")
SEGMENT = """
import json, sys, pliant
def libraries():
    return {line.split()[-1] for line in open("/proc/self/maps") if "/lib" in line and ".so" in line}
masks = pliant.Segmenter("sam", "cpu").segment("photo.jpg", sys.argv[1])
print(json.dumps({"masks": [mask.rle for mask in masks], "libraries": sorted(libraries())}))
"""


def call(*words, without=(), **options):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", *without)}
    done = subprocess.run([str(word) for word in words], env=env, capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


def install_and_segment(folder, requirement):
    """Returns the libraries that the new environment's Python loaded."""
    scripts = folder / "environment" / "bin"
    call(sys.executable, "-m", "venv", scripts.parent)
    call(scripts / "pip", "install", requirement, without=["PLIANT_DEPS_DIR"])
    installed = {package["name"] for package in json.loads(call(scripts / "pip", "list", "--format", "json"))}
    assert installed - {"pip", "setuptools"} == {"numpy", "pliant"}

    save_checkpoint(folder / "sam")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)).save(folder / "photo.jpg")
    words = ["segment", "photo.jpg", "--model", "sam", "--boxes", BOXES, "--device", "cpu", "--json"]
    wanted = json.loads(harness.pliant(*words, cwd=folder).stdout)
    assert json.loads(call(scripts / "pliant", *words, cwd=folder)) == wanted
    result = json.loads(call(scripts / "python", "-c", SEGMENT, BOXES, cwd=folder))
    assert result["masks"] == [mask["rle"] for mask in wanted["masks"]]

    libraries = [Path(path) for path in result["libraries"]]
    own = [path for path in libraries if path.name.startswith(("libpliant", "libdnnl", "libgomp"))]
    assert len(own) >= 4
    assert all(path.is_relative_to(folder) for path in own)
    return libraries


@pytest.fixture(scope="module")
def wheel():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLIANT_WHEEL_PYTHON", sys.executable)
        return ROOT / call(ROOT / "scripts" / "wheel").splitlines()[-1]


def test_the_wheel_is_small_and_suits_ubuntu_22_04(wheel):
    assert wheel.stat().st_size < 60e6
    assert min(int(minor) for minor in re.findall(r"manylinux_2_(\d+)_", wheel.name)) <= 35


def test_the_wheel_has_all_that_was_built(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    sources = (path for path in (ROOT / "python" / "pliant").rglob("*.*") if path.suffix != ".pyc")
    assert {str(path.relative_to(ROOT / "python")) for path in sources} <= names
    build = PROGRAM.parents[1]
    built = [*build.glob("lib/lib*pliant*.so"), *build.glob("bin/pliant-*"), PROGRAM]
    assert {f"pliant/{path.relative_to(build)}" for path in built if "example" not in path.name} <= names


def test_the_wheel_alone_segments(wheel, tmp_path):
    libraries = install_and_segment(tmp_path, wheel)
    interpreters = call(
        tmp_path / "environment/bin/python", "-c", "import numpy, json; print(open('/proc/self/maps').read())"
    )
    foreign = [path for path in libraries if not path.is_relative_to(tmp_path) and str(path) not in interpreters]
    assert [path for path in foreign if not SYSTEM_LIBRARIES.match(path.name) and "cpython" not in path.name] == []


def test_the_systems_curl_keeps_to_the_systems_libraries(wheel, tmp_path):
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", wheel)
    with mock_hub(checkpoint_files()) as hub:
        env = {"HF_ENDPOINT": hub.endpoint, "HF_HOME": str(tmp_path), "LD_DEBUG": "bindings"}
        command = [tmp_path / "site" / "pliant" / "bin" / "pliant", "inspect", MODEL_ID]
        log = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    bindings = re.findall(r"binding file (\S+) \[0\] to (\S+)", log)
    assert any("libcurl" in user for user, _ in bindings)
    assert {user for user, owner in bindings if "pliant.libs" in owner and "/site/" not in user} == set()


def test_an_installation_from_git_segments(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    commit = call("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    install_and_segment(tmp_path, f"git+{ROOT.as_uri()}@{commit}")
