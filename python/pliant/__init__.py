"""pliant runs vision models at every size that they accept, on the GPU and the CPU."""

from pliant import _native
from pliant._captioner import Captioner
from pliant._contract import Contract
from pliant._detector import Detection, Detector
from pliant._engine import Engine, RunPlan
from pliant._errors import DeviceError, Error, InputError, InternalError, ShapeError
from pliant._library import Backend, backends, library_path, load_plugin
from pliant._model import Model, Port
from pliant._native import EncodedPicture
from pliant._pictures import list_pictures, read_picture, write_picture
from pliant._segmenter import Mask, Segmenter, draw_masks
from pliant._tensors import Tensor
from pliant._verdict import Problem, Verdict

__version__: str = _native.version

__all__ = [
    "Backend",
    "Captioner",
    "Contract",
    "Detection",
    "Detector",
    "DeviceError",
    "EncodedPicture",
    "Engine",
    "Error",
    "InputError",
    "InternalError",
    "Mask",
    "Model",
    "Port",
    "Problem",
    "RunPlan",
    "Segmenter",
    "ShapeError",
    "Tensor",
    "Verdict",
    "backends",
    "draw_masks",
    "library_path",
    "list_pictures",
    "load_plugin",
    "read_picture",
    "write_picture",
]

# Tracebacks and pickles then use the public names, which stay when the files are rearranged.
for _name in __all__:
    globals()[_name].__module__ = __name__
