"""Files and shapes as people save and type them. Each reader's own tests have its byte-order marks and line endings."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from detections import detect, save_blocks
from harness import TINY_DETECTOR, assert_same, load_npz, pliant, pliant_json, save_model
from seeded_yolov3 import SeededYoloV3
from serving import normal, parsed
from test_detect import save_rectangle, ultralytics
from tiny_blip import WORDS, save_blip

SHAPES = ["1x3x608x456", "1,3,608,456", "[1, 3, 608, 456]", "(1, 3, 608, 456)"]
STAND_INS = {
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00ab\nsize 123\n",
    "an HTML page": b"\xef\xbb\xbf\r\n<!DOCTYPE html>\r\n<HTML>\r\n<body>Not found</body></HTML>\r\n",
    "a TensorRT engine": b"ftrt" + bytes(200),
}
ON_CPU = ["--device", "cpu", "--threads", 1]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_flag_takes_every_spelling_of_a_shape(shape):
    for words in (
        ["--shape", shape],
        [f"--optShapes=images:{shape}"],
        [word for corner in ("min", "opt", "max") for word in (f"--trt-{corner}-shapes", f"images:{shape}")],
    ):
        assert "'images' cannot be 1x3x608x456" in pliant("check", TINY_DETECTOR, *words, status=1).stdout


def test_commas_part_both_sizes_and_inputs():
    model = save_model(parsed("(float[n, k] a, float[m] b) => (float[n, k] y) { y = Add(a, b) }"), "m.onnx")
    wanted = pliant_json("check", model, "--optShapes=a:2x5,b:5")
    assert pliant_json("check", model, "--optShapes=a:2,5,b:5") == wanted
    assert "'5' is not" in pliant("check", model, "--optShapes=a:2x3,5,b:5", status=2).stderr


def test_arrays_in_fortran_order():
    model = save_model(parsed("(float[n, c, h, w] x) => (float[n, c, h, w] y) { y = Neg(x) }"), "m.onnx")
    x = np.asfortranarray(normal(2, 3, 4, 5))
    np.save("x.npy", x)
    np.savez_compressed("x.npz", x=x)
    assert b"'fortran_order': True" in Path("x.npy").read_bytes()
    for given in (["--input", "x.npy"], ["x.npz"]):
        pliant("run", model, *given, "-o", "y.npz", *ON_CPU)
        assert_same(load_npz("y.npz"), {"y": -x}, tolerance=0)


@pytest.mark.parametrize("kind", STAND_INS)
def test_what_stands_in_a_models_place_is_named(kind):
    Path("m.cfg").write_text(SeededYoloV3(classes=3, width=4, depths=(1, 1, 2, 1, 1)).cfg(160))
    for ending in "onnx pliant safetensors pt pth bin ckpt engine plan weights zip yaml json".split():
        Path(f"m.{ending}").write_bytes(STAND_INS[kind])
        assert f"m.{ending} is {kind}" in pliant("inspect", f"m.{ending}", status=2).stderr


@pytest.mark.parametrize("kind", STAND_INS)
def test_what_stands_in_the_place_of_bare_numbers_is_named(kind):
    model = onnx.load(TINY_DETECTOR)
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for name in ("m.data", "alone.weights"):
        Path(name).write_bytes(STAND_INS[kind].ljust(TINY_DETECTOR.stat().st_size))
    assert f"m.data is {kind}" in pliant("inspect", "m.onnx", status=2).stderr
    assert f"alone.weights is {kind}" in pliant("inspect", "alone.weights", status=2).stderr


def test_a_pointer_is_no_log():
    Path("a.log").write_bytes(STAND_INS["a Git LFS pointer"])
    assert "a.log is a Git LFS pointer" in pliant("explain", "a.log", status=2).stderr


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_link_that_leads_nowhere_is_named(name, tmp_path):
    save_blip(tmp_path / "blip")
    link = Path("blip", name)
    link.unlink()
    link.symlink_to("../blobs/0a1b")
    for words in (["inspect", "blip"], ["inspect", link], ["check", TINY_DETECTOR, "--profile", link]):
        assert f"{link} is a link to ../blobs/0a1b, which does not exist" in pliant(*words, status=2).stderr


@pytest.mark.parametrize("kind", STAND_INS)
def test_what_stands_in_a_text_files_place_is_named(kind, tmp_path):
    """The pointer's three lines would pass for this detector's three classes."""
    detector, picture = ultralytics(8, (1, 3, 320, 320)).save(tmp_path), save_rectangle(tmp_path, (300, 200))
    save_blip(tmp_path / "blip")
    Path("blip/vocab.txt").write_bytes(STAND_INS[kind])
    for words in (
        ["detect", picture, "--model", detector, "--labels", "blip/vocab.txt", *ON_CPU],
        ["check", TINY_DETECTOR, "--profile", "blip/vocab.txt"],
        ["caption", picture, "--model", "blip", *ON_CPU],
        ["segment", picture, "--boxes", "@blip/vocab.txt"],
        ["inspect", TINY_DETECTOR, "--plugin", "blip/vocab.txt"],
    ):
        assert f"vocab.txt is {kind}" in pliant(*words, status=2).stderr


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("id;name\r\n0;a\r\n1;b\r\n2;pêche, mûre\r\n", "pêche, mûre"),
        ("id\tname\n0\ta\n1\tb\n2\tpêche\n", "pêche"),
        ('"id","name"\n"0","a"\n"1","b"\n"2","12"" pêche, mûre"\n', '12" pêche, mûre'),
        ("Class name,ID\npêche,2\na,0\nb,1\n", "pêche"),
        ("id,name,note\n0,a,\n1,b,\n2,pêche,checked\n", "pêche"),
        ("name,count\na,70\nb,0\npêche,1\n", "pêche"),
        ("sep=;\nMy classes;\nclass;name\n0;a\n;\n1;b\n2; pêche \n", "pêche"),
        ("id,name\n0,a\n1,b\n2,tench, Tinca tinca\n", "tench, Tinca tinca"),
        (json.dumps(["a", "b", " pêche "]), "pêche"),
        ("  nc: 3\n\n  names:\n    0: a\n    1: b\n    2: pêche\n", "pêche"),
        ("<unk>\nb\npêche\n", "pêche"),
    ],
)
def test_class_names_as_spreadsheets_save_them(text, wanted, tmp_path):
    Path("names.csv").write_bytes(text.encode("utf-8-sig"))
    detector, picture = ultralytics(8, (1, 3, 320, 320)).save(tmp_path), save_rectangle(tmp_path, (300, 200))
    assert [found["label"] for found in detect(picture, "--model", detector, "--labels", "names.csv")] == [wanted]


def test_a_vocabulary_with_stray_spaces(tmp_path):
    save_blip(tmp_path / "blip")
    save_blocks("a.png", 80, 60)
    words = ["caption", "a.png", "--model", "blip", "--prompt", "cafés.", *ON_CPU]
    wanted = pliant(*words).stdout
    for ending in (" \t\r\n", "\r"):
        Path("blip/vocab.txt").write_bytes((ending.join(WORDS) + 3 * ending).encode())
        done = pliant(*words)
        assert (done.stdout, "warning" in done.stderr) == (wanted, False)
    Path("blip/vocab.txt").write_text("\n".join([*WORDS[:-1], " ", WORDS[-1]]))
    assert f"line {len(WORDS)} of vocab.txt is blank" in pliant(*words).stderr
