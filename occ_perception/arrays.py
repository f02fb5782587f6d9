"""Array types, and the one set of Numba options."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]

_F = TypeVar("_F", bound=Callable[..., Any])

# Everything in `fastmath` except the promise that no value is NaN or infinite: sensors break it.
_FAST = {"nsz", "arcp", "contract", "afn", "reassoc"}


def compiled(function: _F) -> _F:
    """Compile on first use, and cache the machine code on disk."""
    return cast(_F, numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")(function))


def kernel(function: _F) -> _F:
    """Compile an inner loop: it may neither allocate nor meet a NaN, and keeps no reference counts."""
    return cast(_F, numba.njit(cache=True, fastmath=True, error_model="numpy", _nrt=False, forceinline=True)(function))
