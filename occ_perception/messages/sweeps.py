"""When each point of a cloud was measured.

Drivers agree on neither the field's name, its unit nor its zero.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from occ_perception.messages.clouds import read_field
from occ_perception.messages.types import Message, header, stamp_of
from occ_perception.support.arrays import Array

_NAMES = ("t", "time", "timestamp", "time_stamp", "offset_time")
_UNITS = (1.0, 1e-3, 1e-6, 1e-9)
_LONGEST = 0.5
"""Seconds. Units are a thousand apart, so only one gives a sweep of up to this length and over a
thousandth of it."""
_NEAR_STAMP = 1.0
_SAMPLES = 1009


class PointTimes(NamedTuple):
    """A point was measured `(value - zero) * unit` seconds after the stamp; `first` and `last` are
    about the extremes."""

    values: Array
    zero: float
    unit: float
    first: float
    last: float


def read_point_times(message: Message) -> PointTimes | None:
    """None for a cloud with no point times, or with times on another clock than its stamp's."""
    if (values := read_field(message, _NAMES)) is None:
        return None
    sample = values.flat[np.linspace(0, values.size - 1, _SAMPLES).astype(int)].astype(float)
    # Drivers leave the time of a missing return at zero.
    sample = sample[np.isfinite(sample) & (sample != 0)]
    if not len(sample) or (low := sample.min()) == (high := sample.max()):
        return None
    unit = next((unit for unit in _UNITS if (high - low) * unit <= _LONGEST), _UNITS[-1])
    for zero in (0.0, stamp_of(message) / 1e9 / unit):
        if max(abs(low - zero), abs(high - zero)) * unit < _NEAR_STAMP:
            return PointTimes(values, zero, unit, (low - zero) * unit, (high - zero) * unit)
    return None


def delayed(message: Message, seconds: float) -> Message:
    """A copy with a later stamp. A cloud's absolute point times move with it."""
    sweep = read_point_times(message) if hasattr(message, "fields") else None
    moved = replace(
        message, header=header(stamp_of(message) + round(seconds * 1e9), message.header.frame_id)
    )
    if sweep is not None and sweep.zero:
        moved.data = message.data.copy()
        values = read_field(moved, _NAMES)
        assert values is not None
        values[values != 0] += np.array(seconds / sweep.unit).astype(values.dtype)
    return moved
