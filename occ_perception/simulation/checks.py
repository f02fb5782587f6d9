"""Checks on the numbers that describe a simulation."""

import math
from numbers import Integral, Real
from typing import Any

from occ_perception.support.errors import InputError


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, whole: bool = False
) -> None:
    """Refuse all but a finite number from `low` to `high`."""
    if (
        isinstance(value, Integral if whole else Real)
        and math.isfinite(value)
        and low <= float(value) <= high
    ):
        return
    if high < math.inf:
        limits = f" from {low:g} to {high:g}"
    else:
        limits = f" of {low:g} or more" if low > -math.inf else ""
    raise InputError(f"{name} is {value!r}; use a {'whole' if whole else 'finite'} number{limits}")


def check_numbers(
    name: str, values: Any, count: int, low: float = -math.inf, high: float = math.inf
) -> None:
    """Refuse all but so many such numbers."""
    if not hasattr(values, "__len__") or len(values) != count:
        raise InputError(f"{name} is {values!r}; give {count} numbers")
    for value in values:
        check_number(f"a value of {name}", value, low, high)
