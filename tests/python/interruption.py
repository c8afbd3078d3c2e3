"""Cutting a run on a folder short."""

import fcntl
import os
import subprocess
import time
from pathlib import Path

from harness import PROGRAM


def kill_after_first_picture(picture, *words):
    """The run's output is a full pipe, so it waits there once `picture` is in its journal, below the working folder."""
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    deadline = time.monotonic() + 100
    with subprocess.Popen([PROGRAM, *map(str, words)], stdout=writer) as process:
        try:
            while not any(picture.encode() in path.read_bytes() for path in Path().rglob("*.journal")):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.01)
        finally:
            process.kill()
            os.close(reader)
            os.close(writer)
