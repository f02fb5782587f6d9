"""A frame's range data, prepared once for both the fit and the occlusion test."""

from dataclasses import dataclass

import numpy as np

from occ_perception.frames import Frame, View
from occ_perception.arrays import Array
from occ_perception.scene.depth import depth_scan
from occ_perception.scene.ground import Ground, estimate_ground, level_ground
from occ_perception.scene.sight import Sight, clear_of, look, measure_heights

_FAR_BELOW = -1000.0
"""With no ground found, every return counts as part of a thing."""


@dataclass(frozen=True)
class Scene:
    """The ground, and for each view what LiDAR and what its depth image show."""

    frame: Frame
    ground: Ground
    lidar: tuple[Sight, ...]
    depth: tuple[Sight | None, ...]

    @classmethod
    def of(cls, frame: Frame, max_range: float) -> "Scene":
        """Project the frame's returns into its cameras and find the ground."""
        lidar = tuple(look(view, frame.scans, max_range) for view in frame.views)
        depth = tuple(
            None if view.depth is None else look(view, [depth_scan(view, sight)], max_range)
            for view, sight in zip(frame.views, lidar, strict=True)
        )
        dense = [sight for sight in depth if sight is not None]
        ground = None
        for sights in (lidar, depth):
            # A single beam across a far car is as flat as a road, so detections are left out.
            bare = [clear_of(s, _boxes(view)) for s, view in zip(sights, frame.views, strict=True) if s is not None and not ground]
            ground = estimate_ground(np.concatenate(bare)) if bare else ground
        for sight in (*lidar, *dense):
            measure_heights(sight.returns, ground or level_ground(_FAR_BELOW))
        return cls(frame, ground or level_ground(), lidar, depth)

    def best(self, index: int) -> tuple[Sight, str]:
        """A view's most exact returns, and their source: `lidar` or `depth`."""
        depth = self.depth[index]
        return (self.lidar[index], "lidar") if depth is None or len(self.lidar[index].returns) else (depth, "depth")


def _boxes(view: View) -> Array:
    boxes = np.zeros((0, 4)) if view.detections is None else view.detections.boxes.astype(float)
    return boxes[np.isfinite(boxes).all(axis=1)]
