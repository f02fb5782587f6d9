"""Add the occlusion measures to tracked boxes, for each camera."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from occ_perception.amodal.evidence import BORDER
from occ_perception.amodal.priors import Priors
from occ_perception.arrays import Array
from occ_perception.classes import Catalogue
from occ_perception.config import Settings
from occ_perception.geometry.boxes import area_2d
from occ_perception.objects import Object
from occ_perception.occlusion.probability import occlusion_probability
from occ_perception.occlusion.two_cue import near_depths, two_cue
from occ_perception.occlusion.visibility import CUES, SCENE, render
from occ_perception.scene import Scene
from occ_perception.scene.rays import bounds_of
from occ_perception.tracking.association import link_projections

_OWN_RETURNS = 0.3
"""Returns this close to a box are the object's own."""
_DEPTH_ERROR = 0.1
"""The same, as a share of range, for a depth image."""
_LINKING_IOU = 0.3
_FULLY_HIDDEN = 0.1
"""An object that no detector saw, and that shows less than this, is reported as fully hidden."""


class Scorer:
    """Looks at whole shapes from each camera."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._catalogue = settings, Catalogue(settings)
        self._priors = Priors(self._catalogue)

    def __call__(self, scene: Scene, objects: Sequence[Object]) -> dict[str, list[Object]]:
        """For each camera, every object as that camera sees it."""
        return {
            view.name: self._score(scene, index, objects) if objects else [] for index, view in enumerate(scene.frame.views)
        }

    def link(self, scene: Scene, objects: Sequence[Object]) -> list[Object]:
        """Another detector's 3D boxes, each joined to the 2D detections that it projects onto."""
        linked = [replace(item, detections={}) for item in objects]
        for view, sight in zip(scene.frame.views, scene.lidar, strict=True) if objects else ():
            boxes, _, outlines = self._shapes(objects)
            for i, row in link_projections(view, bounds_of(sight, boxes, outlines), _LINKING_IOU).items():
                linked[i].detections[view.name] = row
        return linked

    def _shapes(self, objects: Sequence[Object]) -> tuple[Array, Array, Array]:
        boxes = np.array([item.box for item in objects])
        planes, outlines = zip(
            *(self._priors.shape(o.label, box) for o, box in zip(objects, boxes, strict=True)), strict=True
        )
        return boxes, np.array(planes), np.array(outlines)

    def measure(self, scene: Scene, index: int, objects: Sequence[Object]) -> dict[str, Array]:
        """The cues of one view, by name, with a row for each object."""
        view, (sight, source) = scene.frame.views[index], scene.best(index)
        assert view.detections is not None
        boxes, planes, outlines = self._shapes(objects)
        detected = np.full((len(objects), 4), np.nan)
        for i, item in enumerate(objects):
            if item.detections.get(view.name, np.inf) < len(view.detections):
                detected[i] = view.camera.clip(view.detections.boxes[item.detections[view.name]])
        bounds = bounds_of(sight, boxes, outlines)
        tolerances = _OWN_RETURNS + (source == "depth") * _DEPTH_ERROR * np.linalg.norm(boxes[:, :3] - sight.centre, axis=1)
        cues = dict(zip(CUES, render(sight, boxes, planes, outlines, bounds, detected, tolerances).T, strict=True))

        whole = np.hstack([np.fmin(bounds, detected)[:, :2], np.fmax(bounds, detected)[:, 2:]])
        if self.settings.full_extent_boxes:  # only where the image cuts a given box off does the shape know better
            cut = np.hstack([detected[:, :2] < BORDER, detected[:, 2:] > np.array([sight.width, sight.height]) - 1 - BORDER])
            whole = np.where(cut | np.isnan(detected), whole, detected)
        amodal = view.camera.clip(whole)
        if self.settings.full_extent_boxes:
            amodal = np.where(np.isnan(detected), amodal, detected)
        amodal[np.isnan(detected[:, 0]) & (cues["silhouette"] == 0)] = np.nan
        heights = np.array([self._catalogue[item.label].variants[0].size[2] for item in objects])
        near = near_depths(sight, amodal, self.settings.two_cue_percentile)
        return cues | {
            "detected": detected,
            "amodal": amodal,
            "two_cue": two_cue(near, whole[:, 3] - whole[:, 1], sight.focal, heights),
        }

    def _score(self, scene: Scene, index: int, objects: Sequence[Object]) -> list[Object]:
        cues, name = self.measure(scene, index, objects), scene.frame.views[index].name
        seen, visible = ~np.isnan(cues["detected"][:, 0]), np.clip(1 - cues["hidden"], 0, 1)
        visible[~seen & (visible < _FULLY_HIDDEN)] = 0
        occlusion = np.where(visible > 0, occlusion_probability(cues), 1.0)
        pixel_ratio = np.minimum(visible * cues["silhouette"] / np.maximum(area_2d(cues["amodal"]), 1e-9), 1)
        scored = []
        for i, item in enumerate(objects):
            item = replace(item, camera=name, truncation=float(cues["truncation"][i]))
            if not np.isnan(cues["amodal"][i, 0]):
                item = replace(item, box2d=cues["detected"][i] if seen[i] else None, amodal_box2d=cues["amodal"][i])
                item = replace(item, two_cue=None if np.isnan(cues["two_cue"][i]) else float(cues["two_cue"][i]))
            if cues["silhouette"][i] > 0:
                occluder = int(cues["occluder"][i])
                item = replace(
                    item,
                    occlusion=float(occlusion[i]),
                    visible_fraction=float(visible[i]),
                    pixel_ratio=float(pixel_ratio[i]),
                    occluded_by=None if occlusion[i] < 0.5 else "scene" if occluder == SCENE else objects[occluder].track,
                )
            scored.append(item)
        return scored


def best_views(by_camera: dict[str, list[Object]]) -> list[Object]:
    """Each object as the camera that shows most of it sees it, preferring one that detected it."""

    def shown(item: Object) -> tuple[bool, bool, float]:
        return (
            item.box2d is not None,
            item.amodal_box2d is not None,
            (item.visible_fraction or 0) * (1 - (item.truncation or 0)),
        )

    return [max(views, key=shown) for views in zip(*by_camera.values(), strict=True)]
