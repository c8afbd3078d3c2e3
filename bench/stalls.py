"""Measure the waits that a steady benchmark hides, and memory.

Example: python bench/stalls.py --device cuda
"""

import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import cases
from processes import CORES, Child, StageError, python_script
from workspace import Workspace, make_parser

# Sides that each model accepts. The first few sizes are not timed: PyTorch compiles on them.
STREAMS = {"yolov3": range(320, 801, 32), "detr": range(320, 801)}
WARM_UPS = 3
TORCH_MODES = ("eager", "dynamic")
STREAM_TIMEOUT = 60


def start_pliant(space: Workspace, model: str, cache: str) -> Child:
    command = [space.bin / "pliant_worker", space.exported(model), "", space.device, space.precision, CORES]
    return Child("pliant", command, {"XDG_CACHE_HOME": str(space.scratch / cache)})


def first_result(space: Workspace, case: str) -> str:
    """From the start of a process to its outputs on the host, with an empty cache and then with that run's."""
    timed = cases.TIMED[case]
    inputs = cases.save_arrays(space.scratch / "inputs.npz", cases.make_inputs(timed.shapes))
    cells = [case]
    for is_warm in (False, True):
        started = time.monotonic()
        with start_pliant(space, timed.model, case) as worker:
            deadline = started + STREAM_TIMEOUT
            worker.ask(deadline=deadline)
            worker.ask("run", inputs, space.scratch / "outputs.npz", deadline=deadline)
            cells.append(f"{time.monotonic() - started:.2f}")
            if is_warm:
                memory = worker.ask("memory", deadline=deadline)
                cells += [f"{memory[key] / 1e6:.1f}" for key in ("weights", "least_weights", "arena", "least_arena")]
                beyond_weights = memory["weights"] + memory["arena"] - memory["least_weights"]
                cells.append(f"{beyond_weights / memory['least_arena']:.2f}")
    return f"| {' | '.join(cells)} |"


def write_requests(space: Workspace, model: str, count: int) -> tuple[Path, Path]:
    """The sizes to warm up on, and as many others, no two alike."""
    sides = STREAMS[model]
    sizes = np.array(random.Random(0).sample([(h, w) for h in sides for w in sides if h != w], WARM_UPS + count))
    pixels = np.random.default_rng(0).standard_normal(3 * sides[-1] ** 2, np.float32)
    warm_up = cases.save_arrays(space.scratch / f"{model} warm-up.npz", {"sizes": sizes[:WARM_UPS], "pixels": pixels})
    return warm_up, cases.save_arrays(space.scratch / f"{model}.npz", {"sizes": sizes[WARM_UPS:], "pixels": pixels})


def warm_up(space: Workspace, worker: Child, request: Path) -> Child | None:
    try:
        worker.ask(deadline=space.deadline())
        worker.ask("stream", request, deadline=space.deadline())
    except StageError as error:
        space.say(f"FAILED: {error}")
        return None
    return worker


def stream_row(model: str, worker: Child, request: Path) -> str:
    try:
        times = worker.ask("stream", request, deadline=time.monotonic() + STREAM_TIMEOUT)["ms"]
    except StageError as error:
        return f"| {model} | {worker.name} | {str(error).splitlines()[0]} | | |"
    return f"| {model} | {worker.name} | {sum(times):.0f} | {statistics.median(times):.1f} | {max(times):.1f} |"


def measure_streams(space: Workspace, count: int, modes: list[str]) -> None:
    requests = {model: write_requests(space, model, count) for model in STREAMS}
    weights = "seeded" if space.seeded else "trained"
    with ExitStack() as stack, ThreadPoolExecutor(len(STREAMS) * len(TORCH_MODES)) as pool:
        peers = {}
        for model in STREAMS:
            for mode in modes:
                command = python_script("peer_worker.py", mode, model, space.device, space.precision, weights)
                peer = stack.enter_context(Child(f"PyTorch, {mode}", command))
                peers[model, mode] = pool.submit(warm_up, space, peer, requests[model][0])
        ready = {key: peer.result() for key, peer in peers.items()}
        space.say(f"\n| {count} sizes | Runtime | In all, ms | Median, ms | Slowest, ms |\n{'|---' * 5}|")
        for model, (first, rest) in requests.items():
            ours = warm_up(space, stack.enter_context(start_pliant(space, model, f"{model} stream")), first)
            for worker in filter(None, [ours, *(ready[model, mode] for mode in modes)]):
                space.say(stream_row(model, worker, rest))


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="*", help="the cases whose first result is timed; by default all")
    parser.add_argument("--sizes", type=int, default=200, help="in each stream, at most 237; 0 for no streams")
    parser.add_argument("--modes", nargs="*", choices=TORCH_MODES, default=list(TORCH_MODES), help="PyTorch's")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        space = Workspace(options, Path(scratch))
        names = options.names or (cases.ON_THE_GPU if space.on_gpu else cases.ON_THE_CPU)
        models = {cases.TIMED[name].model for name in names} | (set(STREAMS) if options.sizes else set())
        with ThreadPoolExecutor(len(models) if space.side_by_side else 1) as pool:
            list(pool.map(space.exported, models))
        columns = ["Case", "Cold, s", "Warm, s", "Weights, MB", "At least", "Arena, MB", "Live peak", "Excess / peak"]
        space.say(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        for name in names:
            space.say(first_result(space, name))
        if options.sizes:
            measure_streams(space, options.sizes, options.modes)
    return 0


if __name__ == "__main__":
    sys.exit(main())
