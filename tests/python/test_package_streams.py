"""How the package treats streams and GPU tensors, as far as that shows with no GPU."""

from types import SimpleNamespace

import numpy as np
import pytest

from harness import TINY_DETECTOR
from pliant import Engine, InputError, Tensor
from pliant._tensors import importable, stream_handle

CUDA = 2


def on_gpu():
    return Tensor.from_address(0x1000, "float32", (1, 3, 32, 32), "cuda:1")


class Producer:
    """Another library's GPU tensor, which notes the stream that it is asked to make itself ready for."""

    def __dlpack_device__(self):
        return CUDA, 1

    def __dlpack__(self, *, stream=None):
        self.stream = stream
        return on_gpu().__dlpack__()


def test_a_stream_in_each_librarys_spelling():
    protocol = SimpleNamespace(__cuda_stream__=lambda: (0, 77))
    assert {stream_handle(s) for s in (77, SimpleNamespace(cuda_stream=77), SimpleNamespace(ptr=77), protocol)} == {77}
    assert stream_handle(0) == stream_handle(1) == 0
    with pytest.raises(InputError, match="a stream"):
        stream_handle("default")


@pytest.mark.parametrize(("stream", "told"), [(77, 77), (0, 1)])
def test_a_producer_is_told_the_stream_in_dlpacks_numbering(stream, told):
    producer = Producer()
    importable("x", producer, stream)
    assert producer.stream == told


@pytest.mark.parametrize(
    ("own", "consumers", "waits"), [(77, 77, 0), (77, 88, 1), (77, None, 1), (77, -1, 0), (0, 1, 0), (0, None, 0)]
)
def test_a_consumer_waits_only_if_it_is_on_another_stream(own, consumers, waits):
    calls = []
    unfinished = Tensor(on_gpu()._array, stream=own, finish=lambda: calls.append(1))
    unfinished.__dlpack__(stream=consumers)
    assert (len(calls), unfinished.__dlpack_device__()) == (waits, (CUDA, 1))


def test_a_gpus_memory_is_never_read_as_the_hosts():
    engine = Engine(TINY_DETECTOR, "cpu")
    for tensor in (on_gpu(), Producer()):
        with pytest.raises(InputError, match="'images' is on cuda:1"):
            engine.run({"images": tensor})
    with pytest.raises(InputError, match="on a GPU"):
        np.asarray(on_gpu())
