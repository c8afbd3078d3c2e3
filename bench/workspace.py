"""What the speed and accuracy commands share: their options, the exported models, and the programs that they start."""

import argparse
import threading
import time
from collections import defaultdict
from pathlib import Path

from cases import SAM_CHECKPOINT
from processes import BENCH, CORES, Child, StageError, python_script

BUILD = BENCH.parent / "build"
# Libraries that share the cores with many others must sleep, not spin, while they wait.
SHARED_THREADS = min(4, CORES)
SHARING = {"OMP_NUM_THREADS": str(SHARED_THREADS), "OMP_WAIT_POLICY": "PASSIVE"}


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--precision", choices=["fp32", "fp16"], help="by default fp16 on CUDA and fp32 elsewhere")
    parser.add_argument("--models", type=Path, help="the folder of exports; missing ones are made (default: in build/)")
    parser.add_argument("--seeded", action="store_true", help="export with seeded weights; always so on CUDA")
    parser.add_argument("--bin", type=Path, default=BUILD / "bin", help="the folder of pliant's programs")
    parser.add_argument(
        "--side-by-side",
        action=argparse.BooleanOptionalAction,
        help="prepare everything at once, which takes many cores and much memory (the default on CUDA)",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=900,
        metavar="SECONDS",
        help="the limit on preparing one case; side by side, on preparing all (default: %(default)s)",
    )
    return parser


class Workspace:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.scratch = scratch
        self.device: str = options.device
        self.on_gpu = self.device.startswith("cuda")
        self.precision: str = options.precision or ("fp16" if self.on_gpu else "fp32")
        self.seeded: bool = options.seeded or self.on_gpu
        self.side_by_side: bool = self.on_gpu if options.side_by_side is None else options.side_by_side
        self.models: Path = options.models or BUILD / ("seeded_models" if self.seeded else "models")
        self.bin: Path = options.bin
        self._timeout: float = options.timeout
        self._started = time.monotonic()
        self._exporting: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._failed_exports: set[str] = set()
        self._printing = threading.Lock()

    def deadline(self) -> float:
        """For a preparation that starts now."""
        return (self._started if self.side_by_side else time.monotonic()) + self._timeout

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def say(self, line: str) -> None:
        with self._printing:
            print(line, flush=True)

    def exported(self, model: str) -> Path:
        """The model's ONNX file, which is exported once if it is missing."""
        path = self.models / f"{model}.onnx"
        with self._exporting[model]:
            if model in self._failed_exports:
                raise StageError(f"{model} was not exported")
            if not path.exists():
                self._export(model)
        return path

    def sam_checkpoint(self) -> str:
        """A checkpoint with the weights of sam_encoder.onnx."""
        self.exported("sam_encoder")
        folder = self.models / SAM_CHECKPOINT
        return str(folder) if folder.exists() else "facebook/sam-vit-base"

    def _export(self, model: str) -> None:
        command = python_script("export_models.py", self.models, model, *(["--seeded"] if self.seeded else []))
        try:
            with Child(f"the export of {model}", command, SHARING if self.side_by_side else None) as child:
                child.finish(self.deadline())
        except StageError:
            self._failed_exports.add(model)
            raise
        self.say(f"exported {model} ({self.elapsed():.0f} s in)")
