import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from models.support import refused
from scenes import LIDAR, drive

from occ_perception import Detections, Pipeline, Settings
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.datasets.recording import open_recording
from occ_perception.messages.sensors import frame_messages
from occ_perception.scene.body import RobotBody
from occ_perception.scene.builder import build_scene
from occ_perception.simulation import Actor

CAR = Actor("saloon", 12, 0, yaw=math.pi / 2)
BONNET = Actor("wall", 1.5, 0, yaw=math.pi / 2, size=(1.6, 0.2, 1.53))
EGO_BOX = "-1 1.8 -1 1 0 1.6"
MASK = np.zeros((240, 620), np.uint8)
MASK[149:, 90:530] = 255


def masked(tmp_path, picture=MASK, settings=LIDAR):
    cv2.imwrite(str(tmp_path / "my mask.png"), picture)
    return settings.updated({"ignore_masks": [f"camera={tmp_path / 'my mask.png'}"]})


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    """A car behind the robot's bonnet, which the detector takes for a second car.

    It has been through a bag.
    """
    frame, _ = next(drive([CAR, BONNET], lidar_height=1.9))
    bag = tmp_path_factory.mktemp("body") / "bag"
    with write_bag(bag) as write:
        for topic, message in frame_messages(frame, True):
            write(topic, frame.stamp_ns, message)
    (read,) = open_recording(bag)
    found = Detections(
        [*frame.views[0].detections.boxes, (90, 148, 530, 239)], [0.99, 0.99], ["car", "car"]
    )
    return replace(read, views=(replace(read.views[0], detections=found),))


def test_the_body_is_neither_an_object_nor_an_occluder(frame, tmp_path):
    plain = Pipeline(LIDAR.updated({"min_existence": 0}))(frame)
    assert len(plain) == 2 and max(plain, key=lambda item: item.box[0]).occlusion > 0.5
    (car,) = Pipeline(masked(tmp_path).updated({"ego_box": EGO_BOX, "min_existence": 0}))(frame)
    assert car.occlusion < 0.5 and car.visible_fraction > 0.9 and 0.3 < car.truncation < 0.7
    assert car.box[[0, 1, 5]] == pytest.approx([12, 0, 1.44], abs=0.25)


def test_the_mask_and_the_box_apply_to_depth_too(frame, tmp_path):
    frame = replace(
        frame, scans=(), views=(replace(frame.views[0], depth=np.full((120, 310), 1.5)),)
    )
    image = build_scene(RobotBody(masked(tmp_path)).mark(frame), 100.0).cameras[0].depth_image
    assert np.isnan(image.pixels).mean() == pytest.approx(MASK.mean() / 255, abs=0.01)
    y, z = (
        build_scene(RobotBody(Settings(ego_box=EGO_BOX)).mark(frame), 100.0)
        .cameras[0]
        .depth.seen.returns[:, 1:3]
        .T
    )
    assert len(y) and ((abs(y) > 1) | (z > 1.6)).all()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"min_detection_score": 1}, "min_detection_score"),
        ({"min_existence": 1}, "min_existence"),
        ({"ego_box": [10, 14, -1, 1, 0, 2.0]}, "ego_box"),
    ],
)
def test_a_rejected_detection_has_its_reason(frame, tmp_path, changes, reason):
    settings = masked(tmp_path).updated(changes)
    result = Pipeline(settings).process(frame)
    reasons = result.rejections(result.frame.views[0])
    assert reason in reasons[0] and "ignore mask" in reasons[1]


@pytest.mark.parametrize(
    "picture",
    [
        MASK // 255,
        MASK.astype(np.uint16) * 257,
        np.dstack([0 * MASK, 0 * MASK, MASK]),
        np.dstack([0 * MASK] * 3 + [MASK]),
    ],
    ids=["ones", "16 bits", "red", "black on a layer"],
)
def test_a_mask_as_people_paint_it(frame, tmp_path, picture):
    assert np.array_equal(
        RobotBody(masked(tmp_path, picture)).mark(frame).views[0].ignored, MASK > 0
    )


def test_bad_bodies(frame, tmp_path):
    for picture, message in ((255 - MASK, "make the body white"), (MASK[::2, ::2], "620x240")):
        with refused(message):
            RobotBody(masked(tmp_path, picture)).mark(frame)
    for entry, message in (
        ("camera=nowhere.png", "not exist"),
        (f"camera={__file__}", "decode"),
        ("rear=a.png", "rear"),
    ):
        with refused(message):
            RobotBody(Settings(ignore_masks=(entry,)))
    for text in ("1 2 3", "1 -1 -1 1 0 2", "-0,5 0,5 -1 1 0 2", "a b c d e f"):
        with refused("x_min x_max"):
            Settings(ego_box=text)


@pytest.mark.parametrize("distance", [None, 2.0, 2.4])
def test_a_bonnet_is_dropped_with_no_mask_but_a_car_across_the_bumper_is_not(distance):
    actors = [Actor("saloon", distance, 0, yaw=np.pi / 2)] if distance else []
    frame, _ = next(drive(actors))
    top = frame.views[0].detections.boxes[0, 1] if distance else 200
    found = Detections([[0, top, 619, 239]], [0.92], ["car"])
    frame = replace(frame, views=(replace(frame.views[0], detections=found),))
    (fit,) = Pipeline(LIDAR).process(frame).fits
    assert top > 120 and (fit.existence > 0.9 if distance else fit.existence == 0)
