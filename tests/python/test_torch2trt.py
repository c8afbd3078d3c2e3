"""Converting modules with pliant.torch, against PyTorch itself."""

import collections
import copy
import dataclasses
import itertools
import re
import subprocess
import sys
import types
import warnings

import pytest

import harness
from harness import ROOT, torch_if_present
from pliant import InputError
from torch_modules import Pair, assert_alike, dynamic_axes, module_of, saved_and_loaded, small_network

with torch_if_present():
    import torch
    from torch import nn
    from torch.nn import functional

    from pliant.torch import ConversionError, ModuleError, torch2trt

pytestmark = [
    pytest.mark.full,
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.usefixtures("seeded_torch"),
]

CALLS = itertools.count()


@dataclasses.dataclass(frozen=True)
class Batch:
    pixels: object
    gain: float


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
