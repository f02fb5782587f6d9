"""nuScenes' key frames. Labels are never read."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from occ_perception.config import BASE_LINK
from occ_perception.data.frames import Frame, Scan, View
from occ_perception.datasets.dataset import Dataset, read_picture, read_points
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.nuscenes.tables import GLOBAL, Entry, Tables, pose_of
from occ_perception.datasets.text import expecting
from occ_perception.geometry.camera import Camera
from occ_perception.geometry.transforms import inverse
from occ_perception.messages.calibration import tf_message
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.types import Message
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """One sensor's file, with the vehicle's pose at its own stamp."""

    channel: str
    path: Path
    stamp_ns: int
    base_from_sensor: Array
    global_from_base: Array
    camera: Camera | None

    @property
    def global_from_sensor(self) -> Array:
        """Where the sensor was."""
        return self.global_from_base @ self.base_from_sensor


@dataclass(frozen=True)
class Sample:
    """A key frame, named by its token. Its output frame is the vehicle's at the LiDAR's stamp."""

    token: str
    sequence: str
    """The scene's name."""
    stamp_ns: int
    rig: object
    images: tuple[Reading, ...]
    clouds: tuple[Reading, ...]

    @property
    def key(self) -> FrameKey:
        """Its name and stamp, and its output frame."""
        return FrameKey(self.token, self.sequence, self.stamp_ns, BASE_LINK)

    def global_from_base(self, stamp_ns: int | None = None) -> Array:
        """The vehicle's pose at the reading nearest to this time."""
        stamp = stamp_ns or self.stamp_ns
        readings = (*self.clouds, *self.images)
        nearest = min(readings, key=lambda reading: abs(reading.stamp_ns - stamp))
        return nearest.global_from_base

    def scans(self) -> tuple[Scan, ...]:
        """Read only the clouds."""
        return tuple(
            Scan(read_points(r.path, 5), self._placed(r), r.channel, r.channel, r.stamp_ns)
            for r in self.clouds
        )

    def load(self) -> Frame:
        """Read the images and the clouds."""
        views = tuple(
            View(
                r.camera,
                self._placed(r),
                read_picture(r.path),
                name=r.channel,
                frame_id=r.channel,
                stamp_ns=r.stamp_ns,
            )
            for r in self.images
            if r.camera
        )
        return Frame(
            views,
            self.scans(),
            self.stamp_ns,
            BASE_LINK,
            self.global_from_base(),
            self.token,
            self.sequence,
        )

    def messages(
        self, frame: Frame, first: bool, compressed: bool
    ) -> Iterator[tuple[str, Message]]:
        """The sensors on their fixed mountings, and the vehicle's pose at each one's stamp."""
        for stamp, pose in sorted(
            {r.stamp_ns: r.global_from_base for r in (*self.images, *self.clouds)}.items()
        ):
            yield "/tf", tf_message(stamp, [(GLOBAL, BASE_LINK, pose)])
        views = (
            replace(v, output_from_camera=r.base_from_sensor)
            for v, r in zip(frame.views, self.images, strict=True)
        )
        scans = (
            replace(s, output_from_lidar=r.base_from_sensor)
            for s, r in zip(frame.scans, self.clouds, strict=True)
        )
        frame = replace(frame, views=tuple(views), scans=tuple(scans), odom_from_output=None)
        yield from frame_messages(
            frame, first, files=[reading.path for reading in self.images] * compressed
        )

    def _placed(self, reading: Reading) -> Array:
        return inverse(self.global_from_base()) @ reading.global_from_sensor


class NuScenesFolder(Dataset[Sample]):
    """The key frames of every scene, in order."""

    def __init__(self, records: list[Sample], tables: Tables) -> None:
        cameras = [reading.channel for reading in records[0].images]
        lidars = [reading.channel for reading in records[0].clouds]
        super().__init__(records, cameras, lidars)
        self.tables = tables

    @classmethod
    def of(cls, tables: Tables, cameras: Sequence[str] = ()) -> "NuScenesFolder":
        """The scenes whose files are there, since nuScenes comes in parts.

        `cameras` may choose among its channels.
        """
        samples = read_samples(tables, cameras)
        present = {sample.sequence for sample in samples if sample.images[0].path.is_file()}
        if not present:
            raise InputError(
                f"{samples[0].images[0].path} is missing; "
                f"unpack nuScenes' samples beside {tables.folder}"
            )
        if absent := {sample.sequence for sample in samples} - present:
            _log.warning("%d scenes have no images here and are left out", len(absent))
        return cls([sample for sample in samples if sample.sequence in present], tables)


def read_samples(tables: Tables, cameras: Sequence[str] = ()) -> list[Sample]:
    """Every key frame that has an image, by scene and time."""
    readings: dict[str, list[Reading]] = defaultdict(list)
    samples = []
    with expecting(tables.folder, "a whole set of nuScenes tables"):
        for entry in (entry for entry in tables["sample_data"].values() if entry["is_key_frame"]):
            readings[entry["sample_token"]] += _reading(tables, entry)
        chosen = {sensor["channel"] for sensor in tables["sensor"].values()} & set(cameras)
        for token, entry in tables["sample"].items():
            ordered = sorted(readings[token], key=lambda r: r.channel)
            scene = tables["scene"][entry["scene_token"]]
            images = tuple(r for r in ordered if r.camera and (r.channel in chosen or not chosen))
            clouds = tuple(r for r in ordered if not r.camera)
            stamp = round(entry["timestamp"]) * 1000
            samples += (
                [Sample(token, scene["name"], stamp, scene, images, clouds)] if images else []
            )
    tables.forget("sample_data", "ego_pose")
    if not samples:
        raise InputError(f"{tables.folder} has no key frame with an image; copy it again")
    return sorted(samples, key=lambda sample: (sample.sequence, sample.stamp_ns))


def _reading(tables: Tables, entry: Entry) -> list[Reading]:
    mounting = tables["calibrated_sensor"][entry["calibrated_sensor_token"]]
    sensor = tables["sensor"][mounting["sensor_token"]]
    camera = None
    if sensor["modality"] == "camera":
        (fx, _, cx), (_, fy, cy), _ = mounting["camera_intrinsic"]
        camera = Camera(entry["width"], entry["height"], float(fx), float(fy), float(cx), float(cy))
    elif sensor["modality"] != "lidar":
        return []
    path = tables.folder.parent / entry["filename"]
    pose = pose_of(tables["ego_pose"][entry["ego_pose_token"]])
    return [
        Reading(
            sensor["channel"],
            path,
            round(entry["timestamp"]) * 1000,
            pose_of(mounting),
            pose,
            camera,
        )
    ]
