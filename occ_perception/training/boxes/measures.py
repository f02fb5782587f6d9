"""How hidden each labelled object is, by the product's own scorer."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import find_objects

from occ_perception.config import Settings
from occ_perception.data.detections import Detections
from occ_perception.data.frames import Frame, View
from occ_perception.data.objects import Object
from occ_perception.datasets.table import Table, known
from occ_perception.geometry.boxes import iou_2d
from occ_perception.geometry.columns import BOTTOM
from occ_perception.geometry.pairing import best_pairs
from occ_perception.geometry.projection import image_boxes
from occ_perception.models.networks import Networks
from occ_perception.models.output_cache import OutputCache
from occ_perception.occlusion.scorer import Scorer
from occ_perception.scene.builder import build_scene
from occ_perception.support.arrays import Array

MEASURES = ("pixel_ratio", "visible_fraction")
_COLUMNS = (*MEASURES, "box2d")
_SAME_OBJECT = 0.55
_WHEELS = 0.22
"""A shape has no wheels, so a mask from geometry that ends within this share of the object's foot
does reach it."""


def labels_in(view: View, table: Table) -> Table:
    """The labels that this view shows, each with an image box, which is a projection if it has none
    of its own."""
    table = table[known(table.box) & np.isin(table.camera, ("", view.name))]
    if view.optics is not None:  # labels are in the pixels of the image as it was published
        table = replace(
            table,
            **{
                name: view.optics.boxes_in(getattr(table, name))
                for name in ("box2d", "amodal_box2d")
            },
        )
    projected, truncation = image_boxes(table.box, view.camera, view.output_from_camera)
    boxes = np.where(known(table.amodal_box2d)[:, None], table.amodal_box2d, projected)
    return replace(table, amodal_box2d=boxes, truncation=truncation)[known(projected)]


def given_boxes(table: Table) -> Detections:
    """Labels as a detector of whole objects would give them."""
    return Detections(
        table.amodal_box2d,
        np.ones(len(table)),
        np.where(known(table.kind), table.kind, table.label).tolist(),
    )


class Measurer:
    """Fills in what labels lack of the two measures and of the box round the visible part.

    A folder keeps each view's.
    """

    def __init__(
        self,
        cache: Path,
        detector_model: str = "none",
        mask_model: str = "none",
        depth_model: str = "none",
    ) -> None:
        self.models = {
            "detector_model": detector_model,
            "mask_model": mask_model,
            "depth_model": depth_model,
        }
        self._settings = Settings(full_extent_boxes=True).updated(self.models)
        self._networks = Networks(self._settings)
        self._scorer = Scorer(self._settings)
        self.cache = OutputCache(cache)

    def __call__(self, frame: Frame, view: View, table: Table) -> Table:
        """`table` is from `labels_in`."""
        if all(
            known(getattr(table[~(table.time_since_seen > 0)], name)).all() for name in _COLUMNS
        ):
            return table
        assert view.image is not None
        found = given_boxes(table)
        models = [network.identity for network in self._networks.load()]
        arrays = [
            view.image,
            view.output_from_camera,
            table.box,
            found.boxes,
            *([] if view.depth is None else [view.depth]),
        ]
        arrays += [array for scan in frame.scans for array in (scan.points, scan.output_from_lidar)]
        score = partial(self._score, frame, view, view.image, table)
        columns = self.cache.remember(
            (_COLUMNS, models, view.camera, frame.floor, found.classes), arrays, score
        )
        own = (getattr(table, name) for name in _COLUMNS)
        return replace(
            table,
            **{
                n: np.where(np.isnan(a), b, a)
                for n, a, b in zip(_COLUMNS, own, columns, strict=True)
            },
        )

    def _score(self, frame: Frame, view: View, image: Array, table: Table) -> list[Array]:
        view = self._networks.complete(replace(view, detections=given_boxes(table)))
        found = view.detections
        assert found is not None
        scene = build_scene(replace(frame, views=(view,)), self._settings.max_range)
        rows = enumerate(zip(table.label.tolist(), table.box, strict=True))
        objects = [
            Object(str(row), label, 1.0, box, detections={view.name: row})
            for row, (label, box) in rows
        ]
        scored = Table.from_objects(self._scorer(scene, objects).values())
        if found.masks is None:
            masks = self._scorer.masks(scene.cameras[0], objects)
        else:
            masks = found.masks
        boxes = _bounds(masks, len(table))
        if found.masks is None:
            top, bottom = table.amodal_box2d[:, 1::2].T
            reaches_foot = bottom - boxes[:, BOTTOM] < _WHEELS * (bottom - top)
            boxes[:, BOTTOM] = np.where(reaches_foot, bottom, boxes[:, BOTTOM])
        if "detector" in self._networks.roles:
            # Each detector draws its boxes in its own way, which the model should know.
            detected = self._networks.detector(image).boxes
            overlaps = np.nan_to_num(iou_2d(boxes, detected))
            for row, match in best_pairs(1 - overlaps, 1 - _SAME_OBJECT).items():
                boxes[row] = detected[match]
        return [*(getattr(scored, name) for name in MEASURES), boxes]


def _bounds(masks: Array, count: int) -> Array:
    """The box round each object's pixels, or NaN."""
    parts = find_objects(masks, count)
    bounds = np.full((len(parts), 4), np.nan)
    for row, part in enumerate(parts):
        if part is not None:
            down, across = part
            bounds[row] = across.start, down.start, across.stop, down.stop
    return bounds - 0.5
