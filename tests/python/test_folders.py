"""Folders, their outputs and resuming, through `segment` on a tiny seeded SAM."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import PROGRAM, pliant
from interruption import kill_after_first_picture
from tiny_sam import save_checkpoint

PICTURES = ["photos/B.JPG", 'photos/a "é".png', "photos/night/c.WebP", "photos/night/d.bmp"]
TASK = ["--boxes", "[[12, 21, 59, 43], [23, 6, 43, 11]]", "--model", "sam", "--device", "cpu", "--threads", "1"]
OUTPUTS = ["--coco", "coco.json", "--jsonl", "all.jsonl", "--yolo", "yolo", "--labelme", "labelme", "-o", "drawn"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    save_checkpoint(tmp_path / "sam")
    Path("photos/night").mkdir(parents=True)
    for seed, name in enumerate(PICTURES):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (48 + seed, 64, 3), np.uint8)).save(name)
    return tmp_path


def segment(*words, **options):
    return pliant("segment", *words, *TASK, "--json", **options)


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def written():
    files = [path for path in Path().rglob("*") if path.is_file() and path.parts[0] not in ("sam", "photos")]
    return {str(path): path.read_bytes() for path in files}


def interrupt(*words):
    kill_after_first_picture(PICTURES[0], "segment", "photos", *words, *TASK, "--json")


def test_a_folder_gives_its_pictures_in_order():
    for name in ["notes.txt", "._B.JPG", "B.masks.png", "e.HEIC"]:
        Path("photos", name).write_text("no picture")
    Path("photos/loop").symlink_to(".")
    for system_folder in ["@eaDir/B.JPG", "$RECYCLE.BIN", "lost+found"]:
        Path("photos", system_folder).mkdir(parents=True)
        shutil.copy(PICTURES[0], Path("photos", system_folder, "thumbnail.jpg"))
    done = segment("photos")
    assert lines_of(done.stdout) == [json.loads(segment(picture).stdout) for picture in PICTURES]
    assert "photos/e.HEIC" in done.stderr
    assert written() == {}


def test_a_pipe_is_read_only_if_it_is_named():
    wanted = segment("photos").stdout
    os.mkfifo("photos/pipe.png")
    Path("photos/link.png").symlink_to("pipe.png")
    done = segment("photos", timeout=60)
    assert done.stdout == wanted
    assert "photos/pipe.png is a pipe" in done.stderr
    with subprocess.Popen(["cp", PICTURES[0], "photos/pipe.png"]):
        assert json.loads(segment("photos/pipe.png").stdout)["masks"] == lines_of(wanted)[0]["masks"]


def test_a_broken_picture_is_reported_and_skipped():
    Path(PICTURES[0]).write_bytes(Path(PICTURES[0]).read_bytes()[:900])
    done = segment("photos", *OUTPUTS, status=2)
    assert "cannot read photos/B.JPG: it is truncated" in done.stderr
    assert "skipped 1 of 4 pictures" in done.stderr
    assert [line["picture"] for line in lines_of(done.stdout)] == PICTURES[1:]
    assert len(json.loads(Path("coco.json").read_text())["images"]) == 3


def test_outputs_keep_the_folders_shape():
    done = segment("photos", *OUTPUTS)
    stems = [Path(picture).relative_to("photos").with_suffix("") for picture in PICTURES]
    patterns = ["drawn/{}.masks.png", "labelme/{}.json", "yolo/{}.txt"]
    each = {pattern.format(stem) for pattern in patterns for stem in stems}
    assert set(written()) == each | {"all.jsonl", "coco.json", "yolo/classes.txt"}
    assert Path("all.jsonl").read_text() == done.stdout
    for picture, stem in zip(PICTURES, stems, strict=True):
        path = Path(f"labelme/{stem}.json")
        labels = json.loads(path.read_text())
        assert (path.parent / labels["imagePath"]).samefile(picture)
        assert (labels["imageWidth"], labels["imageHeight"], labels["imageData"]) == (*Image.open(picture).size, None)


@pytest.mark.parametrize("outputs", [OUTPUTS, []], ids=["files", "printing only"])
def test_an_interrupted_run_resumes(outputs):
    wanted = segment("photos", *outputs).stdout, written()
    for name in written():
        Path(name).unlink()
    interrupt(*outputs)
    if outputs:
        Path("yolo/B.txt.4242-7.tmp").write_text("half written")
    done = segment("photos", *outputs, "-v")
    assert "resuming" in done.stderr
    assert done.stderr.count("encoder call") == 3
    assert (done.stdout, written()) == wanted


def test_a_journal_that_is_cut_short_loses_only_its_end():
    wanted = segment("photos").stdout
    interrupt("--jsonl", "all.jsonl")
    journal = Path("all.jsonl.journal")
    whole = journal.read_bytes()
    for damaged in [whole[:-9], whole + bytes(40), whole[:-5] + b"other", whole[:7]]:
        journal.write_bytes(damaged)
        assert segment("photos", "--jsonl", "all.jsonl").stdout == wanted


def test_a_picture_that_has_changed_is_done_again():
    interrupt()
    shutil.copy(PICTURES[2], PICTURES[0])
    first, _, third, _ = lines_of(segment("photos").stdout)
    assert first["masks"] == third["masks"]


@pytest.mark.parametrize("words", [["--restart"], ["--precision", "fp16"]])
def test_other_settings_start_afresh(words):
    interrupt("--coco", "coco.json")
    assert segment("photos", "--coco", "coco.json", "-v", *words).stderr.count("encoder call") == 4


def test_labels_that_exist_are_kept():
    Path("photos/B.json").write_text("an afternoon's work")
    interrupt("--coco", "coco.json")  # which had no leave to replace it
    done = segment("photos", "--coco", "coco.json", "--labelme", "photos", status=2)
    assert "photos/B.json exists already" in done.stderr
    assert Path("photos/B.json").read_text() == "an afternoon's work"
    segment("photos", "--labelme", "photos", "--overwrite")
    assert json.loads(Path("photos/B.json").read_text())["imagePath"] == "B.JPG"


@pytest.mark.parametrize("option", ["--coco", "--jsonl"])
def test_a_file_is_replaced_only_if_a_run_wrote_it(option):
    mine = '{"info": {}, "images": [], "annotations": []}'
    Path("all.json").write_text(mine)
    assert "all.json exists already" in segment("photos", option, "all.json", status=2).stderr
    assert written() == {"all.json": mine.encode()}
    segment("photos", option, "all.json", "--overwrite")
    assert "d.bmp" in Path("all.json").read_text()
    segment(PICTURES[0], option, "all.json")
    assert "d.bmp" not in Path("all.json").read_text()
    Path("all.json").write_text("")  # as from mktemp
    segment(PICTURES[0], option, "all.json")
    assert "B.JPG" in Path("all.json").read_text()


def test_a_file_in_the_journals_place_is_kept():
    Path("all.jsonl.journal").write_text("Monday")
    assert "is not pliant's" in segment("photos", "--jsonl", "all.jsonl", status=2).stderr
    assert written() == {"all.jsonl.journal": b"Monday"}


def test_other_names_of_classes_are_kept():
    Path("yolo").mkdir()
    Path("yolo/classes.txt").write_text("cat\ndog\n")
    assert "calls class 0 'cat', and this run calls it 'object'" in segment("photos", "--yolo", "yolo", status=2).stderr
    assert written() == {"yolo/classes.txt": b"cat\ndog\n"}
    segment("photos", "--yolo", "yolo", "--overwrite")
    assert Path("yolo/classes.txt").read_text() == "object\n"


def test_a_failed_run_leaves_an_earlier_result():
    Path("coco.json").write_text("earlier")
    Path("sam/model.safetensors").unlink()
    assert "weights are missing" in segment("photos", "--coco", "coco.json", "--overwrite", status=2).stderr
    assert written() == {"coco.json": b"earlier"}


def test_files_are_finished_when_nobody_reads_on():
    reader, writer = os.pipe()
    os.close(reader)
    segment("photos", "--jsonl", "all.jsonl", stdout=writer)
    os.close(writer)
    assert len(lines_of(Path("all.jsonl").read_text())) == 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sam"], "the folder sam holds no JPEG"),
        (["photos", "--coco", "photos"], "it is a folder"),
        (["photos", "--coco", "gone/coco.json"], "there is no folder gone"),
        (["photos", "--coco", "out", "--jsonl", "./out"], "would both be written to ./out"),
        (["photos", "--jsonl", "photos/B.JPG"], "would overwrite the picture photos/B.JPG"),
        (["photos/B.JPG", "B.png", "--yolo", "yolo"], "would both be written to yolo/B.txt"),
        (["photos", "--yolo", ""], "--yolo is empty"),
    ],
)
def test_wrong_calls(words, message):
    assert message in segment(*words, status=2).stderr


def test_a_terminal_gets_a_bar():
    terminal, stderr = pty.openpty()
    subprocess.run([PROGRAM, "segment", "photos", *TASK], stdout=subprocess.DEVNULL, stderr=stderr, check=True)
    shown = os.read(terminal, 4096).decode()
    os.close(terminal)
    os.close(stderr)
    assert "[########                        ] 1/4 pictures" in shown


@pytest.mark.full
def test_pycocotools_reads_the_same_masks():
    from pycocotools import mask as rle
    from pycocotools.coco import COCO

    lines = lines_of(segment("photos", "--coco", "coco.json").stdout)
    coco = COCO("coco.json")
    assert coco.loadCats(coco.getCatIds()) == [{"id": 1, "name": "object"}]
    for line, image in zip(lines, coco.loadImgs(coco.getImgIds()), strict=True):
        assert f"photos/{image['file_name']}" == line["picture"]
        assert (image["width"], image["height"]) == Image.open(line["picture"]).size
        for mask, annotation in zip(line["masks"], coco.loadAnns(coco.getAnnIds(image["id"])), strict=True):
            pixels = coco.annToMask(annotation)
            np.testing.assert_array_equal(pixels, rle.decode(mask["rle"]))
            assert pixels.sum() == annotation["area"] == mask["area"]
            assert annotation["bbox"] == rle.toBbox(mask["rle"]).tolist()
