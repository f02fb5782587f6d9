"""Whatever the bytes, a decoder gives a value or an InputError, and what is published is finite and
has a size."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from drivers import encoded, laid_out, raw_info
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from messages.test_codec import CAR, HEAD
from models.support import refused
from scenes import LIDAR, drive

from occ_perception import Camera, Detections, Pipeline, read_objects
from occ_perception.geometry.transforms import TransformTree
from occ_perception.messages.calibration import read_camera_info, read_transforms, tf_message
from occ_perception.messages.clouds import obstacles_message, read_cloud
from occ_perception.messages.images import image_message, read_depth, read_image, read_masks
from occ_perception.messages.markers import markers_message
from occ_perception.messages.objects import (
    detections_message,
    objects_2d_message,
    objects_3d_message,
    read_detections,
    read_foreign_boxes,
)
from occ_perception.messages.sweeps import read_point_times
from occ_perception.messages.types import deserialize, serialize
from occ_perception.simulation import Actor
from occ_perception.support.errors import InputError

PICTURE = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
FOUND = detections_message(HEAD, Detections([[1, 2, 30, 40]], [0.9], ["car"]))
CASES = [
    *(
        (encoded(HEAD, PICTURE, name), read_image)
        for name in ("rgb8", "bayer_rggb16", "yuyv", "nv12", "jpeg", "png")
    ),
    (image_message(HEAD, np.ones((2, 3), "f4")), read_depth),
    (replace(encoded(HEAD, PICTURE, "png"), format="32FC1; compressedDepth"), read_depth),
    (image_message(HEAD, np.ones((2, 3), "u2")), read_masks),
    (laid_out(HEAD, np.ones((4, 3)), "velodyne", 2), read_cloud),
    (laid_out(HEAD, np.ones((4, 3)), "hesai"), read_point_times),
    (raw_info(HEAD, Camera(64, 48, 50.0, 50.0, 32.0, 24.0), "plumb_bob"), read_camera_info),
    (
        tf_message(1, [("a", "b", np.eye(4))]),
        lambda message: read_transforms(message, TransformTree(), False),
    ),
    (FOUND, partial(read_detections, class_names={})),
    (
        objects_3d_message(HEAD, [CAR], False),
        partial(read_foreign_boxes, output_from_source=np.eye(4), class_names={}),
    ),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("message", "read"), CASES)
def test_damaged_bytes(message, read):
    whole = np.frombuffer(serialize(message), np.uint8)
    random = np.random.default_rng(0)
    for at in range(len(whole)):
        for value in (0, 255, random.integers(256), None):
            data = (
                whole[:at]
                if value is None
                else np.where(np.arange(len(whole)) == at, value, whole).astype(np.uint8)
            )
            with suppress(InputError):
                read(deserialize(data.tobytes(), message.__msgtype__))


def numbers_in(message):
    if isinstance(message, list) or hasattr(message, "__msgtype__"):
        return [
            n
            for part in (message if isinstance(message, list) else vars(message).values())
            for n in numbers_in(part)
        ]
    return [] if isinstance(message, str) else np.ravel(message).tolist()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    arrays(
        float,
        17,
        elements=st.sampled_from([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 0.0, -1.0, np.nan, np.inf]),
        fill=st.just(1.0),
    )
)
def test_nothing_that_is_published_is_nan_or_has_no_size(values):
    boxes = {
        "box": values[:7],
        "amodal_box2d": values[7:11] * (0, 0, 1, 1),
        "covariance": np.full((6, 6), values[11]),
    }
    objects = [
        CAR,
        replace(CAR, **boxes, score=values[12], two_cue=values[13], velocity=values[14:]),
    ]
    solid = objects_3d_message(HEAD, objects)
    flat = objects_2d_message(HEAD, objects)
    assert np.isfinite(numbers_in([solid, flat, markers_message(HEAD, read_objects(solid))])).all()
    assert np.isfinite(read_cloud(obstacles_message(HEAD, objects))).all()
    assert min(item.box[3:6].min() for item in read_objects(solid)) > 0
    assert min(min(d.bbox.size_x, d.bbox.size_y) for d in flat.detections) > 0


@pytest.fixture(scope="module")
def frame():
    return next(drive([Actor("saloon", 10, 0)]))[0]


@settings(max_examples=25)
@given(
    arrays("f4", (6, 4), elements=st.floats(-700, 700, width=32) | st.floats(width=32)),
    arrays("f4", (30, 3)),
)
def test_the_pipeline_stays_finite_on_any_boxes_and_points(frame, boxes, points):
    with np.errstate(all="ignore"):
        message = detections_message(
            HEAD, Detections(boxes, np.full(6, 0.99), ["car", "pedestrian", "thing"] * 2)
        )
        scan = replace(frame.scans[0], points=np.vstack([frame.scans[0].points[::9, :3], points]))
    views = (replace(frame.views[0], detections=read_detections(message, {})),)
    objects = Pipeline(LIDAR)(replace(frame, views=views, scans=(scan,)))
    assert all(np.isfinite(item.box).all() and item.box[3:6].min() > 0 for item in objects)


def test_a_thousand_detections_are_taken_and_more_are_refused(frame):
    corners = np.random.default_rng(0).uniform((0, 100), (600, 200), (1000, 2))
    found = Detections(
        np.hstack([corners, corners + 15]), np.full(1000, 0.95), ["pedestrian"] * 1000
    )
    views = (
        replace(frame.views[0], detections=read_detections(detections_message(HEAD, found), {})),
    )
    assert len(Pipeline(LIDAR)(replace(frame, views=views))) > 100
    with refused("1001 detections are over the limit"):
        read_detections(replace(FOUND, detections=FOUND.detections * 1001), {})
    data = serialize(FOUND)
    with refused("4000000 detections are over the limit"):
        deserialize(data[:28] + (4_000_000).to_bytes(4, "little") + data[32:], FOUND.__msgtype__)
