"""pliant.torch against PyTorch itself."""

import collections
import copy
import dataclasses
import io
import itertools
import logging
import re
import subprocess
import sys
import types
import warnings

import numpy as np
import pytest

import harness
from harness import ROOT
from pliant import Engine, InputError, ShapeError

try:
    import torch
    from torch import nn
    from torch.nn import functional

    from pliant.torch import ConversionError, ModuleError, TRTModule, torch2trt
except ModuleNotFoundError as error:  # the quick tests have no PyTorch, and deselect all of these
    if error.name != "torch":
        raise

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("error::UserWarning")]

FORMAT_1 = ROOT / "tests" / "engine" / "trt_module_format_1.pth"
CALLS = itertools.count()
Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass(frozen=True)
class Batch:
    pixels: object
    gain: float


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def module_of(function, **parts):
    """A module whose forward is `function`, with `parts` as its submodules."""
    module = nn.ModuleDict(parts)
    module.forward = function
    return module


def small_network():
    layers = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 5))


def assert_alike(converted, module, *arguments):
    with torch.no_grad():
        torch.testing.assert_close(converted(*arguments), module(*arguments), rtol=1e-4, atol=1e-5)


def saved_and_loaded(module, into=None):
    file = io.BytesIO()
    torch.save(module.state_dict(), file)
    file.seek(0)
    loaded = TRTModule() if into is None else into
    loaded.load_state_dict(torch.load(file))
    return loaded


def dynamic_axes(converted):
    ports = converted.engine.model.inputs()
    return [[axis for axis, size in enumerate(port.shape) if not isinstance(size, int)] for port in ports]


def test_every_size_runs_with_no_range_and_the_module_is_untouched():
    network = small_network().train()
    network[3].eval()
    before = copy.deepcopy(network.state_dict())
    converted = torch2trt(network, [torch.ones(1, 3, 16, 16)])
    assert [layer.training for layer in network[:4]] == [True, True, True, False]
    torch.testing.assert_close(network.state_dict(), before)
    assert dynamic_axes(converted) == [[0, 2, 3]]
    for shape in [(1, 3, 16, 16), (5, 3, 33, 7), (2, 3, 1, 90)]:
        assert_alike(converted, network.eval(), torch.randn(shape))
    assert_alike(converted, network, torch.randn(2, 9, 8, 3, requires_grad=True).permute(0, 3, 1, 2))


def test_nested_values_in_and_out():
    def forward(records, scale, batch):
        image, ids = records[0]["image"], records[0]["ids"]
        picked = table(ids) * scale + records[1].low.sum() * batch.gain
        return {"rows": [picked, None], "range": Pair(image.min(), ids + 1), "size": image.shape, 3: batch.pixels > 0}

    def arguments(rows, count):
        record = {"image": torch.randn(rows, 4), "name": "a", "ids": torch.randint(9, (count,))}
        return [record, Pair(torch.randn(rows), (2, None))], 1.5, Batch(torch.randn(count, 2), 2.0)

    table = nn.Embedding(9, 3)
    module = module_of(forward, table=table)
    converted = saved_and_loaded(torch2trt(module, arguments(3, 5)))
    assert converted.input_names == ["input_0", "input_1", "input_2", "input_3"]
    assert_alike(converted, module, *arguments(3, 5))
    assert_alike(converted, module, *arguments(8, 2))
    result = converted(*arguments(8, 2))
    assert (result["size"], result["range"].high.dtype) == ((8, 4), torch.int64)


def test_a_model_of_transformers_keeps_its_attributes():
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1, "intermediate_size": 8}
    bert = BertModel(BertConfig(vocab_size=30, **sizes)).eval()
    converted = torch2trt(bert, [torch.randint(30, (2, 6)), torch.ones(2, 6, dtype=torch.int64)])
    ids, mask = torch.randint(30, (3, 11)), (torch.arange(11) < torch.tensor([[11], [4], [7]])).long()
    got, wanted = converted(ids, mask), bert(ids, mask)
    torch.testing.assert_close((got.last_hidden_state, got[1]), (wanted.last_hidden_state, wanted[1]))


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


def test_axes_that_change_together():
    def forward(points, labels, fine, coarse):
        return torch.cat([points, labels[..., None]], 2), fine + functional.interpolate(coarse, scale_factor=2)

    def arguments(objects, count, side):
        maps = torch.randn(1, 2, 2 * side, 8), torch.randn(1, 2, side, 4)
        return torch.randn(objects, count, 2), torch.randn(objects, count), *maps

    module = module_of(forward)
    assert_alike(torch2trt(module, arguments(1, 5, 3)), module, *arguments(4, 2, 7))


def test_inputs_that_are_unused_repeated_written_to_or_returned():
    module = module_of(lambda a, b, unused, c: (a - 2 * b, c.relu_(), a))
    x = torch.randn(4)
    before = x.clone()
    with pytest.warns(UserWarning, match=r"writes to inputs\[3\] in place"):
        converted = torch2trt(module, [x, x, x, x], input_names=["a", "b", "u", "c"], output_names=["d", "r", "same"])
    torch.testing.assert_close(x, before)
    assert_alike(converted, module, *torch.randn(4, 6))


def test_integer_tensors_set_shapes():
    module = module_of(lambda x, count: x[:count] * 2)
    converted = torch2trt(module, [torch.randn(6, 2), torch.tensor(3)])
    assert_alike(converted, module, torch.randn(9, 2), torch.tensor(7))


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
        UserWarning, match=r"axis 0 of inputs\[0\] is fixed at 4: at size \d, test_torch2trt.py:\d+ reads"
    ):
        converted = saved_and_loaded(torch2trt(module, [torch.randn(4, 3)]))
    assert_alike(converted, module, torch.randn(4, 7))
    with pytest.raises(ShapeError, match=r"axis 0 of 'input_0' is fixed: .*test_torch2trt.py"):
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
    with pytest.raises(InputError, match=r"\(input_0 \[100\]\).*test_torch2trt.py:\d+ reads a size or a value"):
        converted(torch.randn(100))
    torch.testing.assert_close(
        torch2trt(module, [torch.randn(4)], verify=False)(torch.ones(100)), torch.full([100], 2.0)
    )


def test_a_branch_on_contents_is_watched():
    module = module_of(lambda x: x * 2 if x.sum() > 0 else x * 3)
    with pytest.warns(UserWarning, match="Python reads the contents of a tensor at test_torch2trt.py"):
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


def test_exports_that_fail_on_the_way_print_nothing(capfd):
    torch2trt(nn.AdaptiveMaxPool2d(2), [torch.randn(1, 3, 8, 8)])
    assert capfd.readouterr() == ("", "")


def test_a_converted_module_is_not_traced_into_a_constant():
    x = torch.randn(1, 3)
    converted = torch2trt(nn.ReLU(), [x])
    with pytest.raises(InputError, match="cannot be traced"):
        torch.jit.trace(lambda x: converted(x) + x, x)
    with pytest.raises(InputError, match="the submodule '1' is converted already"):
        torch2trt(nn.Sequential(nn.Tanh(), converted), [x])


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
    with pytest.warns(UserWarning, match=r"is fixed at \d: at size \d, test_torch2trt.py:\d+ reads"):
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


def test_roll_wraps_around():
    module = module_of(lambda x: (x.roll(3, 1), torch.roll(x, (-5, x.shape[0] // 2), dims=(0, -1)), x.roll(7)))
    converted = torch2trt(module, [torch.randn(6, 8)])
    for shape in [(2, 2), (3, 1), (9, 11)]:
        assert_alike(converted, module, torch.randn(shape))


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


def test_rms_norm():
    norm = nn.RMSNorm([2, 3])
    nn.init.normal_(norm.weight)
    assert_alike(torch2trt(norm, [torch.randn(1, 2, 3)]), norm, torch.randn(4, 2, 3) / 1000)


def test_attention_takes_any_length():
    layer = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True).eval()
    converted = torch2trt(layer, [torch.randn(2, 3, 16), torch.ones(3, 3, dtype=torch.bool).triu(1)])
    assert_alike(converted, layer, torch.randn(3, 7, 16), torch.ones(7, 7, dtype=torch.bool).triu(1))


@pytest.mark.parametrize("prepare", ["script", "trace", "parallel"])
def test_wrapped_modules(prepare):
    network, x = small_network().eval(), torch.randn(1, 3, 8, 8)
    with warnings.catch_warnings(action="ignore"):
        wrappers = {"script": torch.jit.script, "trace": lambda m: torch.jit.trace(m, x), "parallel": nn.DataParallel}
        wrapped = wrappers[prepare](network)
    assert_alike(torch2trt(wrapped, [x]), network, torch.randn(2, 3, 11, 5))


def test_weights_too_large_for_one_message(monkeypatch):
    monkeypatch.setattr("pliant.torch.export.MOST_BYTES_IN_MEMORY", 0)
    network = small_network().eval()
    assert_alike(saved_and_loaded(torch2trt(network, [torch.randn(1, 3, 8, 8)])), network, torch.randn(2, 3, 5, 6))


def test_a_failing_module_is_reported_with_its_submodule_line_and_shapes():
    class Join(nn.Module):
        def forward(self, x):
            x = x[0]
            return torch.cat([x[:, :2], x])

    with pytest.raises(ModuleError) as caught:
        torch2trt(nn.Sequential(nn.Linear(3, 7), nn.Sequential(nn.ReLU(), Join())), [torch.ones(1, 5, 3)])
    for part in [
        "fails by itself in plain PyTorch",
        "in '1.1' (Join), which was given 1x5x7",
        f"at {__file__}:{Join.forward.__code__.co_firstlineno + 2}: return torch.cat([x[:, :2], x])",
        "in the call torch.cat([5x2, 5x7])",
    ]:
        assert part in str(caught.value)
    assert type(caught.value.__cause__) is RuntimeError

    with pytest.raises(ModuleError, match=r"(?s)in '0' \(Conv2d\), which was given 1x4x8x8.*conv2d\(1x4x8x8, 8x3x3x3"):
        torch2trt(small_network(), [torch.ones(1, 4, 8, 8)])


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x: torch.linalg.eigvalsh(x), "cannot be exported to ONNX.*linalg_eig"),
        (lambda x: x + torch.rand_like(x), "pliant cannot run its graph(?s:.*)RandomUniformLike"),
        (
            lambda x: x + next(CALLS),
            "does not match the module",
        ),
        (lambda x: types.SimpleNamespace(y=x), "outputs is a SimpleNamespace"),
        (lambda x: None, "returns no tensor"),
    ],
)
def test_modules_that_cannot_be_converted(forward, message):
    with pytest.raises(ConversionError, match=message):
        torch2trt(module_of(forward), [torch.eye(3)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"int8_mode": True}, "int8_mode is not supported"),
        ({"input_names": ["a", "b"]}, "input_names has 2 names, but there are 1"),
        ({"input_names": ["a"], "output_names": ["a"]}, "'a' is given to two tensors"),
        ({"max_shapes": [(8, 8)]}, "ranks are not those of the inputs"),
        ({"min_shapes": [1]}, "min_shapes must be nested as the inputs are"),
        ({"precision": "fp8"}, "fp8"),
    ],
)
def test_arguments_that_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        torch2trt(nn.ReLU(), [torch.ones(3)], **options)


def test_an_object_that_hides_a_tensor_is_refused():
    with pytest.raises(InputError, match=r"inputs\[1\] is an object that holds a tensor"):
        torch2trt(module_of(lambda x, y: x + y.mask), [torch.ones(3), types.SimpleNamespace(mask=torch.ones(3))])


def test_arguments_that_no_longer_matter_bound_nothing():
    network = small_network().eval()
    options = {"min_shapes": [(1, 3, 8, 8)], "opt_shapes": [(1, 3, 8, 8)], "max_shapes": [(2, 3, 9, 9)]}
    options |= {"max_batch_size": 2, "use_onnx": True, "onnx_opset": 11, "dla_core": 1, "keep_network": False}
    examples = collections.UserList([[torch.randn(1, 3, 8, 8)], [torch.randn(2, 3, 9, 9)]])
    converted = torch2trt(network, examples, None, None, "ERROR", True, 1 << 30, **options)
    assert_alike(converted, network, torch.randn(4, 3, 20, 30))
    with pytest.warns(UserWarning, match=r"unknown arguments \['fp16'\]"):
        torch2trt(nn.ReLU(), [torch.ones(3)], fp16=True)
    with pytest.warns(UserWarning, match=r"axis 0 of inputs\[0\] is fixed at 2"):
        torch2trt(module_of(lambda x: x.view(2, 3)), [torch.ones(2, 3)], max_batch_size=8)


@pytest.mark.parametrize(("dtype", "precision"), [("float32", "fp16"), ("float16", None), ("bfloat16", None)])
def test_half_precision_is_saved_and_keeps_the_types(dtype, precision):
    network = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 4)).requires_grad_(False)
    x = torch.randn(5, 16).to(getattr(torch, dtype))
    exact = network(x.float())
    got = saved_and_loaded(torch2trt(network.to(x.dtype), [x], precision=precision))(x)
    assert got.dtype == x.dtype
    assert 1e-5 < float((got - exact).abs().max()) < (2e-2 if dtype == "bfloat16" else 2e-3)


@pytest.fixture
def gpu(backends):
    if not (backends["cuda"]["usable"] and torch.cuda.is_available()):
        pytest.skip("no GPU")
    return "cuda"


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


def test_a_converted_module_is_a_module_and_its_engine_is_an_engine_file(tmp_path):
    network, x = small_network().eval(), torch.randn(2, 3, 9, 9)
    converted = torch2trt(network, [x])
    assert_alike(copy.deepcopy(converted), network, x)
    parent = saved_and_loaded(nn.Sequential(converted, nn.Tanh()), into=nn.Sequential(TRTModule(), nn.Tanh()))
    assert_alike(parent, nn.Sequential(network, nn.Tanh()), x)

    (tmp_path / "a.engine").write_bytes(converted.engine.serialize())
    assert (tmp_path / "a.engine").read_bytes() == converted.state_dict()["engine"]
    assert_alike(TRTModule(tmp_path / "a.engine", ["input_0"], ["output_0"]), network, x)
    assert_alike(
        lambda x: torch.from_numpy(Engine(tmp_path / "a.engine", "cpu").run({"input_0": x})["output_0"]), network, x
    )


def test_format_1_still_loads():
    """The file holds `stored`, converted at [{"x": ones(2, 3), "ids": tensor([1])}, 2]. Never write it again."""

    def stored(record, scale):
        x = record["x"]
        rows = x * scale if x.shape[0] < 100 else x
        return {"rows": Pair(rows, rows[record["ids"]]), "about": [x.shape[0], "tiny"]}

    loaded = TRTModule()
    loaded.load_state_dict(torch.load(FORMAT_1))
    record = {"ids": torch.tensor([4, 0]), "x": torch.randn(5, 2)}
    got, wanted = loaded(record, 2), stored(record, 2)
    torch.testing.assert_close(got["rows"].high, wanted["rows"].high)
    assert got["about"] == wanted["about"]
    with pytest.raises(InputError, match="frozen as 2"):
        loaded(record, 3)
    with pytest.raises(InputError, match="would get another answer"):
        loaded(record | {"x": torch.ones(100, 2)}, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state["pliant"].update(format=2), "saved in format 2.*up to format 1"),
        (lambda state: state.pop("pliant"), "holds a TensorRT engine"),
        (lambda state: state.update(engine=state["engine"][:200]), "truncated|damaged"),
        (lambda state: state.update(output_names=["other"]), "the engine's outputs are"),
    ],
)
def test_a_state_that_is_refused_leaves_the_module_as_it_was(change, message):
    module, state = torch2trt(nn.ReLU(), [torch.ones(3)]), torch.load(FORMAT_1)
    change(state)
    with pytest.raises(InputError, match=message):
        module.load_state_dict(state)
    assert_alike(module, nn.ReLU(), torch.randn(5))


def test_an_empty_module_says_so():
    with pytest.raises(InputError, match="no engine yet"):
        TRTModule()(torch.ones(1))
    with pytest.raises(RuntimeError, match=r'Missing key.*"engine"'):
        TRTModule().load_state_dict(nn.Linear(1, 1).state_dict())


def test_the_pruned_sam_example():
    command = [sys.executable, ROOT / "examples" / "pruned_sam_torch2trt.py", "--quick"]
    printed = subprocess.check_output(command, env=harness.PACKAGE_ENV, text=True)
    for part in [
        "in 'image_encoder' (DistillingEncoder), which was given 1x3x1024x1024",
        "return embeddings, torch.cat(kept, dim=0)",
        "torch.cat([75x14x14x300, 75x14x14x396, 75x14x14x168], dim=0)",
        "in 'mask_decoder' (MaskDecoder)",
        "dense_prompt_embeddings=1x256x256x256",
    ]:
        assert part in printed
    assert re.findall(r"picture \[3, 1024, (\d+)\], errors", printed) == ["1024", "768"]
