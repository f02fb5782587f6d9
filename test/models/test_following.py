from dataclasses import replace

import numpy as np
import pytest

from occ_perception import Detections
from occ_perception.geometry.boxes import iou_2d
from occ_perception.inputs.optical_flow import Follower, Picture
from occ_perception.messages.images import image_message
from occ_perception.messages.types import header
from occ_perception.simulation import Actor, Rig, Scene, simulate


@pytest.fixture(scope="module")
def approach():
    """Images, and the true boxes of two cars that the rig drives up to."""
    drive = simulate(
        Scene([Actor("saloon", 15, 3), Actor("suv", 20, -3)]), Rig(beams=0, speed=9), 6
    )
    return [
        (frame.views[0].image, np.array([item.box2d for item in truth])) for frame, truth in drive
    ]


def pictures(images, period=0.1):
    return [
        Picture(image_message(header(round((100 + period * i) * 1e9), "c"), image), i)
        for i, image in enumerate(images)
    ]


def followed(stream, found):
    follower = Follower()
    for picture in stream:
        follower.add(picture)
    follower.anchor(stream[0], found)
    return list(follower.catch_up())


def cars(boxes):
    return Detections(boxes, np.linspace(0.9, 0.8, len(boxes)), ["car"] * len(boxes))


def test_boxes_and_masks_keep_to_their_objects(approach):
    (image, first), (_, last) = approach[0], approach[-1]
    masks = np.zeros(image.shape[:2], np.uint16)
    for number, (left, top, right, bottom) in enumerate(first.round().astype(int), 1):
        masks[top:bottom, left:right] = number
    results = followed(pictures(image for image, _ in approach), replace(cars(first), masks=masks))
    assert [picture.number for picture, _ in results] == [1, 2, 3, 4, 5]
    found = results[-1][1]
    assert iou_2d(first, last).diagonal().max() < 0.45
    assert iou_2d(found.boxes, last).diagonal().min() > 0.75
    assert found.scores.tolist() == [0.9, 0.8]
    for number, box in enumerate(found.boxes, 1):
        rows, columns = np.nonzero(found.masks == number)
        assert (columns.min(), rows.min(), columns.max(), rows.max()) == pytest.approx(box, abs=7)


@pytest.mark.parametrize("blind", [np.zeros_like, lambda image: np.ascontiguousarray(image[::-1])])
def test_a_box_is_not_carried_into_an_image_that_does_not_show_it(approach, blind):
    image, boxes = approach[0]
    ((_, found),) = followed(
        pictures([image, blind(image)]),
        replace(cars(boxes), masks=np.ones(image.shape[:2], np.uint16)),
    )
    assert len(found) == 0 and not found.masks.any()


def test_no_detections_stay_none(approach):
    ((_, found),) = followed(pictures([approach[0][0]] * 2), Detections())
    assert len(found) == 0


@pytest.mark.parametrize(
    ("period", "count", "numbers"),
    [(1 / 30, 8, [3, 6]), (0.3, 4, [1, 2, 3]), (0.3, 5, []), (-0.1, 3, []), (0, 3, [])],
)
def test_a_fast_camera_is_thinned_and_old_boxes_are_not_followed(approach, period, count, numbers):
    image, boxes = approach[0]
    assert [
        picture.number for picture, _ in followed(pictures([image] * count, period), cars(boxes))
    ] == numbers


def test_nothing_is_followed_across_a_change_of_size(approach):
    image, boxes = approach[0]
    assert followed(pictures([image, image[:200]]), cars(boxes)) == []
