"""The shapes that a model accepts."""

from functools import cached_property
from typing import Any

from pliant import _native
from pliant._arguments import Shapes, Values, shapes_and_values
from pliant._model import Model, ModelSource, Port
from pliant._verdict import Verdict, verdict_of


class Contract:
    """The shapes that one graph of a model accepts. It needs no device, and prints as `pliant inspect` does.

    `shapes` has a shape for each input, by name. `values` has the elements of those in `value_inputs`.
    """

    def __init__(self, model: ModelSource, graph: str | None = None) -> None:
        self._model, self._graph = Model.of(model), graph
        self._native = _native.make_contract(self._model._native, graph or "")

    def accepts(self, shapes: Shapes, values: Values | None = None) -> bool:
        return self._native.accepts(*shapes_and_values(shapes, values))

    def check(self, shapes: Shapes, values: Values | None = None) -> Verdict:
        """The answer, with the output shapes or with the reasons."""
        return verdict_of(self._native.check(*shapes_and_values(shapes, values)))

    def nearest(self, shapes: Shapes, values: Values | None = None) -> dict[str, tuple[int, ...]]:
        """`shapes` if they are accepted, else close ones that are. Raises ShapeError if none are found."""
        return {name: tuple(shape) for name, shape in self._native.nearest(*shapes_and_values(shapes, values)).items()}

    @property
    def inputs(self) -> list[Port]:
        """An axis has a size if every accepted call gives it that size, whatever the model declares."""
        return [Port(*fields) for fields in self._description[1]]

    @property
    def outputs(self) -> list[Port]:
        return [Port(*fields) for fields in self._description[2]]

    @property
    def conditions(self) -> list[str]:
        return list(self._description[3])

    @property
    def value_inputs(self) -> list[str]:
        """The inputs whose values set a shape."""
        return self._native.value_inputs()

    @cached_property
    def _description(self) -> tuple[str, list[Any], list[Any], list[str]]:
        return self._native.describe()

    def __str__(self) -> str:
        return self._description[0].rstrip("\n")

    def __repr__(self) -> str:
        return f"<pliant.Contract of {self._model!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Contract, (self._model, self._graph)
