"""What a trace freezes must be watched: a call gives PyTorch's answer, or raises."""

import logging
import types
import warnings

import numpy as np
import pytest

from harness import torch_if_present
from pliant import InputError, ShapeError
from torch_modules import assert_alike, dynamic_axes, module_of, saved_and_loaded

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


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (1, 0, r"inputs\[1\] was frozen as False at conversion, and is now 0"),
        (2, {"size": (4, 6.0)}, "was frozen as 6 at conversion, and is now 6.0"),
        (1, True, r"inputs\[1\] was frozen as False at conversion, and is now True"),
        (2, {"size": (4, 7)}, r"inputs\[2\]\['size'\]\[1\] was frozen as 6 at conversion, and is now 7"),
        (2, {"size": (4, 6), "more": 1}, r"inputs\[2\] had the keys \['size'\]"),
        (2, {"size": (4,)}, "had 2 items at conversion, but now has 1"),
        (3, types.SimpleNamespace(table=np.arange(2000) % 1999), r"inputs\[3\] was frozen"),
        (0, [1.0], r"inputs\[0\] was a tensor at conversion, but now is a list"),
    ],
)
def test_another_python_value_raises(place, value, message):
    def arguments():
        return [torch.ones(3), False, {"size": (np.int64(4), 6)}, types.SimpleNamespace(table=np.arange(2000))]

    module = module_of(lambda x, flip, record, settings: (-x if flip else x) * record["size"][1] + len(settings.table))
    converted = saved_and_loaded(torch2trt(module, arguments()))
    assert_alike(converted, module, *arguments())
    changed = arguments()
    changed[place] = value
    with pytest.raises(InputError, match=message):
        converted(*changed)


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: x / int(x.shape[0]),
        lambda x: x / len(x),
        lambda x: x * float(x.size(0)) ** 0.5,
        lambda x: sum(x[row] for row in range(x.shape[0])),
        lambda x: x + torch.tensor([x.shape[0]]),
    ],
    ids=["int", "len", "float", "range", "tensor"],
)
def test_a_size_that_the_trace_froze_fixes_its_axis_and_says_why(forward):
    module = module_of(forward)
    with pytest.warns(
        UserWarning, match=r"axis 0 of inputs\[0\] is fixed at 4: at size \d, test_torch2trt_guards.py:\d+ reads"
    ):
        converted = saved_and_loaded(torch2trt(module, [torch.randn(4, 3)]))
    assert_alike(converted, module, torch.randn(4, 7))
    with pytest.raises(ShapeError, match=r"axis 0 of 'input_0' is fixed: .*test_torch2trt_guards.py"):
        converted(torch.randn(5, 3))


def test_a_size_that_no_guard_sees_is_found_at_the_second_shape():
    module = module_of(lambda x: x * len(f"{x.shape[0]:b}"))
    with pytest.warns(UserWarning, match=r"axis 0 .* at size 3, outputs differs from PyTorch's by up to"):
        assert dynamic_axes(torch2trt(module, [torch.randn(4, 3)])) == [[1]]


@pytest.mark.parametrize("wrappers", [0, 1, 2], ids=["as it is", "with print wrapped, as by Ray", "wrapped twice"])
def test_sizes_that_pytorch_traces_need_no_guard(monkeypatch, wrappers):
    if wrappers > 0:
        monkeypatch.setattr("builtins.print", lambda *words, show=print, **options: show(*words, **options))
    if wrappers > 1:
        monkeypatch.setattr("builtins.print", lambda *words, show=print: show(">", *words))

    def forward(x):
        rows, columns = x.shape
        print(x.shape, f"{x.size()} has {rows} rows")
        logging.getLogger(__name__).warning("the shape is %s", x.shape)
        padded = functional.pad(x.view(rows, 1, columns), (0, rows))
        return padded[..., :columns].expand(rows, rows, columns) + torch.zeros(rows, columns) + torch.arange(columns)

    module = module_of(forward)
    assert_alike(torch2trt(module, [torch.randn(4, 3)]), module, torch.randn(6, 9))


def test_a_branch_far_from_the_example_raises_rather_than_going_wrong():
    module = module_of(lambda x: x * 2 if x.shape[0] < 100 else x * 3)
    converted = saved_and_loaded(torch2trt(module, [torch.randn(4)]))
    assert_alike(converted, module, torch.randn(99))
    with pytest.raises(InputError, match=r"\(input_0 \[100\]\).*test_torch2trt_guards.py:\d+ reads a size or a value"):
        converted(torch.randn(100))
    torch.testing.assert_close(
        torch2trt(module, [torch.randn(4)], verify=False)(torch.ones(100)), torch.full([100], 2.0)
    )


def test_a_branch_on_contents_is_watched():
    module = module_of(lambda x: x * 2 if x.sum() > 0 else x * 3)
    with pytest.warns(UserWarning, match="Python reads the contents of a tensor at test_torch2trt_guards.py"):
        converted = torch2trt(module, [torch.rand(4)])
    assert_alike(converted, module, torch.rand(7))
    with pytest.raises(InputError, match="would get another answer"):
        converted(-torch.rand(4))


def test_a_modules_own_rule_for_sizes():
    def forward(x):
        assert x.shape[0] % 7 == 0
        assert x.shape[1] == 3
        return x + 1

    module = module_of(forward)
    converted = torch2trt(module, [torch.randn(7, 3)])
    assert_alike(converted, module, torch.randn(35, 3))
    with pytest.raises(ShapeError, match="the module raised AssertionError"):
        converted(torch.randn(7, 4))


def test_axes_that_the_exporter_needs_are_given_up():
    network = nn.Sequential(nn.Conv2d(3, 4, 1), nn.InstanceNorm2d(4), nn.AdaptiveMaxPool2d(2))
    converted = torch2trt(network, [torch.randn(1, 3, 8, 8)])
    assert_alike(converted, network, torch.randn(3, 3, 8, 8))
    with pytest.raises(ShapeError, match=r"the export failed while it was open: .*adaptive"):
        converted(torch.randn(1, 3, 12, 8))


@pytest.mark.parametrize(
    ("question", "alike", "unlike"),
    [
        (lambda x, y: torch.equal(x, y), ([1, 1], [1, 1, 1]), ([3, 4, 5], [3, 4, 5])),
        (lambda x, y: x.allclose(y, atol=0.1), ([1, 1, 1], [1, 1, 1.2]), ([1, 1], [1, 1.05])),
        (lambda x, y: 7 in x, ([1, 2, 3], [7, 7]), ([1, 2, 7], [1, 2])),
        (lambda x, y: x.is_same_size(y[:4]), ([1, 2, 3], [7, 7, 7]), ([1] * 5, [1] * 5)),
        (lambda x, y: (x.data > 10).any(), ([1, 2, 3], [7, 7]), ([1, 20], [1, 2])),
    ],
    ids=["equal", "allclose", "in", "is_same_size", "data"],
)
def test_a_question_that_pytorch_answers_with_a_bool_is_watched(question, alike, unlike):
    module = module_of(lambda x, y: x + y.sum() if question(x, y) else x - y.sum())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Python reads the contents")
        converted = torch2trt(module, [torch.tensor([1.0, 2.0, 3.0]), torch.tensor([4.0, 5.0, 6.0])])
    assert_alike(converted, module, *map(torch.Tensor, alike))
    with pytest.raises(InputError, match="would get another answer"):
        converted(*map(torch.Tensor, unlike))


@pytest.mark.parametrize("count", [lambda x: x.shape.numel(), lambda x: np.zeros(x.shape).size], ids=["numel", "numpy"])
def test_reading_a_whole_shape_is_watched(count):
    module = module_of(lambda x: x + 1 if count(x) > 100 else x * 2)
    with pytest.warns(UserWarning, match=r"is fixed at \d: at size \d, test_torch2trt_guards.py:\d+ reads"):
        converted = torch2trt(module, [torch.randn(2, 3)])
    assert_alike(converted, module, torch.randn(2, 3))
    with pytest.raises(ShapeError, match="is fixed"):
        converted(torch.randn(90, 3))


def test_data_is_traced():
    def forward(x):
        y = x * 2
        y.data.clamp_(max=50)
        return y + (x.data > 10) + layer.bias.data

    layer = nn.Linear(1, 1)
    module = module_of(forward, layer=layer)
    assert_alike(torch2trt(module, [torch.randn(2, 3)]), module, torch.randn(4, 5) + 100)


@pytest.mark.parametrize(
    ("cut", "widths", "refused"),
    [
        (lambda x: x.chunk(3, 1), [5, 7, 30], [4, 2]),
        (lambda x: x.split(4, 1), [5, 6, 8], [4, 9]),
        (lambda x: torch.split(x, x.shape[1] - 2, dim=-1), [4, 9], [3]),
        (lambda x: x.tensor_split(4, dim=1), [3, 8, 13], []),
    ],
    ids=["chunk", "split", "split_by_a_size", "tensor_split"],
)
def test_pieces_are_right_or_their_number_is_refused(cut, widths, refused):
    module = module_of(cut)
    converted = torch2trt(module, [torch.randn(2, 6)])
    for width in widths:
        assert_alike(converted, module, torch.randn(3, width))
    for width in refused:
        with pytest.raises((InputError, ShapeError)):
            converted(torch.randn(3, width))


@pytest.mark.parametrize(
    ("factor", "recompute", "misrounded"),
    [(0.7, None, [90, 170, 180]), (1.3, True, [90, 170, 180, 190]), (0.5, None, [])],
)
def test_a_scale_factor_gives_pytorchs_size_or_raises(factor, recompute, misrounded):
    module = module_of(lambda x: functional.interpolate(x, None, factor, "bilinear", recompute_scale_factor=recompute))
    converted = torch2trt(module, [torch.randn(1, 1, 12, 12)])
    for rows in [13, *range(10, 200, 10)]:
        x = torch.linspace(0, 1, rows * 8).reshape(1, 1, rows, 8)
        if rows in misrounded:
            with pytest.raises(InputError, match="would get another answer"):
                converted(x)
        else:
            assert_alike(converted, module, x)


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({"mode": "nearest"}, True),
        ({"mode": "bilinear"}, True),
        ({"mode": "bicubic", "antialias": True}, True),
        ({"mode": "bicubic"}, False),
        ({"mode": "bilinear", "align_corners": True}, False),
        ({"mode": "bilinear", "recompute_scale_factor": True}, False),
    ],
)
def test_a_scale_factor_that_adds_no_row_gives_pytorchs_values_or_raises(options, refused):
    module = module_of(lambda x: functional.interpolate(x, scale_factor=1.0625, **options))
    converted = torch2trt(module, [torch.rand(1, 1, 20, 20)])
    for rows in (1, 2, 15, 16):
        x = torch.rand(1, 1, rows, 18)
        if refused and rows in (2, 15):
            with pytest.raises(InputError, match="would get another answer"):
                converted(x)
        else:
            assert_alike(converted, module, x)
