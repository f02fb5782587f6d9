from dataclasses import replace

import numpy as np
import pytest
from scenes import LIDAR, drive, iou_3d, nearest

from occ_perception import Detections, Pipeline, Proposal
from occ_perception.messages.outputs import OUTPUTS, is_own_output
from occ_perception.messages.types import serialize
from occ_perception.scene.ground import ground_at
from occ_perception.simulation import Actor

AHEAD, BEHIND = Actor("saloon", 12, 2), Actor("suv", -11, -3, yaw=0.3)


@pytest.fixture(scope="module")
def street():
    return next(drive([AHEAD, BEHIND]))


def test_a_result_is_not_changed_by_the_next_frame():
    first, second = (frame for frame, _ in drive([AHEAD], 2, speed=5.0))
    pipeline = Pipeline(LIDAR)
    result = pipeline.process(first)
    box, masks = result.objects[0].box.copy(), result.masks()
    assert pipeline.process(second).objects[0].box[0] < box[0] - 0.3
    assert np.array_equal(result.objects[0].box, box) and np.array_equal(result.masks(), masks)
    assert np.array_equal(Pipeline(LIDAR)(first)[0].box, box)


def test_the_scene_holds_the_sweep_and_the_ground_behind_the_camera(street):
    frame, truth = street
    scene = Pipeline(LIDAR).process(frame).scene
    behind = min(truth, key=lambda item: item.box[0])
    assert len(scene.points_in([behind.box])[0]) > 100
    floor, sigma = ground_at(scene.ground, -15.0, 5.0)
    assert floor == pytest.approx(0, abs=0.05) and sigma < 0.1


@pytest.mark.parametrize("has_camera", [True, False])
def test_a_3d_guess_with_no_image_box_is_fitted(street, has_camera):
    frame, truth = street
    behind = min(truth, key=lambda item: item.box[0])
    guess = behind.box + np.array([0.6, 0.4, 0, -1.2, -0.3, 0, 0.15])
    views = frame.views if has_camera else ()
    frame = replace(frame, views=views, proposals=(Proposal("car", 0.9, guess=guess),))
    objects = Pipeline(LIDAR)(frame)
    found = nearest(objects, behind)
    assert len(objects) == 1 + has_camera and found.box2d is None
    assert iou_3d(guess, behind.box) < 0.55 and iou_3d(found.box, behind.box) > 0.7


@pytest.mark.parametrize(
    ("is_amodal", "trust", "is_kept"),
    [
        (False, "auto", False),
        (True, "auto", True),
        (False, "full", True),
        (True, "scored", False),
    ],
)
def test_covering_hidden_parts_and_being_trusted_are_two_things(street, is_amodal, trust, is_kept):
    frame, _ = street
    in_the_sky = Detections([[150, 20, 190, 40]], [0.3], ["car"])
    frame = replace(frame, views=(replace(frame.views[0], detections=in_the_sky),))
    settings = LIDAR.updated({"full_extent_boxes": is_amodal, "box_trust": trust})
    assert len(Pipeline(settings)(frame)) == is_kept


@pytest.mark.parametrize("output", [row for row in OUTPUTS if row.build], ids=lambda row: row.topic)
def test_each_output_is_built_with_the_type_that_its_row_gives(street, output):
    result = Pipeline(LIDAR).process(street[0])
    message = output.message(result, result.frame.views[0] if output.per_camera else None)
    assert message.__msgtype__ == output.kind and len(serialize(message)) > 20


@pytest.mark.parametrize(
    ("topic", "is_own"),
    [
        ("/robot/obstacles", True),
        ("front/overlay", True),
        ("/my_obstacles", False),
        ("/points", False),
    ],
)
def test_our_own_topics_are_not_taken_for_sensors(topic, is_own):
    assert is_own_output(topic) == is_own
