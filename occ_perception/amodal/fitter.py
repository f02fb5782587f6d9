"""Fit every detection of one view, from near to far, so that each object keeps its own returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from occ_perception.amodal.confidence import judge
from occ_perception.amodal.cost import Problem
from occ_perception.amodal.evidence import CLOSED
from occ_perception.amodal.priors import Priors
from occ_perception.amodal.search import CHECKS, Hint, search
from occ_perception.amodal.walk import random_table
from occ_perception.amodal.weights import DEPTH_IMAGE, FULL_EFFORT, GIVEN_BOXES, LIGHT_EFFORT, Weights
from occ_perception.arrays import Array
from occ_perception.classes import Catalogue, ObjectClass
from occ_perception.config import Settings
from occ_perception.geometry.boxes import wrap_angle
from occ_perception.geometry.solids import SOLID_SHAPE
from occ_perception.scene import Scene

_SURE = 0.85
"""Detections above this score claim their returns first, and keep other boxes out of their place."""
_PEOPLE = ("pedestrian", "cyclist")
_SURE_PERSON = 0.97
_SURE_YAW = 0.07
_SMALL = 0.028
"""Radians: a detection less tall than this gets the light search."""
_NO_HINT = Hint(np.zeros((0, 7)), np.zeros((0, 3)))
INFLATE = 1.0
_SHAPE_ERROR = np.diag(np.array([0.03, 0.03, 0.03, 0.04, 0.03, 0.03, 0.01]) ** 2)
"""No real object is exactly its class's shape."""


@dataclass(frozen=True, eq=False)
class Fit:
    """One detection's box."""

    kind: ObjectClass
    camera: str
    row: int
    """In that camera's detections."""
    box: Array
    covariance: Array
    """7x7, in the order of `box`."""
    range_source: str
    existence: float
    """The probability that there is such an object."""
    score: float
    """The same, lowered for a box that is likely to be off."""
    certain: bool
    """A given box or a confidently detected person, which no poor fit may drop."""
    checks: dict[str, float]
    points: Array
    """A sample of its returns."""


class Fitter:
    """Turns 2D detections into amodal 3D boxes."""

    def __init__(self, settings: Settings, catalogue: Catalogue, seed: int = 0) -> None:
        self.settings, self.catalogue = settings, catalogue
        self.priors = Priors(catalogue, settings.full_extent_boxes)
        self._table = random_table(seed)

    def __call__(self, scene: Scene, index: int, hints: Mapping[int, Hint] | None = None) -> list[Fit]:
        """A fit for each usable detection of the view with this index. `hints` are by detection."""
        view, given = scene.frame.views[index], self.settings.full_extent_boxes
        found = view.detections
        assert found is not None
        sight, source = scene.best(index)
        weights = self._weights(source, math.sqrt(sight.width * sight.height))
        boxes = view.camera.clip(found.boxes.astype(float))
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
        usable = np.isfinite(boxes).all(axis=1) & (given | (found.scores >= self.settings.min_detection_score))
        order = [int(i) for i in np.lexsort((0.1 * boxes[:, 1] - 1.1 * boxes[:, 3], found.scores < _SURE)) if usable[i]]
        boxes, owner = boxes[order], np.zeros(len(sight.returns), bool)
        image_size, solid = np.array([sight.width, sight.height]), np.zeros(SOLID_SHAPE, np.float32)
        placed, vehicles = np.zeros((len(order), 10)), 0
        fits: list[Fit] = []
        for turn, (row, box2d) in enumerate(zip(order, boxes, strict=True)):
            name, detection_score = found.classes[row], float(found.scores[row])
            problem = Problem(
                box2d, np.full(4, CLOSED), sight.projection, sight.centre, image_size,
                self.priors[name], scene.ground, placed[:vehicles], weights, solid,
            )  # fmt: skip
            hint = (hints or {}).get(row, _NO_HINT)
            effort = LIGHT_EFFORT if len(hint.boxes) or box2d[3] - box2d[1] < _SMALL * sight.focal else FULL_EFFORT
            box, covariance, values, points = search(sight, owner, problem, boxes[:turn], not given, hint, self._table, effort)
            box[6] = wrap_angle(box[6])
            kind, checks = self.catalogue[name], dict(zip(CHECKS, values.tolist(), strict=True))
            covariance = covariance * INFLATE + _SHAPE_ERROR
            existence, score = judge(detection_score, checks, box, covariance)
            certain = given or (kind.label in _PEOPLE and detection_score >= _SURE_PERSON)
            ranged_by = source if checks["points"] else "prior"
            fits.append(Fit(kind, view.name, row, box, covariance, ranged_by, 1.0 if certain else existence, score, certain, checks, points))
            if kind.vehicle and detection_score > _SURE and checks["stolen"] <= checks["points"]:
                placed[vehicles] = (*box, math.cos(box[6]), math.sin(box[6]), covariance[6, 6] > _SURE_YAW**2)
                vehicles += 1
        return fits

    def learn(self, fits: list[Fit]) -> None:
        """Adapt the size prior to those of these cars that were well seen."""
        cars = [fit for fit in fits if fit.kind.label == "car" and fit.range_source == "lidar"]
        self.priors.learn([(fit.box, fit.covariance) for fit in cars if fit.checks["points"] > 60 and fit.checks["agreement"] > 0.55])

    def _weights(self, source: str, image_pixels: float) -> Weights:
        changes = (GIVEN_BOXES if self.settings.full_extent_boxes else {}) | (DEPTH_IMAGE if source == "depth" else {})
        weights = Weights(**changes)
        return weights._replace(size=weights.size * self.settings.size_prior_strength, edge_floor=weights.edge_floor * image_pixels)
