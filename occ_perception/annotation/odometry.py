"""Where the rig was: as recorded, or else from its clouds by KISS-ICP."""

from dataclasses import dataclass

import numpy as np

from occ_perception.annotation.stretch import Stretch
from occ_perception.arrays import Array
from occ_perception.frames import Frame
from occ_perception.geometry.boxes import transform_box
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.scene.ground import estimate_ground
from occ_perception.scene.sight import HEIGHT, measure_heights
from occ_perception.support.optional import require

_VOXEL = 0.5
_OWN_BODY, _FARTHEST, _ABOVE_GROUND = 1.5, 100.0, 0.3
_FEWEST_POINTS = 100
_RUN_UP = 10
"""KISS-ICP starts from rest. So it first runs back to the start from this frame, and learns the speed on the way."""


@dataclass(frozen=True)
class Route:
    """A row for each frame of a stretch."""

    seconds: Array
    world_from_output: Array
    shots: list[range]
    estimated: bool

    @classmethod
    def of(cls, stretch: Stretch) -> "Route":
        """A shot uses its recorded poses if every frame has one."""
        poses, shots, estimated = np.tile(np.eye(4), (len(stretch), 1, 1)), list(stretch.shots()), False
        for shot in shots:
            recorded = [stretch.frames[i].odom_from_output for i in shot]
            if all(pose is not None for pose in recorded):
                poses[shot] = np.array(recorded)
            elif len(shot) > 1:
                poses[shot], estimated = _estimate(stretch, shot), True
        return cls(stretch.seconds(), poses, shots, estimated)

    def shot_of(self, index: int) -> range:
        """The shot that holds a frame."""
        return next(shot for shot in self.shots if index in shot)

    def to_world(self, indices: Array | range, boxes: Array) -> Array:
        """Boxes that are each in their own frame's output frame."""
        return transform_box(self.world_from_output[indices], boxes)

    def from_world(self, indices: Array | range, boxes: Array) -> Array:
        """The opposite."""
        return transform_box(np.linalg.inv(self.world_from_output[indices]), boxes)


def _estimate(stretch: Stretch, shot: range) -> Array:
    require("annotation", "a recording with no ego pose", "kiss_icp")
    run_up = _register(stretch, shot[:_RUN_UP][::-1], np.eye(4))
    return _register(stretch, shot, inverse(run_up[-1]) @ run_up[-2])


def _register(stretch: Stretch, indices: range, first_step: Array) -> Array:
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP

    config = KISSConfig()
    config.data.deskew, config.data.min_range, config.data.max_range = False, _OWN_BODY, _FARTHEST
    config.mapping.voxel_size, config.registration.max_num_threads = _VOXEL, 1  # sums in a fixed order repeat exactly
    odometry, poses = KissICP(config), []
    for index in indices:
        points = _cloud(stretch.load(index))
        if len(points) < _FEWEST_POINTS:
            odometry.last_pose = odometry.last_pose @ odometry.last_delta
        else:
            odometry.register_frame(points, np.zeros(0))
        poses.append(odometry.last_pose)
        odometry.last_delta = first_step if len(poses) == 1 else odometry.last_delta
    return np.array(poses)


def _cloud(frame: Frame) -> Array:
    """Without the ground: the rings that beams draw on it travel with the rig, and would say that it stands still."""
    points = np.vstack([np.zeros((0, 3)), *(apply(scan.output_from_lidar, scan.points) for scan in frame.scans)])
    returns = np.pad(points[np.linalg.norm(points, axis=1) < _FARTHEST], ((0, 0), (0, 5))).astype(np.float32)
    if (ground := estimate_ground(returns[::4, :3].copy(), frame.floor)) is not None:
        measure_heights(returns, ground)
        returns = returns[returns[:, HEIGHT] > _ABOVE_GROUND]
    return returns[:, :3].astype(float)
