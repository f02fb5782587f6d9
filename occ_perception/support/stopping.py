"""How a program ends: Ctrl-C, SIGTERM and a closed terminal all unwind it, and none in a
traceback."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from occ_perception.support.errors import BAD_INPUT, InputError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SIGNAL_STATUS = 128
"""A shell reports a program that a signal ended as this plus the signal's number."""
_SAME_REQUEST_SECONDS = 5.0
"""A terminal and a launcher may each pass on one Ctrl-C. Only a later signal means "at once"."""
_RESULT_BUILDERS = ("numba.core.serialize", "namedtuple_")
"""Compiled code calls these modules to build its results, and crashes if such a call fails."""


class _Request:
    """The first signal that asked this process to stop."""

    number: int | None = None
    time = 0.0


_callbacks: set[Callable[[], None]] = set()


def exit_status(program: Callable[[], None]) -> int:
    """Run a program, turning bad input and refusals of the file system into one line."""
    atexit.register(gc.freeze)  # collecting Numba's objects on the way out takes a second
    try:
        with _stopping_on_signals():
            program()
    except (Exception, KeyboardInterrupt) as error:
        # Native code may wrap an interrupt in another error, as Numba does in a SystemError.
        if _Request.number is not None or isinstance(error, KeyboardInterrupt):
            return _SIGNAL_STATUS + (_Request.number or signal.SIGINT)
        if isinstance(error, InputError):
            message = str(error)
        elif isinstance(error, OSError):
            message = f"{error}; check the path, its permissions and the free space"
        else:
            raise
        with suppress(OSError):
            print("error:", " ".join(message.splitlines()), file=sys.stderr)
        return BAD_INPUT
    finally:
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
    return 0


def request_stop(number: int, frame: FrameType | None) -> None:
    """The signal handler. It raises KeyboardInterrupt once, so that the clean-up is not broken."""
    if _Request.number is None:
        _Request.number = number
        _Request.time = time.monotonic()
        for callback in list(_callbacks):
            callback()
        if not _is_unsafe(frame):
            raise KeyboardInterrupt
        sys.setprofile(_interrupt_when_safe)
    elif time.monotonic() - _Request.time > _SAME_REQUEST_SECONDS:
        os._exit(_SIGNAL_STATUS + number)


def raise_if_stopped() -> None:
    """For other threads, and for code that catches every error and would otherwise go on."""
    if _Request.number is not None:
        raise KeyboardInterrupt


@contextmanager
def on_stop(callback: Callable[[], None]) -> Iterator[None]:
    """Call it if a stop is requested meanwhile, to release a thread that waits for something."""
    _callbacks.add(callback)
    try:
        yield
    finally:
        _callbacks.discard(callback)


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """A signal that the caller ignores, as `nohup` does, stays ignored."""
    _Request.number = None
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    earlier_hook = sys.unraisablehook
    sys.unraisablehook = _recover_interrupt
    for number, handler in earlier.items():
        if handler is not signal.SIG_IGN:
            signal.signal(number, request_stop)
    try:
        yield
    finally:
        if _Request.number is None:  # otherwise the handler stays, for repeats of that signal
            sys.unraisablehook = earlier_hook
            for number, handler in earlier.items():
                signal.signal(number, handler)


def _is_unsafe(frame: FrameType | None) -> bool:
    if frame is not None and frame.f_globals.get("__name__") == __name__:
        return True
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(_RESULT_BUILDERS):
            return True
        frame = frame.f_back
    return False


def _interrupt_when_safe(frame: FrameType, *_: object) -> None:
    """As a profiler, this is called with each function call, until it raises."""
    if not _is_unsafe(frame):
        raise KeyboardInterrupt


def _recover_interrupt(lost: Any) -> None:
    """No exception can leave a native library's callback, so one that lands there is raised
    anew."""
    if lost.exc_type is KeyboardInterrupt:
        sys.setprofile(_interrupt_when_safe)
    else:
        sys.__unraisablehook__(lost)
