import shutil
from dataclasses import replace

import numpy as np
import pytest
from models.support import refused
from rosbags.convert import convert
from rosbags.typesys import Stores, get_typestore
from scenes import drive

from occ_perception import Settings
from occ_perception.datasets.bag.topics import Topics
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.datasets.recording import open_recording
from occ_perception.messages.images import image_message
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.types import header
from occ_perception.simulation import Actor

SMALL = {"width": 64, "height": 48, "beams": 4, "columns": 90, "speed": 3.0}
VEHICLE = {
    "image": "/cam/image_rect",
    "camera_info": "/cam/camera_info",
    "points": "/velodyne_points",
}


@pytest.fixture(scope="module")
def frames():
    return [frame for frame, _ in drive([Actor("saloon", 9, 0)], 3, **SMALL)]


def record(path, frames, storage="mcap", names=VEHICLE, extra=(), late=()):
    """Topics renamed to None are left out, and `late` ones are written at the end."""
    with write_bag(path, storage) as write:
        messages = [
            (t, frame.stamp_ns, m)
            for frame in frames
            for t, m in frame_messages(frame, frame is frames[0])
        ]
        for topic, stamp, message in sorted(messages, key=lambda entry: entry[0] in late):
            if names.get(topic, topic):
                write(names.get(topic, topic), stamp + 10**10 * (topic in late), message)
        for topic, message in extra:
            write(topic, frames[-1].stamp_ns, message)
    return path


def assert_same(recording, frames):
    read = list(recording)
    assert len(read) == len(recording) == len(frames)
    for ours, theirs in zip(read, frames, strict=True):
        assert (ours.stamp_ns, ours.frame_id, ours.name) == (
            theirs.stamp_ns,
            "base_link",
            theirs.name,
        )
        assert ours.odom_from_output == pytest.approx(theirs.odom_from_output)
        assert np.array_equal(ours.scans[0].points, theirs.scans[0].points[:, :3])
        for a, b in zip(ours.views, theirs.views, strict=True):
            assert np.array_equal(a.image, b.image) and a.camera == b.camera
            assert a.output_from_camera == pytest.approx(b.output_from_camera)


@pytest.mark.parametrize(("storage", "suffix"), [("mcap", "mcap"), ("sqlite3", "db3")])
def test_a_ros_2_bag_by_folder_by_file_and_without_metadata(tmp_path, frames, storage, suffix):
    bag = record(tmp_path / "bag", frames, storage)
    assert_same(open_recording(bag), frames)
    assert_same(open_recording(bag / f"bag.{suffix}"), frames)
    (bag / "metadata.yaml").unlink()
    assert_same(open_recording(bag), frames)


def test_a_ros_1_bag(tmp_path, frames):
    store = get_typestore(Stores.ROS1_NOETIC)
    convert(
        [record(tmp_path / "bag", frames)],
        tmp_path / "old.bag",
        "sqlite3",
        8,
        None,
        "file",
        None,
        store,
        (),
        (),
        (),
        (),
    )
    assert_same(open_recording(tmp_path / "old.bag"), frames)


def test_static_transforms_and_camera_info_that_were_recorded_late(tmp_path, frames):
    assert_same(
        open_recording(record(tmp_path / "bag", frames, late=("/tf_static", "camera_info"))), frames
    )


def test_depth_and_our_own_outputs_are_no_cameras(tmp_path, frames):
    head = header(frames[0].stamp_ns, "camera_optical")
    extra = [
        ("/stereo/range", image_message(head, np.ones((2, 2), "f4"))),
        ("/overlay", image_message(head, frames[0].views[0].image)),
    ]
    assert_same(open_recording(record(tmp_path / "bag", frames, extra=extra)), frames)


def test_several_cameras_are_listed_and_can_be_named(tmp_path):
    frames = [frame for frame, _ in drive([], 2, cameras=(("front", 0.0), ("left", 1.5)), **SMALL)]
    bag = record(tmp_path / "bag", frames)
    with refused("--image.*/front/image, /left/image"):
        open_recording(bag)
    with refused("no sensor_msgs/msg/Image topic '/rear/image'"):
        open_recording(bag, topics=Topics(image=["/rear/image"]))
    assert_same(open_recording(bag, Settings(cameras=("front", "left"))), frames)
    assert open_recording(bag, topics=Topics(image=["front/image", "/left/image"])).cameras == (
        "front",
        "left",
    )
    assert_same(
        open_recording(bag, topics=Topics(image=["/left/image"])),
        [replace(f, views=f.views[1:]) for f in frames],
    )


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("image", "no camera image"),
        ("camera_info", "no CameraInfo"),
        ("/tf_static", "no transform"),
    ],
)
def test_a_bag_that_lacks_something(tmp_path, frames, missing, message):
    with refused(message):
        list(open_recording(record(tmp_path / "bag", frames, names={missing: None})))


def test_sensors_on_different_clocks(tmp_path, frames):
    shifted = [
        replace(frame, scans=(replace(frame.scans[0], stamp_ns=frame.stamp_ns - 10**12),))
        for frame in frames
    ]
    with refused("clocks"):
        list(open_recording(record(tmp_path / "bag", shifted)))


def test_a_file_that_is_no_bag(tmp_path):
    for suffix in ("mcap", "db3", "bag"):
        with refused("cannot read the bag"):
            open_recording(shutil.copy(__file__, tmp_path / f"not.{suffix}"))
