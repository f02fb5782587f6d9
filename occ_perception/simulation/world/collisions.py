"""Whether moving footprints ever touch.

A path is a table of legs of constant velocity. Each row holds start time, end time, x and y as
carried back to time 0, the velocity in x and y, yaw, half length and half width.
"""

import math
from itertools import pairwise

import numpy as np

from occ_perception.simulation.rig import Rig
from occ_perception.simulation.world.scene import Actor
from occ_perception.support.arrays import Array

_START, _END, _MOTION, _YAW = 0, 1, slice(2, 6), 6
"""A leg: its times, its place at time 0 and velocity, its yaw, and its half length and width."""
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
    leg_count = 1 + int(abs(rig.yaw_rate) * duration / _TURN_PER_LEG)
    times = np.linspace(0, max(duration, 1e-3), leg_count + 1)
    places = [rig.odom_from_base(time)[:2, 3] for time in times]
    legs = []
    for (start, end), (here, there) in zip(pairwise(times), pairwise(places), strict=True):
        velocity = (there - here) / (end - start)
        footprint = (rig.yaw_rate * (start + end) / 2, *_RIG_HALF_SIZE)
        legs.append(_leg(start, end, here, velocity, footprint))
    return np.array(legs)


def touches(path: Array, others: Array) -> bool:
    """Whether a leg of one table ever comes within a small gap of a leg of the other."""
    a = path[:, None]
    b = others[None]
    first = np.maximum(a[..., _START], b[..., _START])
    last = np.minimum(a[..., _END], b[..., _END])
    apart = a[..., _MOTION] - b[..., _MOTION]
    # Rectangles touch while they overlap along all four of their axes, and each axis allows one
    # span of time.
    for axis in (a[..., _YAW], a[..., _YAW] + np.pi / 2, b[..., _YAW], b[..., _YAW] + np.pi / 2):
        reach = _GAP + (_half_extent(a, axis) + _half_extent(b, axis))
        cos, sin = np.cos(axis), np.sin(axis)
        offset = apart[..., 0] * cos + apart[..., 1] * sin
        drift = apart[..., 2] * cos + apart[..., 3] * sin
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


def _half_extent(legs: Array, axis: Array) -> Array:
    """Of footprints, along an axis."""
    yaw, half_length, half_width = np.moveaxis(legs[..., -3:], -1, 0)
    return half_length * np.abs(np.cos(yaw - axis)) + half_width * np.abs(np.sin(yaw - axis))
