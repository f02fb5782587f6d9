"""Where the rig was: as recorded, or else from its clouds by KISS-ICP."""

from dataclasses import dataclass

import numpy as np

from occ_perception.annotation.window import Window
from occ_perception.data.frames import Frame
from occ_perception.geometry.boxes import transform_box
from occ_perception.geometry.columns import CENTRE
from occ_perception.geometry.transforms import inverse
from occ_perception.scene.ground import estimate_ground
from occ_perception.scene.sweep import OVER_GROUND, gather_sweep, measure_heights
from occ_perception.support.arrays import Array
from occ_perception.support.optional import require

_VOXEL = 0.5
_OWN_BODY, _FARTHEST, _ABOVE_GROUND = 1.5, 100.0, 0.3
_FEWEST_POINTS = 100
_RUN_UP = 10
"""KISS-ICP starts from rest.

So it first runs back to the start from this frame, and learns the speed on the way.
"""


@dataclass(frozen=True)
class Route:
    """A row for each frame of a window."""

    seconds: Array
    world_from_output: Array
    segments: list[range]
    estimated: bool

    @classmethod
    def of(cls, window: Window) -> "Route":
        """A segment uses its recorded poses if every frame has one."""
        poses = np.tile(np.eye(4), (len(window), 1, 1))
        segments = list(window.segments())
        estimated = False
        for segment in segments:
            recorded = [window.frames[i].odom_from_output for i in segment]
            if all(pose is not None for pose in recorded):
                poses[segment] = np.array(recorded)
            elif len(segment) > 1:
                poses[segment] = _estimate(window, segment)
                estimated = True
        return cls(window.seconds(), poses, segments, estimated)

    def segment_of(self, index: int) -> range:
        """The segment that holds a frame."""
        return next(segment for segment in self.segments if index in segment)

    def to_world(self, indices: Array | range, boxes: Array) -> Array:
        """Boxes that are each in their own frame's output frame."""
        return transform_box(self.world_from_output[indices], boxes)

    def from_world(self, indices: Array | range, boxes: Array) -> Array:
        """The opposite."""
        return transform_box(np.linalg.inv(self.world_from_output[indices]), boxes)


def _estimate(window: Window, segment: range) -> Array:
    require("annotation", "a recording with no ego pose", "kiss_icp")
    run_up = _register(window, segment[:_RUN_UP][::-1], np.eye(4))
    return _register(window, segment, inverse(run_up[-1]) @ run_up[-2])


def _register(window: Window, indices: range, first_step: Array) -> Array:
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP

    config = KISSConfig()
    config.data.deskew = False
    config.data.min_range = _OWN_BODY
    config.data.max_range = _FARTHEST
    config.mapping.voxel_size = _VOXEL
    config.registration.max_num_threads = 1  # sums in a fixed order repeat exactly
    odometry = KissICP(config)
    poses = []
    for index in indices:
        points = _cloud(window.load(index))
        if len(points) < _FEWEST_POINTS:
            odometry.last_pose = odometry.last_pose @ odometry.last_delta
        else:
            odometry.register_frame(points, np.zeros(0))
        poses.append(odometry.last_pose)
        odometry.last_delta = first_step if len(poses) == 1 else odometry.last_delta
    return np.array(poses)


def _cloud(frame: Frame) -> Array:
    """Without the ground: the rings that beams draw on it travel with the rig, and would say that
    it stands still."""
    returns = gather_sweep(frame.scans, _FARTHEST).returns
    if (ground := estimate_ground(returns, frame.floor)) is not None:
        measure_heights(returns, ground)
        returns = returns[returns[:, OVER_GROUND] > _ABOVE_GROUND]
    return returns[:, CENTRE].astype(float)
