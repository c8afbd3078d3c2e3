"""Callables for Ray Data's `map_batches`. Each actor opens the model once, on the GPU or the cores that Ray gave it.

    pictures = ray.data.read_binary_files(pliant.list_pictures("photos"), include_paths=True)
    captions = pictures.map_batches(pliant.ray.Caption, batch_size=16, num_gpus=1, compute=ActorPoolStrategy(size=8))

`Segment`, `Detect` and `Caption` take each row's picture from the first of the columns "image", "bytes" and "path" that
it has. They drop "image" and "bytes", keep the rest, and add their answer and "error". A picture that cannot be read,
or whose prompts do not fit it, gets a null answer and the reason in "error", and the job goes on.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import ray

from pliant import Captioner, Detector, Engine, InputError, Mask, Segmenter, ShapeError, _native, read_picture
from pliant._model import ModelSource
from pliant._segmenter import check_prompts

__all__ = ["Caption", "Detect", "Run", "Segment"]

Batch: TypeAlias = Mapping[str, Any]

_PIXEL_COLUMNS = ("image", "bytes")
# Written out, so that every Parquet file has the same types, even one that holds no object or no error.
_BOX = pa.list_(pa.float32())
_RLE = pa.struct([("size", pa.list_(pa.int32())), ("counts", pa.string())])
_MASKS = pa.list_(pa.struct([("score", pa.float32()), ("area", pa.int64()), ("box", _BOX), ("rle", _RLE)]))
_OBJECTS = pa.list_(
    pa.struct([("label", pa.string()), ("class_id", pa.int32()), ("score", pa.float32()), ("box", _BOX)])
)


class Run:
    """Runs an engine on the columns that have its inputs' names, and puts its outputs in their place."""

    def __init__(self, model: ModelSource, **options: Any) -> None:
        self._engine = Engine(model, **_placed(options))
        self._names = [port.name for port in self._engine.inputs]

    def __call__(self, batch: Batch) -> dict[str, Any]:
        outputs = self._engine.run({name: batch[name] for name in self._names if name in batch})
        rows = len(next(iter(batch.values())))
        for name, output in outputs.items():
            if output.shape[:1] != (rows,):
                raise InputError(f"the output '{name}' is {output.shape}, which is not one row for each of {rows}")
        kept = {name: column for name, column in batch.items() if name not in self._names}
        return kept | {name: np.asarray(output) for name, output in outputs.items()}


class Segment:
    """Adds "masks": those of the row's own "boxes" and "points", else of those given here, else of everything.

    `everything` holds the options of `Segmenter.everything`. The others are `Segmenter`'s.
    """

    def __init__(
        self,
        model: ModelSource = _native.default_segmenter,
        *,
        boxes: Any = None,
        points: Any = None,
        everything: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        check_prompts(boxes, points)
        self._segmenter = Segmenter(model, **_placed(options))
        self._prompts = {"boxes": boxes, "points": points}
        self._everything = dict(everything or {})

    def __call__(self, batch: Batch) -> pa.Table:
        def answer(picture: Any, row: int) -> list[dict[str, Any]]:
            prompts = {name: batch[name][row] for name in self._prompts if name in batch}
            if all(prompt is None for prompt in prompts.values()):
                prompts = self._prompts
            if all(prompt is None for prompt in prompts.values()):
                return _described(self._segmenter.everything(picture, **self._everything))
            with _blamed_on_the_row():
                return _described(self._segmenter.segment(picture, **prompts))

        return _table(batch, "masks", _MASKS, *_for_each_picture(batch, answer))


class Detect:
    """Adds "objects". The options are those of `Detector` and of its `detect`."""

    def __init__(self, model: ModelSource = _native.default_detector, **options: Any) -> None:
        self._settings = _taken(options, "threshold", "iou", "max_objects", "size")
        self._detector = Detector(model, **_placed(options))

    def __call__(self, batch: Batch) -> pa.Table:
        def answer(picture: Any, _row: int) -> list[dict[str, Any]]:
            return [asdict(found) for found in self._detector.detect(picture, **self._settings)]

        return _table(batch, "objects", _OBJECTS, *_for_each_picture(batch, answer))


class Caption:
    """Adds "caption", running each batch as one. The options are those of `Captioner` and of its `caption`."""

    def __init__(self, model: ModelSource = _native.default_captioner, **options: Any) -> None:
        self._settings = _taken(options, "prompt", "beams", "min_tokens", "max_tokens")
        self._captioner = Captioner(model, **_placed(options))

    def __call__(self, batch: Batch) -> pa.Table:
        pictures, errors = _for_each_picture(batch, lambda picture, _row: picture)
        readable = [picture for picture in pictures if picture is not None]
        captions = iter(self._captioner.caption_batch(readable, **self._settings))
        answers = [None if picture is None else next(captions) for picture in pictures]
        return _table(batch, "caption", pa.string(), answers, errors)


def _placed(options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the device and the threads that Ray reserved for this actor as defaults."""
    if not ray.is_initialized() or ray.get_runtime_context().get_actor_id() is None:
        return options
    reserved = ray.get_runtime_context().get_assigned_resources()
    # Ray shows an actor only its own GPU, which is therefore number 0.
    device = "cuda" if reserved.get("GPU") else "cpu"
    return {"device": device, "threads": max(1, math.floor(reserved.get("CPU", 1))), **options}


def _taken(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


class _RowError(Exception):
    """Any other InputError comes from a wrong setting, and stops the job."""


@contextmanager
def _blamed_on_the_row() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise _RowError(str(error)) from error


def _described(masks: list[Mask]) -> list[dict[str, Any]]:
    return [{"score": mask.score, "area": mask.area, "box": mask.box, "rle": mask.rle} for mask in masks]


def _for_each_picture(batch: Batch, answer: Callable[[Any, int], Any]) -> tuple[list[Any], list[str | None]]:
    """Each row's answer and error, one of which is None."""
    if not isinstance(batch, Mapping):
        raise InputError(f'pliant.ray needs batch_format="numpy", but the batch is a {type(batch).__name__}')
    column = next((name for name in (*_PIXEL_COLUMNS, "path") if name in batch), None)
    if column is None:
        raise InputError(f"pictures must be in a column 'image', 'bytes' or 'path', but the columns are {list(batch)}")
    answers: list[Any] = [None] * len(batch[column])
    errors: list[str | None] = [None] * len(answers)
    for row, source in enumerate(batch[column]):
        try:
            with _blamed_on_the_row():
                picture = read_picture(source)
            answers[row] = answer(picture, row)
        except (_RowError, ShapeError) as error:
            errors[row] = str(error)
    return answers, errors


def _table(batch: Batch, name: str, kind: pa.DataType, answers: list[Any], errors: list[str | None]) -> pa.Table:
    kept = {key: _arrow(column) for key, column in batch.items() if key not in _PIXEL_COLUMNS}
    # An earlier step's reason came first.
    errors = [earlier or error for earlier, error in zip(batch.get("error", errors), errors, strict=True)]
    return pa.table(kept | {name: pa.array(answers, kind), "error": pa.array(errors, pa.string())})


def _arrow(column: Any) -> pa.Array:
    """Arrow takes NumPy's arrays only if they have one axis."""

    def nested(value: Any) -> Any:
        if isinstance(value, np.ndarray) and (value.ndim > 1 or value.dtype == object):
            return [nested(item) for item in value]
        return value

    return pa.array(nested(column))
