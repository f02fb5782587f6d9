"""Calibration files, which supply or override a bag's intrinsics, extrinsics and time offsets."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from occ_perception.geometry.transforms import TransformTree, from_euler, inverse, rigid
from occ_perception.messages.calibration import as_rectified, read_camera_info
from occ_perception.messages.types import CAMERA_INFO, Message, new
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.yaml_text import read_yaml

Link = tuple[str, str, Array]
"""A parent frame, a child frame, and the child's pose in the parent."""

_INTRINSICS = ("image_width", "image_height", "camera_matrix", "projection_matrix")
_ALSO_WRITTEN = (
    *(
        "camera_name",
        "camera_model",
        "distortion_model",
        "distortion_coefficients",
        "rectification_matrix",
    ),
    *("binning_x", "binning_y", "roi"),
)
_UNIT_LENGTH = 0.02


@dataclass(frozen=True)
class Calibration:
    """What the files say."""

    intrinsics: dict[str, Message] = field(default_factory=dict)
    """Camera info, by each file's `camera_name`."""
    links: list[Link] = field(default_factory=list)
    time_offsets: dict[str, float] = field(default_factory=dict)
    """Seconds to add to a sensor's stamps."""

    @classmethod
    def load(cls, paths: Sequence[Path]) -> "Calibration":
        """Read ROS camera YAML files, each of which may also or instead have `transforms` and
        `time_offsets`."""
        calibration = cls()
        for path in paths:
            content = read_yaml(path, "calibration")
            try:
                calibration._add(content)
            except InputError as error:
                raise InputError(f"in {path}, {error}") from error
        return calibration

    def infos(self, cameras: Sequence[str]) -> dict[str, Message]:
        """The camera info of those of these cameras that have one."""
        if len(cameras) == len(self.intrinsics) == 1:
            return dict(zip(cameras, self.intrinsics.values(), strict=True))
        _check_keys(self.intrinsics, cameras, "the calibration's camera_name")
        return self.intrinsics

    def offsets(self, sensors: Sequence[str]) -> dict[str, float]:
        """The time offsets, which must be of these sensors."""
        _check_keys(self.time_offsets, sensors, "the calibration's time_offsets")
        return self.time_offsets

    def links_for(
        self, tree: TransformTree, sensor_frames: Collection[str], other_frames: Collection[str]
    ) -> list[Link]:
        """The links, which are added to a bag's tree.

        One that would loop in it, or cut it, is turned round.

        Each must lead to a sensor, or to one of the other frames that have a use.
        """
        links = []
        for parent, child, pose in self.links:
            joins = (
                not tree.connects(parent, child) and tree.parent(child) and not tree.parent(parent)
            )
            if joins or child in tree.ancestors(parent):
                links.append((child, parent, inverse(pose)))
            else:
                links.append((parent, child, pose))
            tree.add(*links[-1])
        used = {frame for end in (*sensor_frames, *other_frames) for frame in tree.ancestors(end)}
        for parent, child, _ in links:
            if child not in used:
                raise InputError(
                    f"the calibration's transform between '{parent}' and '{child}' "
                    "places no sensor; "
                    f"the sensors' frames are: {', '.join(sorted(sensor_frames))}"
                )
        return links

    def _add(self, content: Mapping[Any, Any]) -> None:
        _check_keys(content, (*_INTRINSICS, "transforms", "time_offsets", *_ALSO_WRITTEN), "a key")
        if not any(content.get(key) for key in (*_INTRINSICS, "transforms", "time_offsets")):
            raise InputError("there is no calibration; give intrinsics, transforms or time_offsets")
        if content.keys() & set(_INTRINSICS):
            if (name := str(content.get("camera_name") or "")) in self.intrinsics:
                raise InputError(
                    f"the camera '{name}' is calibrated again; give each file its own camera_name"
                )
            self.intrinsics[name] = _camera_info(content)
        transforms = content.get("transforms") or []
        for link in map(_link, transforms if isinstance(transforms, list) else [transforms]):
            if any(link[1] == child for _, child, _ in self.links):
                raise InputError(f"'{link[1]}' is the child of two transforms; keep one")
            self.links.append(link)
        if not isinstance(offsets := content.get("time_offsets") or {}, dict):
            raise InputError("time_offsets names no sensor; write it as {camera: -0.03}")
        self.time_offsets.update(
            {str(name): float(_numbers(offsets, name, 1)[0]) for name in offsets}
        )


def _camera_info(content: Mapping[Any, Any]) -> Message:
    width, height = (_count(content, key) for key in ("image_width", "image_height"))
    if "projection_matrix" in content:
        matrix = {"p": _numbers(content, "projection_matrix", 12)}
    else:
        matrix = {}
    if "camera_matrix" in content or not np.any(matrix.get("p", 0)):
        matrix["k"] = _numbers(content, "camera_matrix", 9)
    if "rectification_matrix" in content:
        matrix["r"] = _numbers(content, "rectification_matrix", 9)
    if "distortion_coefficients" in content:
        matrix["d"] = _numbers(content, "distortion_coefficients")
    roi = content["roi"] if isinstance(content.get("roi"), dict) else {}
    window = {
        key: _count(roi, key) for key in ("x_offset", "y_offset", "width", "height") if key in roi
    }
    binning = {key: _count(content, key) for key in ("binning_x", "binning_y") if key in content}
    region = new("sensor_msgs/msg/RegionOfInterest", **window)
    model = str(content.get("distortion_model", "plumb_bob"))
    info = new(
        CAMERA_INFO,
        width=width,
        height=height,
        distortion_model=model,
        roi=region,
        **binning,
        **matrix,
    )
    read_camera_info(as_rectified(info))  # the lens is checked only if the image is raw
    return info


def _link(entry: Any) -> Link:
    names = [entry.get(key) for key in ("parent", "child")] if isinstance(entry, dict) else [None]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < 2:
        raise InputError(
            "a transform does not name two frames; give it a parent and a child, in quotes"
        )
    _check_keys(entry, ("parent", "child", "xyz", "rpy", "quaternion"), "a transform's key")
    parent = entry["parent"].lstrip("/")
    child = entry["child"].lstrip("/")
    place = _numbers(entry, "xyz", 3)
    if ("rpy" in entry) == ("quaternion" in entry):
        raise InputError(
            f"the transform to '{child}' needs one rotation; give either rpy or quaternion"
        )
    if "rpy" in entry:
        roll, pitch, yaw = angles = _numbers(entry, "rpy", 3)
        if abs(angles).max() > 2 * math.pi:
            raise InputError(f"rpy is {entry['rpy']}; give radians")
        return parent, child, from_euler(roll, pitch, yaw, place)
    if abs(np.linalg.norm(quaternion := _numbers(entry, "quaternion", 4)) - 1) > _UNIT_LENGTH:
        raise InputError(f"quaternion is {entry['quaternion']}; give x, y, z and w of length 1")
    return parent, child, rigid(Rotation.from_quat(quaternion).as_matrix(), place)


def _numbers(content: Mapping[Any, Any], key: Any, count: int | None = None) -> Array:
    value = content.get(key)
    value = value.get("data") if isinstance(value, dict) else value
    try:
        numbers = np.array(value, str).astype(float).ravel()
    except ValueError:
        numbers = np.full(1, np.nan)
    if count not in (None, len(numbers)) or not np.isfinite(numbers).all():
        wanted = "a number" if count == 1 else f"a list of {count or 'plain'} numbers"
        raise InputError(f"{key} is {'missing' if value is None else value}; give {wanted}")
    return numbers


def _count(content: Mapping[Any, Any], key: str) -> int:
    (number,) = _numbers(content, key, 1)
    if not 0 <= number < 2**31 or number % 1:
        raise InputError(f"{key} is {content[key]}; give a whole number")
    return int(number)


def _check_keys(given: Collection[Any], known: Sequence[str], what: str) -> None:
    for key in (key for key in given if key not in known):
        raise InputError(f"{what} is '{key}'; use one of: {', '.join(known)}")
