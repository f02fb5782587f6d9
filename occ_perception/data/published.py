"""Results as they leave the package: sound, and in the pixels of the image as its driver published
it."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from occ_perception.data.detections import Detections
from occ_perception.data.objects import Object
from occ_perception.geometry.columns import BOTTOM, LEFT, RIGHT, SIZE, TOP
from occ_perception.geometry.optics import Optics
from occ_perception.support.arrays import Array


def has_sound_box(item: Object) -> bool:
    """Whether it has a finite score, and a finite 3D box of some size."""
    if item.box is None:
        return False
    return bool(np.isfinite(item.box.sum() + item.score) and item.box[SIZE].min() > 0)


def has_area(box: Array | None) -> bool:
    """Whether this is a finite image box of some size."""
    if box is None:
        return False
    return bool(0 < box[RIGHT] - box[LEFT] < np.inf and 0 < box[BOTTOM] - box[TOP] < np.inf)


def detections_in(optics: Optics | None, found: Detections) -> Detections:
    """From the published image's pixels to the upright pinhole's."""
    if optics is None:
        return found
    return replace(
        found,
        boxes=optics.boxes_in(found.boxes),
        masks=None if found.masks is None else optics.layer_in(found.masks),
    )


def detections_out(optics: Optics | None, found: Detections) -> Detections:
    """The reverse of `detections_in`."""
    if optics is None:
        return found
    masks = None if found.masks is None else optics.layer_out(found.masks)
    return replace(found, boxes=optics.boxes_out(found.boxes), masks=masks)


def objects_out(optics: Optics | None, objects: Iterable[Object]) -> list[Object]:
    """One camera's objects, with their image boxes in its published pixels."""
    if optics is None:
        return list(objects)
    return _moved(objects, lambda boxes: optics.rectified.clip(optics.boxes_out(boxes)))


def objects_in(optics: Optics | None, objects: Iterable[Object]) -> list[Object]:
    """The reverse of `objects_out`."""
    return list(objects) if optics is None else _moved(objects, optics.boxes_in)


def _moved(objects: Iterable[Object], move: Callable[[Array], Array]) -> list[Object]:
    def one(box: Array | None) -> Array | None:
        return moved if box is not None and has_area(moved := move(box[None])[0]) else None

    return [
        replace(item, box2d=one(item.box2d), amodal_box2d=one(item.amodal_box2d))
        for item in objects
    ]
