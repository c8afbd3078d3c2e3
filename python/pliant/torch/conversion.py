"""The steps from an example to a model: trace, find the dynamic axes, and fix the others."""

from collections.abc import Sequence
from dataclasses import dataclass

from pliant import Contract, InputError, InternalError, Model
from pliant.torch.axes import find_dynamic_axes
from pliant.torch.errors import ConversionError
from pliant.torch.example import Example
from pliant.torch.export import LATEST_OPSET, Axis, Trace
from pliant.torch.nesting import Flattener
from pliant.torch.ranges import Shapes
from pliant.torch.translations import LaterOpsetNeededError


@dataclass
class Converted:
    model: Model
    output_names: list[str]
    outputs: Flattener
    cautions: list[str]


def _lacks_operator(error: Exception) -> bool:
    # The module of PyTorch's exception differs between releases.
    return isinstance(error, LaterOpsetNeededError) or type(error).__name__ == "UnsupportedOperatorError"


def _trace(example: Example, free: Sequence[Axis], opset: int, guarded: bool) -> Trace:
    """A later opset is taken only for an operator that needs it."""
    try:
        return Trace(example, free, opset, guarded)
    except Exception as error:
        if not _lacks_operator(error) or opset >= LATEST_OPSET:
            raise
        try:
            return Trace(example, free, LATEST_OPSET, guarded)
        except ValueError:  # an older PyTorch does not know that opset
            raise error from None


def _widest_trace(example: Example, opset: int, guarded: bool) -> tuple[Trace, dict[Axis, str]]:
    """The exporter needs some operators' sizes, so axes are given up until it succeeds. Also says why, for each."""
    every = [(name, axis) for name, tensor in example.tensors.items() for axis in range(tensor.dim())]
    attempts = [every, [axis for axis in every if axis[1] != 1], [axis for axis in every if axis[1] == 0], []]
    reasons: dict[Axis, str] = {}
    failure: Exception | None = None
    for free in dict.fromkeys(map(tuple, attempts)):
        if failure is not None:
            headline = str(failure).partition("\n")[0]
            reasons = {
                axis: f"the export failed while it was open: {headline}" for axis in every if axis not in free
            } | reasons
        try:
            trace = _trace(example, free, opset, guarded)
            Contract(trace.model(trace.free, {}))
            return trace, reasons
        except Exception as error:
            failure = error
            if _lacks_operator(error):
                break
    culprit = (
        "pliant cannot run its graph"
        if isinstance(failure, (InputError, InternalError))
        else "cannot be exported to ONNX"
    )
    raise ConversionError(f"the module runs in PyTorch, but {culprit}: {failure}") from failure


def convert(example: Example, hints: Sequence[Shapes], opset: int, verify: bool) -> Converted:
    trace, reasons = _widest_trace(example, opset, verify)
    findings = find_dynamic_axes(example, trace, hints, verify)
    reasons |= findings.refused | findings.frozen

    asked = [
        (name, axis)
        for name in trace.input_names
        for axis, size in enumerate(example.tensors[name].shape)
        if (name, axis) not in findings.dynamic and any(shapes[name][axis] != size for shapes in hints)
    ]
    cautions = [
        f"axis {axis} of {example.places[name]} is fixed at {example.tensors[name].shape[axis]}: "
        + reasons.get((name, axis), "the traced graph takes no other size")
        for name, axis in dict.fromkeys([*findings.frozen, *asked])
    ]
    if trace.places_that_read_contents:
        cautions.append(
            f"Python reads the contents of a tensor at {', '.join(trace.places_that_read_contents)}. "
            "A call that would get another answer there raises an error"
        )
    if example.written_places:
        cautions.append(
            f"the module writes to {', '.join(example.written_places)} in place. The converted module gives the same "
            "results, but leaves its arguments as they are: return what the caller needs"
        )
    return Converted(trace.model(findings.dynamic, reasons), trace.output_names, trace.outputs, cautions)
