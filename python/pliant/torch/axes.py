"""Which axes are dynamic: those at a second size of which the engine and the module agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from pliant import Contract, InputError, ShapeError
from pliant.torch.comparison import difference, tolerance_for
from pliant.torch.engine import GuardError, PortableEngine
from pliant.torch.errors import ConversionError
from pliant.torch.example import Example
from pliant.torch.export import Axis, Trace
from pliant.torch.other_shapes import OtherShapes, stand_in
from pliant.torch.ranges import Shapes


@dataclass
class Findings:
    dynamic: set[Axis] = field(default_factory=set)
    refused: dict[Axis, str] = field(default_factory=dict)
    """The axes that the module itself keeps fixed, though its graph does not, and how that showed."""
    frozen: dict[Axis, str] = field(default_factory=dict)
    """The axes that the module leaves free but its trace does not, and why."""


class _Checker:
    def __init__(self, example: Example, trace: Trace, engine: PortableEngine) -> None:
        self._example, self._trace, self._engine = example, trace, engine
        self._tolerance = tolerance_for([*example.tensors.values(), *example.module.parameters()])

    def fault(self, tensors: Mapping[str, torch.Tensor], result: Any) -> str | None:
        """How the engine departs from the module's `result`, if it does."""
        try:
            wanted = self._trace.outputs.flatten(result, "outputs")
        except InputError:
            return "the module's result is nested otherwise, or holds other Python values"
        try:
            got = self._engine.run(tensors)
        except GuardError as error:
            return f"{error.place} reads a size or a value in Python, and the trace keeps only the example's answer"
        except (InputError, ShapeError) as error:
            return f"the traced graph fails: {error}"
        places = self._trace.outputs.places(result, "outputs")
        for name, tensor, place in zip(self._trace.output_names, wanted, places, strict=True):
            if found := difference(got[name], tensor, self._tolerance):
                return f"{place} {found}"
        return None

    def try_axis(self, axis: Axis, trials: Sequence[Shapes], findings: Findings) -> Shapes | None:
        """The first of `trials` at which the two agree. If there is none, `findings` gets the reason."""
        example = self._example
        for shapes in trials:
            tensors = {
                name: stand_in(tensor, shapes.get(name, tensor.shape)) for name, tensor in example.tensors.items()
            }
            size = shapes[axis[0]][axis[1]]
            try:
                result = example.module(*example.arguments_with(list(tensors.values())))
            except Exception as error:
                headline = str(error).partition("\n")[0]
                findings.refused.setdefault(
                    axis, f"at size {size} the module raised {type(error).__name__}({headline!r})"
                )
                continue
            fault = self.fault(tensors, result)
            if fault is None:
                return shapes
            findings.frozen.setdefault(axis, f"at size {size}, {fault}")
        return None


def find_dynamic_axes(example: Example, trace: Trace, hints: Sequence[Shapes], verify: bool) -> Findings:
    """Without `verify`, every axis that the graph leaves free. Raises ConversionError if the trace is wrong."""
    used = {name: example.tensors[name] for name in trace.input_names}
    others = OtherShapes(Contract(trace.model(trace.free, {})), used, trace.free)
    hints = [{name: shapes[name] for name in used} for shapes in hints]
    trials = {axis: found for axis in trace.free if (found := others.for_axis(axis, hints))}
    open_axes = {axis for found in trials.values() for shapes in found for axis in others.changed_axes(shapes)}
    if not verify:
        return Findings(dynamic=open_axes)

    checker = _Checker(example, trace, PortableEngine(trace.model(open_axes, {})))
    if fault := checker.fault(example.tensors, example.result):
        raise ConversionError(
            f"the engine does not match the module on the example itself: {fault}\n"
            "PyTorch's exporter may have mistranslated the module, or the module may keep state between calls. If its "
            "results are merely that sensitive, as with ties in a top-k, convert with a real example or verify=False"
        )
    findings = Findings()
    for axis, found in trials.items():
        if axis not in findings.dynamic and (shapes := checker.try_axis(axis, found, findings)):
            findings.dynamic.update(others.changed_axes(shapes))
    findings.frozen = {axis: why for axis, why in findings.frozen.items() if axis not in findings.dynamic}
    findings.refused = {axis: why for axis, why in findings.refused.items() if axis not in findings.dynamic}
    return findings
