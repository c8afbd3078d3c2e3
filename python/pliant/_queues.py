"""Runs whose outputs stay on the device, on a stream of the caller's."""

import threading
from contextlib import suppress
from typing import Any

from pliant import _native
from pliant._errors import Error

# A queue keeps the tensors of its unfinished runs alive, so it may not get further ahead than this.
_MOST_RUNS_AHEAD = 32


class Queue:
    """Working memory for one stream, used by one thread at a time."""

    def __init__(self, native: _native.Queue, stream: Any) -> None:
        self._native = native
        self._stream = stream  # a stream object must outlive the work on it
        self._runs_ahead = 0
        self.lock = threading.RLock()

    def run(self, inputs: dict[str, Any], outputs: dict[str, Any], wait: bool) -> dict[str, Any]:
        """Returns the outputs that were not written in place. The caller holds the lock."""
        self._runs_ahead += 1
        try:
            results = self._native.enqueue(inputs, outputs)
        except BaseException:
            if self._runs_ahead == 1:  # otherwise waiting would swallow the fault of an earlier run
                with suppress(Error):
                    self.finish()
            raise
        if wait or self._runs_ahead >= _MOST_RUNS_AHEAD:
            self.finish()
        return results

    def finish(self) -> None:
        """Waits for the runs so far, and raises if one of them failed."""
        with self.lock:
            if self._runs_ahead:
                self._runs_ahead = 0
                self._native.synchronize()


class Queues:
    """For each stream, as many queues as there have been calls at once."""

    def __init__(self, engine: _native.Engine, shapes_give_sizes: bool) -> None:
        self._engine, self._shapes_give_sizes = engine, shapes_give_sizes
        self._by_stream: dict[int, list[Queue]] = {}

    def take(self, handle: int, stream: Any) -> Queue:
        """A queue whose lock the caller then holds."""
        queues = self._by_stream.setdefault(handle, [])
        for queue in queues:
            if queue.lock.acquire(blocking=False):
                return queue
        queue = Queue(_native.Queue(self._engine, handle, self._shapes_give_sizes), stream)
        queue.lock.acquire()
        queues.append(queue)
        return queue

    def finish(self) -> None:
        for queues in list(self._by_stream.values()):
            for queue in queues:
                queue.finish()
