"""Each class's shapes and size prior as arrays, and what a recording teaches of its cars."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from occ_perception.data.classes import Catalogue, ObjectClass
from occ_perception.geometry.columns import HEIGHT, LENGTH, SIZE, WIDTH
from occ_perception.support.arrays import Array
from occ_perception.support.jit import kernel

_CORRELATION = np.array([[1, 0.5, 0.2], [0.5, 1, 0.4], [0.2, 0.4, 1]])
"""Between the length, width and height of one variant's objects."""
_FLEET_SPREAD = np.array([0.07, 0.07, 0.05])
_FLEET_COVARIANCE = np.outer(_FLEET_SPREAD, _FLEET_SPREAD) * (0.3 * np.eye(3) + 0.7)
"""How the mean log size of cars varies from one country to another."""
_FLEET_MEMORY = 0.998
_FLEET_SIGMAS = 3
_USUAL = 6.0
"""A car farther from the mean than this, in squared standard deviations, counts less."""
_BOXINESS = 0.9
"""A vehicle's amodal image box is drawn close to its 3D box's corners, rather than to its paint."""
_FOOT_POINTS, _ROOF_POINTS = slice(0, 8), slice(12, 16)
"""Of a shape's outline."""
_ROOF_CORNERS = np.array([[-1, -1, 1, 1], [1, -1, 1, -1], [1, 1, 1, 1]]) / 2


class Prior(NamedTuple):
    """A mixture over log length, width and height, with a row for each variant."""

    means: Array
    precisions: Array
    offsets: Array
    planes: Array
    outlines: Array
    vehicle: bool


class MeasuredCar(NamedTuple):
    """A well-seen car, from which the prior learns."""

    box: Array
    covariance: Array
    weight: float


@kernel
def likeliest(prior: Prior, box: Array) -> tuple[int, float]:
    """The variant that a box's size suggests, and that size's negative log probability."""
    length = np.log(box[LENGTH])
    width = np.log(box[WIDTH])
    height = np.log(box[HEIGHT])
    p = prior.precisions
    best = 0
    lowest = 1e30
    for k in range(len(prior.offsets)):
        a = length - prior.means[k, 0]
        b = width - prior.means[k, 1]
        c = height - prior.means[k, 2]
        squares = p[k, 0, 0] * a * a + p[k, 1, 1] * b * b + p[k, 2, 2] * c * c
        cost = 0.5 * squares + prior.offsets[k]
        cost += p[k, 0, 1] * a * b + p[k, 0, 2] * a * c + p[k, 1, 2] * b * c
        if cost < lowest:
            best = k
            lowest = cost
    return best, lowest


class Priors:
    """The priors of all classes.

    That of cars starts broad, and narrows on the cars that it sees.
    """

    def __init__(self, catalogue: Catalogue, for_amodal_boxes: bool = False) -> None:
        self.catalogue = catalogue
        self._for_amodal_boxes = for_amodal_boxes
        self._priors: dict[str, Prior] = {}
        self._fleet_offset = np.zeros(3)
        self._fleet_information = np.zeros((3, 3))

    def __getitem__(self, name: str) -> Prior:
        if name not in self._priors:
            kind = self.catalogue[name]
            planes = np.array(
                [variant.shape.planes.T for variant in kind.variants], np.float32, order="C"
            )
            self._priors[name] = Prior(
                *self._sizes(kind), planes, self._outlines(kind), kind.vehicle
            )
        return self._priors[name]

    def shape(self, name: str, box: Array) -> tuple[Array, Array]:
        """The planes and the outline of the shape that follows from a class and a box's size."""
        prior = self[name]
        variant = likeliest(prior, box)[0] if len(prior.offsets) > 1 else 0
        return prior.planes[variant], prior.outlines[variant]

    def learn(self, cars: Sequence[MeasuredCar]) -> None:
        """Move the fleet's mean, by Fisher scoring.

        A side that was not seen has the prior's own mean and spread, and so changes nothing.
        """
        if not cars:
            return
        prior = self["car"]
        ordinary = max(len(prior.means) - 1, 1)  # all but vans, which are much the same everywhere
        mean, spread = self._as_one_gaussian(ordinary)
        precision = np.linalg.inv(spread)
        gradient = np.zeros(3)
        for box, covariance, weight in cars:
            variant, _ = likeliest(prior, box)
            if variant >= ordinary:
                continue
            residual = np.log(box[SIZE]) - mean
            weight *= min(1, _USUAL / (residual @ precision @ residual + 1e-9))
            own_variance = np.diag(covariance)[SIZE] / box[SIZE] ** 2
            seen = np.clip(1 - own_variance / np.diag(spread), 0, 1)
            self._fleet_information *= _FLEET_MEMORY**weight
            self._fleet_information += weight * precision * np.sqrt(np.outer(seen, seen))
            gradient += weight * precision @ residual
        limit = _FLEET_SIGMAS * _FLEET_SPREAD
        self._fleet_offset = np.clip(
            self._fleet_offset + self._fleet_covariance() @ gradient, -limit, limit
        )
        for name in ("car", "van"):
            means, precisions, offsets = self._sizes(self.catalogue[name])
            self._priors[name] = self[name]._replace(
                means=means, precisions=precisions, offsets=offsets
            )

    def _as_one_gaussian(self, count: int) -> tuple[Array, Array]:
        """Of the first variants of cars. A small saloon and a large hatchback are the same box."""
        prior = self["car"]
        shares = np.array([variant.share for variant in self.catalogue["car"].variants[:count]])
        shares = shares / shares.sum()
        mean = shares @ prior.means[:count]
        gaps = prior.means[:count] - mean
        within = np.tensordot(shares, np.linalg.inv(prior.precisions[:count]), 1)
        return mean, within + gaps.T * shares @ gaps

    def _fleet_covariance(self) -> Array:
        return np.linalg.inv(np.linalg.inv(_FLEET_COVARIANCE) + self._fleet_information)

    def _outlines(self, kind: ObjectClass) -> Array:
        outlines = np.array(
            [variant.shape.outline.T for variant in kind.variants], np.float32, order="C"
        )
        if self._for_amodal_boxes and kind.vehicle:
            foot = outlines[:, :, _FOOT_POINTS]
            roof = outlines[:, :, _ROOF_POINTS]
            foot += _BOXINESS * (0.5 * np.sign(foot) - foot)
            roof += _BOXINESS * (_ROOF_CORNERS - roof)
        return outlines

    def _sizes(self, kind: ObjectClass) -> tuple[Array, Array, Array]:
        spreads = np.array([variant.spread for variant in kind.variants])
        means = np.log([variant.size for variant in kind.variants])
        covariances = spreads[:, :, None] * spreads[:, None] * _CORRELATION
        if kind.label == "car":
            means = means + self._fleet_offset
            covariances = covariances + self._fleet_covariance()
        shares = [variant.share for variant in kind.variants]
        offsets = 0.5 * np.log(np.linalg.det(covariances)) - np.log(shares)
        return means, np.linalg.inv(covariances), offsets - offsets.min()
