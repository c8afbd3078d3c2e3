"""What the scripts that export models to ONNX share."""

import multiprocessing
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch


def write_onnx(module: torch.nn.Module, inputs: dict[str, torch.Tensor], path: Path, **options: Any) -> None:
    """The file appears only once it is whole. The options are those of torch.onnx.export."""
    partial = path.with_name(f"{path.name}.partial")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # The tracer warns of every size that it reads.
        torch.onnx.export(module, tuple(inputs.values()), str(partial), input_names=list(inputs), **options)
    partial.rename(path)


def try_export(title: str, export: Callable[[], None]) -> bool:
    try:
        export()
    except Exception:
        print(f"could not export {title}:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
        return False
    print(f"exported {title}", flush=True)
    return True


def export_all(exports: Mapping[str, Callable[[], None]], jobs: int) -> bool:
    """Runs the exports, which are keyed by title, `jobs` at a time. One that fails does not stop the others."""
    if jobs == 1:
        done = [try_export(title, export) for title, export in exports.items()]
    else:
        with multiprocessing.get_context("spawn").Pool(jobs) as pool:
            done = pool.starmap(try_export, exports.items(), chunksize=1)
    return all(done)
