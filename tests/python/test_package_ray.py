"""pliant.ray and its example, on a local cluster of two workers."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import harness
import pliant
from harness import ROOT, TINY_DETECTOR
from local_ray import local_cluster
from test_detect import BOX, mmdeploy, save_rectangle
from tiny_blip import save_blip, save_pictures
from tiny_sam import save_checkpoint

pytestmark = pytest.mark.full

BOXES = "[[12, 21, 59, 43], [23, 6, 43, 11]]"


@pytest.fixture(scope="module")
def address():
    with local_cluster(cores=2) as address:
        yield address


@pytest.fixture
def tasks(address):
    import pliant.ray

    return pliant.ray


def wait_for(find, example):
    deadline = time.monotonic() + 180
    while not (found := find()):
        assert example.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)
    return found


def workers():
    """The process ids of this cluster's live actors that segment."""
    import ray

    actors = ray._private.state.actors().values()
    return {a["Pid"] for a in actors if a["State"] == "ALIVE" and "Segment" in a["ActorClassName"]}


def open_if_read(pipe):
    try:
        return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return None


def reads(pid, pipe):
    return any(os.path.realpath(entry) == str(pipe) for entry in os.scandir(f"/proc/{pid}/fd"))


def test_the_example_loses_no_picture_when_a_worker_is_killed(address, tmp_path):
    """One picture is a named pipe for a while, which holds a worker in the middle of a batch."""
    import pyarrow.parquet
    import ray

    photos, model = tmp_path / "photos", save_checkpoint(tmp_path / "sam")
    photos.mkdir()
    for seed in range(40):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (48, 64, 3), np.uint8)).save(
            photos / f"{seed:02}.png"
        )
    lines = harness.pliant("segment", photos, "--model", model, "--boxes", BOXES, "--device", "cpu", "--json").stdout
    wanted = {line["picture"]: line["masks"] for line in map(json.loads, lines.splitlines())}
    (photos / "damaged.png").write_bytes((photos / "00.png").read_bytes()[:99])

    held, pipe = photos / "22.png", tmp_path / "pipe"
    os.mkfifo(pipe)
    words = ["segment", photos, tmp_path / "out", "--model", model, "--boxes", BOXES, "--batch", "4"]
    with subprocess.Popen(
        [sys.executable, ROOT / "examples" / "ray_folder.py", *words, "--address", address]
    ) as example:
        try:
            # A pipe would not be listed. The example joins the cluster after listing, and long before a worker reads.
            wait_for(lambda: len(ray._private.state.jobs()) > 1, example)
            held.rename(tmp_path / "held.png")
            held.symlink_to(pipe)
            writer = wait_for(lambda: open_if_read(pipe), example)
            both = wait_for(lambda: len(found := workers()) == 2 and found, example)
            [victim] = wait_for(lambda: [pid for pid in both if reads(pid, pipe)], example)
            (tmp_path / "held.png").replace(held)
            os.kill(victim, signal.SIGKILL)
            assert example.wait(180) == 0
            os.close(writer)
        finally:
            example.kill()

    rows = pyarrow.parquet.read_table(tmp_path / "out").to_pylist()
    *good, damaged = sorted(rows, key=lambda row: row["path"])
    assert [row["path"] for row in good] == sorted(wanted)
    for row in good:
        assert row["error"] is None
        assert [mask["rle"] for mask in row["masks"]] == [mask["rle"] for mask in wanted[row["path"]]]
    assert damaged["masks"] is None
    assert "damaged.png" in damaged["error"]


def test_captions_from_rays_own_reader(tasks, tmp_path):
    import ray

    save_blip(tmp_path / "blip")
    save_pictures(tmp_path / "photos", 3)
    paths = pliant.list_pictures(tmp_path / "photos")
    settings = {"model": str(tmp_path / "blip"), "prompt": "a picture of", "beams": 2}
    rows = (
        ray.data.read_binary_files(paths, include_paths=True)
        .map_batches(
            tasks.Caption, fn_constructor_kwargs=settings, batch_size=2, compute=ray.data.ActorPoolStrategy(size=1)
        )
        .take_all()
    )
    captions = pliant.Captioner(tmp_path / "blip", "cpu").caption_batch(paths, "a picture of", beams=2)
    wanted = [{"path": path, "caption": caption, "error": None} for path, caption in zip(paths, captions, strict=True)]
    assert sorted(rows, key=lambda row: row["path"]) == wanted


def test_detect_keeps_other_columns_and_its_types(tasks, tmp_path):
    image = np.asarray(Image.open(save_rectangle(tmp_path, (300, 200))))
    model = mmdeploy().save(tmp_path)
    batch = {"image": image[None], "id": np.int64([7]), "corners": np.ones((1, 2, 2))}
    found, nothing = (tasks.Detect(model, device="cpu", threshold=least)(batch) for least in (0.5, 0.95))
    assert found.schema == nothing.schema
    assert nothing.to_pylist() == [{"id": 7, "corners": [[1, 1], [1, 1]], "objects": [], "error": None}]
    assert found.to_pylist()[0]["objects"][0]["box"] == pytest.approx(BOX, abs=2)
    with pytest.raises(pliant.InputError, match="threshold"):
        tasks.Detect(model, device="cpu", threshold=50)(batch)


def test_each_row_may_have_its_own_boxes(tasks, tmp_path):
    model = save_checkpoint(tmp_path / "sam")
    batch = {"image": np.zeros((2, 48, 64, 3), np.uint8), "boxes": np.float32([[[1, 2, 30, 40]], [[99, 99, 200, 200]]])}
    inside, outside = tasks.Segment(model, device="cpu")(batch).to_pylist()
    assert (len(inside["masks"]), inside["error"], outside["masks"]) == (1, None, None)
    assert "outside the picture" in outside["error"]
    with pytest.raises(pliant.InputError, match="cannot read the boxes"):
        tasks.Segment(model, boxes="[[1, 2]]")


def test_run_puts_outputs_in_the_place_of_inputs(tasks):
    images = np.ones((2, 3, 32, 32), np.float32)
    got = tasks.Run(TINY_DETECTOR, device="cpu")({"images": images, "id": np.int64([1, 2])})
    harness.assert_same(got, {"id": np.int64([1, 2]), **pliant.Engine(TINY_DETECTOR, "cpu").run({"images": images})})
