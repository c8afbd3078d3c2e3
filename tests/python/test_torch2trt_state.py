"""Saving and loading a TRTModule."""

import copy

import pytest

from harness import ROOT, torch_if_present
from pliant import Engine, InputError
from torch_modules import Pair, assert_alike, saved_and_loaded, small_network

with torch_if_present():
    import torch
    from torch import nn

    from pliant.torch import TRTModule, torch2trt

pytestmark = [
    pytest.mark.full,
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.usefixtures("seeded_torch"),
]

FORMAT_1 = ROOT / "tests" / "engine" / "trt_module_format_1.pth"


@pytest.mark.parametrize(("dtype", "precision"), [("float32", "fp16"), ("float16", None), ("bfloat16", None)])
def test_half_precision_is_saved_and_keeps_the_types(dtype, precision):
    network = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 4)).requires_grad_(False)
    x = torch.randn(5, 16).to(getattr(torch, dtype))
    exact = network(x.float())
    got = saved_and_loaded(torch2trt(network.to(x.dtype), [x], precision=precision))(x)
    assert got.dtype == x.dtype
    assert 1e-5 < float((got - exact).abs().max()) < (2e-2 if dtype == "bfloat16" else 2e-3)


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
