"""A frame's range data, prepared once for the fit, the tracker and the occlusion test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from occ_perception.data.frames import Frame, View
from occ_perception.geometry.boxes import contains
from occ_perception.geometry.camera import BODY_FROM_OPTICAL, Camera
from occ_perception.geometry.columns import CENTRE, HEIGHT, X, Y, Z
from occ_perception.geometry.transforms import from_euler
from occ_perception.scene.camera_returns import CameraReturns, count_within, project_returns
from occ_perception.scene.depth import DepthImage
from occ_perception.scene.ground import Ground, ground_at
from occ_perception.scene.range_sources import LIDAR, NO_RANGE, RangeSource
from occ_perception.scene.sweep import OFF_GROUND, OVER_GROUND, Sweep
from occ_perception.support.arrays import Array

_FEW_RETURNS = 3
_OWN_MARGIN = 0.12
_WIDE_LENS = Camera(width=1024, height=1024, fx=400.0, fy=400.0, cx=511.5, cy=511.5)


@dataclass(frozen=True, eq=False)
class Ranges:
    """What one source of range measured, as one camera sees it."""

    source: RangeSource
    seen: CameraReturns

    @classmethod
    def of_lidar(cls, seen: CameraReturns) -> "Ranges":
        """A camera that sees no return has no source."""
        return cls(LIDAR if len(seen.returns) else NO_RANGE, seen)


@dataclass(frozen=True)
class CameraScene:
    """One camera's view of the sweep, and its own depth if it has any."""

    view: View
    lidar: Ranges
    depth: Ranges | None = None
    depth_image: DepthImage | None = None

    def is_scanned(self, image_box: Array) -> bool:
        """Whether the LiDAR has returns in an image box."""
        return count_within(self.lidar.seen, image_box) >= _FEW_RETURNS

    def ranges_for(self, image_box: Array) -> Ranges:
        """The best source for an image box: the LiDAR, unless that misses it."""
        return self.lidar if self.depth is None or self.is_scanned(image_box) else self.depth


@dataclass(frozen=True)
class SensedScene:
    """The whole sweep, the ground all round, and each camera's view of them."""

    frame: Frame
    sweep: Sweep
    ground: Ground
    cameras: tuple[CameraScene, ...]
    has_ground: bool = True

    def camera(self, name: str) -> CameraScene:
        """The one with this name."""
        return next(camera for camera in self.cameras if camera.view.name == name)

    def looking_at(self, box: Array) -> CameraScene:
        """The sweep as a camera would see it that stood at the nearest LiDAR, facing a 3D box."""
        offsets = box[CENTRE] - self.sweep.origins
        sensor = int(np.argmin(np.linalg.norm(offsets, axis=1)))
        bearing = np.arctan2(offsets[sensor, Y], offsets[sensor, X])
        pose = from_euler(0, 0, bearing, self.sweep.origins[sensor]) @ BODY_FROM_OPTICAL
        view = View(_WIDE_LENS, pose)
        seen, _ = project_returns(view, self.sweep)
        return CameraScene(view, Ranges.of_lidar(seen))

    def sensor_height(self) -> float | None:
        """Of the first LiDAR, or else the first camera, over the ground."""
        by_camera = self.cameras and not self.frame.scans
        place = self.cameras[0].lidar.seen.centre if by_camera else self.sweep.origins[0]
        if self.frame.floor is not None:
            return float(place[Z] - self.frame.floor)
        floor, _ = ground_at(self.ground, place[X], place[Y])
        return float(place[Z] - floor) if self.has_ground else None

    def ground_points(self) -> Array:
        """N x 3: the returns that count as ground."""
        returns = self._all_returns()
        return returns[returns[:, OVER_GROUND] <= OFF_GROUND, CENTRE]

    def points_in(self, boxes: Sequence[Array]) -> list[Array]:
        """For each 3D box, N x 3: the other returns that lie in it."""
        returns = self._all_returns()
        points = returns[returns[:, OVER_GROUND] > OFF_GROUND, CENTRE]
        taller = 2 * _OWN_MARGIN * np.eye(7)[HEIGHT]
        return [points[contains(box + taller, points, _OWN_MARGIN)] for box in boxes]

    def _all_returns(self) -> Array:
        """The sweep's, and those of the depth image of any camera that sees none of it."""
        parts = [self.sweep.returns[:, : OVER_GROUND + 1]]
        for camera in self.cameras:
            if camera.depth is not None and camera.lidar.source is NO_RANGE:
                parts.append(camera.depth.seen.returns[:, : OVER_GROUND + 1])
        return np.vstack(parts)
