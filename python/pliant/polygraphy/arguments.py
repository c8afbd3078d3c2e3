"""`polygraphy run --pliant` and its options."""

import argparse
from typing import Any

from polygraphy.tools.args import ModelArgs, OnnxLoadArgs
from polygraphy.tools.args.base import BaseRunnerArgs
from polygraphy.tools.script import Script, make_invocable


# Polygraphy makes the group's title and summary of the docstring's first line.
class PliantRunnerArgs(BaseRunnerArgs):
    """
    pliant Inference: running inference with pliant.

    Depends on:

        - ModelArgs
        - OnnxLoadArgs
    """

    def get_name_opt_impl(self) -> tuple[str, str]:
        return "pliant", "pliant"

    def add_parser_args_impl(self) -> None:
        add = self.group.add_argument
        add("--pliant-device", metavar="DEVICE", help="auto (the default), cpu, cuda, cuda:N or reference")
        add(
            "--pliant-precision",
            choices=["auto", "fp32", "fp16", "bf16"],
            help="fp32 by default, or as --fp16 and --bf16 say",
        )
        add("--pliant-keep-fp32", metavar="PATTERN", nargs="+", help="The nodes that stay in fp32")
        add("--pliant-threads", metavar="N", type=int, help="CPU threads")

    def parse_impl(self, args: argparse.Namespace) -> None:
        """
        Parses command-line arguments and populates the following attributes:

        Attributes:
            options (Dict[str, Any]): Arguments for `pliant.Engine`; None leaves the default.
        """
        as_for_tensorrt = next((name for name in ("fp16", "bf16") if getattr(args, name, None)), None)
        self.options: dict[str, Any] = {
            "device": args.pliant_device,
            "precision": args.pliant_precision or as_for_tensorrt,
            "keep_fp32": args.pliant_keep_fp32,
            "threads": args.pliant_threads,
        }

    def add_to_script_impl(self, script: Script) -> None:
        model, loader = self.arg_groups[ModelArgs], self.arg_groups[OnnxLoadArgs]
        source = model.path
        # Options such as `--onnx-outputs mark all` change the graph, and must do so for every runner.
        if model.model_type != "engine" and loader.must_use_onnx_loader():
            source = loader.add_to_script(script, serialize_model=True)
        script.add_import(imports=["PliantRunner"], frm="pliant.polygraphy")
        script.add_runner(make_invocable("PliantRunner", source, **self.options))


def argument_groups() -> list[BaseRunnerArgs]:
    return [PliantRunnerArgs()]
