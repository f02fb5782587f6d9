"""What the sensors suggest: each camera's detections, and any 3D guesses that came with the
frame."""

from collections.abc import Iterator

import numpy as np

from occ_perception.config import Settings
from occ_perception.data.frames import View
from occ_perception.data.proposals import ImageBox, Proposal
from occ_perception.geometry.columns import BOTTOM, RIGHT, TOP
from occ_perception.scene.body import on_body
from occ_perception.scene.sensed import SensedScene
from occ_perception.support.arrays import Array

SURE = 0.66
"""Proposals above this score claim their returns first."""
_HEIGHT_WEIGHT = 0.1
"""An object is taken as nearer the lower its foot is in the image, and a little if it is taller."""


def propose(scene: SensedScene, settings: Settings) -> Iterator[list[Proposal]]:
    """One sensor's proposals at a time, in the order in which they should claim returns."""
    for camera in scene.cameras:
        yield _from_detections(camera.view, settings)
    if scene.frame.proposals:
        yield sorted(scene.frame.proposals, key=lambda proposal: -proposal.score)


def unusable(view: View, settings: Settings) -> dict[int, str]:
    """The rows of a view's detections that are not proposed, each with the reason."""
    found = view.detections
    assert found is not None
    is_weak = ~(found.scores >= settings.min_detection_score) & (not settings.trusts_boxes)
    tests = {
        "its score is under min_detection_score": is_weak,
        "it lies on the ignore mask": on_body(view, found.boxes),
        "its box is not finite": np.isnan(found.boxes).any(axis=1),
        "it has no class": [not name for name in found.classes],
    }
    return {
        row: reason for reason, failed in tests.items() for row in np.flatnonzero(failed).tolist()
    }


def clipped_boxes(view: View) -> Array:
    """Its detections' boxes, inside the image and at least a pixel wide and tall."""
    assert view.detections is not None
    boxes = view.camera.clip(view.detections.boxes.astype(float))
    boxes[:, RIGHT:] = np.maximum(boxes[:, RIGHT:], boxes[:, :RIGHT] + 1)
    return boxes


def _from_detections(view: View, settings: Settings) -> list[Proposal]:
    found = view.detections
    assert found is not None
    boxes = clipped_boxes(view)
    farness = _HEIGHT_WEIGHT * boxes[:, TOP] - (1 + _HEIGHT_WEIGHT) * boxes[:, BOTTOM]
    order = np.lexsort((farness, found.scores < SURE)).tolist()
    left_out = unusable(view, settings)
    return [
        Proposal(
            label=found.classes[row],
            score=float(found.scores[row]),
            image_box=ImageBox(view.name, row, boxes[row], settings.full_extent_boxes),
            is_trusted=settings.trusts_boxes,
        )
        for row in order
        if row not in left_out
    ]
