"""Objects in KITTI's result format."""

import numpy as np

from occ_perception.data.objects import Object
from occ_perception.geometry.boxes import wrap_angle
from occ_perception.geometry.columns import CENTRE
from occ_perception.geometry.transforms import apply
from occ_perception.support.arrays import Array

_LARGELY_HIDDEN = 0.5


def result_line(item: Object, kind: str, rectified_from_output: Array) -> str:
    """One line, for an object that lies in the image."""
    assert item.box is not None and item.amodal_box2d is not None
    length, width, height, yaw = item.box[3:]
    x, y, z = apply(rectified_from_output, item.box[CENTRE])
    heading = rectified_from_output[:3, :3] @ (np.cos(yaw), np.sin(yaw), 0)
    rotation = np.arctan2(-heading[2], heading[0])
    level = 3
    if item.occlusion is not None and item.visible_fraction is not None:
        level = 0 if item.occlusion < 0.5 else 1 if item.visible_fraction > _LARGELY_HIDDEN else 2
    numbers = (
        wrap_angle(rotation - np.arctan2(x, z)),
        *item.amodal_box2d,
        height,
        width,
        length,
        x,
        y + height / 2,
        z,
        rotation,
    )
    name = "_".join(kind.split()).capitalize()
    truncation = -1 if item.truncation is None else item.truncation
    return (
        f"{name} {truncation:.2f} {level} {' '.join(f'{n:.3f}' for n in numbers)} "
        f"{item.score:.6f}\n"
    )
