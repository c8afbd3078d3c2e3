"""Exports of label files, from the command line and through the page's route."""

import io
import json
import math
import random
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from harness import pliant
from labelling import Labeller, read_labels, shape, write_labels
from tiny_sam import save_checkpoint

ODD = '<b>"R&D"</b>\\ é]]>'
ALL = ["--coco", "coco.json", "--yolo", "yolo", "--yolo-seg", "yolo-seg", "--voc", "voc", "--captions", "captions"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = tmp_path / "photos"
    (photos / "night").mkdir(parents=True)
    for name in ["a.jpg", "empty.jpg", "night/b <&>.png", "unlabelled.jpg"]:
        Image.new("RGB", (100, 50)).save(photos / name)
    first = [
        shape("cat", [[10, 10], [30, 10], [10, 40]], group=3),
        shape(ODD, [[80.5, 45], [60, 5.5]], "rectangle"),
        shape("cat", [[40, 20], [50, 20], [50, 30], [40, 30]], group=3),
        shape("nose", [[12, 12]], "point", group=3),
    ]
    second = [shape("ball", [[50, 25], [56, 33]], "circle"), shape("cat", [[90, 10], [110, 10], [90, 30]])]
    write_labels(photos / "a.json", first, "a.jpg", (100, 50), image_text="two things")
    write_labels(photos / "empty.json", [], "empty.jpg", (100, 50))
    write_labels(photos / "night/b <&>.json", second, "b <&>.png", (None, None))
    return photos


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def rows_of(path):
    return [[float(word) for word in line.split()] for line in Path(path).read_text().splitlines()]


def test_coco():
    done = pliant("label", "photos", "--coco", "coco.json")
    assert "4 objects in 3 pictures" in done.stderr
    assert "left out 1 shape" in done.stderr
    coco = read_labels(Path("coco.json"))
    assert [(one["file_name"], one["width"], one["height"]) for one in coco["images"]] == [
        (name, 100, 50) for name in ["a.jpg", "empty.jpg", "night/b <&>.png"]
    ]
    assert coco["categories"] == [{"id": 1, "name": ODD}, {"id": 2, "name": "ball"}, {"id": 3, "name": "cat"}]
    cat, box, ball, overhanging = coco["annotations"]
    assert cat == {"id": 1, "image_id": 1, "category_id": 3, "bbox": [10, 10, 40, 30], "area": 400, "iscrowd": 0} | {
        "segmentation": [[10, 10, 30, 10, 10, 40], [40, 20, 50, 20, 50, 30, 40, 30]]
    }
    assert (box["bbox"], box["area"]) == ([60, 5.5, 20.5, 39.5], 20.5 * 39.5)
    assert (ball["image_id"], ball["bbox"]) == (3, [40, 15, 20, 20])
    assert ball["area"] == pytest.approx(100 * math.pi, rel=0.01)
    assert (overhanging["bbox"], overhanging["area"]) == ([90, 10, 10, 20], 150)


@pytest.mark.full
def test_pycocotools_fills_the_same_areas():
    from pycocotools.coco import COCO

    pliant("label", "photos", "--coco", "coco.json")
    coco = COCO("coco.json")
    assert len(coco.anns) == 4
    for annotation in coco.anns.values():
        assert coco.annToMask(annotation).sum() == pytest.approx(annotation["area"], rel=0.05)


def test_yolo_numbers_the_given_classes_first():
    Path("classes.txt").write_bytes(b"\xef\xbb\xbfdog\r\ncat \r\n")
    done = pliant("label", "photos", *ALL, "--classes", "classes.txt")
    assert "not in the list of classes" in done.stderr
    assert Path("yolo/classes.txt").read_text().splitlines() == ["dog", "cat", ODD, "ball"]
    assert set(files_in("yolo")) == {"classes.txt", "a.txt", "empty.txt", "night/b <&>.txt"}
    assert rows_of("yolo/a.txt") == [[1, 0.3, 0.5, 0.4, 0.6], [2, 0.7025, 0.505, 0.205, 0.79]]
    assert rows_of("yolo/empty.txt") == []
    cat, box = rows_of("yolo-seg/a.txt")
    assert box == [2, 0.6, 0.11, 0.805, 0.11, 0.805, 0.9, 0.6, 0.9]
    xs, ys = cat[1::2], cat[2::2]
    twice_the_area = sum(xs[i - 1] * ys[i] - xs[i] * ys[i - 1] for i in range(len(xs)))
    assert abs(twice_the_area) / 2 * 100 * 50 == pytest.approx(400)
    assert files_in("captions") == {"a.txt": b"two things\n"}


def test_voc_counts_from_one_and_keeps_text_as_text(photos):
    write_labels(photos / "empty.json", [shape("a\x01\nb", [[0, 0], [100, 50]], "rectangle")], "empty.jpg", (100, 50))
    pliant("label", "photos", "--voc", "voc", "--yolo", "yolo")

    def objects(name):
        found = ElementTree.parse(f"voc/{name}.xml").findall("object")
        return [(one.findtext("name"), [int(side.text) for side in one.find("bndbox")]) for one in found]

    assert objects("a") == [("cat", [11, 11, 50, 40]), (ODD, [61, 6, 81, 45])]
    assert objects("empty") == [("a\ufffd\nb", [1, 1, 100, 50])]
    assert len(Path("yolo/classes.txt").read_text().splitlines()) == 4
    root = ElementTree.parse("voc/night/b <&>.xml")
    assert [root.findtext(path) for path in ["folder", "filename", "size/width"]] == ["night", "b <&>.png", "100"]


def test_labels_that_look_the_same_are_one_class(photos):
    spellings = [("caf\u00e9", 1), ("cafe\u0301", 1.0), (" caf\u00e9 ", 1)]
    parts = [shape(label, [[0, 0], [9, 0], [0, 9]], group=group) for label, group in spellings]
    write_labels(photos / "a.json", parts, "a.jpg", (100, 50))
    pliant("label", "photos", "--coco", "coco.json")
    coco = read_labels(Path("coco.json"))
    assert [one["name"] for one in coco["categories"]] == ["ball", "caf\u00e9", "cat"]
    assert len(coco["annotations"][0]["segmentation"]) == 3


def test_the_page_exports_the_same(tmp_path):
    pliant("label", "photos", *ALL)
    with Labeller("photos", "--model", save_checkpoint(tmp_path / "sam")) as server:
        assert server.call("POST", "/api/export", format="coco").body == Path("coco.json").read_bytes()
        for name in ["yolo", "yolo-seg", "voc", "captions"]:
            archive = zipfile.ZipFile(io.BytesIO(server.call("POST", "/api/export", format=name).body))
            assert {entry: archive.read(entry) for entry in archive.namelist()} == files_in(name)


def test_an_unreadable_file_is_reported_and_the_rest_exported(photos):
    (photos / "a.json").write_text("{")
    assert "a.json is not valid JSON" in pliant("label", "photos", "--coco", "coco.json", status=2).stderr
    assert len(read_labels(Path("coco.json"))["images"]) == 2


def test_twins_get_a_file_each(photos):
    Image.new("RGB", (100, 50)).save(photos / "a.png")
    write_labels(photos / "a.png.json", [], "a.png", (100, 50))
    assert "a.png.txt" in pliant("label", "photos", "--yolo", "yolo").stderr
    assert (len(rows_of("yolo/a.txt")), len(rows_of("yolo/a.png.txt"))) == (2, 0)


def test_an_export_destroys_no_work(photos):
    before = files_in("photos")
    for target in ["photos/a.json", "photos/night/../unlabelled.json", "photos/a.jpg"]:
        assert "the place of" in pliant("label", "photos", "--coco", target, "--overwrite", status=2).stderr
    assert "a file of --yolo" in pliant("label", "photos", "--yolo", "y", "--yolo-seg", "y", status=2).stderr
    assert files_in("photos") == before
    assert not Path("y").exists()

    Path("theirs.json").write_text('{"info":{"description":"COCO 2017"}}')
    assert "--overwrite" in pliant("label", "photos", "--coco", "theirs.json", status=2).stderr
    pliant("label", "photos", "--coco", "coco.json", "--classes", "coco")
    pliant("label", "photos", "--coco", "coco.json", "--yolo", "yolo")
    assert len(read_labels(Path("coco.json"))["categories"]) == 3
    pliant("label", "photos", "--yolo", "yolo")
    Path("yolo/a.txt").write_text("0 0.5 0.5 1 1\n")
    assert "--overwrite" in pliant("label", "photos", "--yolo", "yolo", status=2).stderr
    assert len(rows_of("yolo/a.txt")) == 1
    pliant("label", "photos", "--yolo", "yolo", "--overwrite")
    assert len(rows_of("yolo/a.txt")) == 2


@pytest.mark.parametrize("overwrite", [[], ["--overwrite"]])
def test_originals_are_never_replaced_wherever_they_lie(photos, overwrite):
    write_labels(Path("other.json"), [], "other.jpg")
    write_labels(photos / "orphan.json", [], "orphan.jpg")
    Image.new("RGB", (4, 4)).save("other.png")
    Path("names.txt").write_text("cat\n")
    before = files_in(".")
    causes = {"other.json": "a label file", "photos/orphan.json": "a label file", "other.png": "a picture"}
    for target, cause in (causes | {"./names.txt": "the file of --classes"}).items():
        done = pliant("label", "photos", "--coco", target, "--classes", "names.txt", *overwrite, status=2)
        assert f"which is {cause}" in done.stderr
    assert files_in(".") == before


@pytest.mark.parametrize("option", ["--yolo", "--yolo-seg"])
@pytest.mark.parametrize("gone", [["b <&>.json"], ["b <&>.json", "b <&>.png"]])
def test_a_file_that_stays_keeps_the_meaning_of_its_numbers(photos, option, gone):
    pliant("label", "photos", option, "out")
    before = files_in("out")
    for name in gone:
        (photos / "night" / name).unlink()
    write_labels(photos / "empty.json", [shape("ant", [[0, 0], [9, 9]], "rectangle")], "empty.jpg", (100, 50))
    refusal = pliant("label", "photos", option, "out", "--overwrite", status=2).stderr
    assert "b <&>.txt is not part of this export, and its class 1 would no longer mean 'ball'" in refusal
    assert files_in("out") == before

    done = pliant("label", "photos", option, "out", "--overwrite", "--classes", "out/classes.txt")
    assert "out of date: out/night/b <&>.txt" in done.stderr
    assert Path("out/classes.txt").read_text().splitlines() == [ODD, "ball", "cat", "ant"]
    assert rows_of("out/empty.txt")[0][0] == 3


def test_files_that_stay_are_named(photos):
    assert "out of date" not in pliant("label", "photos", *ALL).stderr
    write_labels(photos / "empty.json", [], "empty.jpg", (100, 50), image_text="nothing")
    (photos / "a.json").unlink()
    warnings = pliant("label", "photos", "--voc", "voc", "--captions", "captions").stderr
    assert "out of date: voc/a.xml" in warnings
    assert "out of date: captions/a.txt" in warnings


def printed_coco(status=0):
    done = pliant("label", "photos", "--coco", "-", status=status)
    assert not Path("-").exists()
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize("ending", ["jpg", "png", "webp"])
@pytest.mark.parametrize("is_turned", [False, True])
def test_shapes_are_scaled_to_the_upright_picture_or_left_out(photos, ending, is_turned):
    exif = Image.Exif()
    exif[0x0112] = 6
    name = f"0.{ending}"
    Image.new("RGB", (48, 64) if is_turned else (64, 48)).save(photos / name, **({"exif": exif} if is_turned else {}))
    dog = [shape("dog", [[8, 8], [120, 40]], "rectangle")]
    write_labels(photos / "0.json", dog, name, (128, 96))
    coco, warnings = printed_coco()
    assert (coco["images"][0]["width"], coco["images"][0]["height"]) == (64, 48)
    assert coco["annotations"][0]["bbox"] == [4, 4, 56, 16]
    assert "scaled the shapes of 1 label file" in warnings

    write_labels(photos / "0.json", dog, name, (48, 64))
    coco, errors = printed_coco(status=2)
    assert "0.json was made for a picture of 48x64" in errors
    assert name not in [one["file_name"] for one in coco["images"]]


def test_an_area_counts_each_place_once(photos):
    shapes = [
        shape("bow tie", [[0, 0], [20, 20], [20, 0], [0, 20]]),
        shape("overlap", [[0, 0], [60, 40]], "rectangle", group=1),
        shape("overlap", [[30, 10], [70, 50]], "rectangle", group=1),
    ]
    write_labels(photos / "a.json", shapes, "a.jpg", (100, 50))
    assert [one["area"] for one in printed_coco()[0]["annotations"][:2]] == [200, 2400 + 1600 - 900]


@pytest.mark.full
def test_pycocotools_fills_tangled_parts_alike(photos):
    from pycocotools.coco import COCO

    chance = random.Random(0)
    Image.new("RGB", (1000, 1000)).save(photos / "a.jpg")
    tangles = [[[chance.uniform(0, 1000), chance.uniform(0, 1000)] for _ in range(9)] for _ in range(20)]
    shapes = [shape("knot", points, group=place // 2) for place, points in enumerate(tangles)]
    write_labels(photos / "a.json", shapes, "a.jpg", (1000, 1000))
    pliant("label", "photos", "--coco", "coco.json")
    coco = COCO("coco.json")
    assert len(coco.imgToAnns[1]) == 10
    for annotation in coco.imgToAnns[1]:
        assert coco.annToMask(annotation).sum() == pytest.approx(annotation["area"], rel=0.005)


def test_voc_keeps_the_mark_of_a_difficult_object(photos):
    stored = read_labels(photos / "a.json")
    marks = [{"difficult": True}, {"flags": {"difficult": True}}, {"difficult": False}, {}]
    stored["shapes"] = [stored["shapes"][1] | mark for mark in marks]
    (photos / "a.json").write_text(json.dumps(stored))
    pliant("label", "photos", "--voc", "voc")
    assert [mark.text for mark in ElementTree.parse("voc/a.xml").iter("difficult")] == ["1", "1", "0", "0"]


def test_a_folder_without_labels_exports_nothing(photos):
    for path in list(photos.rglob("*.json")):
        path.unlink()
    assert "nothing to export" in pliant("label", "photos", "--coco", "coco.json", status=2).stderr
    assert not Path("coco.json").exists()


def test_what_segment_wrote_is_exported(tmp_path):
    sam = ["--model", save_checkpoint(tmp_path / "sam"), "--device", "cpu", "--boxes", "[[5, 5, 60, 40]]"]
    Path("more").mkdir()
    Image.radial_gradient("L").save("more/c.png")
    [mask] = json.loads(pliant("segment", "more", *sam, "--labelme", "more", "--json").stdout)["masks"]
    pliant("label", "more", "--coco", "coco.json")
    [annotation] = read_labels(Path("coco.json"))["annotations"]
    x, y, width, height = annotation["bbox"]
    assert [x, y, x + width, y + height] == pytest.approx(mask["box"], abs=1)
