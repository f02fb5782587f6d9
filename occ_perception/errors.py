"""The one error that users are meant to see."""

import atexit
import gc
import sys
from collections.abc import Callable

BAD_INPUT = 2
"""The exit status for a fault that starting again would not cure."""


class InputError(Exception):
    """Bad input. The message is one line that names the cause and the fix."""


def exit_status(program: Callable[[], None]) -> int:
    """Run a program, turning bad input and refusals of the file system into one line."""
    atexit.register(gc.freeze)  # collecting Numba's objects on the way out takes a second
    try:
        program()
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{error}; check the path, its permissions and the free space"
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    return BAD_INPUT
