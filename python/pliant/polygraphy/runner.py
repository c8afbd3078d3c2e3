import os
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from polygraphy import util
from polygraphy.backend.base import BaseRunner
from polygraphy.common import TensorMetadata
from polygraphy.logger import G_LOGGER

from pliant import Engine, Error, Model

Source = str | os.PathLike[str] | bytes | Model


class PliantRunner(BaseRunner):
    """Runs a model, or what a Polygraphy loader gives. `options` are those of `pliant.Engine`.

    The precision is fp32 on every device unless it is given, since Polygraphy's tolerances expect that.
    """

    def __init__(self, model: Source | Callable[[], Source], name: str | None = None, **options: Any) -> None:
        super().__init__(name=name, prefix="pliant-runner")
        self._source = model
        self._options = {"precision": "fp32", **options}

    def activate_impl(self) -> None:
        source, _ = util.invoke_if_callable(self._source)
        try:
            self.engine = Engine(source, **self._options)
        except Error as error:
            G_LOGGER.critical(str(error))

    def get_input_metadata_impl(self) -> TensorMetadata:
        metadata = TensorMetadata()
        least = self._least_shapes()
        for port in self.engine.inputs:
            metadata.add(port.name, np.dtype(port.dtype), port.shape, min_shape=least.get(port.name))
        return metadata

    def _least_shapes(self) -> dict[str, tuple[int, ...]]:
        """For data that Polygraphy makes up. Its own choice, 1 on each free axis, is often refused."""
        ones = {
            port.name: [size if isinstance(size, int) else 1 for size in port.shape or ()]
            for port in self.engine.inputs
        }
        try:
            return self.engine.contract.nearest(ones)
        except Error:  # the shapes depend on values, or none is near: the run will say so
            return {}

    def infer_impl(self, feed_dict: Mapping[str, Any]) -> "OrderedDict[str, Any]":
        arrays = {name: util.array.to_numpy(tensor) for name, tensor in feed_dict.items()}
        start = time.perf_counter()
        try:
            outputs = self.engine.run(arrays)
        except Error as error:
            G_LOGGER.critical(str(error))
        self.inference_time = time.perf_counter() - start
        if any(map(util.array.is_torch, feed_dict.values())):
            return OrderedDict((name, util.array.to_torch(array)) for name, array in outputs.items())
        return OrderedDict(outputs)

    def deactivate_impl(self) -> None:
        del self.engine
