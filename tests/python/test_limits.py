"""Small files that ask for more than docs/limits.md allows. The readers' own limits are tested in tests/formats."""

import json
import resource
import struct
import zlib

import numpy as np
import pytest
from onnx import helper

from harness import TINY_DETECTOR, make_model, pliant, port, save_model


def refusal(*words, status=2):
    """The caps are far above what a refusal takes, and far below what the file asks for."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    done = pliant(*words, status=status, preexec_fn=cap)
    return done.stdout + done.stderr


def saved(folder, nodes, **weights):
    model = make_model(nodes, [port("x", ["n", "m"])], [port(nodes[-1].output[0], None)], weights)
    return save_model(model, folder / "model.onnx")


def test_a_size_that_is_squared_again_and_again(tmp_path):
    nodes = [helper.make_node("Shape", ["x"], ["s0"])]
    nodes += [helper.make_node("Mul", [f"s{i}"] * 2, [f"s{i + 1}"]) for i in range(40)]
    assert "a product of more than 1024" in refusal("inspect", saved(tmp_path, nodes))


def growing_loops(depth, carried):
    inner = growing_loops(depth - 1, f"in{depth}") if depth > 1 else []
    added = f"out{depth - 1}" if inner else f"in{depth}"
    nodes = [*inner, helper.make_node("Concat", [f"in{depth}", added], [f"next{depth}"], axis=0)]
    goes_on = port(f"on{depth}", [], bool)
    inputs = [port(f"trip{depth}", [], np.int64), goes_on, port(f"in{depth}", None)]
    body = helper.make_graph(nodes, "body", inputs, [goes_on, port(f"next{depth}", None)])
    return [helper.make_node("Loop", ["two", "", carried], [f"out{depth}"], body=body)]


def test_loops_in_loops(tmp_path):
    pliant("inspect", saved(tmp_path, growing_loops(6, "x"), two=np.array(2)))
    assert "traced over 20000 times" in refusal("inspect", saved(tmp_path, growing_loops(28, "x"), two=np.array(2)))


def test_a_rank_that_an_operator_raises(tmp_path):
    nodes = [helper.make_node("Unsqueeze", ["x", "axes"], ["y"])]
    pliant("inspect", saved(tmp_path, nodes, axes=np.arange(30)))
    assert "33 axes, and the limit is 32" in refusal("inspect", saved(tmp_path, nodes, axes=np.arange(31)))


def test_an_axis_that_is_too_long(tmp_path):
    model = saved(tmp_path, [helper.make_node("Relu", ["x"], ["y"])])
    pliant("check", model, "--shape", f"1x{2**31 - 1}")
    assert str(2**31 - 1) in refusal("check", model, "--shape", f"1x{2**31}", status=1)


def test_an_output_whose_count_overflows(tmp_path):
    model = saved(tmp_path, [helper.make_node("Tile", ["x", "times"], ["y"])], times=np.array([2**30, 2**30]))
    np.save(tmp_path / "x.npy", np.zeros((4, 4), np.float32))
    assert "too large" in refusal("run", model, "--input", f"x={tmp_path / 'x.npy'}", "-o", tmp_path / "y.npz")


def test_a_long_list_of_objects_is_read_in_one_pass(tmp_path):
    header = json.dumps({"a": [{}] * 1_000_000}).encode()
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    assert "the weight 'a'" in refusal("inspect", tmp_path / "a.safetensors")


def png_start(side):
    def chunk(contents):
        return struct.pack(">I", len(contents) - 4) + contents + struct.pack(">I", zlib.crc32(contents))

    header = chunk(b"IHDR" + struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(bytes(100))) + chunk(b"IEND")


def jpeg_start(side):
    frame = b"\xff\xc2" + struct.pack(">HB2H4B", 11, 8, side, side, 1, 1, 0x11, 0)
    return b"\xff\xd8" + frame + b"\xff\xda" + struct.pack(">H6B", 8, 1, 1, 0, 0, 0, 0) + bytes(100) + b"\xff\xd9"


def bmp_start(side):
    return b"BM" + struct.pack("<I4x2I2i2H24x", 154, 54, 40, side, side, 1, 24) + bytes(100)


@pytest.mark.parametrize(
    ("start", "reason"), [(png_start, "too large"), (jpeg_start, "too large"), (bmp_start, "truncated")]
)
def test_a_picture_is_refused_by_its_header(tmp_path, start, reason):
    (tmp_path / "picture.png").write_bytes(start(60_000))
    assert reason in refusal("detect", tmp_path / "picture.png", "--model", TINY_DETECTOR)
