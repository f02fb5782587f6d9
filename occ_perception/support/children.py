"""Child processes that do not outlive this one, even if it is killed."""

import ctypes
import logging
import multiprocessing
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from occ_perception.support.stopping import on_stop, raise_if_stopped

_T = TypeVar("_T")
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def start_child(command: Sequence[str | Path], **options: Any) -> "subprocess.Popen[Any]":
    """Start a program that gets SIGTERM when the calling thread ends. `options` are Popen's."""
    parent = os.getpid()
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, preexec_fn=lambda: _end_with(parent), **options
    )


def run_child(command: Sequence[str | Path], **options: Any) -> tuple[int, str]:
    """Run a program to its end, from any thread.

    Returns its exit status and all that it printed.
    """
    raise_if_stopped()
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    with start_child(command, **piped, **options) as child, on_stop(child.terminate):
        try:
            printed, _ = child.communicate()
        finally:
            child.terminate()
    raise_if_stopped()
    return child.returncode, printed


class Worker:
    """Another Python process, which starts with the first call and serves until it is closed."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(1, context, _begin_worker, (os.getpid(),))
        self._process_id: int | None = None

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Wait for the result. If the process dies, this raises BrokenProcessPool."""
        if self._process_id is None:
            # It inherits the blocked signal, so Ctrl-C in the terminal is left to this process.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                started = self._pool.submit(os.getpid)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            self._process_id = started.result()
        raise_if_stopped()
        return self._pool.submit(function, *arguments).result()

    def close(self) -> None:
        """End the process, whatever it is doing."""
        for child in multiprocessing.active_children():
            if child.pid == self._process_id:
                child.kill()
        with suppress(OSError):
            self._pool.shutdown(cancel_futures=True)


def _begin_worker(parent: int) -> None:
    logging.basicConfig(format="%(message)s")
    _end_with(parent)


def _end_with(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent:  # it has ended already
        os._exit(1)
