"""A module with the call that it is converted for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from pliant import InputError
from pliant.torch.diagnosis import run_plainly
from pliant.torch.errors import ConversionError
from pliant.torch.nesting import Flattener, with_tensors


@contextmanager
def for_inference(module: torch.nn.Module) -> Iterator[None]:
    """Eval mode and no gradients. Each submodule gets its own mode back."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, training in modes:
            part.training = training


def names_for(given: Sequence[str] | None, count: int, side: str) -> list[str]:
    if given is None:
        return [f"{side}_{index}" for index in range(count)]
    names = [given] if isinstance(given, str) else list(given)
    if len(names) != count:
        raise InputError(f"{side}_names has {len(names)} names, but there are {count} {side} tensors")
    return names


class Example:
    """Raises ModuleError if the module fails on these arguments."""

    def __init__(
        self,
        module: torch.nn.Module,
        arguments: Sequence[Any],
        input_names: Sequence[str] | None,
        output_names: Sequence[str] | None,
    ) -> None:
        self.module = module
        self._arguments = list(arguments)
        self.inputs = Flattener.of_inputs(arguments)
        self.input_names = names_for(input_names, self.inputs.size, "input")
        self.tensors = {
            name: tensor.detach() for name, tensor in zip(self.input_names, self.inputs.flatten(arguments), strict=True)
        }
        self.places = dict(zip(self.input_names, self.inputs.places(arguments), strict=True))
        _refuse_repeats(self.input_names)

        given = self.arguments_with(list(self.tensors.values()))
        copies = self.inputs.flatten(given)
        self.result = run_plainly(module, given)
        self.written_places = [
            self.places[name]
            for (name, tensor), copy in zip(self.tensors.items(), copies, strict=True)
            if _was_written(copy, tensor)
        ]
        self.outputs = Flattener.of_outputs(self.result)
        if self.inputs.size == 0 or self.outputs.size == 0:
            raise ConversionError(f"the module {'takes' if self.inputs.size == 0 else 'returns'} no tensor")
        self.output_names = names_for(output_names, self.outputs.size, "output")
        _refuse_repeats([*self.input_names, *self.output_names])

    def arguments_with(self, tensors: Sequence[torch.Tensor]) -> list[Any]:
        """The tensors are copied, since the module may write to them."""
        arguments: list[Any] = with_tensors(self._arguments, (tensor.clone() for tensor in tensors))
        return arguments


def _was_written(copy: torch.Tensor, original: torch.Tensor) -> bool:
    if copy.is_inference():  # such a tensor does not count its writes
        return not torch.equal(copy.nan_to_num(), original.nan_to_num())
    return copy._version > 0


def _refuse_repeats(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the name {name!r} is given to two tensors")
