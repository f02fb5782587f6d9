"""All returns of one frame, all round the robot, in the output frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from occ_perception.data.frames import Scan
from occ_perception.geometry.columns import X, Y, Z
from occ_perception.scene.ground import Ground, ground_at
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

OVER_GROUND, SENSOR = 3, 4
"""After X, Y and Z, the columns of a return: its height over the ground, and who measured it."""
SWEEP_COLUMNS = 5
OFF_GROUND = 0.2
"""Returns higher than this belong to things."""
_NO_BODY = np.array([[np.inf, -np.inf]] * 3)
_LEAST, _GREATEST = range(2)


class Sweep(NamedTuple):
    """A ray runs from its sensor's origin to its return."""

    returns: Array
    origins: Array
    """Where each sensor stands."""


def gather_sweep(scans: Sequence[Scan], max_range: float, ego_box: Array | None = None) -> Sweep:
    """The valid returns outside the robot's body. Their heights are 0 until `measure_heights`."""
    returns = np.empty((sum(len(scan.points) for scan in scans), SWEEP_COLUMNS), np.float32)
    origins = np.zeros((max(len(scans), 1), 3))
    body = _NO_BODY if ego_box is None else np.array(ego_box, float)
    count = 0
    for sensor, scan in enumerate(scans):
        points = np.ascontiguousarray(scan.points, np.float32)
        mount = np.array(scan.output_from_lidar, float)
        origins[sensor] = mount[:3, 3]
        count += _place(points, mount, float(max_range), body, sensor, returns[count:])
    return Sweep(returns[:count], origins)


@compiled
def measure_heights(returns: Array, ground: Ground) -> None:
    """Fill in the OVER_GROUND column."""
    for k in range(len(returns)):
        floor, _ = ground_at(ground, returns[k, X], returns[k, Y])
        returns[k, OVER_GROUND] = returns[k, Z] - floor


@kernel
def transformed(matrix: Array, row: int, x: float, y: float, z: float) -> float:
    """One row of a 3x4 or 4x4 matrix, applied to a point."""
    return matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z + matrix[row, 3]


@compiled
def _place(
    points: Array, mount: Array, max_range: float, body: Array, sensor: int, out: Array
) -> int:
    count = 0
    for k in range(len(points)):
        a, b, c = points[k, X], points[k, Y], points[k, Z]
        if not 0 < a * a + b * b + c * c < max_range * max_range:  # NaN fails this too
            continue
        x = transformed(mount, X, a, b, c)
        y = transformed(mount, Y, a, b, c)
        z = transformed(mount, Z, a, b, c)
        if _within(body, X, x) and _within(body, Y, y) and _within(body, Z, z):
            continue
        out[count, X] = x
        out[count, Y] = y
        out[count, Z] = z
        out[count, OVER_GROUND] = 0
        out[count, SENSOR] = sensor
        count += 1
    return count


@compiled
def _within(body: Array, axis: int, value: float) -> bool:
    return body[axis, _LEAST] <= value <= body[axis, _GREATEST]
