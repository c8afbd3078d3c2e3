"""Small modules for the tests of pliant.torch, and what those tests ask of them."""

import collections
import io

from harness import torch_if_present

with torch_if_present():
    import torch
    from torch import nn

    from pliant.torch import TRTModule

Pair = collections.namedtuple("Pair", "low high")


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
