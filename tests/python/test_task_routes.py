"""The server's task routes give what the commands give, on tiny seeded models."""

import base64
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from harness import pliant, pliant_json
from serving import FREE_PORTS, Server
from test_detect import BOX, save_rectangle, ultralytics
from tiny_blip import WORDS, save_blip, save_pictures
from tiny_sam import save_checkpoint

CPU = ["--device", "cpu", "--threads", "1"]
BOXES = [[2, 3, 15, 40], [5, 20, 18, 60]]
POINTS = [[[8, 9]], [[10, 30], [6, 50, 0]]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    save_checkpoint(folder / "sam")
    save_blip(folder / "blip")
    ultralytics(8, (1, 3, 320, 320)).save(folder)
    (folder / "names.txt").write_text('cat\ndog\ncafé "A" 1\n')
    save_pictures(folder, 1)
    save_rectangle(folder, (300, 200))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    detector = ["--detector", folder / "model.onnx", "--labels", folder / "names.txt"]
    with Server("--segmenter", folder / "sam", *detector, "--captioner", folder / "blip", *CPU) as server:
        yield server


@pytest.fixture
def picture(folder):
    return (folder / "00.png").read_bytes()


def test_masks_are_those_of_the_command_however_they_are_asked_for(server, folder, picture):
    prompts = {"boxes": BOXES, "points": POINTS}
    words = ["--boxes", BOXES, "--points", POINTS, "--model", folder / "sam", *CPU]
    masks = pliant_json("segment", folder / "00.png", *words)["masks"]
    assert len(masks) == 2
    assert all(mask["area"] > 0 for mask in masks)
    embedding = hashlib.sha256(picture).hexdigest()
    expected = {"embedding": embedding, "width": 20, "height": 90}
    assert server.post("/v1/embeddings", picture).json() == expected
    text = base64.encodebytes(picture).decode()
    for path, body in [
        (f"/v1/segment?{urlencode(prompts)}", picture),
        ("/v1/segment", prompts | {"picture": text}),
        ("/v1/segment", prompts | {"picture": f"data:image/png;base64,{text}", "everything": None}),
        ("/v1/segment", b"\xef\xbb\xbf\r\n" + json.dumps(prompts | {"picture": text}).encode()),
        (f"/v1/embeddings/{embedding}/segment", prompts),
        (f"/v1/embeddings/{embedding}/segment?{urlencode(prompts)}", b""),
    ]:
        assert server.post(path, body).json() == expected | {"masks": masks}
    assert server.post("/v1/segment?boxes=[]", picture).json()["masks"] == []
    everything = pliant_json("segment", folder / "00.png", "--everything", "--grid", 3, "--model", folder / "sam", *CPU)
    assert server.post("/v1/segment?everything=true&grid=3", picture).json()["masks"] == everything["masks"]


def test_boxes(server, folder):
    picture = (folder / "picture.png").read_bytes()
    answer = server.post("/v1/detect", picture).json()
    [found] = answer["objects"]
    assert (answer["width"], answer["height"], found["label"]) == (300, 200, 'café "A" 1')
    assert found["box"] == pytest.approx(BOX, abs=1)
    assert len(server.post("/v1/detect?iou=1", picture).json()["objects"]) == 2
    assert server.post("/v1/detect?iou=1&max_objects=1", picture).json() == answer
    assert server.post("/v1/detect?threshold=0.95", picture).json()["objects"] == []


def test_captions_are_those_of_the_command(server, folder, picture):
    captions = []
    for options in [{}, {"prompt": WORDS[10], "beams": 3, "min_tokens": 4, "max_tokens": 6}]:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        captions.append(pliant_json("caption", folder / "00.png", "--model", folder / "blip", *flags, *CPU)["caption"])
        assert server.post(f"/v1/caption?{urlencode(options)}", picture).json() == {"caption": captions[-1]}
    assert captions[0] != captions[1]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/segment", None, "say what to segment"),
        ("/v1/segment?everything&points=[1,1]", None, "say what to segment"),
        ("/v1/segment?box=[1,1,5,5]", None, "did you mean 'boxes'"),
        ("/v1/segment?boxes=[9,1,5,5]", None, "inverted"),
        ("/v1/segment?points=[21,1]", None, "20 wide"),
        ("/v1/segment?points=[1,1]&points=[2,2]", None, "twice"),
        ("/v1/segment?boxes=" + "[1,1,5,5]," * 256 + "[1,1,5,5]", None, "256 objects"),
        ("/v1/segment?points=[" + "[1,1]," * 64 + "[1,1]]", None, "64 points"),
        ("/v1/segment?everything=maybe", None, "true or false"),
        ("/v1/segment?everything&grid=33", None, "from 1 to 32"),
        ("/v1/embeddings/0/segment?points=[1,1]", None, "takes no picture"),
        ("/v1/detect?threshold=nan", None, "threshold must be a number"),
        ("/v1/caption?beams=2.5", None, "whole number"),
        ("/v1/caption?min_tokens=9&max_tokens=3", None, "at least 9"),
        ("/v1/detect", b"", "there is no picture"),
        ("/v1/detect", b"photo.jpg", "JPEG, PNG"),
        ("/v1/detect", {"picture": "photo.jpg"}, "base64"),
        ("/v1/embeddings", b'{"picture": ', "not valid JSON"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_wrong_request_says_why(server, picture, path, body, cause):
    assert cause in server.post(path, picture if body is None else body).error()
    assert server.post("/v1/segment?points=[1,1]", picture).status == 200


def test_a_picture_is_encoded_once_and_kept_within_the_bound(folder, picture):
    def variant(number):  # what follows a PNG's end does not count
        return picture + str(number).encode()

    def is_kept(number):
        embedding = hashlib.sha256(variant(number)).hexdigest()
        reply = server.post(f"/v1/embeddings/{embedding}/segment", {"points": [1, 1]})
        assert reply.status == 200 or "send the picture again" in reply.error(404)
        return reply.status == 200

    room = 2**20 // (16 * 8 * 8 * 4)
    with Server("--segmenter", folder / "sam", "--embedding-memory", 1, "-v", *CPU) as server:
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda _: server.post("/v1/segment?points=[1,1]", variant(0)), range(16)))
        assert {(reply.status, reply.body) for reply in replies} == {(200, replies[0].body)}
        assert server.log().count("encoder call") == 1
        for number in range(1, room):
            server.post("/v1/embeddings", variant(number))
        assert is_kept(0)
        server.post("/v1/embeddings", variant(room))
        assert [is_kept(number) for number in (0, 1, 2, room)] == [True, False, True, True]
        assert "--detector" in server.post("/v1/detect", picture).error(404)


def test_a_request_that_has_waited_too_long_is_turned_away(folder, picture):
    with Server("--segmenter", folder / "sam", "--queue-timeout", 0.001, *CPU) as server, ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: server.post("/v1/segment?everything", picture), range(8)))
    assert any(reply.status == 503 and "busy" in reply.error(503) for reply in replies)


def test_the_description_has_each_route_and_its_answers(server, folder, picture):
    description = server.get("/openapi.json").json()
    embedding = server.post("/v1/embeddings", picture).json()["embedding"]
    requests = {
        "/v1/embeddings": ("", picture),
        "/v1/segment": ("?points=[1,1]", picture),
        "/v1/embeddings/{embedding}/segment": ("?points=[1,1]", b""),
        "/v1/detect": ("", (folder / "picture.png").read_bytes()),
        "/v1/caption": ("", picture),
    }
    assert {path for path in description["paths"] if path.startswith("/v1/")} == set(requests)

    def check(value, schema):
        if "$ref" in schema:
            schema = description["components"]["schemas"][schema["$ref"].split("/")[-1]]
        kinds = {"object": dict, "array": list, "string": str, "integer": int, "number": int | float}
        assert isinstance(value, kinds[schema["type"]])
        if isinstance(value, dict):
            assert set(value) == set(schema["required"])
            for name, member in value.items():
                check(member, schema["properties"][name])
        for item in value if isinstance(value, list) else []:
            check(item, schema["items"])

    for path, (query, body) in requests.items():
        schema = description["paths"][path]["post"]["responses"]["200"]["content"]["application/json"]["schema"]
        check(server.post(path.format(embedding=embedding) + query, body).json(), schema)


def test_a_model_of_the_wrong_kind_ends_the_command(folder):
    done = pliant("serve", "--segmenter", folder / "blip", *FREE_PORTS, *CPU, status=2)
    assert "not a Segment Anything model" in done.stderr
