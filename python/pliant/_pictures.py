"""Pictures, from whatever users hold them in."""

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pliant import _native
from pliant._arguments import AnyPath, path_bytes
from pliant._errors import InputError

# A path, a file's bytes, a Pillow image, or an array of uint8. Pillow's class cannot be named without importing it.
PictureSource: TypeAlias = Any


def read_picture(picture: PictureSource) -> NDArray[np.uint8]:
    """Red, green and blue as height x width x 3.

    A path or a file's bytes may be JPEG, PNG, WebP or BMP, and is turned upright as its EXIF data says. A Pillow image
    or an array of uint8 may be grey, RGB or RGBA. Transparency is dropped.
    """
    if isinstance(picture, str | os.PathLike):
        return _native.load_picture(path_bytes(picture, "a picture"))
    if isinstance(picture, bytes | bytearray | memoryview):
        return _native.decode_picture(bytes(picture))
    if hasattr(picture, "getbands"):
        return _from_pillow(picture)
    if not hasattr(picture, "__array__"):
        raise InputError(
            f"a picture is a path, a file's bytes, a Pillow image or an array, not {type(picture).__name__}"
        )
    return _from_array(np.asarray(picture))


def write_picture(path: AnyPath, picture: PictureSource) -> None:
    """Writes PNG or JPEG, as the name's ending says."""
    _native.save_picture(path_bytes(path, "a picture's file"), read_picture(picture))


def list_pictures(folder: AnyPath) -> list[str]:
    """The pictures in a folder and below it that the `pliant` command would take, by name."""
    path = path_bytes(folder, "a folder")
    if not os.path.exists(path):  # noqa: PTH110 - Path takes no bytes
        raise InputError(f"there is no folder {os.fspath(folder)}")
    return [os.fsdecode(found) for found in _native.list_pictures(path)]


def _from_pillow(image: Any) -> NDArray[np.uint8]:
    if image.mode.startswith("I;16"):  # which Pillow would clip to 255, not scale
        return _from_array((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGB"))


def _from_array(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    if pixels.dtype != np.uint8:
        raise InputError(f"a picture's pixels must be uint8, from 0 to 255, not {pixels.dtype}")
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        hint = ": its channels seem to come first" if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) else ""
        raise InputError(f"a picture must be height x width x 1, 3 or 4 channels, not {pixels.shape}{hint}")
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels[:, :, :3])
