"""Child processes that never outlast their deadline."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self

BENCH = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))


class StageError(Exception):
    """One part of a benchmark failed or ran out of time. The other parts go on."""


def seconds_until(deadline: float) -> float:
    return max(0.0, deadline - time.monotonic())


def python_script(name: str, *arguments: object) -> list[object]:
    return [sys.executable, BENCH / name, *arguments]


class Child:
    """A program whose messages are kept for when it fails. Closing it ends its own children too."""

    def __init__(self, name: str, command: Sequence[object], environment: dict[str, str] | None = None) -> None:
        self.name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts until close)
        try:
            self._process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env={**os.environ, **(environment or {})},
                process_group=0,
            )
        except OSError as error:
            raise StageError(f"cannot start {command[0]}: {error.strerror}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._log.close()

    def finish(self, deadline: float) -> None:
        """Waits for the program to end well."""
        try:
            self._process.communicate(timeout=seconds_until(deadline))
        except subprocess.TimeoutExpired:
            raise self._failure("ran out of time") from None
        if self._process.returncode != 0:
            raise self._failure(f"ended with status {self._process.returncode}")

    def ask(self, *request: object, deadline: float) -> dict[str, Any]:
        """Sends a worker one request, if any is given, and reads its next reply. bench/README.md has the protocol."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None and replies is not None
        if request:
            with contextlib.suppress(BrokenPipeError):  # The missing reply reports it.
                os.write(requests.fileno(), os.fsencode("\t".join(map(str, request)) + "\n"))
        if not select.select([replies], [], [], seconds_until(deadline))[0]:
            raise self._failure("ran out of time")
        line = replies.readline()
        if not line:
            raise self._failure("stopped")
        reply: dict[str, Any] = json.loads(line)
        return reply

    def peak_bytes(self) -> int:
        return self._memory("VmHWM:")

    def resident_bytes(self) -> int:
        return self._memory("VmRSS:")

    def _memory(self, field: str) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        if field not in status:
            raise self._failure("had ended before its memory was read")
        return 1024 * int(status.split(field)[1].split()[0])

    def _failure(self, what: str) -> StageError:
        self._log.seek(0)
        last_lines = self._log.read().decode(errors="replace").strip().splitlines()[-4:]
        self.close()
        return StageError("\n    ".join([f"{self.name} {what}", *(line[:300] for line in last_lines)]))
