"""Captions, with BLIP."""

import os
from collections.abc import Iterable

from pliant import _native
from pliant._arguments import engine_options, integer
from pliant._errors import InputError
from pliant._model import Model, ModelSource
from pliant._pictures import PictureSource, read_picture


class Captioner:
    """Describes pictures. Calls from several threads take turns. The options are `Engine`'s."""

    def __init__(
        self,
        model: ModelSource = _native.default_captioner,
        device: str = "auto",
        precision: str = "auto",
        *,
        threads: int = 0,
        keep_fp32: Iterable[str] = (),
        allow_non_finite: bool = False,
    ) -> None:
        options = engine_options(device, precision, threads, keep_fp32, allow_non_finite)
        self.model = Model.of(model)
        self._native = _native.make_captioner(self.model._native, options)

    def caption(
        self, picture: PictureSource, prompt: str = "", *, beams: int = 1, min_tokens: int = 0, max_tokens: int = 20
    ) -> str:
        """`prompt` is the caption's first words. The limits count the tokens after it."""
        return self.caption_batch([picture], prompt, beams=beams, min_tokens=min_tokens, max_tokens=max_tokens)[0]

    def caption_batch(
        self,
        pictures: Iterable[PictureSource],
        prompt: str = "",
        *,
        beams: int = 1,
        min_tokens: int = 0,
        max_tokens: int = 20,
    ) -> list[str]:
        """A caption for each picture, of any size. They run as one batch, which is quicker and takes more memory."""
        if isinstance(pictures, str | bytes | os.PathLike):
            raise InputError("caption_batch takes a list of pictures; for one, call caption")
        if not isinstance(prompt, str):
            raise InputError(f"a prompt must be text, not {type(prompt).__name__}")
        limits = integer(beams, "beams"), integer(min_tokens, "min_tokens"), integer(max_tokens, "max_tokens")
        return self._native.caption([read_picture(picture) for picture in pictures], prompt, *limits)
