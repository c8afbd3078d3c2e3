"""`detect` on folders: the files that a resumed run depends on, and the list of classes."""

import json
from pathlib import Path

import pytest

from detections import save_blocks
from harness import pliant
from interruption import kill_after_first_picture
from mmdetection_files import VERSION_2, state_dict
from seeded_yolov3 import SeededYoloV3
from tiny_sam import safetensors_bytes, save_checkpoint

NETWORK = SeededYoloV3(classes=3, width=4, depths=(1, 1, 2, 1, 1))
DARKNET = ["detect", "photos", "--model", "y.weights"]
MMDETECTION = ["detect", "photos", "--model", "y.safetensors", "--config", "child.py"]
SEGMENT = ["segment", "photos", "--model", "sam", "--detect", "y.safetensors", "--config", "child.py"]
OPTIONS = ["--threshold", 0.3, "--device", "cpu", "--threads", 1, "--json"]
SMALLER = VERSION_2.replace("2 * 80", "2 * 64")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("y.weights").write_bytes(NETWORK.weights())
    Path("y.cfg").write_text(NETWORK.cfg(160))
    Path("y.safetensors").write_bytes(safetensors_bytes(state_dict(NETWORK)))
    Path("base.py").write_text(VERSION_2)
    Path("child.py").write_text("_base_ = 'base.py'")
    save_checkpoint(tmp_path / "sam")
    Path("photos").mkdir()
    for name in "ab":
        save_blocks(f"photos/{name}.png", 160, 120)


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        (DARKNET, "y.cfg", NETWORK.cfg(128)),
        (DARKNET, "y.names", "a\nb\nc\n"),
        (MMDETECTION, "base.py", SMALLER),
        (SEGMENT, "child.py", SMALLER),
    ],
    ids=["a .cfg beside the weights", "a new .names", "a _base_", "segment's config"],
)
def test_a_change_to_any_of_the_models_files_starts_afresh(command, file, text):
    kill_after_first_picture("photos/a.png", *command, *OPTIONS)
    before = pliant(*command, *OPTIONS)
    assert "resuming: 1 of 2" in before.stderr
    kill_after_first_picture("photos/a.png", *command, *OPTIONS)
    Path(file).write_text(text)
    after = pliant(*command, *OPTIONS)
    assert f"{file} has changed" in after.stderr
    assert after.stdout == pliant(*command, *OPTIONS, "--restart").stdout
    assert after.stdout.splitlines()[0] != before.stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("old", "names", "new"),
    [
        ("mine\nother\n", None, "mine\nother\n2\n"),
        ("0\n1\n2\n", ["a", "b", "c"], "a\nb\nc\n"),
        ("\ufeffa \r\nb\r\nc\r\nd\r\n\r\n", ["a", "b", "c"], "a\nb\nc\nd\n"),
        ("\r\na\nb\nc\n", ["a", "b", "c"], "a\nb\nc\n"),
        ("cafe\u0301\nb\nc\n", ["caf\u00e9", "b", "c"], "cafe\u0301\nb\nc\n"),
    ],
)
def test_no_class_loses_its_name(old, names, new):
    Path("yolo").mkdir()
    Path("yolo/classes.txt").write_bytes(old.encode())
    if names:
        Path("y.names").write_text(json.dumps(names))
    pliant(*DARKNET, *OPTIONS, "--yolo", "yolo")
    assert Path("yolo/classes.txt").read_text() == new


def test_a_class_of_another_name_stops_the_run_before_it_writes():
    Path("yolo").mkdir()
    Path("yolo/classes.txt").write_text("apple\npear\n")
    assert "calls class 1 'pear'" in pliant(*MMDETECTION, *OPTIONS, "--yolo", "yolo", status=2).stderr
    assert {path.name: path.read_text() for path in Path("yolo").iterdir()} == {"classes.txt": "apple\npear\n"}
