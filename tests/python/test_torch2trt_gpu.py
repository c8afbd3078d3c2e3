"""pliant.torch with tensors on a GPU, or with another default device."""

import pytest

from harness import torch_if_present
from torch_modules import assert_alike, module_of, saved_and_loaded, small_network

with torch_if_present():
    import torch
    from torch.nn import functional

    from pliant.torch import torch2trt

pytestmark = [
    pytest.mark.full,
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.usefixtures("seeded_torch"),
]


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: torch.repeat_interleave(x[:1], x.shape[0], dim=0) + x,
        lambda x: x[:1].repeat_interleave(repeats=x.size(0), dim=0) + x,
        lambda x: (9 * x).clamp(max=x.size(1)),
        lambda x: torch.clip(9 * x, 1 / x.size(0), x.size(1)),
        lambda x: (9 * x).clamp_min_(x.size(0)).clamp_max(x.size(1)),
        lambda x: torch.lerp(x, x * x, 1 / x.size(1)),
        lambda x: x.masked_fill(x > 0, x.size(1)),
        lambda x: torch.where(x > 0, x, x.size(1)),
        lambda x: x.abs().pow(1 / x.size(1)) + torch.arange(x.size(1), device=x.device) % x.size(0),
        lambda x: x + torch.arange(6.0, device=x.device)[torch.arange(4) + 1].sum(),
    ],
)
def test_sizes_and_constants_of_the_host_meet_tensors_on_a_gpu(gpu, forward):
    converted = torch2trt(module_of(forward), [torch.randn(3, 5, device=gpu)])
    assert_alike(converted, forward, torch.randn(4, 7, device=gpu))


def test_with_a_gpu_as_the_default_device(gpu):
    def forward(x):
        return functional.pad(x, (0, x.size(0)))[:, 1:] + torch.arange(x.size(0))[:, None]

    with torch.device(gpu):
        assert_alike(saved_and_loaded(torch2trt(module_of(forward), [torch.randn(4, 3)])), forward, torch.randn(6, 9))


def test_only_the_module_sees_the_default_device():
    seen = set()

    def forward(x):
        seen.add(torch.empty(1).device.type)
        print(x.shape)
        return functional.pad(x, (0, x.size(0)))

    example = torch.randn(4, 3)
    with torch.device("meta"):
        converted = torch2trt(module_of(forward), [example])
    assert seen == {"meta"}
    assert_alike(converted, forward, torch.randn(6, 9))


def test_on_a_gpu_in_fp16(gpu):
    network, x = small_network().eval().to(gpu).requires_grad_(False), torch.randn(4, 3, 40, 24).to(gpu)
    converted = saved_and_loaded(torch2trt(network, [torch.ones(1, 3, 16, 16).to(gpu)], fp16_mode=True))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.testing.assert_close(converted(x * 2), network(x * 2), rtol=0, atol=5e-3)
