import argparse
import math
from collections import defaultdict

import numpy as np
import pytest
from rosbags.rosbag2 import Reader

from occ_perception.cli import simulate as command
from occ_perception.messages.clouds import read_cloud
from occ_perception.messages.images import read_image
from occ_perception.messages.objects import read_objects
from occ_perception.messages.types import deserialize, stamp_of
from occ_perception.simulation import Actor, Rig, simulate, street
from occ_perception.support.errors import InputError


def run(out, options):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.main(parser.parse_args(["--out", str(out), *options.split()]))


def read_bag(folder):
    topics = defaultdict(list)
    with Reader(folder) as reader:
        for connection, _, data in reader.messages():
            topics[connection.topic].append(deserialize(data, connection.msgtype))
    return topics


def test_the_bag_reads_back_with_its_truth(tmp_path):
    run(
        tmp_path / "bag",
        "--seed 5 --frames 2 --rate 5 --width 320 --height 96 --fov 60 --beams 8 --camera-pitch 3",
    )
    bag = read_bag(tmp_path / "bag")
    each_frame = [
        "/tf",
        "/points",
        "/camera_info",
        "/image/compressed",
        "/ground_truth/objects_3d",
        "/ground_truth/objects_2d",
    ]
    assert {topic: len(messages) for topic, messages in bag.items()} == {
        "/tf_static": 1,
        **dict.fromkeys(each_frame, 2),
    }
    rig = Rig(rate=5, width=320, height=96, fov_deg=60, beams=8, camera_pitch=math.radians(3))
    for index, (frame, truth) in enumerate(simulate(street(5, 0.4), rig, 2)):
        cloud, info, image, boxes_3d, boxes_2d = messages = [
            bag[topic][index] for topic in each_frame[1:]
        ]
        assert {stamp_of(message) for message in messages} == {frame.stamp_ns}
        assert info.k[0] == pytest.approx(rig.lens.fx)
        np.testing.assert_array_equal(read_cloud(cloud), frame.scans[0].points[:, :3])
        assert np.abs(read_image(image).astype(int) - frame.views[0].image).mean() < 5
        for read, item in zip(read_objects(boxes_3d), truth, strict=True):
            for name in (
                "track",
                "label",
                "visible_fraction",
                "truncation",
                "occluded_by",
                "moving",
            ):
                assert getattr(read, name) == getattr(item, name)
            assert read.box == pytest.approx(item.box)
        seen = {item.track: item.amodal_box2d.tolist() for item in truth if item.camera}
        assert len(seen) > 5
        assert {read.track: read.amodal_box2d.tolist() for read in read_objects(boxes_2d)} == seen


def test_several_cameras_and_no_lidar(tmp_path):
    run(tmp_path / "bag", "--frames 1 --width 32 --height 16 --beams 0 --cameras front=0 left=90")
    topics = ("camera_info", "image/compressed", "ground_truth/objects_2d")
    by_camera = {f"/{camera}/{topic}" for camera in ("front", "left") for topic in topics}
    assert set(read_bag(tmp_path / "bag")) == {
        "/tf",
        "/tf_static",
        "/ground_truth/objects_3d",
        *by_camera,
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--frames 0", "frames is 0"),
        ("--frames 100000", "100000 frames at 10 Hz"),
        ("--seed -1", "seed is -1"),
        ("--width 3", "width is 3"),
        ("--fov 180", "fov_deg is 180"),
        ("--beams -1", "beams is -1"),
        ("--rate 0", "rate is 0"),
        ("--speed nan", "speed is nan"),
        ("--camera-pitch 100", "--camera-pitch is 100"),
        ("--yaw-rate 200", "--yaw-rate is 200"),
        ("--elevations -95 0", "elevations_deg is -95"),
        ("--car-size 4 0 1.5", "car_size is 0"),
        ("--car-yaw inf", "car_yaw is inf"),
        ("--cameras left", "entry 'left'"),
        ("--cameras a/b=0", "cannot be in a topic"),
        ("--cameras a=0 a=90", "the same name"),
    ],
)
def test_a_bad_option_is_one_line_and_writes_nothing(tmp_path, options, cause):
    with pytest.raises(InputError, match=rf"\A.*{cause}.*; .+\Z"):
        run(tmp_path / "bag", options)
    assert not any(tmp_path.iterdir())


def test_earlier_output_is_kept(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        run(tmp_path, "--frames 1")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "changes",
    [
        {"kind": "tram"},
        {"x": math.nan},
        {"size": (4, 2)},
        {"moves": (2, 1)},
        {"mesh": np.zeros((4, 3))},
    ],
)
def test_a_bad_actor_is_one_line(changes):
    with pytest.raises(InputError, match=r"\A.+; .+\Z"):
        Actor(**{"kind": "van", "x": 0, "y": 0, **changes})
