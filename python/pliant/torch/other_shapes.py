"""Second shapes at which to try an axis, and tensors of those shapes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import torch

from pliant import Contract, Error
from pliant.torch.export import Axis
from pliant.torch.ranges import Shapes

_MOST_GROUPS = 64
_MOST_TRIALS = 6
_MOST_VALUES = 64  # of an input whose values set a shape


def _groups(axis: Axis, shapes: Shapes, free: Sequence[Axis]) -> list[list[Axis]]:
    """The sets of axes that may have to change along with this one, the likeliest first."""

    others = [other for other in free if other != axis]
    equal = [other for other in others if shapes[other[0]][other[1]] == shapes[axis[0]][axis[1]]]
    aligned = [other for other in others if len(shapes[other[0]]) - other[1] == len(shapes[axis[0]]) - axis[1]]
    few = itertools.chain.from_iterable(itertools.combinations(equal, count) for count in (1, 2, 3))
    partners = [
        (),
        tuple(other for other in equal if other[1] == axis[1]),
        *itertools.islice(few, _MOST_GROUPS),
        tuple(equal),
        # A pyramid of maps, alone or with a mask that has no channels.
        tuple(other for other in aligned if other[1] == axis[1]),
        tuple(aligned),
    ]
    return [[axis, *group] for group in dict.fromkeys(partners)]


def _resized(shapes: Shapes, group: Sequence[Axis], factor: float, step: int) -> Shapes:
    changed = {name: list(shape) for name, shape in shapes.items()}
    for name, axis in group:
        changed[name][axis] = int(changed[name][axis] * factor) + step
    return {name: tuple(shape) for name, shape in changed.items()}


class OtherShapes:
    """Asks the graph's contract first, which takes microseconds where a run of the module may take seconds."""

    def __init__(self, contract: Contract, tensors: Mapping[str, torch.Tensor], free: Sequence[Axis]) -> None:
        self._contract, self._free = contract, free
        self.shapes: Shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        self._values = {name: tensors[name].flatten().tolist() for name in contract.value_inputs}

    def accepts(self, shapes: Shapes) -> bool:
        try:
            return self._contract.accepts(shapes, self._values)
        except Error:  # the graph is malformed at these sizes
            return False

    def changed_axes(self, shapes: Shapes) -> list[Axis]:
        return [(name, axis) for name, axis in self._free if shapes[name][axis] != self.shapes[name][axis]]

    def for_axis(self, axis: Axis, hints: Sequence[Shapes]) -> list[Shapes]:
        """A few accepted shapes in which the axis has another size. `hints` are shapes that the caller named."""
        by_group = [list(self._sizes(group)) for group in _groups(axis, self.shapes, self._free)]
        ranked = [
            (rank + place, place, shapes)
            for rank, trials in enumerate(trials for trials in by_group if trials)
            for place, shapes in enumerate(trials)
        ]
        ranked.sort(key=lambda trial: trial[:2])
        hinted = [shapes for shapes in hints if self.accepts(shapes) and axis in self.changed_axes(shapes)]
        return [shapes for *_, shapes in ranked[:_MOST_TRIALS]] + hinted[:2]

    def _sizes(self, group: Sequence[Axis]) -> Iterator[Shapes]:
        """The closest accepted size; then twice the size, and a round step, which suit most rules of a module's own."""
        steps = (-1, 1, 2, -2, 4, -4, 8, -8, 16, -16, 32, -32, 64, -64, 128, -128)
        seen = [self.shapes]
        for changes in ([(1.0, step) for step in steps], [(2.0, 0), (0.5, 0)], [(1.0, 32)]):
            for factor, step in changes:
                shapes = _resized(self.shapes, group, factor, step)
                # A size of 1 proves little, since it is broadcast.
                if shapes not in seen and min(shapes[name][axis] for name, axis in group) > 1 and self.accepts(shapes):
                    seen.append(shapes)
                    yield shapes
                    break


def stand_in(example: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """A tensor of another shape made of the example's own values, so that indices and labels stay valid."""
    if example.numel() == 0:
        return example.new_zeros(tuple(shape))
    tensor = example
    for axis, size in enumerate(shape):
        # Each copy is shifted along the earlier or later axes, so that mixed-up rows do not look alike.
        copies = -(-size // tensor.shape[axis])
        shifted = [
            tensor.roll(copy, -2 if axis == tensor.dim() - 1 else -1) if tensor.dim() > 2 else tensor
            for copy in range(copies)
        ]
        tensor = torch.cat(shifted, axis).narrow(axis, 0, size)
    if tensor.is_floating_point() and tensor.numel() > _MOST_VALUES and bool(example.min() == example.max()):
        # `torch.ones` is the usual example, and a flat picture hides most faults.
        noise = torch.rand(tensor.shape, generator=torch.Generator().manual_seed(0), device="cpu")
        tensor = tensor + noise.to(tensor)
    return tensor.contiguous()
