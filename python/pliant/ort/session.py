"""InferenceSession."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pliant import Engine, InputError, Model, Port
from pliant.ort import devices
from pliant.ort.binding import IOBinding, OrtValue
from pliant.ort.element_types import onnx_name
from pliant.ort.options import RunOptions, SessionOptions


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as the file declares it."""

    name: str
    type: str
    shape: list[int | str | None]

    @classmethod
    def of(cls, port: Port) -> "NodeArg":
        return cls(port.name, onnx_name(port.dtype), list(port.shape or ()))


@dataclass(frozen=True)
class ModelMetadata:
    graph_name: str
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Runs an ONNX file, its bytes, or a pliant engine. `run` may be called from several threads at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: devices.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        # An absolute path cannot be taken for a Hugging Face id, so a missing file starts no download.
        self._model = Model(
            Path(path_or_bytes).absolute() if isinstance(path_or_bytes, (str, os.PathLike)) else path_or_bytes
        )
        self._options = sess_options or SessionOptions()
        self._output_names = [port.name for port in self._model.outputs()]
        if self._options.enable_profiling:
            warnings.warn("enable_profiling writes no file here; `pliant bench --trace` does", stacklevel=2)
        if self._options.optimized_model_filepath:
            warnings.warn("optimized_model_filepath writes no file here; `pliant export` does", stacklevel=2)
        self.set_providers(providers, provider_options)

    def set_providers(
        self, providers: devices.Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        choice = devices.choose(providers, provider_options)
        self.engine = Engine(self._model, **{"threads": self._options.intra_op_num_threads, **choice.engine_options})
        self._choice = choice

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        chosen = {self._choice.provider: dict(self._choice.options)}
        return chosen if devices.CPU in chosen else chosen | {devices.CPU: {}}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg.of(port) for port in self._model.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg.of(port) for port in self._model.outputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: a weight is a constant, even where the file lists it among the inputs."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._model.graphs[0], dict(self._model.metadata))

    def disable_fallback(self) -> None:
        """A session never moves to another provider after a failure, so there is nothing to switch off."""

    def enable_fallback(self) -> None:
        """Has no effect, for the same reason."""

    def end_profiling(self) -> str:
        """An empty name, as ONNX Runtime gives when it has written no profile."""
        return ""

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The named outputs as NumPy arrays; with no names, all of them in the graph's order."""
        return [value.numpy() for value in self.run_with_ort_values(output_names, input_feed, run_options)]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        names = output_names or self._output_names
        self._check_call(names, run_options)
        feed = {
            name: given.tensor if isinstance(given, OrtValue) else given
            for name, given in input_dict_ort_values.items()
        }
        results = self.engine.run(feed)
        return [OrtValue(results[name]) for name in names]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding.outputs:
            raise InputError("no output is bound: call bind_output first")
        self._check_call(list(iobinding.outputs), run_options)
        iobinding.run_on(self.engine)

    def _check_call(self, names: Sequence[str], options: RunOptions | None) -> None:
        if isinstance(names, str):
            raise InputError(f"output_names must be a list, such as [{names!r}]")
        for name in names:
            if name not in self._output_names:
                raise InputError(f"the model has no output {name!r}; it has {self._output_names}")
        if options is not None and options.terminate:
            raise InputError("the run was not started, as its RunOptions.terminate is set")
