"""PyTorch's tensors through the package's Engine."""

import numpy as np
import onnx
import pytest
from onnx import helper

from harness import TINY_DETECTOR, assert_same, make_model, onnxruntime_outputs, port
from pliant import Engine, InputError

pytestmark = pytest.mark.full


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.mark.parametrize("name", ["bool", "int64", "float16", "bfloat16", "float32"])
def test_types_and_strides(torch, name):
    import ml_dtypes

    dtype = getattr(ml_dtypes, name, name)
    model = make_model(
        [helper.make_node("Transpose", ["x"], ["y"])], [port("x", ["a", "b"], dtype)], [port("y", None, dtype)]
    )
    engine = Engine(model, "cpu")
    whole = (torch.arange(24) % 5).to(getattr(torch, name)).reshape(4, 6)
    for tensor in (whole, whole.T, whole[1:, 2::2], whole[:0], whole[0].expand(3, 6)):
        assert torch.equal(torch.from_dlpack(engine.run({"x": tensor})["y"]), tensor.T)
    assert torch.from_dlpack(engine.to_device(whole)).data_ptr() == whole.data_ptr()


def test_tensors_stay_on_their_device_and_stream(torch, device):
    place = "cuda" if device == "cuda" else "cpu"
    engine = Engine(TINY_DETECTOR, device, "fp32")
    images = torch.randn(1, 3, 32, 64, generator=torch.Generator().manual_seed(0))
    [wanted] = onnxruntime_outputs(onnx.load(TINY_DETECTOR), [{"images": 2 * images.numpy()}])
    with torch.cuda.stream(torch.cuda.Stream() if place == "cuda" else None):
        doubled = 2 * images.to(place).requires_grad_()
        own = torch.empty(wanted["scores"].shape, device=place)
        for options in ({}, {"wait": False}, {"wait": False, "outputs": {"scores": own}}):
            scores = torch.from_dlpack(engine.run({"images": doubled}, **options)["scores"])
            assert scores.device.type == place
            assert_same({"scores": scores.cpu().numpy()}, wanted)
        engine.synchronize()
    assert scores.data_ptr() == own.data_ptr()
    assert_same({"scores": np.asarray(engine.to_host(own))}, wanted)


def test_tensors_with_no_dense_memory(torch):
    with pytest.raises(InputError, match="'images' cannot be shared"):
        Engine(TINY_DETECTOR, "cpu").run({"images": torch.ones(1, 3, 32, 32).to_sparse()})
    with pytest.raises(InputError, match="'images' cannot be shared"):
        Engine(TINY_DETECTOR, "cpu").run({"images": torch.empty(1, 3, 32, 32, device="meta")})
