"""KITTI object, tracking and raw folders as frames. Labels are never read."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from occ_perception.data.frames import Frame, Scan, View
from occ_perception.datasets.dataset import Dataset, read_picture, read_points
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.kitti.text import (
    KittiCalibration,
    read_boxes,
    read_calibration,
    read_poses,
    read_stamps,
)
from occ_perception.datasets.text import read_text
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.transforms import inverse
from occ_perception.messages.calibration import split_projection
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.types import Message
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_log = logging.getLogger(__name__)
LIDAR, CAMERA_BODY = "velodyne", "camera_body"
_START_NS, _PERIOD_NS = 1_000_000_000, 100_000_000
_UNRELATED_NS = 3_000_000_000
"""Longer than tracks are held, so that nothing is tracked across an object folder's frames even in
a bag."""


@dataclass(frozen=True)
class Record:
    """Where one frame's files are."""

    image: Path
    cloud: Path | None
    """None in a folder with no LiDAR."""
    calibration: KittiCalibration
    stamp_ns: int
    sequence: str | None = None
    odom_from_imu: Array | None = None
    boxes: Path | None = None
    """A label file whose 2D boxes stand in for the detector's."""

    @property
    def output_from_rectified(self) -> Array:
        """From KITTI's label frame to the LiDAR's frame or, in a folder with no clouds, to the
        camera's body frame."""
        if self.cloud is None or self.calibration.rectified_from_lidar is None:
            _, camera_from_rectified = split_projection(self.calibration.projection, 1, 1)
            return BODY_FROM_OPTICAL @ inverse(camera_from_rectified)
        return np.linalg.inv(self.calibration.rectified_from_lidar)

    @property
    def key(self) -> FrameKey:
        """Its name and stamp, and its output frame."""
        return FrameKey(
            self.image.stem,
            self.sequence,
            self.stamp_ns,
            CAMERA_BODY if self.cloud is None else LIDAR,
        )

    @property
    def rig(self) -> object:
        """The same object for frames that share their calibration."""
        return self.calibration

    def scans(self) -> tuple[Scan, ...]:
        """Read only the cloud."""
        if self.cloud is None:
            return ()
        if not self.cloud.is_file():  # KITTI's own sequences lack one here and there
            _log.warning("%s is missing, so that frame has the camera alone", self.cloud)
            return ()
        return (Scan(read_points(self.cloud, 4), frame_id=LIDAR, stamp_ns=self.stamp_ns),)

    def load(self) -> Frame:
        """Read the image and the cloud."""
        image = read_picture(self.image)
        camera, rectified_from_camera = split_projection(
            self.calibration.projection, image.shape[1], image.shape[0]
        )
        given = None if self.boxes is None else read_boxes(self.boxes)
        view = View(
            camera,
            self.output_from_rectified @ rectified_from_camera,
            image,
            given,
            stamp_ns=self.stamp_ns,
        )
        pose = None
        rectified_from_lidar = self.calibration.rectified_from_lidar
        lidar_from_imu = self.calibration.lidar_from_imu
        if (
            self.odom_from_imu is not None
            and lidar_from_imu is not None
            and rectified_from_lidar is not None
        ):
            imu_from_rectified = np.linalg.inv(rectified_from_lidar @ lidar_from_imu)
            pose = (
                self.odom_from_imu @ imu_from_rectified @ np.linalg.inv(self.output_from_rectified)
            )
        standalone = self.sequence is None
        return Frame(
            (view,),
            self.scans(),
            self.stamp_ns,
            self.key.frame_id,
            pose,
            self.image.stem,
            self.sequence,
            standalone,
        )

    def messages(
        self, frame: Frame, first: bool, compressed: bool
    ) -> Iterator[tuple[str, Message]]:
        """What the drivers would have sent. A `compressed` image is the file's own bytes."""
        return frame_messages(frame, first, files=[self.image] if compressed else [])


class KittiFolder(Dataset[Record]):
    """The frames of a KITTI-layout folder."""

    def __init__(self, records: list[Record]) -> None:
        has_clouds = any(record.cloud for record in records)
        super().__init__(records, ["camera"], ["lidar"] if has_clouds else [])

    def with_boxes(self, folder: Path) -> "KittiFolder":
        """The same frames with given 2D boxes, from `<frame>.txt` or `<sequence>/<frame>.txt` in
        the folder."""
        if not folder.is_dir():
            raise InputError(
                f"{folder} is not a folder; give --detections a folder of KITTI label files"
            )
        several = len({record.sequence for record in self.records}) > 1
        records = []
        for record in self.records:
            own = folder / (record.sequence or "")
            parent = own if several or own.is_dir() else folder
            records.append(replace(record, boxes=parent / f"{record.image.stem}.txt"))
        return KittiFolder(records)

    @classmethod
    def find(cls, folder: Path) -> "KittiFolder | None":
        """The dataset in the folder, or None if it has no KITTI layout."""
        for root in (folder, folder / "training", folder / "testing"):
            if (root / "image_2").is_dir():
                return cls(object_records(root, _images(root / "image_2")))
            if (root / "image_02").is_dir() and not (root / "image_02/data").is_dir():
                sequences = filter(Path.is_dir, sorted(root.glob("image_02/*/")))
                return cls(
                    [record for each in sequences for record in _tracking_records(root, each)]
                )
        patterns = ("image_02/data", "*/image_02/data", "*/*/image_02/data")
        drives = [path.parents[1] for each in patterns for path in sorted(folder.glob(each))]
        if not drives:
            return None
        return cls([record for drive in drives for record in _raw_records(drive.resolve())])


def object_records(root: Path, images: Sequence[Path]) -> list[Record]:
    """These frames of an object folder."""
    records = []
    calibrations = dict[str, KittiCalibration]()
    clouds = _folder(root / "velodyne")
    folder = root / "calib"
    for i, image in enumerate(images):
        text = read_text(path := folder / f"{image.stem}.txt")
        if text not in calibrations:
            calibrations[text] = read_calibration(path)
        records.append(_record(image, clouds, calibrations[text], _START_NS + i * _UNRELATED_NS))
    return records


def _tracking_records(root: Path, images: Path) -> list[Record]:
    name = images.name
    calibration = read_calibration(root / "calib" / f"{name}.txt")
    oxts = root / "oxts" / f"{name}.txt"
    poses = read_poses([oxts]) if oxts.is_file() else None
    records = []
    for image in _images(images):
        stamp_ns = _START_NS + _number(image) * _PERIOD_NS
        record = _record(image, _folder(root / "velodyne" / name), calibration, stamp_ns)
        pose = None if poses is None else poses[_number(image, len(poses), oxts)]
        records.append(replace(record, sequence=name, odom_from_imu=pose))
    return records


def _raw_records(drive: Path) -> list[Record]:
    folder = drive if (drive / "calib_cam_to_cam.txt").is_file() else drive.parent
    calibration = read_calibration(
        folder / "calib_cam_to_cam.txt", *sorted(folder.glob("calib_*velo*.txt"))
    )
    images = _images(drive / "image_02/data")
    times = drive / "image_02/timestamps.txt"
    stamps = read_stamps(times)
    clouds = _folder(drive / "velodyne_points/data")
    poses = None
    if (drive / "oxts").is_dir():
        poses = read_poses([drive / "oxts/data" / f"{image.stem}.txt" for image in images])
    records = []
    for place, image in enumerate(images):
        record = _record(image, clouds, calibration, stamps[_number(image, len(stamps), times)])
        pose = None if poses is None else poses[place]
        records.append(replace(record, sequence=drive.name, odom_from_imu=pose))
    return records


def _record(
    image: Path, clouds: Path | None, calibration: KittiCalibration, stamp_ns: int
) -> Record:
    if clouds and calibration.rectified_from_lidar is None:
        raise InputError(f"the calibration of {image} has no Tr_velo_to_cam or R0_rect; add them")
    return Record(image, clouds / f"{image.stem}.bin" if clouds else None, calibration, stamp_ns)


def _folder(path: Path) -> Path | None:
    return path if path.is_dir() else None


def _images(folder: Path) -> list[Path]:
    files = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=str)
    images = [path for path in files if path.suffix.lower() in (".png", ".jpg", ".jpeg")]
    if not images:
        raise InputError(f"{folder} holds no PNG or JPEG image; check the path")
    return images


def _number(image: Path, rows: float = np.inf, table: Path | None = None) -> int:
    """The image's place in its sequence, which must be a row of the table."""
    if not image.stem.isdecimal():
        raise InputError(
            f"{image} is in a sequence but is not named by its frame number; rename or remove it"
        )
    if int(image.stem) >= rows:
        raise InputError(f"{table} has {rows} rows, too few for {image.name}; copy it again")
    return int(image.stem)
