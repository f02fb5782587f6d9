"""KITTI's text files: calibration, GPS/IMU, timestamps and 2D boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from occ_perception.data.detections import Detections
from occ_perception.datasets.text import read_text
from occ_perception.geometry.transforms import from_euler, rigid
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

Row = tuple[str, list[str]]
"""A line's place, for messages, and its words."""

_EARTH_RADIUS = 6378137.0
# The object set's key for each spelling of the tracking and raw sets.
_KEYS = {
    "P_rect_02": "P2",
    "R_rect": "R0_rect",
    "R_rect_00": "R0_rect",
    "Tr_velo_cam": "Tr_velo_to_cam",
    "Tr_imu_velo": "Tr_imu_to_velo",
}


@dataclass(frozen=True)
class KittiCalibration:
    """The left colour camera's 3x4 projection from the rectified frame, and 4x4 transforms."""

    projection: Array
    rectified_from_lidar: Array | None
    lidar_from_imu: Array | None


def read_calibration(*paths: Path) -> KittiCalibration:
    """One calibration file, or the several of a raw drive."""
    found: dict[str, Row] = {}
    for path in paths:
        for place, (key, *values) in read_rows(path, ":"):
            if key in ("R", "T"):
                key = f"{key}_{path.stem.removeprefix('calib_')}"
            else:
                key = _KEYS.get(key, key)
            if found.setdefault(key, (place, values))[1] != values and key != "calib_time":
                raise InputError(f"{place} gives {key} a second, different value; keep one")

    def matrix(key: str, columns: int) -> Array | None:
        if key not in found:
            return None
        return read_numbers(*found[key], (3 * columns,)).reshape(3, columns)

    def transform(link: str) -> Array | None:
        whole = matrix(f"Tr_{link}", 4)
        rotation = matrix(f"R_{link}", 3)
        translation = matrix(f"T_{link}", 1)
        if whole is not None:
            return _exact(paths[0], whole[:, :3], whole[:, 3])
        if rotation is None or translation is None:
            return None
        return _exact(paths[0], rotation, translation[:, 0])

    projection = matrix("P2", 4)
    rectify = matrix("R0_rect", 3)
    camera_from_lidar = transform("velo_to_cam")
    if projection is None:
        raise InputError(f"{paths[0]} has no P2 line; give a KITTI calibration file")
    rectified_from_lidar = None
    if rectify is not None and camera_from_lidar is not None:
        rectified_from_lidar = _exact(paths[0], rectify, np.zeros(3)) @ camera_from_lidar
    return KittiCalibration(projection, rectified_from_lidar, transform("imu_to_velo"))


def _exact(path: Path, rotation: Array, translation: Array) -> Array:
    """A printed rotation is rounded.

    TF can carry only a true one, and a bag of the frames must give the same boxes.
    """
    left, _, right = np.linalg.svd(rotation)
    if not np.allclose(left @ right, rotation, atol=0.05):
        raise InputError(
            f"the calibration in {path} has a transform that is no rotation; correct it"
        )
    return rigid(left @ right, translation)


def read_poses(paths: Sequence[Path]) -> list[Array]:
    """The IMU's pose for each GPS/IMU row, east-north-up from the first position."""
    lines = [line for path in paths for line in read_rows(path)]
    rows = np.array([read_numbers(place, row[:6], (6,)) for place, row in lines]).reshape(-1, 6)
    if len(rows) < len(paths):
        raise InputError(f"a GPS/IMU file in {paths[0].parent} is empty; copy it again")
    latitude, longitude = np.radians(rows[:, :2].T)
    scale = _EARTH_RADIUS * np.cos(latitude[0])
    north = scale * np.log(np.tan(np.pi / 4 + latitude / 2))  # Mercator's projection
    places = np.column_stack([scale * longitude, north, rows[:, 2]])
    angles = rows[:, 3:]
    return [
        from_euler(roll, pitch, yaw, place - places[0])
        for (roll, pitch, yaw), place in zip(angles, places, strict=True)
    ]


def read_stamps(path: Path) -> list[int]:
    """Nanoseconds, reading the times as UTC."""
    stamps = []
    for place, row in read_rows(path):
        try:
            stamps.append(int(np.datetime64("T".join(row), "ns").astype(np.int64)))
        except ValueError as error:
            raise InputError(
                f"{place} is not a time; write it as 2011-09-26 13:02:25.961661696"
            ) from error
    return stamps


def read_boxes(path: Path) -> Detections:
    """Class, 2D box and score from a label or result file. Nothing else in it is used."""
    boxes, scores, classes = [], [], []
    for place, (kind, *row) in read_rows(path):
        values = read_numbers(place, row, (7, 14, 15))
        if kind.lower() == "dontcare":
            continue
        if values[5] < values[3] or values[6] < values[4]:
            raise InputError(
                f"{place} has a box that ends before it starts; write left, top, right, bottom"
            )
        boxes.append(values[3:7])
        scores.append(values[14] if len(values) == 15 else 1.0)
        classes.append(kind.lower())
    return Detections(np.array(boxes), np.array(scores), tuple(classes))


def read_rows(path: Path, separator: str = " ") -> list[Row]:
    """The lines that are neither blank nor a comment."""
    lines = enumerate(read_text(path).splitlines(), 1)
    rows = (
        (number, line.partition("#")[0].replace(separator, " ").split()) for number, line in lines
    )
    return [(f"{path} line {number}", words) for number, words in rows if words]


def read_numbers(place: str, words: list[str], counts: tuple[int, ...]) -> Array:
    """Finite numbers, as many as one of the counts."""
    try:
        values = np.array(words, float)
    except ValueError as error:
        raise InputError(f"{place}: {error}; write numbers as 1.5, with spaces between") from error
    if len(values) not in counts or not np.isfinite(values).all():
        raise InputError(
            f"{place} needs {' or '.join(map(str, counts))} finite numbers and has {len(values)}; "
            "correct it"
        )
    return values
