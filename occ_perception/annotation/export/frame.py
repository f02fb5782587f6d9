"""A labelled frame as the exports take it."""

from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np

from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object
from occ_perception.geometry.transforms import apply
from occ_perception.support.arrays import Array

_FIELDS = {spec.name for spec in fields(Object)} - {"covariance"}
_VALIDATION = 0.2


@dataclass(frozen=True)
class ExportFrame:
    """The frame has its images and clouds."""

    frame: Frame
    world_from_output: Array
    begins: bool
    """Whether it is unrelated to the frame before."""
    by_camera: dict[str, list[Object]]
    left_out: Array
    validation: bool
    """Whether it is in the last fifth of the recording."""
    output_from_rectified: Array | None = None
    """Of a KITTI input."""

    @classmethod
    def of(cls, frame: Frame, entry: dict[str, Any], place: float) -> "ExportFrame":
        """From a line of a window's views, and the share of the recording that lies before it."""
        views = {camera: [_object(row) for row in rows] for camera, rows in entry["views"].items()}
        left_out = np.reshape(entry["left_out"], (-1, 7))
        return cls(
            frame,
            np.array(entry["pose"]),
            entry["begins"],
            views,
            left_out,
            place >= 1 - _VALIDATION,
        )

    def source(self) -> dict[str, Any]:
        """Which frame of the recording this is, for an export's list of samples."""
        frame = self.frame
        facts = {"sequence": frame.sequence, "frame": frame.name, "stamp_ns": frame.stamp_ns}
        facts |= {"standalone": frame.standalone, "frame_id": frame.frame_id}
        if self.output_from_rectified is not None:
            facts["output_from_rectified"] = self.output_from_rectified.tolist()
        return facts

    def cloud(self, target_from_output: Array) -> Array:
        """All LiDARs' finite returns as x, y, z and an intensity from 0 to 1."""
        parts = [np.zeros((0, 4))]
        for scan in self.frame.scans:
            points = scan.points[np.isfinite(scan.points[:, :3]).all(axis=1)]
            if points.shape[1] > 3:
                intensity = np.nan_to_num(points[:, 3])
            else:
                intensity = np.zeros(len(points))
            full = next((limit for limit in (1, 255) if intensity.max(initial=0) <= limit), 65535)
            parts.append(
                np.column_stack(
                    [
                        apply(target_from_output @ scan.output_from_lidar, points[:, :3]),
                        intensity / full,
                    ]
                )
            )
        return np.vstack(parts).astype("<f4")

    @property
    def lidar_place(self) -> Array:
        """Of the first LiDAR, in the output frame."""
        return self.frame.scans[0].output_from_lidar[:3, 3] if self.frame.scans else np.zeros(3)


class DatasetWriter(Protocol):
    """Takes a recording's frames in order."""

    def add(self, finished: ExportFrame) -> None:
        """Write one frame."""

    def close(self) -> None:
        """Write what is left."""


def _object(row: dict[str, Any]) -> Object:
    values: dict[str, Any] = {
        key: np.array(value) if isinstance(value, list) else value
        for key, value in row.items()
        if key in _FIELDS
    }
    solid = row["box3d"]
    return Object(
        label=row["class"], box=np.array([*solid["center"], *solid["size"], solid["yaw"]]), **values
    )
