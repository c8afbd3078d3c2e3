"""A full disk, and a kill in the middle of a write."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from detections import save_blocks
from harness import TINY_DETECTOR, pliant
from tiny_sam import save_checkpoint

ON_CPU = ["--device", "cpu", "--threads", 1]
SEGMENT = ["segment", "a.png", "--model", "sam", "--boxes", "12,21,59,43", *ON_CPU]
# Each ends with the file that it writes.
WRITERS = {
    "run": ["run", TINY_DETECTOR, "--input", "x.npy", *ON_CPU, "-o", "out/y.npz"],
    "build": ["build", TINY_DETECTOR, "-o", "out/m.pliant"],
    "export": ["export", TINY_DETECTOR, "-o", "out/m.onnx"],
    "bench": ["bench", TINY_DETECTOR, "--input", "x.npy", "--runs", 1, *ON_CPU, "--trace", "out/trace.json"],
    "segment": [*SEGMENT, "-o", "out/masks.png"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("out").mkdir()
    np.save("x.npy", np.ones((1, 3, 32, 32), np.float32))
    save_blocks("a.png", 80, 60)
    save_checkpoint(tmp_path / "sam")


def written():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@pytest.mark.parametrize("words", WRITERS.values(), ids=WRITERS)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(words, faulty_system):
    pliant(*words)
    before = written()
    half = str(Path(words[-1]).stat().st_size // 2)
    for file_system in ({}, {"NO_NAMELESS_FILES": "1"}):
        done = pliant(*words, status=2, env=faulty_system | file_system | {"DISK_ROOM": half})
        assert f"cannot write {words[-1]}: No space left on device" in done.stderr
        assert written() == before
    pliant(*words, status=-signal.SIGKILL, env=faulty_system | {"KILL_AFTER": half})
    assert written() == before


def test_a_named_draft_that_a_kill_leaves_is_in_nobodys_way(faulty_system):
    pliant(*WRITERS["build"])
    whole, like_nfs = written(), faulty_system | {"NO_NAMELESS_FILES": "1"}
    pliant(*WRITERS["build"], status=-signal.SIGKILL, env=like_nfs | {"KILL_AFTER": "100"})
    (draft,) = Path("out").glob("m.pliant.*.tmp")
    assert Path("out/m.pliant").read_bytes() == whole["m.pliant"]
    Path("out/m.pliant").unlink()
    pliant(*WRITERS["build"], env=like_nfs)
    draft.unlink()
    assert written() == whole


def test_a_model_and_its_weights_are_replaced_together(faulty_system):
    words = [*WRITERS["export"], "--external-data"]
    pliant(*words)
    needed = sum(map(len, written().values()))
    for name in ("m.onnx", "m.onnx.data"):
        Path("out", name).write_text("old")
    pliant(*words, status=2, env=faulty_system | {"DISK_ROOM": str(needed - 1)})
    assert written() == {"m.onnx": b"old", "m.onnx.data": b"old"}


def test_a_folder_run_that_fills_the_disk_ends_right_once_there_is_room(faulty_system):
    Path("photos").mkdir()
    for name in "abc":
        shutil.copy("a.png", f"photos/{name}.png")
    words = ["segment", "photos", *SEGMENT[2:], "--coco", "out/coco.json"]
    pliant(*words)
    whole = written()
    size = len(whole["coco.json"])
    for room in (10, size // 2, size):
        assert "No space left" in pliant(*words, status=2, env=faulty_system | {"DISK_ROOM": str(room)}).stderr
        assert Path("out/coco.json").read_bytes() == whole["coco.json"]
        pliant(*words)
        assert written() == whole
