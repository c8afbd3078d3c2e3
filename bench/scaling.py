"""Measure what a new shape costs, and how time and memory grow with the batch.

Example: python bench/scaling.py resnet50_1 detr_1
"""

import random
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

import cases
from processes import CORES, Child
from workspace import Workspace, make_parser

BATCHES = (1, 10)
# The models that take a picture of any size. Each accepts these sides.
SIZED = ("resnet50", "yolov3", "efficientvit_l1", "detr")
SIDES = range(160, 481, 32)
NEW_SIZES = 12


def start(space: Workspace, model: str) -> Child:
    command = [space.bin / "pliant_worker", space.exported(model), "", space.device, space.precision, CORES]
    worker = Child("pliant", command)
    worker.ask(deadline=space.deadline())
    return worker


def with_batch(shapes: cases.Shapes, batch: int) -> cases.Shapes:
    """SAM's decoder takes one picture and a batch of boxes."""
    if "input_boxes" in shapes:
        return cases.boxes(batch)
    return {name: (batch, *shape[1:]) for name, shape in shapes.items()}


def batch_row(space: Workspace, name: str) -> str:
    case = cases.TIMED[name]
    preparing, times, peaks = [], [], []
    with start(space, case.model) as worker:
        for batch in BATCHES:
            inputs = cases.save_arrays(space.scratch / "inputs.npz", cases.make_inputs(with_batch(case.shapes, batch)))
            preparing += worker.ask("prepare", inputs, deadline=space.deadline())["ms"]
            worker.ask("run", inputs, space.scratch / "outputs.npz", deadline=space.deadline())
            times.append(statistics.median(worker.ask("time", 1, 2, deadline=space.deadline())["ms"]))
            peaks.append(worker.peak_bytes() / 1e6)
    cells = [f"{value:.0f}" for value in (*times, *peaks)]
    return f"| {case.model} | {' | '.join(cells)} | {times[1] / times[0]:.1f} | {preparing[1]:.1f} |"


def new_size_row(space: Workspace, model: str) -> str:
    """Each size runs twice in a row. The first size is left out, since it is also the engine's first call."""
    sizes = random.Random(0).sample([(h, w) for h in SIDES for w in SIDES], NEW_SIZES + 1)
    pixels = np.random.default_rng(0).standard_normal(3 * SIDES[-1] ** 2, np.float32)
    request = cases.save_arrays(space.scratch / "sizes.npz", {"sizes": np.repeat(sizes, 2, axis=0), "pixels": pixels})
    with start(space, model) as worker:
        times = np.array(worker.ask("stream", request, deadline=space.deadline())["ms"][2:])
    added = times[::2] - times[1::2]
    return f"| {model} | {np.median(added):.1f} | {added.max():.1f} |"


def heading(*columns: str) -> str:
    return f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|"


def main() -> int:
    batched = [name for name in cases.ON_THE_CPU if cases.TIMED[name].model != "faster_rcnn"]
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of {', '.join(batched)}")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in batched]:
        parser.error(f"no case with a batch is named {unknown[0]}; they are {', '.join(batched)}")
    names = options.names or batched
    with tempfile.TemporaryDirectory() as scratch:
        space = Workspace(options, Path(scratch))
        columns = [f"{what} at {batch}, {unit}" for what, unit in (("Time", "ms"), ("Peak", "MB")) for batch in BATCHES]
        space.say(heading("Model", *columns, "Growth in time", "Preparing the second shape, ms"))
        for name in names:
            space.say(batch_row(space, name))
        space.say(heading("Model", "A new size adds, median ms", "At most"))
        for name in names:
            if (model := cases.TIMED[name].model) in SIZED:
                space.say(new_size_row(space, model))
    return 0


if __name__ == "__main__":
    sys.exit(main())
