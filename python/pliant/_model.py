"""Loading and saving models."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

from pliant import _native
from pliant._arguments import AnyPath, path_bytes
from pliant._errors import InputError

_METADATA = "metadata/"


@runtime_checkable
class OnnxProto(Protocol):
    def SerializeToString(self) -> bytes: ...


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    dtype: str
    """NumPy's spelling, such as "float32", or "bfloat16"."""
    shape: tuple[int | str | None, ...] | None
    """A size for each fixed axis, and a name, a formula or None for each free one. None if even the rank is unknown."""


class Model:
    """One or more named graphs that share weights.

    `source` is an ONNX file, an engine file, a checkpoint or its folder, or a Hugging Face id; or the bytes of an ONNX
    or engine file; or an onnx.ModelProto. `config` is a detector's: darknet's .cfg, or mmdetection's .py or .json.
    """

    def __init__(self, source: "ModelSource", config: AnyPath | None = None) -> None:
        if isinstance(source, OnnxProto):
            source = source.SerializeToString()
        if not isinstance(source, Model | bytes | bytearray | memoryview):
            config_path = b"" if config is None else path_bytes(config, "a config")
            self._native: _native.Model = _native.load_model(path_bytes(source, "a model"), config_path)
        elif config is not None:
            raise InputError("a config goes with the path of a detector's weights, not with a model in memory")
        else:
            self._native = source._native if isinstance(source, Model) else _native.model_from_buffer(source)

    @classmethod
    def of(cls, source: "ModelSource") -> "Model":
        """`source` itself if it is a Model already."""
        return source if isinstance(source, Model) else cls(source)

    @property
    def graphs(self) -> list[str]:
        return self._native.graphs()

    @property
    def assets(self) -> dict[str, bytes]:
        """What a task needs besides the graphs, such as a checkpoint's preprocessing."""
        return self._native.assets()

    @property
    def metadata(self) -> dict[str, str]:
        """An ONNX file's metadata_props."""
        found = {name: value for name, value in self.assets.items() if name.startswith(_METADATA)}
        return {name.removeprefix(_METADATA): value.decode(errors="replace") for name, value in found.items()}

    def inputs(self, graph: str | None = None) -> list[Port]:
        """As the model declares them. `Contract.inputs` has what it really accepts."""
        return [Port(*fields) for fields in self._native.inputs(graph or "")]

    def outputs(self, graph: str | None = None) -> list[Port]:
        return [Port(*fields) for fields in self._native.outputs(graph or "")]

    def save(self, path: AnyPath) -> None:
        """Writes an engine file, which opens on any machine. A failure leaves the old file whole."""
        self._native.save(path_bytes(path, "an engine file"))

    def to_bytes(self) -> bytes:
        """What `save` would write."""
        return self._native.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<pliant.Model {self._native.source()!r}>"


ModelSource: TypeAlias = Model | AnyPath | bytes | bytearray | memoryview | OnnxProto
