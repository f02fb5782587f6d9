"""A box with its covariance: in another frame, and as ROS wants it."""

import numpy as np

from occ_perception.geometry.columns import BOX_COLUMNS, YAW, X, Y, Z
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled

_TILT = 0.03
"""Boxes are taken as upright, which is wrong by about so many radians."""
_ROLL, _PITCH, _POSE_YAW = 3, 4, 5


@compiled
def transform_estimate(
    target_from_source: Array, state: Array, covariance: Array
) -> tuple[Array, Array]:
    """The box at the start of a state, and its 7x7 covariance, in another z-up frame."""
    move = target_from_source
    box = state[:BOX_COLUMNS].copy()
    for i in range(3):
        box[i] = move[i, X] * state[X] + move[i, Y] * state[Y] + move[i, Z] * state[Z] + move[i, 3]
    cos, sin = np.cos(state[YAW]), np.sin(state[YAW])
    box[YAW] = np.arctan2(move[Y, X] * cos + move[Y, Y] * sin, move[X, X] * cos + move[X, Y] * sin)
    spread = covariance[:BOX_COLUMNS, :BOX_COLUMNS].copy()
    for _ in range(2):  # turn the rows, and then those of the transpose
        for j in range(BOX_COLUMNS):
            x, y, z = spread[X, j], spread[Y, j], spread[Z, j]
            for i in range(3):
                spread[i, j] = move[i, X] * x + move[i, Y] * y + move[i, Z] * z
        spread = spread.T.copy()
    return box, spread


@compiled
def pose_covariance(of_box: Array) -> Array:
    """6x6 over x, y, z, roll, pitch and yaw, from a box's 7x7."""
    covariance = np.zeros((6, 6))
    covariance[_ROLL, _ROLL] = covariance[_PITCH, _PITCH] = _TILT**2
    for i in (X, Y, Z, YAW):
        for j in (X, Y, Z, YAW):
            covariance[min(i, _POSE_YAW), min(j, _POSE_YAW)] = of_box[i, j]
    return covariance
