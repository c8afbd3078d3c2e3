"""What a contract says of some shapes."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Problem:
    """One reason why shapes are refused. `axis`, `got` and `nearest` are given where one axis is at fault."""

    input: str
    axis: int | None
    got: int | None
    nearest: list[int]
    """The valid sizes next below and above `got`."""
    node: str
    """The node that would fail. Empty if the input's declared shape is what refuses."""
    message: str


@dataclass(frozen=True)
class Verdict:
    """The answer of `Contract.check`. It is true if the shapes are accepted."""

    problems: list[Problem] = field(default_factory=list)
    nearest: dict[str, tuple[int, ...]] = field(default_factory=dict)
    nearest_values: dict[str, list[float]] = field(default_factory=dict)
    outputs: dict[str, tuple[int | None, ...]] = field(default_factory=dict)
    """Empty if the shapes are refused. A size that only a run can tell is None."""
    runtime_checks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refusal: str = ""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def verdict_of(fields: dict[str, Any]) -> Verdict:
    """From the native module's plain values."""
    shapes = {key: {name: tuple(shape) for name, shape in fields[key].items()} for key in ("nearest", "outputs")}
    return Verdict(**{**fields, **shapes, "problems": [Problem(*problem) for problem in fields["problems"]]})
