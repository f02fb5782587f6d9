"""A KITTI object dataset, with a sample for each camera of each frame."""

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from occ_perception.annotation.export.frame import ExportFrame
from occ_perception.data.frames import View
from occ_perception.datasets.exported_labels import SAMPLES
from occ_perception.datasets.text import expecting, read_json_lines
from occ_perception.geometry.columns import CENTRE, HEIGHT, X, Y, Z
from occ_perception.geometry.projection import image_boxes
from occ_perception.geometry.transforms import apply, from_euler, inverse
from occ_perception.results.kitti_lines import result_line
from occ_perception.scene.builder import build_scene
from occ_perception.support.arrays import Array
from occ_perception.support.pictures import png_bytes

_GROUND_RANGE = 40.0
_FOLDERS = ("image_2", "velodyne", "calib", "label_2", "planes")

_Source = tuple[str | None, str, str]
"""A sample's sequence, frame and camera."""


def sample_names(folder: Path) -> dict[_Source, str]:
    """The names that an earlier export to this folder gave its samples."""
    if not (path := folder / SAMPLES).is_file():
        return {}
    with expecting(path, "a list of samples"):
        return {
            (row["sequence"], row["frame"], row["camera"]): f"{int(row['sample']):06d}"
            for row in read_json_lines(path)
        }


class KittiExport:
    """Each sample's LiDAR frame is level and turned to face where its camera does, as training code
    assumes."""

    def __init__(self, folder: Path, names: Mapping[_Source, str]) -> None:
        """Samples that already have `names` keep them, since the user may have corrected their
        labels."""
        self._folder = folder
        self._names = names
        self._numbers = count(max(map(int, names.values()), default=-1) + 1)
        self._splits: dict[str, list[str]] = {"train": [], "val": [], "test": []}
        for name in (
            "ImageSets",
            *(f"{split}/{name}" for split in ("training", "testing") for name in _FOLDERS),
        ):
            (folder / name).mkdir(parents=True)

    def add(self, finished: ExportFrame) -> None:
        frame = finished.frame
        ground = build_scene(frame, _GROUND_RANGE).ground_points()
        for view in frame.views:
            assert view.image is not None
            name = (
                self._names.get((frame.sequence, frame.name, view.name))
                or f"{next(self._numbers):06d}"
            )
            axis = view.output_from_camera[:3, 2]
            self._splits["val" if finished.validation else "train"].append(name)
            output_from_lidar = from_euler(0, 0, np.arctan2(axis[1], axis[0]), finished.lidar_place)
            camera_from_output = inverse(view.output_from_camera)
            files = {
                "image_2/{}.png": png_bytes(view.image[..., ::-1]),
                "velodyne/{}.bin": finished.cloud(inverse(output_from_lidar)).tobytes(),
                "calib/{}.txt": _calibration(view, camera_from_output @ output_from_lidar).encode(),
                "label_2/{}.txt": _labels(finished, view, camera_from_output).encode(),
                "planes/{}.txt": _plane(apply(camera_from_output, ground)).encode(),
            }
            for pattern, content in files.items():
                (self._folder / "training" / pattern.format(name)).write_bytes(content)
            row = {"sample": name, "camera": view.name} | finished.source()
            row |= {
                "output_from_camera": view.output_from_camera.tolist(),
                "same_pixels": view.optics is None,
            }
            with (self._folder / SAMPLES).open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")

    def close(self) -> None:
        splits = self._splits | {"trainval": self._splits["train"] + self._splits["val"]}
        for split, names in splits.items():
            listing = self._folder / "ImageSets" / f"{split}.txt"
            listing.write_text("".join(f"{name}\n" for name in names))


def _calibration(view: View, camera_from_lidar: Array) -> str:
    """Training code reads these by line number."""
    rows = {f"P{i}": view.camera.matrix @ np.eye(3, 4) for i in range(4)}
    rows |= {
        "R0_rect": np.eye(3),
        "Tr_velo_to_cam": camera_from_lidar[:3],
        "Tr_imu_to_velo": np.eye(3, 4),
    }
    lines = []
    for key, matrix in rows.items():
        numbers = " ".join(f"{value:.12e}" for value in matrix.ravel())
        lines.append(f"{key}: {numbers}\n")
    return "".join(lines)


def _labels(finished: ExportFrame, view: View, camera_from_output: Array) -> str:
    """DontCare regions come last, and stand for left-out tracks.

    OpenPCDet cannot read an empty file.
    """
    lines = []
    for item in (item for item in finished.by_camera[view.name] if item.amodal_box2d is not None):
        assert item.box is not None
        box = item.box.copy()  # the bottom centre must be right even for a camera that looks down
        box[CENTRE] -= box[HEIGHT] / 2 * (view.output_from_camera[:3, 1] + (0, 0, 1))
        lines.append(result_line(replace(item, box=box), item.label, camera_from_output))
    regions = [
        box
        for box in image_boxes(finished.left_out, view.camera, view.output_from_camera)[0]
        if not np.isnan(box[X])
    ]
    for box in regions or ([np.zeros(4)] if not lines else []):
        lines.append(
            f"DontCare -1 -1 -10 {' '.join(f'{value:.2f}' for value in box)} -1 -1 -1 -1000 "
            "-1000 -1000 -10 0\n"
        )
    return "".join(lines)


def _plane(ground: Array) -> str:
    """The road as a x + b y + c z + d = 0, for training code that pastes objects onto it."""
    design = np.column_stack([ground[:, (X, Z)], np.ones(len(ground))])
    a, c, d = np.linalg.lstsq(design, ground[:, Y], rcond=None)[0]
    plane = np.array([a, -1, c, d]) / np.linalg.norm([a, 1, c])
    return f"# Plane\nWidth 4\nHeight 1\n{' '.join(f'{value:.6e}' for value in plane)}\n"
