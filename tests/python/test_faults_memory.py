"""Memory and threads running out. tests/faults/ fails single allocations."""

import re
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest

import library
from harness import TINY_DETECTOR, assert_same, load_npz, onnxruntime_outputs, pliant, save_model
from injection import limits
from serving import Server, add_model, normal, parsed, scaling

MB, GB = 2**20, 2**30
CUBE = parsed("(float[n, 1, 1] a, float[1, n, 1] b, float[1, 1, n] c) => (float[n, n, n] y) { y = Sum(a, b, c) }")
# Too narrow for pliant's own kernels, so oneDNN starts the threads.
GROUPED = parsed("(float[1, 4, h, w] x) => (float[1, 4, a, b] y) { y = Conv <group = 2> (x, k) }", k=normal(4, 2, 3, 3))


def edges(n):
    return {"a": normal(n, 1, 1), "b": normal(1, n, 1), "c": normal(1, 1, n)}


def test_a_run_too_large_for_the_device_leaves_the_engine_usable(device, tmp_path):
    # 500 GB on a GPU. On the host it must pass the address space, or a system that overcommits would grant it.
    side = 5000 if device == "cuda" else 50_000
    with library.engine(save_model(CUBE, tmp_path / "cube.onnx"), device) as run:
        for _ in range(2):
            with pytest.raises(library.PliantError, match=r"out of (host )?memory: \d+") as caught:
                run(edges(side))
            assert caught.value.status == library.FAILED
            assert_same(run(edges(5)), {"y": sum(edges(5).values())})


def test_every_limit_on_memory_gives_an_error_or_the_answer(tmp_path):
    inputs = {"images": normal(4, 3, 608, 608)}
    np.savez(tmp_path / "x.npz", **inputs)
    words = ["run", TINY_DETECTOR, tmp_path / "x.npz", "-o", tmp_path / "y.npz", "--device", "cpu", "--threads", 4]
    errors = []
    for memory in range(48 * MB, GB, 6 * MB):
        done = pliant(*words, status=None, **limits(memory, stack=8 * MB))
        if done.returncode == 0:
            break
        assert done.returncode == 3, done.stderr
        assert re.match(r"error: .*(memory|failed to map)", done.stderr), memory
        assert not (tmp_path / "y.npz").exists()
        errors.append(done.stderr)
    assert any("out of host memory" in error for error in errors)
    assert_same(load_npz(tmp_path / "y.npz"), onnxruntime_outputs(onnx.load(TINY_DETECTOR), [inputs])[0])


@pytest.mark.parametrize("is_grouped", [False, True])
def test_threads_that_cannot_be_started_are_an_error(is_grouped, tmp_path):
    model = save_model(GROUPED, tmp_path / "grouped.onnx") if is_grouped else TINY_DETECTOR
    words = ["bench", model, "--shape", f"1x{3 + is_grouped}x64x64", "--runs", 1, "--device", "cpu", "--threads"]
    room_for_one_more = limits(2 * GB, stack=GB)
    assert "error: cannot start 3 threads" in pliant(*words, 3, status=3, **room_for_one_more).stderr
    pliant(*words, 2, **room_for_one_more)


@pytest.mark.parametrize("threads", range(6))
def test_a_server_that_cannot_have_its_threads_says_so_and_ends(threads, tmp_path):
    model = save_model(scaling(), tmp_path / "twice.onnx")
    words = ["serve", model, "--device", "reference", "--http-port", 0, "--grpc-port", "off", "--metrics-port", "off"]
    done = pliant(*words, status=None, timeout=20, **limits((threads + 1) * 4 * GB - GB, stack=4 * GB))
    assert done.returncode != 0
    assert "cannot start a thread" in done.stderr


def leave_room(server, room):
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[0])
    limit = resource.RLIM_INFINITY if room is None else pages * resource.getpagesize() + room
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))


def test_a_server_that_runs_out_answers_503_and_lives_on(tmp_path):
    add_model(tmp_path, "cube", CUBE)
    add_model(tmp_path, "crowd", scaling(), "instance_group [{count: 200, kind: KIND_CPU}]")
    control = ["--model-control-mode", "explicit", "--load-model", "cube"]
    with Server("--model-repository", tmp_path, *control, "--device", "cpu", "--threads", 1) as server:
        assert server.infer("cube", edges(5)).status == 200
        leave_room(server, 32 * MB)
        assert "out of host memory" in server.infer("cube", edges(500)).error(503)
        for body in (bytes(128 * MB), (bytes(MB) for _ in range(128))):  # with a length, and in chunks
            assert "out of memory" in server.post("/v2/models/cube/infer", body).error(503)
        assert "cannot start a thread" in server.post("/v2/repository/models/crowd/load").json()["error"]
        assert_same(server.infer("cube", edges(6)).outputs(), {"y": sum(edges(6).values())})
        leave_room(server, None)
        assert server.post("/v2/repository/models/crowd/load").status == 200
