import numpy as np
import pytest

from occ_perception.config import Settings
from occ_perception.data.detections import Detections
from occ_perception.models.detection.labels import class_names, tidy

BOX = (0, 0, 100, 50)
NUDGED = (2, 1, 101, 50)
BEHIND = (50, 0, 150, 50)
CYCLE = (100, 100, 200, 160)
RIDER = (130, 50, 170, 145)
BOTH = (100, 50, 200, 160)
PILLION = (115, 60, 145, 140)
STANDING = (130, 50, 170, 165)
BESIDE = (185, 50, 225, 145)

CASES = {
    "nothing": ([], []),
    "one car": ([("car", 0.9, BOX)], [("car", 0.9, BOX)]),
    "a duplicate keeps the best box": (
        [("car", 0.6, BOX), ("car", 0.9, NUDGED)],
        [("car", 0.9, NUDGED)],
    ),
    "a truck that is also a car is a van": (
        [("truck", 0.9, BOX), ("car", 0.6, NUDGED)],
        [("car", 0.9, BOX)],
    ),
    "a bus that is also a truck": (
        [("bus", 0.9, BOX), ("truck", 0.6, NUDGED)],
        [("bus", 0.9, BOX)],
    ),
    "a car behind another": (
        [("car", 0.6, BEHIND), ("car", 0.9, BOX)],
        [("car", 0.9, BOX), ("car", 0.6, BEHIND)],
    ),
    "other classes in one place": (
        [("car", 0.9, BOX), ("dog", 0.6, BOX)],
        [("car", 0.9, BOX), ("dog", 0.6, BOX)],
    ),
    "a person on a bicycle": (
        [("bicycle", 0.9, CYCLE), ("pedestrian", 0.7, RIDER)],
        [("cyclist", 0.9, BOTH)],
    ),
    "a person on a motorcycle": (
        [("pedestrian", 0.9, RIDER), ("motorcycle", 0.7, CYCLE)],
        [("motorcycle", 0.9, BOTH)],
    ),
    "a parked bicycle": ([("bicycle", 0.9, CYCLE)], [("bicycle", 0.9, CYCLE)]),
    "a person standing before a bicycle": (
        [("pedestrian", 0.9, STANDING), ("bicycle", 0.7, CYCLE)],
        [("pedestrian", 0.9, STANDING), ("bicycle", 0.7, CYCLE)],
    ),
    "a person beside a bicycle": (
        [("pedestrian", 0.9, BESIDE), ("bicycle", 0.7, CYCLE)],
        [("pedestrian", 0.9, BESIDE), ("bicycle", 0.7, CYCLE)],
    ),
    "a bicycle has one rider": (
        [("pedestrian", 0.9, PILLION), ("pedestrian", 0.8, RIDER), ("bicycle", 0.7, CYCLE)],
        [("pedestrian", 0.9, PILLION), ("cyclist", 0.8, BOTH)],
    ),
    "a cyclist found whole and in parts": (
        [
            ("cyclist", 0.6, BOTH),
            ("pedestrian", 0.8, RIDER),
            ("bicycle", 0.7, CYCLE),
            ("bicycle", 0.5, CYCLE),
        ],
        [("cyclist", 0.8, BOTH)],
    ),
}


def detections(rows, masks=None):
    return Detections(
        [row[2] for row in rows], [row[1] for row in rows], [row[0] for row in rows], masks
    )


@pytest.mark.parametrize(("given", "expected"), CASES.values(), ids=CASES)
def test_tidy(given, expected):
    found = tidy(detections(given))
    assert list(zip(found.classes, found.scores, map(tuple, found.boxes), strict=True)) == expected


def test_masks_follow_their_merged_rows():
    rows = [
        ("pedestrian", 0.7, RIDER),
        ("car", 0.9, BOX),
        ("bicycle", 0.6, CYCLE),
        ("car", 0.5, NUDGED),
    ]
    found = tidy(detections(rows, np.array([[0, 1, 2, 3, 4]], np.uint16)))
    assert found.classes == ("car", "cyclist")
    assert found.masks.tolist() == [[0, 2, 1, 2, 1]]
    assert found.masks.dtype == np.uint16


@pytest.mark.parametrize(
    ("settings", "label", "expected"),
    [
        ({}, "kite", None),
        ({}, "person", "pedestrian"),
        ({}, "van", "car"),
        ({"class_map": ["Lorry=truck"]}, "lorry", "truck"),
        ({"class_map": ["van=truck"]}, "van", "truck"),
        ({"custom_classes": ["Forklift=2.5 1.2 2.1"]}, "forklift", "Forklift"),
    ],
)
def test_class_names(settings, label, expected):
    assert class_names(Settings(**settings)).get(label) == expected
