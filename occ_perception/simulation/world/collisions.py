"""Whether moving footprints ever touch.

A path is a table of legs of constant velocity. Each row holds start time, end time, x and y as
carried back to time 0, the velocity in x and y, yaw, half length and half width.
"""

import math

import numpy as np

from occ_perception.geometry.columns import YAW, X, Y
from occ_perception.simulation.rig import Rig
from occ_perception.simulation.world.scene import Actor
from occ_perception.support.arrays import Array

_RIG_HALF_SIZE = (2.2, 0.9)
_GAP = 0.1
_TURN_PER_LEG = 0.03


def actor_path(actor: Actor) -> Array:
    """The legs before, during and after its move, for all time."""
    start, end = actor.moves if any(actor.velocity) else (0.0, math.inf)
    outline = (actor.yaw, actor.extent[0] / 2, actor.extent[1] / 2)
    spans = [(a, b) for a, b in ((0.0, start), (start, end), (end, math.inf)) if a < b]
    return np.array(
        [_leg(a, b, actor.position_at(a), actor.velocity_at(a), outline) for a, b in spans]
    )


def rig_path(rig: Rig, duration: float) -> Array:
    """The rig's line or circle, as chords."""
    times = np.linspace(
        0, max(duration, 1e-3), 2 + int(abs(rig.yaw_rate) * duration / _TURN_PER_LEG)
    )
    places = [rig.odom_from_base(time)[:2, 3] for time in times]
    return np.array(
        [
            _leg(
                a, b, here, (there - here) / (b - a), (rig.yaw_rate * (a + b) / 2, *_RIG_HALF_SIZE)
            )
            for a, b, here, there in zip(times, times[1:], places, places[1:], strict=False)
        ]
    )


def touches(path: Array, others: Array) -> bool:
    """Whether a leg of one table ever comes within a small gap of a leg of the other."""
    a = path[:, None]
    b = others[None]
    first = np.maximum(a[..., X], b[..., X])
    last = np.minimum(a[..., Y], b[..., Y])
    apart = a[..., 2:6] - b[..., 2:6]
    # Rectangles touch while they overlap along all four of their axes, and each axis allows one
    # span of time.
    for axis in (a[..., YAW], a[..., YAW] + np.pi / 2, b[..., YAW], b[..., YAW] + np.pi / 2):
        reach = _GAP + sum(
            leg[..., 7] * np.abs(np.cos(leg[..., 6] - axis))
            + leg[..., 8] * np.abs(np.sin(leg[..., 6] - axis))
            for leg in (a, b)
        )
        offset, drift = (
            apart[..., i] * np.cos(axis) + apart[..., i + 1] * np.sin(axis) for i in (0, 2)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            times = (np.stack([-reach, reach]) - offset) / np.where(
                np.abs(drift) < 1e-9, 0.0, drift
            )
        first = np.maximum(first, times.min(axis=0))
        last = np.minimum(last, times.max(axis=0))
    return bool((first < last).any())


def _leg(
    start: float,
    end: float,
    place: Array | tuple[float, ...],
    velocity: Array | tuple[float, ...],
    outline: tuple[float, ...],
) -> tuple[float, ...]:
    return (
        start,
        end,
        place[0] - velocity[0] * start,
        place[1] - velocity[1] * start,
        *velocity,
        *outline,
    )
