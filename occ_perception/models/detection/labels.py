"""From a detector's labels to our classes: one detection for each thing on the road."""

import numpy as np

from occ_perception.config import Settings
from occ_perception.data.detections import Detections
from occ_perception.geometry.boxes import area_2d, intersection_2d, iou_2d
from occ_perception.geometry.columns import BOTTOM_RIGHT, TOP_LEFT
from occ_perception.support.arrays import Array

VEHICLES = ("car", "truck", "bus")
"""Classes that detectors confuse, so that one vehicle may be found as several of them."""

_CLASSES = (*VEHICLES, "pedestrian", "cyclist", "bicycle", "motorcycle", "dog")
_SYNONYMS = {
    "person": "pedestrian",
    "person_sitting": "pedestrian",
    "van": "car",
    "motorbike": "motorcycle",
}
_RIDDEN = {"bicycle": "cyclist", "motorcycle": "motorcycle"}

_DUPLICATE_IOU = 0.7
# Where a rider is, in units of the cycle's box.
_RIDER_OFFSET = 0.35
_RIDER_FEET = (0.04, 0.75)
_RIDER_HEAD = (0.15, 1.5)
_RIDER_OVERLAP = 0.2


def class_names(settings: Settings) -> dict[str, str]:
    """Detector label -> class. Labels are in lower case; one that is not here is ignored."""
    own = {name.lower(): name for name in (*_CLASSES, *settings.pairs("custom_classes"))}
    return {
        **_SYNONYMS,
        **own,
        **{label.lower(): name for label, name in settings.pairs("class_map").items()},
    }


def tidy(detections: Detections) -> Detections:
    """Merge duplicates, and riders with what they ride. The result is in order of falling score."""
    return _merge_duplicates(_merge_riders(_merge_duplicates(detections)))


def duplicate_owners(found: Detections) -> Array:
    """For each row, the row with the best score among those that show the same thing."""
    kinds = np.array([VEHICLES[0] if name in VEHICLES else name for name in found.classes], str)
    same = (iou_2d(found.boxes, found.boxes) > _DUPLICATE_IOU) & (kinds[:, None] == kinds[None])
    owners = np.full(len(found), -1)
    for row in np.argsort(-found.scores, kind="stable"):
        if owners[row] < 0:
            owners[same[row] & (owners < 0)] = owners[row] = row
    return owners


def _merge_duplicates(found: Detections) -> Detections:
    """Each group keeps its best box and score.

    A vehicle found as both a car and a truck is a van, so a car.
    """
    owners = duplicate_owners(found)
    cars = {owner for owner, name in zip(owners, found.classes, strict=True) if name == "car"}
    classes = [
        "car" if name == "truck" and row in cars else name for row, name in enumerate(found.classes)
    ]
    return _regroup(found, owners, found.boxes, found.scores, classes)


def _merge_riders(found: Detections) -> Detections:
    """Each cycle takes the person who sits on it best; a rider has one cycle."""
    people = np.flatnonzero([name == "pedestrian" for name in found.classes])
    cycles = np.flatnonzero([name in _RIDDEN for name in found.classes])
    fit = _rider_fit(found.boxes[people], found.boxes[cycles])
    owners = np.arange(len(found))
    boxes = found.boxes.copy()
    scores = found.scores.copy()
    classes = list(found.classes)
    while fit.any():
        row, column = np.unravel_index(fit.argmax(), fit.shape)
        fit[row] = fit[:, column] = 0
        pair = person, cycle = [people[row], cycles[column]]
        owners[cycle] = person
        boxes[person] = (*boxes[pair, TOP_LEFT].min(axis=0), *boxes[pair, BOTTOM_RIGHT].max(axis=0))
        scores[person] = scores[pair].max()
        classes[person] = _RIDDEN[classes[cycle]]
    return _regroup(found, owners, boxes, scores, classes)


def _rider_fit(people: Array, cycles: Array) -> Array:
    """How well each person sits on each cycle, or 0: centred on it, head above it, and feet off the
    ground."""
    person = people[:, None]
    cycle = cycles[None]
    width, height = (np.maximum(cycle[..., axis + 2] - cycle[..., axis], 1e-6) for axis in (0, 1))
    offset = abs(person[..., 0] + person[..., 2] - cycle[..., 0] - cycle[..., 2]) / 2 / width
    head = (cycle[..., 1] - person[..., 1]) / height
    feet = (cycle[..., 3] - person[..., 3]) / height
    overlap = intersection_2d(people, cycles) / np.maximum(area_2d(person), 1e-6)
    seated = (offset < _RIDER_OFFSET) & (overlap > _RIDER_OVERLAP)
    for value, (low, high) in ((head, _RIDER_HEAD), (feet, _RIDER_FEET)):
        seated &= (low < value) & (value < high)
    return np.where(seated, iou_2d(people, cycles), 0.0)


def _regroup(
    found: Detections, owners: Array, boxes: Array, scores: Array, classes: list[str]
) -> Detections:
    """Keep the rows that own themselves, and give each the mask pixels of the rows that it owns."""
    kept = np.unique(owners)
    kept = kept[np.argsort(-scores[kept], kind="stable")]
    masks = None
    if found.masks is not None:
        numbers = np.zeros(len(found), np.uint16)
        numbers[kept] = np.arange(1, len(kept) + 1)
        masks = np.insert(numbers[owners], 0, 0)[found.masks]
    return Detections(boxes[kept], scores[kept], tuple(classes[row] for row in kept), masks)
