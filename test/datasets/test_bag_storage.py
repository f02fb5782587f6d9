"""Bags that are split, compressed, cut short or damaged."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from datasets.test_bag import SMALL, assert_same, record
from models.support import refused
from rosbags import rosbag1, rosbag2
from rosbags.convert import convert
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scenes import drive

from occ_perception import Settings
from occ_perception.cli import main
from occ_perception.datasets.bag.reader import BagReader
from occ_perception.datasets.recording import open_recording
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.types import serialize, typestore
from occ_perception.simulation import Actor
from occ_perception.support.errors import InputError

STORAGES = {"mcap": "mcap", "sqlite3": "db3"}


@pytest.fixture(scope="module")
def frames():
    return [
        frame
        for frame, _ in drive([Actor("saloon", 9, 0)], 12, **SMALL | {"width": 256, "height": 192})
    ]


def write(
    path, frames, storage="mcap", mode=None, spoil=lambda topic, number, data: data, foreign=None
):
    """`foreign` is a topic to leave out, and a type to put in its place."""
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
    if mode:
        writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    store = get_typestore(Stores.ROS2_JAZZY) if foreign else typestore()
    connections = {}
    if foreign:
        store.register(get_types_from_msg("uint8[] data", foreign[1]))
    with writer:
        for number, frame in enumerate(frames):
            for topic, message in frame_messages(frame, frame is frames[0]):
                kind = foreign[1] if foreign and topic == foreign[0] else message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        "/" + topic.lstrip("/"), kind, typestore=store
                    )
                writer.write(
                    connections[topic], frame.stamp_ns, spoil(topic, number, serialize(message))
                )
    return path


def ros_1(folder, frames, compression=None):
    store = get_typestore(Stores.ROS1_NOETIC)
    convert(
        [record(folder / "new", frames)],
        folder / "old.bag",
        "sqlite3",
        8,
        compression,
        "file",
        None,
        store,
        (),
        (),
        (),
        (),
    )
    return folder / "old.bag"


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize(
    ("storage", "mode"),
    [(s, m) for s in STORAGES for m in (None, "FILE", "MESSAGE")] + [("mcap", "STORAGE")],
)
def test_a_split_and_compressed_bag_with_or_without_its_metadata(
    tmp_path, frames, storage, mode, listed
):
    (bag := tmp_path / "my bag #1?").mkdir()
    for number, start in ((9, 0), (10, 2)):  # by name, the second file comes first
        part = write(tmp_path / f"drive_{number}", frames[start : start + 2], storage, mode)
        shutil.move(next(part.glob("drive_*")), bag)
    if listed:
        metadata = yaml.safe_load((part / "metadata.yaml").read_text())
        metadata["rosbag2_bagfile_information"]["relative_file_paths"] = [
            path.name for path in bag.iterdir()
        ]
        (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert_same(recording := open_recording(bag), frames[:4])
    assert recording.faults == []
    if listed:
        next(bag.glob("drive_10*")).unlink()
        assert_same(recording := open_recording(bag), frames[:2])
        assert "incomplete: drive_10" in recording.faults[0]


def assert_a_start_of(path, frames, least):
    recording = open_recording(path)
    read = list(recording)
    assert least <= len(read) < len(frames) and "the bag is incomplete" in recording.faults[0]
    assert all(
        np.array_equal(ours.views[0].image, theirs.views[0].image)
        for ours, theirs in zip(read, frames, strict=False)
    )


def cut(file, share):
    data = file.read_bytes()
    file.write_bytes(data[: int(share * len(data))])


@pytest.mark.parametrize("share", [0.45, 0.8])
@pytest.mark.parametrize(
    ("storage", "mode"), [(s, m) for s in STORAGES for m in (None, "FILE")] + [("mcap", "STORAGE")]
)
def test_a_truncated_bag_gives_its_start_and_says_so(
    tmp_path, frames, storage, mode, share, caplog
):
    cut(next(write(tmp_path / "bag", frames, storage, mode).glob("bag.*")), share)
    assert_a_start_of(tmp_path / "bag", frames, 12 * share - 3)
    assert sum("incomplete" in line for line in caplog.messages) == 1


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_a_truncated_ros_1_bag(tmp_path, frames, compression):
    cut(bag := ros_1(tmp_path, frames, compression), 0.7)
    with pytest.raises(rosbag1.ReaderError):
        rosbag1.Reader(bag).open()
    assert_a_start_of(bag.rename(f"{bag}.active"), frames, 6)


def test_a_damaged_chunk_loses_only_itself(tmp_path, frames):
    file = write(tmp_path / "bag", frames, "mcap", "STORAGE") / "bag.mcap"
    data = bytearray(file.read_bytes())
    second = data.rindex(b"\x28\xb5\x2f\xfd")
    data[second : second + 64] = bytes(64)
    file.write_bytes(data)
    assert_a_start_of(file, frames, 5)


@pytest.mark.parametrize("suffix", ["mcap", "db3", "bag"])
def test_any_cut_or_damage_gives_messages_or_one_line(tmp_path, suffix):
    few = [frame for frame, _ in drive([], 3, **SMALL)]
    storage = {"db3": "sqlite3"}.get(suffix, "mcap")
    whole = (
        ros_1(tmp_path, few)
        if suffix == "bag"
        else write(tmp_path / "bag", few, storage) / f"bag.{suffix}"
    )
    data = whole.read_bytes()
    random = np.random.default_rng(0)
    file = tmp_path / f"spoilt.{suffix}"
    read = 0
    for at in np.concatenate(
        [
            np.arange(0, 120, 7),
            len(data) - np.arange(1, 900, 37),
            random.integers(len(data), size=30),
        ]
    ):
        for spoilt in (data[:at], data[:at] + random.bytes(16) + data[at + 16 :]):
            file.write_bytes(spoilt)
            try:
                read += len(list((bag := BagReader(file)).read(bag.types)))
            except InputError as error:
                assert "cannot read the bag" in str(error)
    assert read > 500


def test_malformed_messages_are_counted_and_skipped(tmp_path, frames):
    spoilt = {("image", 1), ("image", 2), ("points", 3)}
    bag = write(
        tmp_path / "bag",
        frames[:5],
        spoil=lambda topic, number, data: data[:50] if (topic, number) in spoilt else data,
    )
    recording = open_recording(bag)
    assert [len(frame.scans) for frame in recording] == [1, 0, 1]
    assert [fault.partition(" were")[0] for fault in recording.faults[:2]] == [
        "2 malformed messages on /image",
        "1 malformed messages on /points",
    ]


@pytest.mark.parametrize(
    ("topic", "kind", "fault"),
    [
        ("image", "foxglove_msgs/msg/CompressedVideo", "H.264.*republish"),
        ("image", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "H.264.*republish"),
        ("points", "velodyne_msgs/msg/VelodyneScan", "raw LiDAR packets.*run its driver"),
        ("points", "ouster_sensor_msgs/msg/PacketMsg", "raw LiDAR packets"),
        ("points", "hesai_ros_driver/msg/UdpFrame", "raw LiDAR packets"),
        ("points", "livox_ros_driver2/msg/CustomMsg", "xfer_format"),
    ],
)
def test_video_and_raw_packets_are_named(tmp_path, frames, topic, kind, fault):
    bag = write(tmp_path / "bag", frames[:1], foreign=(topic, kind))
    with refused(fault):
        open_recording(bag)
    if topic == "points":
        assert open_recording(bag, Settings(profile="camera")).lidars == ()


def test_a_run_on_a_truncated_bag_records_that(street_bag, tmp_path, capsys):
    cut(next(Path(shutil.copytree(street_bag, tmp_path / "bag")).glob("*.mcap")), 0.4)
    assert (
        main(["run", str(tmp_path / "bag"), "--out", str(tmp_path / "out"), "--profile", "lidar"])
        == 0
    )
    summary = json.loads((tmp_path / "out/run.json").read_text())
    assert (
        1 < summary["frames"] < 8
        and "incomplete" in summary["faults"][0]
        and "incomplete" in capsys.readouterr().err
    )
