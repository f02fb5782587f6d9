"""What the sensors gave for one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from occ_perception.data.detections import Detections
from occ_perception.data.proposals import Proposal
from occ_perception.geometry.camera import BODY_FROM_OPTICAL, Camera
from occ_perception.support.arrays import Array
from occ_perception.support.limits import check_detections, check_points

if TYPE_CHECKING:
    from occ_perception.geometry.optics import Optics


@dataclass(frozen=True)
class View:
    """One camera's part of a frame.

    The pipeline fills in `detections` and `depth` where they are not given.
    """

    camera: Camera
    output_from_camera: Array = field(default_factory=BODY_FROM_OPTICAL.copy)
    """4x4, from the optical frame (x right, y down, z forward) to the frame's z-up output frame."""
    image: Array | None = None
    """Height x width x 3, RGB, uint8."""
    detections: Detections | None = None
    depth: Array | None = None
    """Metres along the optical axis, of any size that covers the image."""
    name: str = "camera"
    frame_id: str = "camera"
    stamp_ns: int = 0
    ignored: Array | None = None
    """Height x width, bool: the pixels that show the robot's own body."""
    estimates: Mapping[int, tuple[Array, Array]] = field(default_factory=dict)
    """From a box model: for some rows of `detections`, a box in the output frame and its 7x7
    covariance."""
    optics: "Optics | None" = None
    """For a raw or turned camera, what led from the published image to this upright, pinhole
    one."""
    depth_from: Literal["network", "camera"] = "network"
    """Whether `depth` was guessed by a network, or measured by a depth camera."""


@dataclass(frozen=True)
class Scan:
    """One LiDAR's part of a frame."""

    points: Array
    """N x 3 or wider: x, y, z in the LiDAR's own frame, at whose origin the rays start."""
    output_from_lidar: Array = field(default_factory=lambda: np.eye(4))
    name: str = "lidar"
    frame_id: str = "lidar"
    stamp_ns: int = 0


@dataclass(frozen=True)
class Frame:
    """The views and scans of one moment, placed in the output frame as it stood at `stamp_ns`."""

    views: tuple[View, ...]
    scans: tuple[Scan, ...] = ()
    stamp_ns: int = 0
    frame_id: str = "base_link"
    odom_from_output: Array | None = None
    """The ego pose, where there is one."""
    name: str = ""
    sequence: str | None = None
    standalone: bool = False
    """Unrelated to the frame before it, so nothing is tracked into it."""
    floor: float | None = None
    """The z of the ground under the rig, where TF tells it."""
    ego_box: Array | None = None
    """3 x 2: the least and the greatest x, y and z of the robot's own body."""
    proposals: tuple[Proposal, ...] = ()
    """Objects that something other than a camera suggests, each with a 3D guess."""


def check_sizes(frame: Frame) -> None:
    """Refuse a frame with too many points or detections."""
    for scan in frame.scans:
        check_points(len(scan.points))
    for view in frame.views:
        check_detections(len(view.detections or ()))
