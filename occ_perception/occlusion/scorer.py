"""Add the occlusion measures to tracked boxes, for each camera."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from occ_perception.amodal.priors import Priors
from occ_perception.config import Settings
from occ_perception.data.classes import Catalogue
from occ_perception.data.objects import OCCLUDED, Object
from occ_perception.geometry.columns import LEFT
from occ_perception.geometry.pairing import overlapping_pairs
from occ_perception.occlusion.features import recalibrated
from occ_perception.occlusion.look import CameraLook
from occ_perception.occlusion.visibility import SCENE
from occ_perception.scene.sensed import CameraScene, SensedScene
from occ_perception.support.arrays import Array

_LINKING_IOU = 0.3
_FULLY_HIDDEN = 0.1
"""An object that no detector saw, and that shows less than this, is reported as fully hidden."""


class Scorer:
    """Looks at whole shapes from each camera. They may be ours, or another detector's."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._priors = Priors(Catalogue(settings))

    def __call__(self, scene: SensedScene, objects: Sequence[Object]) -> dict[str, list[Object]]:
        """For each camera, every object as that camera sees it."""
        return {
            camera.view.name: self._score(camera, objects) if objects else []
            for camera in scene.cameras
        }

    def look(self, camera: CameraScene, objects: Sequence[Object]) -> CameraLook:
        """All that one camera can tell of some objects."""
        return CameraLook(camera, objects, self._priors, self.settings)

    def link(self, scene: SensedScene, objects: Sequence[Object]) -> list[Object]:
        """Another detector's 3D boxes, each joined to the 2D detections that it projects onto."""
        if not objects:
            return []
        linked = [replace(item, detections={}) for item in objects]
        for camera in scene.cameras:
            view = camera.view
            assert view.detections is not None
            projected = view.camera.clip(self.look(camera, objects).shapes.bounds)
            for i, row in overlapping_pairs(projected, view.detections.boxes, _LINKING_IOU).items():
                linked[i].detections[view.name] = row
        return linked

    def masks(self, camera: CameraScene, objects: Sequence[Object]) -> Array:
        """Masks from geometry: each pixel as its object's place in the list + 1, or 0."""
        if not objects:
            return np.zeros((camera.view.camera.height, camera.view.camera.width), np.uint16)
        return self.look(camera, objects).masks()

    def occluding_points(self, scene: SensedScene, objects: Sequence[Object]) -> list[Array]:
        """For each object, the returns that the ray test found in front of it, as N x 3."""
        looks = [self.look(camera, objects) for camera in scene.cameras if objects]
        points = []
        for row in range(len(objects)):
            by_camera = [look.occluding_points(row) for look in looks]
            points.append(np.vstack([np.zeros((0, 3)), *by_camera]))
        return points

    def _score(self, camera: CameraScene, objects: Sequence[Object]) -> list[Object]:
        look = self.look(camera, objects)
        visibility = look.visibility
        visible = np.clip(1 - visibility.hidden, 0, 1)
        occlusion = recalibrated(
            look.occlusion(), self.settings.occlusion_gain, self.settings.occlusion_bias
        )
        pixel_ratio = look.pixel_ratio()
        two_cue = look.two_cue()

        is_fully_hidden = ~look.is_detected & (visible < _FULLY_HIDDEN)
        visible[is_fully_hidden] = pixel_ratio[is_fully_hidden] = 0
        occlusion[is_fully_hidden] = 1
        is_outside = visibility.silhouette == 0
        visible[is_outside] = pixel_ratio[is_outside] = occlusion[is_outside] = np.nan

        scored = []
        for i, item in enumerate(objects):
            if visibility.occluder[i] == SCENE:
                occluder = "scene"
            else:
                occluder = objects[visibility.occluder[i]].track
            seen = replace(
                item,
                camera=camera.view.name,
                box2d=look.shapes.detected[i] if look.is_detected[i] else None,
                amodal_box2d=None if math.isnan(look.amodal[i, LEFT]) else look.amodal[i],
                occlusion=_measured(occlusion[i]),
                visible_fraction=_measured(visible[i]),
                truncation=float(visibility.truncation[i]),
                pixel_ratio=_measured(pixel_ratio[i]),
                two_cue=_measured(two_cue[i]),
                occluded_by=occluder if occlusion[i] >= OCCLUDED else None,
            )
            scored.append(seen)
        return scored


def _measured(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
