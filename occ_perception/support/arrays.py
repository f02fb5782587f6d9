"""The type of NumPy's arrays, and small helpers for them."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
