"""One camera's look at all objects: how much of each it sees, and what is in the way."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from occ_perception.amodal.priors import Priors
from occ_perception.config import Settings
from occ_perception.data.objects import Object
from occ_perception.geometry.boxes import area_2d
from occ_perception.geometry.columns import BORDER, BOTTOM, CENTRE, LEFT, RIGHT, TOP
from occ_perception.occlusion.features import FAR, NEAR, SLIGHT, OcclusionFeatures
from occ_perception.occlusion.foreground import foreground
from occ_perception.occlusion.two_cue import near_pixels, near_returns, two_cue
from occ_perception.occlusion.visibility import (
    Shapes,
    Visibility,
    paint_masks,
    render,
    unknown_visibility,
)
from occ_perception.scene.rays import SHORT, bounds_of, cast
from occ_perception.scene.sensed import CameraScene
from occ_perception.support.arrays import Array

_OWN_RETURNS = 0.3
"""Returns this close to a box, besides their source's own error, are the object's."""
_NO_MASKS = np.zeros((0, 0), np.uint16)
_NO_BODY = np.zeros((0, 0), bool)


class CameraLook:
    """Each array has a row for each object, of which there is at least one."""

    def __init__(
        self, camera: CameraScene, objects: Sequence[Object], priors: Priors, settings: Settings
    ) -> None:
        self._camera = camera
        self._objects = objects
        self._settings = settings
        self.kinds = [priors.catalogue[item.label] for item in objects]
        self.shapes = _shapes(camera, objects, priors)
        self.is_detected = ~np.isnan(self.shapes.detected[:, LEFT])
        self.ranges = [
            camera.ranges_for(bounds) for bounds in camera.view.camera.clip(self.shapes.bounds)
        ]
        """What each is judged by: the LiDAR, or a depth image."""
        self._distances = np.linalg.norm(
            self.shapes.boxes[:, CENTRE] - camera.lidar.seen.centre, axis=1
        )
        errors = np.array([ranges.source.relative_error for ranges in self.ranges])
        self._tolerances = _OWN_RETURNS + errors * self._distances

    @cached_property
    def visibility(self) -> Visibility:
        """By shapes, returns and any masks."""
        return self._render(self.shapes)

    @cached_property
    def amodal(self) -> Array:
        """Image boxes with the hidden parts, clipped. NaN for an object outside the image."""
        boxes = self._camera.view.camera.clip(self._unclipped)
        if self._settings.full_extent_boxes:
            boxes[self.is_detected] = self.shapes.detected[self.is_detected]
        boxes[~self.is_detected & (self.visibility.silhouette == 0)] = np.nan
        return boxes

    @cached_property
    def features(self) -> OcclusionFeatures:
        """For the occlusion models."""
        visibility = self.visibility
        cues = [
            foreground(ranges.seen, box, amodal, ranges.source.relative_error)
            for ranges, box, amodal in zip(self.ranges, self.shapes.boxes, self.amodal, strict=True)
        ]
        nearer, depth_step, own_returns = np.array(cues).T
        hidden = np.maximum(visibility.hidden, 0)
        scores = np.clip([item.score for item in self._objects], 0, 1)
        return OcclusionFeatures(
            log_hidden=np.log1p(hidden / SLIGHT),
            root_hidden=np.sqrt(hidden),
            root_boxed=np.sqrt(np.where(self.is_detected, visibility.boxed, visibility.covered)),
            root_nearer=np.sqrt(nearer),
            scored_nearer=np.sqrt(nearer) * scores,
            depth_step=depth_step,
            outside_detection=0 * hidden
            if self._settings.full_extent_boxes
            else visibility.outside,
            log_range=np.log(np.clip(self._distances, NEAR, FAR) / NEAR),
            own_returns=own_returns,
        )

    def occlusion(self) -> Array:
        """By the model that suits each object's source and kind."""
        suited = [
            (ranges.source, kind.vehicle)
            for ranges, kind in zip(self.ranges, self.kinds, strict=True)
        ]
        by_model = {
            (source, vehicle): source.occlusion_model(vehicle).probability(self.features)
            for source, vehicle in set(suited)
        }
        return np.array([by_model[key][row] for row, key in enumerate(suited)])

    def two_cue(self) -> Array:
        """From the depth image, for the objects that the LiDAR misses."""
        camera = self._camera
        percentile = self._settings.two_cue_percentile
        near = near_returns(camera.lidar.seen, self.amodal, percentile)
        if (image := camera.depth_image) is not None:
            rows = [ranges is camera.depth for ranges in self.ranges]
            near[rows] = image.corrected(
                near_pixels(image.pixels, image.own_boxes(self.amodal[rows]), percentile)
            )
        pixels_tall = self._unclipped[:, BOTTOM] - self._unclipped[:, TOP]
        _, _, class_heights = np.array([kind.variants[0].size for kind in self.kinds]).T
        return two_cue(near, pixels_tall, camera.view.camera.fy, class_heights)

    def pixel_ratio(self) -> Array:
        """The visible area over that of the amodal box.

        A model's masks are counted, if there are any.
        """
        area = np.clip(1 - self.visibility.hidden, 0, 1) * self.visibility.silhouette
        masks = self.shapes.masks
        lens = self._camera.view.camera
        if masks.size:
            counts = np.bincount(masks.ravel(), minlength=len(area) + 1)[1:]
            area = np.where(self.is_detected, counts * lens.width * lens.height / masks.size, area)
        return np.minimum(area / np.maximum(area_2d(self.amodal), 1e-9), 1)

    def masks(self) -> Array:
        """From geometry alone: each pixel's object as its row + 1, or 0."""
        shapes = self.shapes._replace(masks=_NO_MASKS)
        return paint_masks(self._camera.lidar.seen, shapes, self._render(shapes).cells)

    def occluding_points(self, row: int) -> Array:
        """N x 3: the returns that the ray test found in front of one object."""
        shapes = self.shapes
        seen = self.ranges[row].seen
        if np.isnan(shapes.bounds[row, LEFT]):
            return np.zeros((0, 3))
        rows, outcomes = cast(
            seen, shapes.planes[row], shapes.outlines[row], shapes.boxes[row], self._tolerances[row]
        )
        return seen.returns[rows[outcomes == SHORT], CENTRE]

    @cached_property
    def _unclipped(self) -> Array:
        """The image box round both the shape and the detection."""
        bounds, detected = self.shapes.bounds, self.shapes.detected
        whole = np.hstack(
            [np.fmin(bounds, detected)[:, :RIGHT], np.fmax(bounds, detected)[:, RIGHT:]]
        )
        if not self._settings.full_extent_boxes:
            return whole
        # Only where the image cuts an amodal box off does the shape know better.
        lens = self._camera.view.camera
        last = np.array([lens.width, lens.height]) - 1
        is_cut = np.hstack([detected[:, :RIGHT] < BORDER, detected[:, RIGHT:] > last - BORDER])
        return np.where(is_cut | np.isnan(detected), whole, detected)

    def _render(self, shapes: Shapes) -> Visibility:
        visibility = unknown_visibility(len(self.ranges))
        for source in set(self.ranges):
            rows = np.flatnonzero([ranges is source for ranges in self.ranges])
            render(source.seen, shapes, rows, self._tolerances, visibility)
        return visibility


def _shapes(camera: CameraScene, objects: Sequence[Object], priors: Priors) -> Shapes:
    view = camera.view
    found = camera.view.detections
    assert found is not None
    boxes = np.array([item.box for item in objects], float)
    parts = [priors.shape(item.label, box) for item, box in zip(objects, boxes, strict=True)]
    planes, outlines = map(np.array, zip(*parts, strict=True))

    undetected = len(found)
    rows = np.minimum([item.detections.get(view.name, undetected) for item in objects], undetected)
    masks = _NO_MASKS
    if found.masks is not None:  # numbered by detection, and wanted by object
        numbers = np.zeros(max(len(found), int(found.masks.max())) + 2, np.uint16)
        numbers[rows[rows < undetected] + 1] = np.flatnonzero(rows < undetected) + 1
        masks = numbers[found.masks]
    return Shapes(
        boxes=boxes,
        planes=planes,
        outlines=outlines,
        bounds=bounds_of(camera.lidar.seen, boxes, outlines),
        detected=view.camera.clip(np.vstack([found.boxes, np.full(4, np.nan)])[rows]),
        masks=masks,
        ignored=_NO_BODY if view.ignored is None else view.ignored,
    )
