"""`pliant label`'s server and its label files, with a tiny seeded SAM. test_label_page.py drives the page."""

import contextlib
import http.client
import io
import json
import os
import random
import re
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from harness import ROOT, pliant, pliant_json
from labelling import Labeller, read_labels, shape, write_labels
from serving import wait_until
from tiny_sam import checkpoint_files, save_checkpoint, seeded_weights

TRIANGLE = shape("cat", [[4, 4], [40.25, 8], [20, 30.5]])
FORMAT_1 = Path(__file__).parent / "label_format_1.json"


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_checkpoint(tmp_path / "sam")
    add_pictures(tmp_path / "photos", "a.jpg")
    return tmp_path / "photos"


def add_pictures(folder, *names, size=(64, 48)):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
        Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(folder / name)


def serve(*words, **options):
    return Labeller("photos", "--model", "sam", "--threads", 1, *words, **options)


def listed(server):
    return [unquote(key, errors="surrogateescape") for key in server.call("GET", "/api/folder").json()["pictures"]]


def states(server):
    return {unquote(key): state for key, state in server.call("GET", "/api/survey").json()["states"]}


def test_the_page_is_in_the_program_and_needs_no_other_site(photos):
    with serve() as server:
        page = server.call("GET", "/")
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]
        assert page.body == (ROOT / "web" / "index.html").read_bytes()
        files = [path for path in (ROOT / "web").iterdir() if path.suffix in (".js", ".css")]
        assert len(files) > 10
        for path in files:
            assert server.call("GET", f"/{path.name}").body == path.read_bytes()
            assert not re.search(r"https?://|innerHTML", path.read_text())


def test_the_stored_format_is_read_and_written_as_ever(photos):
    shutil.copy(FORMAT_1, photos / "a.json")
    with serve() as server:
        assert states(server) == {"a.jpg": 2}
        labels = server.read("a.jpg")["labels"]
        assert labels["caption"] == "a cat on a café table"
        assert labels["shapes"] == [
            TRIANGLE | {"group": 1},
            shape("cat", [[50, 40], [60, 40], [55, 46]], group=1),
            shape("café table", [[2, 20], [62, 47]], "rectangle") | {"text": "oak", "rest": '{"score":0.97}'},
        ]
        (photos / "a.json").unlink()
        server.save("a.jpg", labels["shapes"], caption=labels["caption"])
    assert (photos / "a.json").read_bytes() == FORMAT_1.read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_pliant_does_not_know_survives(photos, encoding):
    known = {"text": "", "group_id": None, "flags": {}}
    shapes = [
        known | {"label": "cat", "points": [[1.123456789012, 2], [3, 4], [5, 9]], "shape_type": "polygon"},
        known | {"label": "犬", "points": [[9, 9], [12, 9]], "shape_type": "circle", "flags": {"occluded": True}},
        known | {"label": "x", "points": [], "shape_type": "cuboid", "group_id": "left", "text": None, "mask": None},
    ]
    shapes[0] |= {"track": 2**63 + 1, "attributes": {"b": [1.0, {"c": None}], "a": "é"}}
    before = {"reviewer": {"z": 1, "a": 2}, "version": "0.4.15", "flags": {"blurred": False}, "shapes": shapes}
    before |= {"imagePath": "a.jpg", "imageData": "AAAA", "imageHeight": 48, "imageWidth": 64, "text": "theirs"}
    text = json.dumps(before, ensure_ascii=False, indent=4).replace("\n", "\r\n")
    (photos / "a.json").write_bytes(text.encode(encoding))
    with serve() as server:
        opened = server.read("a.jpg")["labels"]["shapes"]
        opened[0]["label"] = shapes[0]["label"] = "dog"
        server.save("a.jpg", opened)
    after = read_labels(photos / "a.json")
    assert after == before
    assert list(after) == list(before)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"shapes": [{"label": "cat", "poi', "not valid JSON"),
        (b'{"camera": "X100"}', "not a label file"),
        (b"[1, 2]", "must hold a JSON object"),
        (b'{"shapes": [{"label": "caf\xe9", "points": []}]}', "UTF-8"),
        (b'{"shapes": [{"label": 3, "points": []}]}', 'shape 1 in a.json needs a text as its "label"'),
        (b'{"shapes": [{"label": "a", "points": [[1, 2], [3]]}]}', "point 2 of shape 1"),
        (b'{"shapes": [], "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_is_never_overwritten(photos, content, cause):
    (photos / "a.json").write_bytes(content)
    with serve() as server:
        assert cause in server.read("a.jpg")["problem"]
        assert states(server) == {"a.jpg": "unreadable"}
        assert cause in server.save("a.jpg", [TRIANGLE], status=400)["error"]
        server.save("a.jpg", [TRIANGLE], version="", status=409)
    assert (photos / "a.json").read_bytes() == content


def test_a_save_over_a_newer_file_is_refused(photos):
    with serve() as server:
        version = server.save("a.jpg", [TRIANGLE])["version"]
        assert states(server) == {"a.jpg": 1}
        write_labels(photos / "a.json", [TRIANGLE | {"label": "theirs"}] * 2, "a.jpg")
        server.save("a.jpg", [], version, status=409)
        assert states(server) == {"a.jpg": 2}


def test_two_servers_on_one_folder_lose_no_change(photos):
    def add(server, label):
        while True:
            stored = server.read("a.jpg")
            shapes = [*stored["labels"]["shapes"], TRIANGLE | {"label": label}]
            if "error" not in server.save("a.jpg", shapes, stored["version"], status=None):
                return

    with serve() as first, serve() as second, ThreadPoolExecutor(4) as pool:
        list(pool.map(add, [first, second] * 15, map(str, range(30))))
    assert sorted(int(one["label"]) for one in read_labels(photos / "a.json")["shapes"]) == list(range(30))


def test_a_kill_during_saves_leaves_every_file_whole(photos):
    names = ["a.jpg", "b.jpg", "c.jpg"]
    add_pictures(photos, *names)
    for name in names:  # A large embedded picture makes the write a large part of each save.
        write_labels((photos / name).with_suffix(".json"), [], name, imageData="A" * 1_000_000)
    confirmed = dict.fromkeys(names, 0)

    def keep_saving(server, name):
        with contextlib.suppress(OSError, http.client.HTTPException):
            stored = server.read(name)
            version, count = stored["version"], len(stored["labels"]["shapes"])
            while True:
                count += 1
                version = server.save(name, [TRIANGLE] * count, version)["version"]
                confirmed[name] = count

    def drafts():
        return list(photos.glob("*.tmp"))

    chance = random.Random(0)
    kills = kills_in_a_write = 0
    while kills < 12 or kills_in_a_write < 3:
        assert kills < 200
        with serve() as server:
            assert not drafts()
            savers = [threading.Thread(target=keep_saving, args=(server, name)) for name in names]
            before = dict(confirmed)
            for saver in savers:
                saver.start()
            wait_until(lambda before=before: confirmed != before)
            time.sleep(chance.uniform(0, 0.05))
            deadline = time.monotonic() + 1
            while kills % 2 and not drafts() and time.monotonic() < deadline:
                pass
            server.kill()
            for saver in savers:
                saver.join()
        kills += 1
        kills_in_a_write += bool(drafts())
        for name in names:
            stored = read_labels((photos / name).with_suffix(".json"))
            assert len(stored["imageData"]) == 1_000_000
            assert len(stored["shapes"]) >= confirmed[name]


def test_odd_names_and_subfolders(photos):
    names = ["2.png", "10.png", 'b & c+d #1 100% "é".JPG', "nuit/été/猫.webp", os.fsdecode(b"z\xe9.bmp")]
    add_pictures(photos, *names)
    (photos / "a.jpg").unlink()
    with serve() as server:
        assert listed(server) == names
        for name in names:
            server.call("GET", "/api/view", picture=name, side=100)
            server.save(name, [TRIANGLE])
            stored = read_labels((photos / name).with_suffix(".json"))
            assert stored["imagePath"] == os.fsencode(Path(name).name).decode(errors="replace")


def test_pictures_that_differ_only_in_extension_have_a_file_each(photos):
    add_pictures(photos, "a.png", "b.jpg", "b.png", "c.jpg")
    write_labels(photos / "b.json", [TRIANGLE], "..\\pictures\\b.png")
    (photos / "c.jpg.json").write_text('{"title": "from a photo service"}')
    files = {"a.png": "a.png.json", "a.jpg": "a.json", "b.jpg": "b.jpg.json", "b.png": "b.json", "c.jpg": "c.json"}
    with serve() as server:
        assert states(server) == {"b.png": 1}
        assert server.call("GET", "/api/glance").json() == ["b.png"]
        for picture, file in files.items():
            server.save(picture, [TRIANGLE | {"label": picture}])
            assert read_labels(photos / file)["shapes"][0]["label"] == picture
        (photos / "a.jpg").unlink()
        add_pictures(photos, "a.png.jpg")
        for picture in listed(server):
            labels = [one["label"] for one in server.read(picture)["labels"]["shapes"]]
            assert labels == ([picture] if picture in files else [])


@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_the_page_sees_a_rotated_picture_upright(photos, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.open(photos / "a.jpg").save(photos / "turned.jpg", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(photos / "turned.jpg"))
    with serve() as server:
        part = server.call("GET", "/api/view", picture="turned.jpg", side=100, region="[3, 5, 40, 999]")
        small = server.call("GET", "/api/view", picture="turned.jpg", side=32)
    assert (int(part.headers["Picture-Width"]), int(part.headers["Picture-Height"])) == upright.size
    np.testing.assert_array_equal(Image.open(io.BytesIO(part.body)), upright.crop((3, 5, 40, upright.height)))
    assert Image.open(io.BytesIO(small.body)).size == (upright.width // 2, upright.height // 2)


def test_only_the_folders_own_files_are_served(photos, tmp_path):
    add_pictures(tmp_path, "outside.jpg", "photos2/near.jpg", "photos/b.jpg", "photos/c.jpg")
    write_labels(tmp_path / "outside.json", [TRIANGLE], "outside.jpg")
    before = (tmp_path / "outside.json").read_bytes()
    (photos / "link.jpg").symlink_to(tmp_path / "photos2" / "near.jpg")
    (photos / "inner.jpg").symlink_to("a.jpg")
    (photos / "b.json").symlink_to(tmp_path / "outside.json")
    (photos / "c.json").symlink_to(tmp_path / "new.json")
    with serve() as server:
        for name in ["../outside.jpg", str(tmp_path / "outside.jpg"), "./a.jpg", "a", "b.json", ""]:
            server.call("GET", "/api/view", status=404, picture=name, side=100)
            server.save(name, [], version="", status=404)
        refusal = server.call("GET", "/api/view", status=400, picture="link.jpg", side=100)
        assert "outside the folder" in refusal.json()["error"]
        server.call("GET", "/api/view", picture="inner.jpg", side=100)
        assert "outside the folder" in server.read("b.jpg")["problem"]
        server.save("b.jpg", [], status=400)
        server.save("c.jpg", [], status=400)
        server.call("GET", "/a.jpg", status=404)
        server.call("GET", "/api/labels", status=410, picture="a.jpg", folder=str(tmp_path / "photos2"))
    assert (tmp_path / "outside.json").read_bytes() == before
    assert not (tmp_path / "new.json").exists()


def test_other_sites_are_refused_and_a_tunnel_is_not(photos):
    foreign = [{"Host": "labels.example"}, {"Origin": "http://labels.example"}, {"Sec-Fetch-Site": "cross-site"}]
    body = json.dumps({"shapes": [], "width": 64, "height": 48})
    with serve() as server:
        for headers in [*foreign, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}]:
            server.call("GET", "/api/folder", headers=headers, status=403)
            server.call("PUT", "/api/labels", body, headers, status=403, picture="a.jpg", version="")
        assert not (photos / "a.json").exists()
        tunnel = {"Host": "localhost:9999", "Origin": "http://localhost:9999", "Sec-Fetch-Site": "same-origin"}
        server.call("PUT", "/api/labels", body, tunnel, picture="a.jpg", version="")


@pytest.mark.parametrize("size", [(640, 480), (3000, 2000)])
def test_outlines_follow_the_mask_of_segment(photos, size):
    weights = seeded_weights()
    for name in ["mask_decoder.upscale_conv1.weight", "mask_decoder.upscale_conv2.weight"]:
        weights[name][:] = -weights[name][..., :1, 1:]  # masks of blobs; speckle's outline is the whole picture
    shutil.rmtree("sam")
    save_checkpoint(Path("sam"), checkpoint_files(weights))
    add_pictures(photos, "a.png", size=size)
    box = str([size[0] // 8, size[1] // 6, size[0] // 2, size[1] - 9])
    points = str([[size[0] // 3, size[1] // 2, 1], [size[0], 0, 0]])
    prompt = ["--boxes", box, "--points", points, "--model", "sam", "--device", "cpu"]
    pliant_json("segment", "photos/a.png", *prompt, "--labelme", "expected")
    expected = [one["points"] for one in read_labels(Path("expected/a.json"))["shapes"]]
    with serve() as server:
        parts = server.call("POST", "/api/outline", picture="a.png", box=box, points=points).json()["parts"]
        outside = server.call("POST", "/api/outline", status=400, picture="a.png", points="[[9999, 1]]")
    assert f"{size[0]} wide" in outside.json()["error"]

    def filled(polygons):
        canvas = Image.new("1", size)
        for polygon in polygons:
            ImageDraw.Draw(canvas).polygon([tuple(point) for point in polygon], 1)
        return np.asarray(canvas)

    ours, theirs = filled(parts), filled(expected[: len(parts)])  # the crumbs come last
    assert 0.05 < theirs.mean() < 0.8
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.95


def test_the_next_pictures_are_encoded_ahead_and_only_once(photos):
    names = [f"b{number}.png" for number in range(12)]
    add_pictures(photos, *names)
    (photos / "b1.png").write_bytes(b"not a picture")

    def readiness(picture):
        while (answer := server.call("POST", "/api/prepare", picture=picture, wait="").json())["state"].endswith("ing"):
            pass
        return answer

    with serve("-v") as server:
        assert readiness("a.jpg")["state"] == "ready"
        wait_until(lambda: server.log().count("encoder call") == 7)  # a.jpg and seven more, less the broken one
        for name in ["a.jpg", "b0.png", "b6.png"]:
            server.call("POST", "/api/outline", picture=name, points="[[5, 5]]")
        assert server.log().count("encoder call") == 7
        assert readiness("b11.png")["state"] == "ready"
        assert "b1.png" in readiness("b1.png")["problem"]
        add_pictures(photos, "b1.png")
        assert readiness("b1.png")["state"] == "ready"


def test_a_port_in_use(photos):
    with serve(port=None) as first, serve(port=None) as second:
        assert second.port != first.port
        assert str(first.port) in pliant("label", "photos", "--model", "sam", "--port", first.port, status=2).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing"], "cannot open the folder missing"),
        (["photos/a.jpg"], "name the folder"),
        (["sam"], "holds no JPEG"),
        (["photos", "--model", "missing.onnx"], "missing.onnx"),
        (["photos", "--model", "sam", "--device", "abacus"], "abacus"),
        (["photos", "--port", "70000"], "--port"),
    ],
)
def test_a_wrong_call_says_why(photos, words, cause):
    assert cause in pliant("label", *words, status=2, stdin=subprocess.DEVNULL, timeout=30).stderr
