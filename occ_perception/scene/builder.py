"""From frames to scenes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from occ_perception.config import Settings
from occ_perception.data.frames import Frame, View, check_sizes
from occ_perception.scene.body import RobotBody
from occ_perception.scene.camera_returns import CameraReturns, in_boxes, project_returns
from occ_perception.scene.depth import Correction, DepthImage
from occ_perception.scene.ground import Ground, estimate_ground, known_ground, level_ground
from occ_perception.scene.range_sources import DEPTH_SOURCES
from occ_perception.scene.sensed import CameraScene, Ranges, SensedScene
from occ_perception.scene.sweep import OVER_GROUND, gather_sweep, measure_heights
from occ_perception.support.arrays import Array

_FAR_BELOW = -1000.0
"""With no ground found, every return counts as part of a thing."""


class SceneBuilder:
    """Marks the robot's body. While the LiDAR is away, depth keeps its last correction."""

    def __init__(self, settings: Settings) -> None:
        self._body = RobotBody(settings)
        self._corrections: dict[str, Correction] = {}

    def __call__(self, frame: Frame, max_range: float) -> SensedScene:
        check_sizes(frame)
        if frame.standalone:
            self._corrections = {}
        scene = build_scene(self._body.mark(frame), max_range, self._corrections)
        for camera in scene.cameras:
            if camera.depth_image is not None:
                self._corrections[camera.view.name] = camera.depth_image.correction
        return scene


def build_scene(
    frame: Frame, max_range: float, corrections: Mapping[str, Correction] | None = None
) -> SensedScene:
    """Gather the sweep, project it into the cameras, and find the ground."""
    sweep = gather_sweep(frame.scans, max_range, frame.ego_box)
    # A single beam across a far car is as flat as a road, so detections are no ground.
    may_be_ground = np.ones(len(sweep.returns), bool)
    cameras = []
    for view in frame.views:
        seen, sweep_rows = project_returns(view, sweep)
        may_be_ground[sweep_rows[_detected(view, seen)]] = False
        camera = CameraScene(view, Ranges.of_lidar(seen))
        if view.depth is not None:
            last = (corrections or {}).get(view.name, Correction())
            camera = _with_depth(camera, last, max_range, frame.ego_box)
        cameras.append(camera)

    ground = estimate_ground(sweep.returns, frame.floor, may_be_ground)
    ground = ground or _ground_from_depth(cameras, frame.floor)
    if ground is None and frame.floor is not None:
        ground = known_ground(frame.floor)

    views = [each for camera in cameras for each in (camera.lidar, camera.depth) if each]
    for returns in (sweep.returns, *(each.seen.returns for each in views)):
        measure_heights(returns, ground or level_ground(_FAR_BELOW))
    return SensedScene(frame, sweep, ground or level_ground(), tuple(cameras), ground is not None)


def _with_depth(
    camera: CameraScene, last: Correction, max_range: float, ego_box: Array | None
) -> CameraScene:
    view = camera.view
    image = DepthImage.of(view, camera.lidar.seen, last)
    seen, _ = project_returns(view, gather_sweep([image.as_scan(view)], max_range, ego_box))
    return replace(camera, depth=Ranges(DEPTH_SOURCES[view.depth_from], seen), depth_image=image)


def _ground_from_depth(cameras: Sequence[CameraScene], floor: float | None) -> Ground | None:
    parts = []
    for camera in cameras:
        if camera.depth is not None:
            seen = camera.depth.seen
            parts.append(seen.returns[~_detected(camera.view, seen), :OVER_GROUND])
    return estimate_ground(np.concatenate(parts), floor) if parts else None


def _detected(view: View, seen: CameraReturns) -> Array:
    boxes = np.zeros((0, 4)) if view.detections is None else view.detections.boxes.astype(float)
    return in_boxes(seen, boxes[np.isfinite(boxes).all(axis=1)])
