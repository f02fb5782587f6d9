import gc
import shutil
import tempfile
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import yaml
from kitti_files import write_kitti
from models.support import refused
from rosbags.convert import convert as repack

from occ_perception.cli import main
from occ_perception.datasets.bag.reader import BagReader
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.datasets.convert import convert
from occ_perception.datasets.recording import frames_at, open_recording
from occ_perception.datasets.table import DONT_CARE
from occ_perception.evaluation import open_labels
from occ_perception.geometry.boxes import iou_2d, transform_box
from occ_perception.geometry.transforms import inverse
from occ_perception.messages.sensors import frame_messages


@pytest.fixture(scope="module", params=["object", "tracking", "raw"])
def converted(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    folder, simulated = write_kitti(root / "data", request.param)
    assert main(["convert", str(folder), "--out", str(root / "bag")]) == 0
    return folder, root / "bag", simulated


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return write_kitti(tmp_path_factory.mktemp("drive"), "tracking")[0]


def test_the_bag_holds_the_same_frames(converted):
    folder, bag, _ = converted
    frames = list(open_recording(folder))
    picked = dict(frames_at(open_recording(bag), open_labels(folder).frames[::-1]))
    for theirs, *copies in zip(frames, open_recording(bag), (picked[1], picked[0]), strict=True):
        for ours in copies:
            assert (ours.stamp_ns, ours.frame_id, ours.views[0].camera) == (
                theirs.stamp_ns,
                "velodyne",
                theirs.views[0].camera,
            )
            assert np.array_equal(ours.views[0].image, theirs.views[0].image)
            assert np.array_equal(ours.scans[0].points, theirs.scans[0].points[:, :3])
            assert ours.views[0].output_from_camera == pytest.approx(
                theirs.views[0].output_from_camera
            )
            assert ours.odom_from_output == pytest.approx(theirs.odom_from_output)


def test_the_folder_and_the_bag_hold_the_true_boxes(converted):
    *sources, simulated = converted
    counts = []
    for labels in map(open_labels, sources):
        for index, (frame, truth) in enumerate(simulated):
            table = labels.objects[
                (labels.objects.frame == index) & (labels.objects.label != DONT_CARE)
            ]
            placing = labels.placing(index, labels.frames[index]) @ inverse(
                frame.scans[0].output_from_lidar
            )
            expected = transform_box(placing, np.array([item.box for item in truth]))
            assert table.box == pytest.approx(expected, abs=1e-6)
            assert (table.label.tolist(), table.kind.tolist()) == (
                ["car", "car", "pedestrian"],
                ["", "van", ""],
            )
            assert table.occlusion_level.tolist() == [1, 1, 1]
            assert (
                iou_2d(table.amodal_box2d, np.array([item.amodal_box2d for item in truth]))
                .diagonal()
                .min()
                > 0.6
            )
        counts.append(labels.count_points([0, 1]))
    assert np.array_equal(*counts, equal_nan=True) and np.array_equal(
        counts[0], labels.objects.lidar_points, equal_nan=True
    )
    assert np.nanmin(counts) > 20 and len(counts[0]) == (6 if "raw" in str(sources[1]) else 8)


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_the_metadata_has_what_humble_and_jazzy_read(drive, tmp_path, storage):
    """Humble reads QoS only as a string of YAML with numbers for policies, which Jazzy does up to
    version 8."""
    convert(drive, tmp_path / "bag", storage=storage)
    info = yaml.safe_load((tmp_path / "bag/metadata.yaml").read_text())[
        "rosbag2_bagfile_information"
    ]
    assert (
        info["version"],
        info["storage_identifier"],
        info["compression_format"],
        info["compression_mode"],
    ) == (
        8,
        storage,
        "",
        "",
    )
    assert {"custom_data", "ros_distro"} < set(info) and (
        tmp_path / "bag" / info["relative_file_paths"][0]
    ).is_file()
    for part in (info, *info["files"]):
        assert (part["starting_time"], part["duration"]) == (
            {"nanoseconds_since_epoch": 10**9},
            {"nanoseconds": 10**8},
        )
        assert (
            part["message_count"]
            == sum(topic["message_count"] for topic in info["topics_with_message_count"])
            == 13
        )
    topics = {
        topic["topic_metadata"]["name"]: topic["topic_metadata"]
        for topic in info["topics_with_message_count"]
    }
    for topic in topics.values():
        assert isinstance(topic["offered_qos_profiles"], str) and topic[
            "type_description_hash"
        ].startswith("RIHS01_")
    (latched,) = yaml.safe_load(topics["/tf_static"]["offered_qos_profiles"])
    assert [
        latched[policy]
        for policy in ("history", "depth", "reliability", "durability", "liveliness")
    ] == [1] * 5
    assert all(
        set(latched[span]) == {"sec", "nsec"}
        for span in ("deadline", "lifespan", "liveliness_lease_duration")
    )
    assert latched["avoid_ros_namespace_conventions"] is False


def test_several_sequences_get_a_bag_each_with_or_without_labels(drive, tmp_path):
    data = shutil.copytree(drive, tmp_path / "data")
    for folder in ("image_02", "velodyne"):
        shutil.copytree(data / folder / "0003", data / folder / "0004")
    shutil.copy(data / "calib/0003.txt", data / "calib/0004.txt")
    assert convert(data, tmp_path / "bags") == {
        tmp_path / "bags/0003": 2,
        tmp_path / "bags/0004": 2,
    }
    assert [
        "/ground_truth/objects_3d" in BagReader(bag).types
        for bag in sorted((tmp_path / "bags").iterdir())
    ] == [
        True,
        False,
    ]
    with refused("no sequence '7'; choose from: 0003, 0004"):
        convert(data, tmp_path / "one", ["7"])
    with refused("already exists"):
        convert(data, tmp_path / "bags")
    (data / "image_02/0004/000001.png").write_bytes(b"cut")
    with refused("cannot decode"):
        convert(data, tmp_path / "one")
    assert {path.name for path in tmp_path.iterdir()} == {"data", "bags"}


def test_a_compressed_bag_is_unpacked_once_and_tidied_away(drive, tmp_path, monkeypatch):
    (plain,) = convert(drive, tmp_path / "plain")
    scratch = tmp_path / "scratch"
    repack([plain], tmp_path / "packed", "sqlite3", 8, "zstd", "file", None, None, (), (), (), ())
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    recording = open_recording(tmp_path / "packed")
    (packed,) = (tmp_path / "packed").glob("*.zstd")
    packed.write_bytes(packed.read_bytes()[:99])
    assert [frame.stamp_ns for frame in recording] == [
        frame.stamp_ns for frame in open_recording(plain)
    ]
    del recording
    gc.collect()
    assert list(scratch.iterdir()) == []
    with refused("packed"):
        open_recording(tmp_path / "packed")


def test_a_bag_ten_times_as_long_is_read_in_the_same_memory(drive, tmp_path):
    frame = next(iter(open_recording(drive)))
    peaks = []
    for count in (12, 120):
        with write_bag(tmp_path / str(count)) as write:
            for stamp in range(10**9, 10**9 + count * 10**8, 10**8):
                views, scans = (
                    [replace(part, stamp_ns=stamp) for part in parts]
                    for parts in (frame.views, frame.scans)
                )
                for topic, message in frame_messages(
                    replace(frame, views=views, scans=scans, stamp_ns=stamp), stamp == 10**9
                ):
                    write(topic, stamp, message)
        tracemalloc.start()
        assert sum(1 for _ in open_recording(tmp_path / str(count))) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
