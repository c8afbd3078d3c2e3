"""mmdet2trt's shape ranges. An engine needs none, so they are only checked."""

from collections.abc import Mapping
from typing import Any

from pliant import Contract, InputError

_CORNERS = ("min", "opt", "max")


def _corners(ranges: Any) -> list[tuple[int, ...]]:
    try:
        (only,) = ranges.values() if isinstance(ranges, Mapping) else ranges
        shapes = [only[corner] for corner in _CORNERS] if isinstance(only, Mapping) else only
        corners = [tuple(int(size) for size in shape) for shape in shapes]
    except (LookupError, TypeError, ValueError):
        corners = []
    if [len(shape) for shape in corners] != [4, 4, 4]:
        raise InputError(
            "a shape range is opt_shape_param=[[min, opt, max]] or shape_ranges={'x': {'min': ..., 'opt': ..., "
            f"'max': ...}}}}, with [batch, 3, height, width] for each, not {ranges!r}. It may be left out"
        )
    return corners


def cautions_for(ranges: Any, contract: Contract) -> list[str]:
    """The model's refusal of each corner that it does not take. Raises InputError if the ranges are malformed."""
    name = contract.inputs[0].name
    verdicts = {corner: contract.check({name: shape}) for corner, shape in zip(_CORNERS, _corners(ranges), strict=True)}
    return [
        f"the range's {corner} shape would be refused (inference_detector pads to fit): {verdict.refusal}"
        for corner, verdict in verdicts.items()
        if not verdict.ok
    ]
