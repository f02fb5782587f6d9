from dataclasses import fields, replace

import numpy as np
import pytest
from models.support import refused

from occ_perception import Camera, Detections, Object, read_objects
from occ_perception.messages.calibration import camera_info_message, read_camera_info, tf_message
from occ_perception.messages.clouds import cloud_message, obstacles_message, read_cloud
from occ_perception.messages.images import image_message, jpeg_message, read_depth, read_image
from occ_perception.messages.markers import markers_message
from occ_perception.messages.objects import (
    detections_message,
    objects_2d_message,
    objects_3d_message,
    read_detections,
)
from occ_perception.messages.types import IMAGE, deserialize, header, serialize

HEAD = header(1_700_000_000_123_456_789, "base_link")
CAMERA = Camera(6, 4, 500.0, 510.0, 2.5, 1.5)
PICTURE = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
CAR = Object(
    "7", "car", 0.9, np.array([20, 1, 0.7, 4, 1.8, 1.4, -2.0]), np.eye(6),
    "lidar", np.array([1.0, 2, 0]), True, 0.0,
    {"front": 3}, "front", None, np.array([1.0, 2, 30, 40]), 0.9, 0.4, 0.0, 0.3, 0.6, "4",
)  # fmt: skip
BARE = Object("8", "dog", 0.5, CAR.box)


def sent(message):
    return deserialize(serialize(message), message.__msgtype__)


def through_rclpy(message):
    serialization = pytest.importorskip("rclpy.serialization")
    from occ_perception.ros.parts.topics import message_class

    return serialization.deserialize_message(serialize(message), message_class(message.__msgtype__))


@pytest.mark.parametrize("carry", [sent, through_rclpy])
class TestRoundTrip:
    def test_objects(self, carry):
        assert read_objects(carry(objects_3d_message(HEAD, []))) == []
        for before, after in zip(
            (CAR, BARE), read_objects(carry(objects_3d_message(HEAD, [CAR, BARE]))), strict=True
        ):
            for name in (field.name for field in fields(Object) if field.name != "amodal_box2d"):
                assert getattr(after, name) == pytest.approx(getattr(before, name)), name
        (flat,) = read_objects(carry(objects_2d_message(HEAD, [CAR, BARE])))
        assert (flat.track, flat.occlusion, flat.amodal_box2d.tolist()) == (
            "7",
            0.9,
            [1, 2, 30, 40],
        )

    def test_plain_boxes_hold_the_class_alone(self, carry):
        (detection,) = carry(objects_3d_message(HEAD, [CAR], measures=False)).detections
        assert [result.hypothesis.class_id for result in detection.results] == ["car"]

    def test_detections(self, carry):
        before = Detections([[0.1, 10.7, 300.3, 99.9], [1, 2, 3, 4]], [0.75, 0.5], ["3", "Person"])
        after = read_detections(
            carry(detections_message(HEAD, before)), {"3": "car", "person": "pedestrian"}
        )
        assert np.array_equal(after.boxes, before.boxes)
        assert after.classes == ("car", "pedestrian")

    def test_sensors(self, carry):
        assert np.array_equal(read_image(carry(image_message(HEAD, PICTURE))), PICTURE)
        assert read_image(carry(jpeg_message(HEAD, PICTURE))) == pytest.approx(PICTURE, abs=4)
        assert read_depth(
            carry(image_message(HEAD, np.full((2, 2), 1500, np.uint16)))
        ) == pytest.approx(np.full((2, 2), 1.5))
        for points in (np.zeros((0, 4)), np.arange(8.0).reshape(2, 4)):
            assert np.array_equal(read_cloud(carry(cloud_message(HEAD, points))), points[:, :3])
        assert read_camera_info(carry(camera_info_message(HEAD, CAMERA)))[0].camera == CAMERA
        assert carry(tf_message(5, [("a", "b", np.eye(4))])).transforms[0].transform.rotation.w == 1

    def test_markers(self, carry):
        assert [marker.action for marker in carry(markers_message(HEAD, [])).markers] == [3]
        parked = replace(CAR, moving=False, time_since_seen=0.0)
        message = markers_message(HEAD, [parked, replace(parked, track="9", occlusion=0.0)])
        clear, hidden, text, visible, _ = carry(message).markers
        assert (clear.action, text.text, hidden.scale.x) == (3, "car 7: 60% hidden", 4)
        assert hidden.color.r > hidden.color.g and visible.color.r < visible.color.g
        assert hidden.id != visible.id and hidden.lifetime.sec > 0


def test_padded_bgr_rows():
    padded = np.pad(PICTURE[..., ::-1].reshape(4, 18), ((0, 0), (0, 2))).ravel()
    assert np.array_equal(
        read_image(replace(image_message(HEAD, PICTURE), encoding="bgr8", step=20, data=padded)),
        PICTURE,
    )


def test_obstacles_fill_the_footprint():
    points = read_cloud(
        obstacles_message(HEAD, [replace(CAR, box=np.array([20, 1, 0.7, 4, 2, 1.4, 0]))])
    )
    assert (len(points), *points.min(axis=0), *points.max(axis=0)) == pytest.approx(
        (116 * 59, 18, 0, 0.7, 22, 2, 0.7)
    )


def test_bad_messages():
    image = image_message(HEAD, PICTURE)
    with refused("unknown image encoding"):
        read_image(replace(image, encoding="h264"))
    with refused("fix its driver"):
        read_image(replace(image, data=image.data[:-1]))
    with refused("malformed"):
        deserialize(serialize(image)[:40], IMAGE)
    with refused("calibrate"):
        read_camera_info(camera_info_message(HEAD, replace(CAMERA, fx=0.0)))
