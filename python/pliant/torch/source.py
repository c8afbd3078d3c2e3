"""Telling the user's code from PyTorch's and pliant's in a call stack."""

from pathlib import Path
from types import FrameType

import torch

_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (torch.__file__, __file__))


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_LIBRARIES)
