"""Operators that PyTorch's exporter lacks or gets wrong, through pliant.torch."""

import warnings

import pytest

from harness import torch_if_present
from torch_modules import assert_alike, module_of

with torch_if_present():
    import torch
    from torch import nn
    from torch.nn import functional

    from pliant.torch import torch2trt

pytestmark = [
    pytest.mark.full,
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.usefixtures("seeded_torch"),
]


def test_assignment_through_a_mask():
    def forward(x, labels):
        x = x * 2
        x[labels == 0] = 0.0
        x[labels == 0] += row
        x[labels == 1] = row[0]
        x[labels == 2] = row
        x[x > 2] = 7
        x[..., :2][labels == 3] = -1.0
        x[labels == 1, 3] = x[labels == 1][:, 0]
        return x

    module, row = module_of(forward), torch.randn(1, 4)
    converted = torch2trt(module, [torch.randn(1, 4, 4), torch.tensor([[0, 1, 2, 3]])])
    for labels in (torch.randint(4, (3, 9)), torch.full((1, 2), 5)):
        assert_alike(converted, module, torch.randn(*labels.shape, 4), labels)


@pytest.mark.parametrize("cells", [7, (2, 3), (None, 1)])
def test_adaptive_pooling_at_any_size(cells):
    network = nn.AdaptiveAvgPool2d(cells)
    converted = torch2trt(network, [torch.randn(1, 3, 14, 14)])
    for shape in [(2, 3, 9, 23), (1, 2, 3, 5)]:
        assert_alike(converted, network, torch.randn(shape))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_adaptive_pooling_and_area_resizing_on_any_number_of_axes(axes):
    def forward(x):
        pooled = getattr(functional, f"adaptive_avg_pool{axes}d")(x, (3, 2, 4)[:axes])
        targets = [{"size": 3}, {"size": [size - 2 for size in x.shape[2:]]}, {"scale_factor": 0.5}]
        return pooled, [functional.interpolate(x, mode="area", **target) for target in targets]

    module = module_of(forward)
    converted = torch2trt(module, [torch.randn(1, 2, *[12] * axes)])
    assert_alike(converted, module, torch.randn(2, 3, *(7, 10, 5)[:axes]))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiased_resizing(mode):
    def forward(x):
        targets = [{"size": (8, 11)}, {"size": (x.shape[3] // 2, x.shape[2])}, {"scale_factor": (0.375, 1.5)}]
        return [functional.interpolate(x, mode=mode, antialias=True, **target) for target in targets]

    module = module_of(forward)
    converted = torch2trt(module, [torch.rand(1, 3, 16, 16)])
    for shape in [(2, 3, 37, 23), (1, 1, 5, 50), (1, 2, 3, 2), (1, 1, 8, 11)]:
        assert_alike(converted, module, torch.rand(shape))


def test_an_operator_of_a_later_opset():
    def forward(x, theta):
        return functional.grid_sample(x, functional.affine_grid(theta, x.size(), False), align_corners=False)

    module = module_of(forward)
    converted = torch2trt(module, [torch.rand(1, 3, 8, 8), torch.rand(1, 2, 3)])
    assert_alike(converted, module, torch.rand(2, 3, 5, 9), torch.rand(2, 2, 3))


@pytest.mark.parametrize("dtype", ["int64", "int32", "float32"])
def test_floor_division_rounds_down(dtype):
    def forward(x, y):
        z = x.clone()
        z //= y
        return x // 3, x // -3, x // 2.5, 7 // y, x // y, torch.floor_divide(x, y), z, x % y

    module, kind = module_of(forward), getattr(torch, dtype)
    converted = torch2trt(module, [torch.tensor([4, 5], dtype=kind), torch.tensor([1, 2], dtype=kind)])
    assert_alike(converted, module, *torch.tensor([[-4, -5, 5, -6, 0, -1], [3, -2, -2, 3, -4, 5]], dtype=kind))


@pytest.mark.parametrize("scripted", [False, True])
def test_floor_division_of_a_size_pads_to_a_multiple(scripted):
    class Pad(nn.Module):
        def forward(self, x):
            return functional.pad(x, (0, -(-x.shape[1] // 32) * 32 - x.shape[1]))

    with warnings.catch_warnings(action="ignore"):
        module = torch.jit.script(Pad()) if scripted else Pad()
    assert_alike(torch2trt(module, [torch.randn(1, 64)]), module, torch.randn(2, 70))


def test_roll_wraps_around():
    module = module_of(lambda x: (x.roll(3, 1), torch.roll(x, (-5, x.shape[0] // 2), dims=(0, -1)), x.roll(7)))
    converted = torch2trt(module, [torch.randn(6, 8)])
    for shape in [(2, 2), (3, 1), (9, 11)]:
        assert_alike(converted, module, torch.randn(shape))


def test_rms_norm():
    norm = nn.RMSNorm([2, 3])
    nn.init.normal_(norm.weight)
    assert_alike(torch2trt(norm, [torch.randn(1, 2, 3)]), norm, torch.randn(4, 2, 3) / 1000)


def test_attention_takes_any_length():
    layer = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True).eval()
    converted = torch2trt(layer, [torch.randn(2, 3, 16), torch.ones(3, 3, dtype=torch.bool).triu(1)])
    assert_alike(converted, layer, torch.randn(3, 7, 16), torch.ones(7, 7, dtype=torch.bool).triu(1))
