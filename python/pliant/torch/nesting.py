"""Between a module's nested arguments or results and an engine's flat lists of tensors.

A schema is a tree of plain data, so that it can be saved. Each node has a "kind":

    tensor             the tensor at "index" of the flat list
    number             a result that the module gives as a Python number, and the engine as a tensor
    value, object      anything else, frozen
    list, tuple        "items"; a named tuple also has "keys"
    dict, record       "keys" and "items"; a record's items are attributes too
"""

import collections
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from pliant import InputError
from pliant.torch import frozen
from pliant.torch.errors import ConversionError

Schema = dict[str, Any]


class Record(dict[str, Any]):
    """Stands in for a dataclass or for transformers' ModelOutput, whose classes a saved engine cannot bring along."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the module's result has no {name!r}, only {list(self)}")
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        return self.to_tuple()[key] if isinstance(key, (int, slice)) else super().__getitem__(key)

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(self.values())


def _is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if _is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _schema(value: Any, place: str, leaf: Callable[[Any, str], Schema]) -> Schema:
    members = _members(value)
    if members is not None:
        for key in members:
            if not frozen.is_plain(key):
                raise InputError(f"{place} has the key {key!r}; keys must be strings or numbers")
        kind = "record" if _is_dataclass(value) else "dict"
        items = [_schema(item, f"{place}[{key!r}]", leaf) for key, item in members.items()]
        return {"kind": kind, "keys": [frozen.as_plain(key) for key in members], "items": items}
    if isinstance(value, (list, tuple)):
        items = [_schema(item, f"{place}[{index}]", leaf) for index, item in enumerate(value)]
        fields = getattr(value, "_fields", None) or getattr(value, "__match_args__", None)
        named = {"keys": list(fields)} if fields else {}
        return {"kind": "list" if isinstance(value, list) else "tuple", "items": items, **named}
    return leaf(value, place)


def _leaves(schema: Schema, value: Any, place: str) -> Iterator[tuple[Schema, Any, str]]:
    """Each leaf of the schema, with the part of `value` that stands there."""
    if schema["kind"] in ("dict", "record"):
        members = _members(value)
        if members is None or set(members) != set(schema["keys"]):
            found = f"a {type(value).__name__}" if members is None else f"has {list(members)}"
            raise InputError(f"{place} had the keys {schema['keys']} at conversion, but now {found}")
        for key, item in zip(schema["keys"], schema["items"], strict=True):
            yield from _leaves(item, members[key], f"{place}[{key!r}]")
    elif schema["kind"] in ("list", "tuple"):
        if not isinstance(value, (list, tuple)) or len(value) != len(schema["items"]):
            found = f"has {len(value)}" if isinstance(value, (list, tuple)) else f"is a {type(value).__name__}"
            raise InputError(f"{place} had {len(schema['items'])} items at conversion, but now {found}")
        for index, item in enumerate(schema["items"]):
            yield from _leaves(item, value[index], f"{place}[{index}]")
    else:
        yield schema, value, place


@functools.cache
def _named_tuple(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("Result", fields, rename=True)


def _build(schema: Schema, tensors: Sequence[torch.Tensor]) -> Any:
    kind = schema["kind"]
    if kind == "tensor":
        return tensors[schema["index"]]
    if kind == "number":
        return tensors[schema["index"]].item()
    if kind == "value":
        return schema["value"]
    items = [_build(item, tensors) for item in schema["items"]]
    if kind == "list":
        return items
    if kind == "tuple":
        return _named_tuple(tuple(schema["keys"]))(*items) if "keys" in schema else tuple(items)
    return (Record if kind == "record" else dict)(zip(schema["keys"], items, strict=True))


def with_tensors(value: Any, tensors: Iterator[torch.Tensor]) -> Any:
    """A copy of `value`, with the same classes of container, in which the tensors are replaced in order."""
    if isinstance(value, torch.Tensor):
        return next(tensors)
    if isinstance(value, (list, tuple)):
        items = [with_tensors(item, tensors) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    members = _members(value)
    if members is None:
        return value
    replaced = {key: with_tensors(item, tensors) for key, item in members.items()}
    if isinstance(value, Mapping) and not hasattr(value, "__setitem__"):
        return replaced
    changed: Any = copy.copy(value)
    for key, item in replaced.items():
        if isinstance(value, Mapping):
            changed[key] = item
        else:
            object.__setattr__(changed, key, item)  # the dataclass may be frozen
    return changed


class Flattener:
    """A schema, and the number of tensors in it."""

    def __init__(self, schema: Schema, size: int) -> None:
        self.schema = schema
        self.size = size

    @classmethod
    def of_inputs(cls, arguments: Sequence[Any]) -> "Flattener":
        return cls._of(list(arguments), "inputs", frozen.freeze)

    @classmethod
    def of_outputs(cls, result: Any) -> "Flattener":
        def other(value: Any, place: str) -> Schema:
            if not frozen.is_plain(value):
                raise ConversionError(
                    f"{place} is a {type(value).__name__}. A module may return tensors, numbers, strings and None, "
                    "in lists, tuples, dicts and dataclasses"
                )
            return frozen.freeze(value, place)

        return cls._of(result, "outputs", other)

    @classmethod
    def _of(cls, value: Any, place: str, other: Callable[[Any, str], Schema]) -> "Flattener":
        size = 0

        def leaf(part: Any, where: str) -> Schema:
            nonlocal size
            if not isinstance(part, torch.Tensor):
                return other(part, where)
            size += 1
            return {"kind": "tensor", "index": size - 1}

        schema = _schema(value, place, leaf)
        return cls(schema, size)

    def with_numbers_of(self, traced_result: Any) -> "Flattener":
        """A size that a module returns is an int in PyTorch and a tensor in a trace. It becomes one more output."""
        widened = Flattener(copy.deepcopy(self.schema), self.size)
        for leaf, value, _ in _leaves(widened.schema, traced_result, "outputs"):
            if leaf["kind"] == "value" and isinstance(value, torch.Tensor):
                leaf.clear()
                leaf.update(kind="number", index=widened.size)
                widened.size += 1
        return widened

    def flatten(self, value: Any, place: str = "inputs") -> list[torch.Tensor]:
        """Raises InputError unless `value` is nested as the schema says, and has the same frozen values."""
        tensors: list[Any] = [None] * self.size
        for leaf, part, where in _leaves(self.schema, value, place):
            if "index" not in leaf:
                frozen.check_unchanged(leaf, part, where)
            elif isinstance(part, torch.Tensor):
                tensors[leaf["index"]] = part
            elif leaf["kind"] == "number":
                tensors[leaf["index"]] = torch.tensor(part)
            else:
                raise InputError(f"{where} was a tensor at conversion, but now is a {type(part).__name__}")
        return tensors

    def unflatten(self, tensors: Sequence[torch.Tensor]) -> Any:
        return _build(self.schema, tensors)

    def places(self, value: Any, place: str = "inputs") -> list[str]:
        """Where each tensor lies, such as "inputs[0]['image']"."""
        found = {leaf["index"]: where for leaf, _, where in _leaves(self.schema, value, place) if "index" in leaf}
        return [found[index] for index in range(self.size)]

    def state_dict(self) -> dict[str, Any]:
        return {"schema": self.schema, "size": self.size}
