"""Real CUDA tensors and streams through the package. A kernel that spins holds a stream back, so disorder shows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper

from harness import make_model, port
from pliant import Engine

pytestmark = pytest.mark.full

SPIN_CYCLES = 2_000_000_000


@pytest.fixture
def torch(gpu):
    import torch

    return torch


@pytest.fixture
def squaring(torch):
    model = make_model([helper.make_node("Mul", ["x", "x"], ["y"])], [port("x", ["n"])], [port("y", ["n"])])
    return Engine(model, "cuda", "fp32")


def late_threes(torch, engine):
    """Zeros, until the current stream has spun. The engine has met the stream and the shape already."""
    x = torch.zeros(1000, device="cuda").add_(0)
    for _ in range(3):
        engine.run({"x": x})
    torch.cuda._sleep(SPIN_CYCLES)
    return x.add_(3)


@pytest.mark.parametrize("own_stream", [False, True])
@pytest.mark.parametrize("own_output", [False, True])
def test_a_run_is_queued_behind_the_callers_work(torch, squaring, own_stream, own_output):
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        outputs = {"y": torch.empty(1000, device="cuda")} if own_output else None
        x = late_threes(torch, squaring)
        results = [squaring.run({"x": x}, outputs=outputs, wait=False)["y"] for _ in range(3)]
        assert not torch.cuda.current_stream().query()
        assert all(torch.from_dlpack(y).eq(9).all() for y in results)


def test_a_named_stream_waits_for_the_one_that_makes_the_input(torch, squaring):
    other = torch.cuda.Stream()
    squaring.run({"x": torch.zeros(1000, device="cuda")}, stream=other)
    with torch.cuda.stream(torch.cuda.Stream()):
        y = squaring.run({"x": late_threes(torch, squaring)}, stream=other)["y"]
    assert (y.numpy() == 9).all()


def test_a_reader_on_another_stream_waits_for_the_result(torch, squaring):
    with torch.cuda.stream(torch.cuda.Stream()):
        y = squaring.run({"x": late_threes(torch, squaring)}, wait=False)["y"]
    with torch.cuda.stream(torch.cuda.Stream()):
        shared = torch.from_dlpack(y)
        assert shared.data_ptr() == y.address
        assert shared.eq(9).all()


def test_views_that_are_strided_or_unaligned(torch, squaring):
    whole = torch.arange(64.0, device="cuda")
    for view in (whole[1:], whole[::3], whole[:0], whole[5].expand(7)):
        assert torch.equal(torch.from_dlpack(squaring.run({"x": view})["y"]), view * view)


def test_a_run_joins_the_callers_cuda_graph(torch, squaring):
    x, y = torch.zeros(1000, device="cuda"), torch.empty(1000, device="cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        squaring.run({"x": x}, outputs={"y": y})
    with torch.cuda.graph(graph, stream=stream):
        squaring.run({"x": x}, outputs={"y": y}, wait=False)
    x.fill_(4)
    graph.replay()
    assert y.eq(16).all()


def test_threads_on_streams_of_their_own(torch, squaring):
    def is_right(number):
        with torch.cuda.stream(torch.cuda.Stream()):
            inputs = [torch.full((100 + call % 3,), number + call, device="cuda").float() for call in range(100)]
            results = [torch.from_dlpack(squaring.run({"x": x}, wait=False)["y"]) for x in inputs]
            return all(torch.equal(y, x * x) for x, y in zip(inputs, results, strict=True))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(4)))


def test_cupy_arrays(squaring):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        y = cupy.from_dlpack(squaring.run({"x": cupy.asarray(np.float32([1, 2, 3]))}, wait=False)["y"])
        assert y.get().tolist() == [1, 4, 9]
