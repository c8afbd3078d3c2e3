"""The shapes that a caller of torch2trt names. They bound nothing; they are further shapes to try."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from pliant import InputError
from pliant.torch.example import Example
from pliant.torch.nesting import Schema

Shapes = dict[str, tuple[int, ...]]

_MOST_EXAMPLES = 32


def examples_in(inputs: Any) -> list[Sequence[Any]]:
    """Lists of arguments: `inputs` itself, or the first items of one of torch2trt's data sets."""
    if isinstance(inputs, (list, tuple)):
        return [inputs]
    if isinstance(inputs, torch.Tensor):
        return [[inputs]]
    if not isinstance(inputs, Mapping) and hasattr(inputs, "__len__") and hasattr(inputs, "__getitem__"):
        examples = [inputs[index] for index in range(min(len(inputs), _MOST_EXAMPLES))]
        if examples and all(isinstance(example, (list, tuple)) for example in examples):
            return examples
    raise InputError(
        "inputs must be the list of the module's positional arguments, such as [x], or a data set of such lists; "
        f"this is a {type(inputs).__name__}"
    )


def _shapes_at_tensors(schema: Schema, nested: Any) -> Iterator[tuple[int, ...]]:
    if schema["kind"] == "tensor":
        yield tuple(int(size) for size in nested)
    for place, item in enumerate(schema.get("items", ())):
        key = schema["keys"][place] if isinstance(nested, Mapping) else place
        if _holds_tensor(item):
            yield from _shapes_at_tensors(item, nested[key])


def _holds_tensor(schema: Schema) -> bool:
    return schema["kind"] == "tensor" or any(map(_holds_tensor, schema.get("items", ())))


def named_shapes(
    example: Example, other_examples: Sequence[Sequence[Any]], ranges: Mapping[str, Any], max_batch_size: int | None
) -> list[Shapes]:
    """`ranges` holds min_shapes and the like by their names, each nested as the inputs are, or None."""
    own = [tuple(tensor.shape) for tensor in example.tensors.values()]
    found = [[tuple(tensor.shape) for tensor in example.inputs.flatten(other)] for other in other_examples]
    for name, nested in ranges.items():
        if nested is None:
            continue
        try:
            found.append(list(_shapes_at_tensors(example.inputs.schema, nested)))
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{name} must be nested as the inputs are, with a shape for each tensor") from error
        if [len(shape) for shape in found[-1]] != [len(shape) for shape in own]:
            raise InputError(f"{name} has the shapes {found[-1]}, whose ranks are not those of the inputs, {own}")
    if max_batch_size is not None and max_batch_size > 1:
        found.append([(max_batch_size, *shape[1:]) if shape else () for shape in own])
    return [dict(zip(example.input_names, shapes, strict=True)) for shapes in found]
