"""Masks from boxes and clicks, with Segment Anything."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pliant import _native
from pliant._arguments import engine_options, fraction, integer
from pliant._errors import InputError
from pliant._model import Model, ModelSource
from pliant._native import EncodedPicture
from pliant._pictures import PictureSource, read_picture


@dataclass(frozen=True)
class Mask:
    """An object's pixels, kept as runs. `np.asarray(mask)` gives them as booleans, height x width."""

    score: float
    """The model's own estimate of the mask's IoU with the true one."""
    area: int
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, where x2 and y2 lie one past the last pixel."""
    width: int
    height: int
    counts: str = field(repr=False)
    logits: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_rle(cls, rle: Mapping[str, Any]) -> "Mask":
        """From COCO's compressed form. Its score is 0."""
        try:
            (height, width), counts = rle["size"], rle["counts"]
            counts = counts if isinstance(counts, str) else counts.decode()
        except (TypeError, LookupError, ValueError, AttributeError):
            raise InputError(
                'a mask must be {"size": [height, width], "counts": text}, as COCO compresses it'
            ) from None
        return cls(*_native.mask_from_counts(integer(width, "a width"), integer(height, "a height"), counts))

    @property
    def rle(self) -> dict[str, Any]:
        """COCO's compressed form, as pycocotools takes it."""
        return {"size": [self.height, self.width], "counts": self.counts}

    def pixels(self) -> NDArray[np.bool_]:
        return _native.mask_pixels(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.pixels(), dtype)


class Segmenter:
    """Finds objects' masks. It may be used from several threads.

    `model` is a checkpoint of SAM, SlimSAM or EfficientViT-SAM, an engine file, or a folder or zip with two ONNX
    files. With `decoder`, it is the encoder alone. The other options are `Engine`'s.
    """

    def __init__(
        self,
        model: ModelSource = _native.default_segmenter,
        device: str = "auto",
        precision: str = "auto",
        *,
        decoder: ModelSource | None = None,
        threads: int = 0,
        keep_fp32: Iterable[str] = (),
        allow_non_finite: bool = False,
    ) -> None:
        options = engine_options(device, precision, threads, keep_fp32, allow_non_finite)
        self.model = Model.of(model)
        own_decoder = None if decoder is None else Model.of(decoder)._native
        self._native = _native.make_segmenter(self.model._native, own_decoder, options)

    def encode(self, picture: PictureSource) -> EncodedPicture:
        """The slow part. Its result stands for the picture in any number of calls."""
        return self._native.encode(read_picture(picture))

    def segment(
        self,
        picture: PictureSource | EncodedPicture,
        boxes: Any = None,
        points: Any = None,
        *,
        previous: Mask | Iterable[Mask] = (),
        keep_logits: bool = False,
    ) -> list[Mask]:
        """A mask for each object, in order. Coordinates are in pixels, as lists or arrays.

        `boxes`: [[x1, y1, x2, y2], ...], one for each object.
        `points`: [[x, y], ...] on one object, or a list of such lists for several. [x, y, 0] marks the background.
        `previous`: an earlier mask of each object, to improve on. It serves best if it was made with `keep_logits`.
        """
        masks = _masks(previous)
        if boxes is None and points is None and not masks:
            raise InputError("say what to segment, with boxes or points, or call everything()")
        source = picture if isinstance(picture, EncodedPicture) else read_picture(picture)
        found = self._native.segment(source, _text(boxes, "boxes"), _text(points, "points"), masks, bool(keep_logits))
        return [Mask(*fields) for fields in found]

    def everything(
        self,
        picture: PictureSource | EncodedPicture,
        *,
        grid: int = 32,
        min_score: float = 0.88,
        min_stability: float = 0.95,
        max_overlap: float = 0.7,
        min_area: int = 1,
    ) -> list[Mask]:
        """Clicks on a grid, and returns the confident and stable masks without repeats, the best first."""
        settings = (
            integer(grid, "grid", 1),
            fraction(min_score, "min_score", -1),
            fraction(min_stability, "min_stability"),
            fraction(max_overlap, "max_overlap"),
            integer(min_area, "min_area"),
        )
        encoded = picture if isinstance(picture, EncodedPicture) else self.encode(picture)
        return [Mask(*fields) for fields in self._native.everything(encoded, *settings)]


def draw_masks(picture: PictureSource, masks: Mask | Iterable[Mask]) -> NDArray[np.uint8]:
    """A copy of the picture with each mask tinted and outlined in a colour of its own."""
    return _native.draw_masks(read_picture(picture), _masks(masks))


def check_prompts(boxes: Any, points: Any) -> None:
    """Raises for prompts that no picture could make right."""
    _native.check_prompts(_text(boxes, "boxes"), _text(points, "points"))


def _masks(masks: Mask | Iterable[Mask]) -> list[Mask]:
    listed = [masks] if isinstance(masks, Mask) else list(masks)
    for mask in listed:
        if not isinstance(mask, Mask):
            raise InputError(f"a mask must be a pliant.Mask, not {type(mask).__name__}; see Mask.from_rle")
    return listed


def _text(prompts: Any, what: str) -> str:
    """As they are typed for the command, so that one reader gives them one meaning."""
    if prompts is None or isinstance(prompts, str):
        return prompts or ""
    try:
        return json.dumps(prompts, default=lambda array: array.tolist(), allow_nan=False)
    except (AttributeError, ValueError):
        raise InputError(f"the {what} must be lists or arrays of finite numbers, not {prompts!r}") from None
