"""Whether the sensors stand where TF says."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from occ_perception.data.frames import Scan, View
from occ_perception.geometry.camera import Camera
from occ_perception.geometry.transforms import TransformTree, apply, inverse
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_SKYWARD, _STRAIGHT_DOWN = 0.7, -0.97
_SAMPLES = 251
_EVERY, _MISSES = 10, 3
_ALIGNED = 0.01
_SAME_SHAPE = 0.08


def check_optical(tree: TransformTree, frame: str, output: str, up: Array) -> None:
    """Refuse a camera whose z axis is upright, as a body frame's is.

    `up` is the output frame's z in the camera's axes.
    """
    if not _STRAIGHT_DOWN < up[2] < _SKYWARD:
        near = sorted(
            name
            for name in tree.frames() - {frame}
            if "optical" in name and tree.connects(name, frame)
        )
        if near:
            fix = f"set its driver's frame_id to {' or '.join(near[:4])}"
        else:
            fix = "give it a child frame with rpy -1.5708 0 -1.5708, and publish in that"
        raise InputError(
            f"'{frame}' is not an optical frame (x right, y down, z forward): "
            f"in '{output}' its z points "
            f"{'up' if up[2] > 0 else 'down'}; {fix}"
        )


def check_depth(depth: Array, camera: Camera, optical_from_depth: Array | None) -> None:
    """Refuse a depth image that plainly was not taken through this camera.

    The pose is None where TF does not have it.
    """
    stretch = depth.shape[1] / depth.shape[0] * camera.height / camera.width
    if optical_from_depth is not None and abs(optical_from_depth - np.eye(4)).max() > _ALIGNED:
        cause = "is in another frame than the image"
    elif abs(stretch - 1) > _SAME_SHAPE:
        cause = f"is {depth.shape[1]}x{depth.shape[0]} and the image {camera.width}x{camera.height}"
    else:
        return
    raise InputError(f"its depth {cause}; publish depth that is aligned with the image")


def in_image(view: View, points: Array, output_from_lidar: Array) -> tuple[Array, Array]:
    """The pixels and the depths of those returns that the camera sees."""
    with np.errstate(all="ignore"):
        optical = apply(inverse(view.output_from_camera) @ output_from_lidar, points[:, :3])
        pixels = view.camera.project(optical)
    last_pixel = (view.camera.width - 1, view.camera.height - 1)
    inside = ((pixels >= 0) & (pixels <= last_pixel)).all(axis=1)
    inside &= (optical[:, 2] > 0) & points[:, :3].any(axis=1)
    return pixels[inside], optical[inside, 2]


class Overlap:
    """Whether any LiDAR falls in any image.

    While one does, only a sample of every tenth frame is looked at.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def faults(self, views: Sequence[View], scans: Sequence[Scan]) -> Iterator[str]:
        """A LiDAR that has once been seen must miss several frames in a row: some drivers send a
        sweep in parts."""
        counts = self._counts
        if not scans or not views or counts["rest"]:
            counts["rest"] = max(counts["rest"] - 1, 0)
            return
        for sampled in (True, False):
            for scan in scans:
                points = scan.points[:: 1 + sampled * len(scan.points) // _SAMPLES]
                if any(len(in_image(view, points, scan.output_from_lidar)[1]) for view in views):
                    counts["rest"] = _EVERY - 1
                    counts["grace"] = _MISSES
                    return
        counts["grace"] = max(counts["grace"] - 1, 0)
        for scan in () if counts["grace"] else scans:
            if (np.isfinite(scan.points).all(axis=1) & scan.points.any(axis=1)).any():
                yield (
                    f"LiDAR '{scan.name}' never falls in the image; "
                    f"check the transform between '{scan.frame_id}' and "
                    f"'{views[0].frame_id}', and that the cloud is in metres"
                )
            else:
                yield (
                    f"LiDAR '{scan.name}' has no valid return; "
                    "check that it is uncovered, and its driver's range filter"
                )
