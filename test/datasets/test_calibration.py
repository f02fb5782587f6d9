"""`--calibration`, `--start` and `--duration`, on real bags."""

import argparse
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from datasets.test_bag import SMALL, VEHICLE, assert_same, record
from models.support import refused
from nuscenes_files import write_nuscenes
from scenes import drive

from occ_perception import Settings
from occ_perception.cli import options
from occ_perception.geometry.transforms import from_euler

INTRINSICS = """
image_width: 64
image_height: 48.0
camera_name: narrow_stereo
camera_matrix: {{rows: 3, cols: 3, data: [40, 0, 30, 0, 40, 20, 0, 0, 1]}}
distortion_model: plumb_bob
distortion_coefficients: {{rows: 1, cols: 5, data: [0, 0, 1e-5, 0, 0]}}
projection_matrix:
  rows: 3
  cols: 4
  data: [{0.fx!r}, 0, 31.5, 0, 0, {0.fy!r}, 23.5, 0, 0, 0, 1, 0]
"""
CAMERA = (
    "{parent: base_link, child: camera_optical, xyz: [0, 0, 1.65], quaternion: [-0.5, 0.5, "
    "-0.5, 0.5]}"
)
LIDAR = "{parent: base_link, child: /lidar, xyz: [-0.3, 0, 1.73], rpy: [0, 0, 0]}"
REVERSED = "{parent: lidar, child: base_link, xyz: [0.3, 0, -1.73], rpy: [0, 0, 0]}"


@pytest.fixture(scope="module")
def frames():
    return [frame for frame, _ in drive([], 16, **SMALL)]


def opened(bag, *files, words=()):
    parser = argparse.ArgumentParser()
    options.add_topics(parser)
    options.add_calibration(parser)
    options.add_clip(parser)
    for number, text in enumerate(files):
        (path := bag.parent / f"my calibration {number}.yaml").write_bytes(
            text.replace("\n", "\r\n").encode("utf-8-sig")
        )
        words = [*words, "--calibration", str(path)]
    return options.open_input(bag, parser.parse_args(words), Settings())[0]


@pytest.mark.parametrize("lidar", [LIDAR, REVERSED])
def test_it_supplies_what_a_bag_lacks(tmp_path, frames, lidar):
    bag = record(
        tmp_path / "bag", frames, names=VEHICLE | {"camera_info": None, "/tf_static": None}
    )
    recording = opened(
        bag, INTRINSICS.format(frames[0].views[0].camera), f"transforms: [{CAMERA}, {lidar}]"
    )
    assert_same(recording, frames)
    assert next(iter(recording)).scans[0].output_from_lidar == pytest.approx(
        frames[0].scans[0].output_from_lidar
    )


@pytest.mark.parametrize("lidar", [LIDAR, REVERSED])
def test_it_overrides_what_a_bag_has_wrong(tmp_path, frames, lidar):
    def spoilt(frame):
        view = frame.views[0]
        scan = frame.scans[0]
        view = replace(
            view, camera=replace(view.camera, fx=9.0), stamp_ns=view.stamp_ns + 250_000_000
        )
        return replace(
            frame, views=(view,), scans=(replace(scan, output_from_lidar=from_euler(0, 0, 1)),)
        )

    text = (
        INTRINSICS.format(frames[0].views[0].camera)
        + f"transforms:\n- {lidar}\ntime_offsets: {{camera: -0.25}}"
    )
    recording = opened(record(tmp_path / "bag", list(map(spoilt, frames[:3]))), text)
    assert_same(recording, frames[:3])
    assert all(
        np.allclose(frame.scans[0].output_from_lidar, frames[0].scans[0].output_from_lidar)
        for frame in recording
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no calibration"),
        ("time_offset: 0.1", "'time_offset'.*time_offsets"),
        ("time_offsets: 0.1", "names no sensor"),
        ("time_offsets: {cam: 0.1}", "camera, lidar"),
        ("time_offsets:\n  camera: 0,1", "give a number"),
        ("image_width: 64\nimage_height: 48\ncamera_matrix: {data: [1, 2]}", "9 numbers"),
        ("image_width: 32\nimage_height: 24\ncamera_matrix: [9, 0, 9, 0, 9, 9, 0, 0, 1]", "64x48"),
        (f"transforms: [{LIDAR.replace('0, 0, 0', '0, 0, 90')}]", "radians"),
        (
            f"transforms: [{LIDAR.replace('/lidar', 'velodyne')}]",
            "places no sensor.*camera_optical, lidar",
        ),
        (f"transforms: [{CAMERA.replace('0.5]', '5]')}]", "length 1"),
        (f"transforms: [{LIDAR}, {LIDAR}]", "two transforms"),
        ("transforms: [{parent: base_link, child: lidar, xyz: [0, 0, 0]}]", "rpy or quaternion"),
    ],
)
def test_a_bad_file(tmp_path, frames, text, message):
    with refused(message):
        list(opened(record(tmp_path / "bag", frames[:2]), text))


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_clip_keeps_the_static_transforms_from_the_beginning(tmp_path, frames, storage):
    bag = record(tmp_path / "bag", frames, storage)
    wanted = [replace(frame, name=f"{number:06d}") for number, frame in enumerate(frames[12:15])]
    assert_same(opened(bag, words=["--start", "1.2", "--duration", "0.3"]), wanted)
    with refused("recording's 1.5 s"):
        list(opened(bag, words=["--start", "9"]))
    with refused("over 0"):
        opened(bag, words=["--duration", "0"])


def test_a_dataset_is_clipped_in_each_sequence_and_has_its_own_calibration(tmp_path):
    root = write_nuscenes(tmp_path / "data").parent
    keys = [record.key for record in opened(root).records]
    clipped = [record.key for record in opened(root, words=["--start", "0.01"]).records]
    assert (
        clipped == [key for before, key in pairwise(keys) if before.sequence == key.sequence] != []
    )
    with refused("leave out --calibration"):
        opened(root, "time_offsets: {camera: 0.1}")
