"""The C++ libraries in the package: what they find on this machine, and adding to them."""

from dataclasses import dataclass
from pathlib import Path

from pliant import _native
from pliant._arguments import AnyPath, path_bytes
from pliant._errors import InputError

# The package is laid out as an installation of pliant, with bin/ and lib/.
PREFIX = Path(__file__).parent


@dataclass(frozen=True)
class Backend:
    name: str
    usable: bool
    problem: str
    """Why it is not usable, and what would make it so."""
    facts: dict[str, str]


def backends() -> dict[str, Backend]:
    """What `pliant doctor` finds of "reference", "cpu" and "cuda"."""
    return {fields[0]: Backend(*fields) for fields in _native.backends()}


def load_plugin(path: AnyPath) -> None:
    """Opens a shared library of operators, for every model of this process."""
    _native.load_plugin(path_bytes(path, "a plugin"))


def library_path(name: str) -> Path:
    """The package's libpliant_NAME.so, such as "onnxruntime" for that runtime's provider."""
    path = PREFIX / "lib" / f"libpliant_{name}.so"
    if not path.exists():
        raise InputError(f"this pliant was built without {path.name}")
    return path
