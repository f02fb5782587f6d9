"""Where 3D boxes fall in an image."""

import numpy as np

from occ_perception.geometry.boxes import area_2d, corners
from occ_perception.geometry.camera import Camera
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.support.arrays import Array

_NEAR = 0.1


def image_boxes(boxes: Array, camera: Camera, output_from_camera: Array) -> tuple[Array, Array]:
    """The clipped image box of each 3D box, NaN if it misses the image, and the share of it that
    was cut off."""
    points = apply(inverse(output_from_camera), corners(boxes))
    behind = (points[..., 2] < _NEAR).all(axis=1)
    points[..., 2] = np.maximum(points[..., 2], _NEAR)
    pixels = camera.project(points)
    whole = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])
    clipped = camera.clip(whole)
    inside = area_2d(clipped) / np.maximum(area_2d(whole), 1e-9) * ~behind
    return np.where(inside[:, None] > 0, clipped, np.nan), 1 - inside
