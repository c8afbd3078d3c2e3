"""Convert mmdetection's YOLOv3, with the arguments of the mmdet2trt command."""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch

from pliant import DeviceError, Error, InternalError
from pliant.mmdet import mmdet2trt


def _switch(text: str) -> bool:
    return text.strip().lower() not in ("", "0", "false", "no")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m pliant.mmdet", description=__doc__)
    parser.add_argument("config")
    parser.add_argument("checkpoint")
    parser.add_argument("saved", nargs="?", metavar="output", help="the file for the TRTModule's state_dict")
    parser.add_argument("--output", help="the same")
    switch: dict[str, Any] = {"nargs": "?", "const": True, "default": False, "type": _switch, "metavar": "BOOL"}
    parser.add_argument("--fp16", help="use fp16 on a GPU", **switch)
    parser.add_argument("--save-engine", help="also write the engine file, ending in .engine", **switch)
    parser.add_argument("--enable-mask", help="not supported", **switch)
    parser.add_argument("--device", help="fail unless this device is usable")
    for corner in ("min", "opt", "max"):
        parser.add_argument(f"--{corner}-scale", nargs=4, type=int, metavar="N", help="checked, and not needed")
    parser.add_argument("--output-names", nargs=4, help="ignored")
    for name in ("--max-workspace-gb", "--log-level", "--trt-log-level"):
        parser.add_argument(name, help="ignored")
    options = parser.parse_args()
    options.output = Path(options.output or options.saved or parser.error("name the output file"))
    for source in (options.config, options.checkpoint):
        if options.output.resolve() == Path(source).resolve():
            parser.error(f"the output would overwrite {source}")
    if options.save_engine and options.output.suffix == ".engine":
        parser.error(f"--save-engine would overwrite {options.output}; give the output another ending, such as .pth")
    return options


def main() -> int:
    options = _parse()
    corners = [options.min_scale, options.opt_scale, options.max_scale]
    try:
        module = mmdet2trt(
            options.config,
            options.checkpoint,
            options.device,
            options.fp16,
            opt_shape_param=[corners] if all(corners) else None,
            output_names=options.output_names,
            enable_mask=options.enable_mask,
        )
        with options.output.open("wb") as file:
            torch.save(module.state_dict(), file)
        print(f"wrote {options.output}")
        if options.save_engine and module.engine:
            module.engine.model.save(options.output.with_suffix(".engine"))
            print(f"wrote {options.output.with_suffix('.engine')}")
    except (Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 3 if isinstance(error, (DeviceError, InternalError)) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
