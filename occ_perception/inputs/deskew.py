"""Undo the LiDAR's own motion during a sweep."""

import numpy as np

from occ_perception.geometry.transforms import TransformTree, inverse
from occ_perception.messages.sweeps import read_point_times
from occ_perception.messages.types import Message, frame_of, stamp_of
from occ_perception.scene.sweep import transformed
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled

_KNOTS = 5


def deskew(points: Array, cloud: Message, tree: TransformTree, fixed_frame: str) -> None:
    """Move a cloud's points to where the sensor would have seen them at the stamp, if they have
    times and TF has poses."""
    if (sweep := read_point_times(cloud)) is None:
        return
    known = []
    for seconds in (0.0, *np.linspace(sweep.first, sweep.last, _KNOTS)):
        if (
            pose := tree.lookup(
                fixed_frame, frame_of(cloud), stamp_of(cloud) + round(seconds * 1e9)
            )
        ) is None:
            return
        known.append(pose)
    places = np.subtract(sweep.values, sweep.zero + sweep.first / sweep.unit, dtype=float).ravel()
    places *= sweep.unit / (sweep.last - sweep.first) * (_KNOTS - 1)
    move_points(points, places, inverse(known[0]) @ np.array(known[1:]))


def compile_deskew() -> None:
    """So that the first cloud does not wait for the compiler."""
    move_points(np.zeros((0, 3), np.float32), np.zeros(0), np.zeros((2, 4, 4)))


@compiled
def move_points(points: Array, places: Array, poses: Array) -> None:
    """Move each point by a blend of the two poses around its place in the list.

    Zero returns stay zero.
    """
    for k in range(len(points)):
        x, y, z = points[k, 0], points[k, 1], points[k, 2]
        if (x != 0 or y != 0 or z != 0) and -1 < places[k] < len(poses):
            i = min(max(int(places[k]), 0), len(poses) - 2)
            for axis in range(3):
                before = transformed(poses[i], axis, x, y, z)
                after = transformed(poses[i + 1], axis, x, y, z)
                points[k, axis] = before + (after - before) * (places[k] - i)
