"""Times pliant's commands from a picture's file to its answer, beside transformers, and watches their memory.

Both sides have the same seeded weights and a fixed amount of work, in fp16 on CUDA and fp32 on the CPU.
bench/README.md has the method.
"""

import argparse
import errno
import fcntl
import importlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
import torch
from PIL import Image

from processes import BENCH, CORES, Child, StageError

SIZES = [(640, 480), (480, 640), (640, 427), (500, 375), (612, 612), (800, 600), (1024, 768), (1280, 720)]
ALLOWED_GROWTH_MB = 16

Peer = Callable[[Path], Any]


class Task(Protocol):
    """What a file task_NAME.py defines, for `pliant NAME`."""

    FLAGS: list[str]
    """They fix the amount of work."""
    ONE_AT_A_TIME: list[str]
    """They turn batches off."""
    TARGET_ON_GPU: float

    def prepare(self, checkpoint: Path, device: str, dtype: torch.dtype) -> Peer:
        """Saves a seeded model in fp32, and returns transformers' way from a picture's file to its answer."""

    def difference(self, ours: dict[str, Any], theirs: Any) -> str:
        """What shows that the two did unlike work on a picture, or nothing."""


def make_pictures(folder: Path) -> list[Path]:
    """JPEG files with detail at every scale, so that they take as many bytes to a pixel as photographs do."""
    random = np.random.default_rng(0)
    paths = []
    for width, height in SIZES:
        pixels = np.full((height, width, 3), 128.0)
        for scale in (1, 4, 16, 64):
            noise = random.integers(0, 256, (height // scale, width // scale, 3), np.uint8)
            layer = np.asarray(Image.fromarray(noise).resize((width, height), Image.Resampling.BILINEAR))
            pixels += (layer - 128.0) * 0.1 * scale**0.4
        paths.append(folder / f"{width}x{height}.jpg")
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(paths[-1], quality=90)
    return paths


def open_pipe(path: Path, deadline: float) -> int:
    """Waits until the command is ready to read a named pipe."""
    while True:
        try:
            pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO or time.monotonic() > deadline:
                raise StageError(f"pliant did not open {path}") from error
            time.sleep(0.001)
        else:
            os.set_blocking(pipe, True)
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
            return pipe


class Bench:
    def __init__(self, name: str, options: argparse.Namespace, scratch: Path, pictures: list[Path]) -> None:
        self.name, self.options, self.scratch, self.pictures = name, options, scratch, pictures
        self.task = cast(Task, importlib.import_module(f"task_{name}"))
        self.on_gpu: bool = options.device.startswith("cuda")
        self.deadline = time.monotonic() + options.timeout
        self.checkpoint = scratch / "model"
        torch.manual_seed(0)
        self.peer = self.task.prepare(self.checkpoint, options.device, torch.float16 if self.on_gpu else torch.float32)

    def start(self, *words: object) -> Child:
        command = [self.options.bin / "pliant", self.name, *words, *self.task.FLAGS, "--json"]
        command += ["--model", self.checkpoint, "--device", self.options.device, "--threads", self.options.threads]
        return Child(f"pliant {self.name}", command)

    def time_ours(self, pliant: Child, pipe: Path, picture: Path) -> tuple[float, dict[str, Any]]:
        with open(open_pipe(pipe, self.deadline), "wb") as stream:
            start = time.perf_counter()
            stream.write(picture.read_bytes())
        answer = pliant.ask(deadline=self.deadline)
        return time.perf_counter() - start, answer

    def time_theirs(self, picture: Path) -> tuple[float, Any]:
        start = time.perf_counter()
        with torch.inference_mode():
            answer = self.peer(picture)
        if self.on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start, answer

    def is_fast(self) -> bool:
        """Each picture goes down a named pipe once the last one is answered, so nothing overlaps."""
        pictures = self.pictures[: self.options.sizes]
        warm_up = 2 if self.on_gpu else 1  # a GPU captures its graphs on the second call
        rounds = range(warm_up + self.options.rounds)
        pipes = [[self.scratch / f"{turn}-{picture.name}" for picture in pictures] for turn in rounds]
        every_pipe = [pipe for turn in pipes for pipe in turn]
        for pipe in every_pipe:
            os.mkfifo(pipe)
        seconds = []
        with self.start(*every_pipe, *self.task.ONE_AT_A_TIME) as pliant:
            for turn in pipes:
                ours = [self.time_ours(pliant, *pair) for pair in zip(turn, pictures, strict=True)]
                theirs = [self.time_theirs(picture) for picture in pictures]
                for picture, (_, our), (_, their) in zip(pictures, ours, theirs, strict=True):
                    if difference := self.task.difference(our, their):
                        raise StageError(f"{self.name} on {picture.name}: {difference}")
                seconds.append([[taken for taken, _ in side] for side in (ours, theirs)])
        our_ms, their_ms = 1000 * np.median(seconds[warm_up:], axis=0).mean(axis=1)
        target = self.task.TARGET_ON_GPU if self.on_gpu else 1
        print(
            f"{self.name}: pliant {our_ms:.2f} ms, transformers {their_ms:.2f} ms, ratio {their_ms / our_ms:.2f} "
            f"(target {target:g})",
            flush=True,
        )
        return bool(their_ms / our_ms >= target)

    def megabytes(self, pliant: Child) -> tuple[float, float]:
        """In use on the host and on the GPU, where this process rests meanwhile."""
        free, total = torch.cuda.mem_get_info(self.options.device) if self.on_gpu else (0, 0)
        return pliant.resident_bytes() / 1e6, (total - free) / 1e6

    def keeps_its_memory(self) -> bool:
        """One run on a folder. It goes on past the last reading, which must not see the program's end."""
        late: int = self.options.pictures
        early = late // 10
        folder = self.scratch / "folder"
        folder.mkdir()
        for number, which in enumerate(np.random.default_rng(0).integers(0, len(SIZES), late + max(early, 32))):
            (folder / f"{number:06}.jpg").symlink_to(self.pictures[which])
        readings: dict[int, list[tuple[float, float]]] = {early: [], late: []}
        times = {}
        with self.start(folder, "--jsonl", self.scratch / "answers.jsonl") as pliant:
            for done in range(1, late + 1):
                pliant.ask(deadline=self.deadline)
                times[done] = time.perf_counter()
                for mark, taken in readings.items():
                    if mark - len(self.pictures) < done <= mark:
                        taken.append(self.megabytes(pliant))
        (host, gpu), (late_host, late_gpu) = (map(statistics.median, zip(*r, strict=True)) for r in readings.values())
        print(
            f"{self.name}: a folder at {(late - early) / (times[late] - times[early]):.1f} pictures/s; at {early} and "
            f"{late} pictures the host holds {host:.0f} and {late_host:.0f} MB"
            + (f", and the GPU gains {late_gpu - gpu:.0f} MB" if self.on_gpu else ""),
            flush=True,
        )
        return max(late_host - host, late_gpu - gpu) <= ALLOWED_GROWTH_MB


def main() -> int:
    known = sorted(path.stem.removeprefix("task_") for path in BENCH.glob("task_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"{', '.join(known)} (default: all)")
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--bin", type=Path, default=BENCH.parent / "build" / "bin", help="the folder of pliant")
    parser.add_argument("--rounds", type=int, default=3, help="timed rounds over the pictures (default: 3)")
    parser.add_argument("--sizes", type=int, default=len(SIZES), help="time only the first so many pictures")
    parser.add_argument("--pictures", type=int, help="the folder's size; 0 skips it (default: 1000 on CUDA, else 0)")
    parser.add_argument("--timeout", type=float, default=3600, metavar="SECONDS", help="for each task")
    options = parser.parse_args()
    if options.pictures is None:
        options.pictures = 1000 if options.device.startswith("cuda") else 0
    if unknown := set(options.tasks) - set(known):
        parser.error(f"there is no task {', '.join(unknown)}; choose from {', '.join(known)}")
    if min(options.rounds, options.sizes) < 1 or (options.pictures != 0 and options.pictures < 10):
        parser.error("--rounds and --sizes must be at least 1, and --pictures 0 or at least 10")
    torch.set_num_threads(options.threads)

    passed = []
    for name in options.tasks or known:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            try:
                bench = Bench(name, options, scratch, make_pictures(scratch))
                passed += [bench.is_fast(), options.pictures == 0 or bench.keeps_its_memory()]
            except StageError as error:
                print(f"FAILED: {error}", flush=True)
                passed.append(False)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
