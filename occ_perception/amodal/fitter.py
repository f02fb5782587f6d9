"""Fit every detection of one view, from near to far, so that each object keeps its own returns."""

from dataclasses import dataclass

import numpy as np

from occ_perception.amodal.confidence import judge
from occ_perception.amodal.cost import Problem, Weights
from occ_perception.amodal.evidence import CLOSED
from occ_perception.amodal.priors import Priors
from occ_perception.amodal.search import CHECKS, search
from occ_perception.amodal.walk import random_table
from occ_perception.arrays import Array
from occ_perception.classes import Catalogue, ObjectClass
from occ_perception.config import Settings
from occ_perception.geometry.boxes import wrap_angle
from occ_perception.geometry.solids import SOLID_SHAPE
from occ_perception.scene import Scene

_SURE = 0.85
EFFORT = np.array([32, 48, 8, 8, 6, 45, 128, 256, 45, 600.0])
GIVEN = dict(edge=0.025, edge_pixels=0.5)
WEIGHTS = Weights()
_PEOPLE = ("pedestrian", "cyclist")
_SURE_PERSON = 0.97
INFLATE = 1.0
FLOOR = np.array([0.03, 0.03, 0.03, 0.04, 0.03, 0.03, 0.01])


@dataclass(frozen=True, eq=False)
class Fit:
    """One detection's box, from one frame alone."""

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


class Fitter:
    """Turns 2D detections into amodal 3D boxes."""

    def __init__(self, settings: Settings, catalogue: Catalogue, seed: int = 0) -> None:
        self.settings, self.catalogue = settings, catalogue
        self.priors = Priors(catalogue, settings.full_extent_boxes)
        self._table = random_table(seed)

    def __call__(self, scene: Scene, index: int) -> list[Fit]:
        """A fit for each usable detection of the view with this index."""
        view, given = scene.frame.views[index], self.settings.full_extent_boxes
        found = view.detections
        assert found is not None
        sight, source = scene.best(index)
        weights = self._weights(source)
        boxes = view.camera.clip(found.boxes.astype(float))
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
        usable = np.isfinite(boxes).all(axis=1) & (given | (found.scores >= self.settings.min_detection_score))
        order = [i for i in np.lexsort((0.1 * boxes[:, 1] - 1.1 * boxes[:, 3], found.scores < _SURE)) if usable[i]]

        owner = np.full(len(sight.returns), -1, np.int32)
        image_size, solid = np.array([sight.width, sight.height]), np.zeros(SOLID_SHAPE, np.float32)
        placed, road = np.zeros((0, 9)), np.array([[1.0, 0.0, 0.0], [0.0, 1.0, 0.5]])
        fits: list[Fit] = []
        for turn, row in enumerate(order):
            kind, prior = self.catalogue[found.classes[row]], self.priors[found.classes[row]]
            problem = Problem(
                boxes[row], np.full(4, CLOSED), sight.projection, sight.centre, image_size,
                prior, scene.ground, placed, road, weights, solid,
            )  # fmt: skip
            box, covariance, values = search(
                sight, owner, turn, problem, boxes[order[:turn]], not given, self._table, EFFORT
            )
            box[6] = wrap_angle(box[6])
            checks = dict(zip(CHECKS, values.tolist(), strict=True))
            existence, score = judge(float(found.scores[row]), checks, box, covariance)
            certain = given or (kind.label in _PEOPLE and found.scores[row] >= _SURE_PERSON)
            covariance = covariance * INFLATE + np.diag(FLOOR**2)
            ranged_by = source if checks["points"] else "prior"
            fits.append(
                Fit(
                    kind,
                    view.name,
                    int(row),
                    box,
                    covariance,
                    ranged_by,
                    1.0 if certain else existence,
                    score,
                    certain,
                    checks,
                )
            )
            if kind.vehicle and found.scores[row] > _SURE and checks["stolen"] <= checks["points"]:
                heading = np.cos(box[6]), np.sin(box[6])
                placed = np.vstack([placed, [*box, *heading]])
                if covariance[6, 6] < 0.05**2:
                    road = np.vstack([road, [*heading, 0.0]])
        return fits

    def learn(self, fits: list[Fit]) -> None:
        """Adapt the size prior to those of these cars that were well seen."""
        cars = [fit for fit in fits if fit.kind.label == "car" and fit.range_source == "lidar"]
        self.priors.learn(
            [(fit.box, fit.covariance) for fit in cars if fit.checks["points"] > 60 and fit.checks["agreement"] > 0.55]
        )

    def _weights(self, source: str) -> Weights:
        weights = WEIGHTS._replace(size=WEIGHTS.size * self.settings.size_prior_strength)
        if self.settings.full_extent_boxes:
            weights = weights._replace(**GIVEN)
        if source == "depth":
            weights = weights._replace(points=6.0, rays=6.0, noise=0.15, noise_per_metre=0.05, inside=0.5)
        return weights
