"""Watching the processes that a test starts."""

import os
import time
from contextlib import suppress
from pathlib import Path


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def running_in(session):
    """The command lines of that session's processes."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(folder.name)) == session and (
                words := (folder / "cmdline").read_bytes()
            ):
                found.append(words.decode())
    return found
