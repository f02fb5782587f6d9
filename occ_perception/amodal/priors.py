"""Each class's shapes and size prior as arrays for the search, and what a recording teaches of its fleet."""

from typing import NamedTuple

import numpy as np

from occ_perception.arrays import Array, kernel
from occ_perception.classes import Catalogue, ObjectClass

_CORRELATION = np.array([[1, 0.5, 0.2], [0.5, 1, 0.4], [0.2, 0.4, 1]])
"""Between the length, width and height of one variant's objects."""
_FLEET_SPREAD = np.array([0.07, 0.07, 0.05])
_FLEET_COVARIANCE = np.outer(_FLEET_SPREAD, _FLEET_SPREAD) * (0.3 * np.eye(3) + 0.7)
"""How the mean log size of cars varies from one country to another."""
_FLEET_MEMORY = 0.998
_USUAL = 6.0
"""Squared standard deviations."""
_BOXINESS = 0.9
"""A vehicle's full-extent box is drawn close to its 3D box's corners, rather than to its paint."""


class Prior(NamedTuple):
    """A mixture over log length, width and height, with a row for each variant."""

    means: Array
    precisions: Array
    offsets: Array
    planes: Array
    outlines: Array
    vehicle: bool


@kernel
def likeliest(prior: Prior, box: Array) -> tuple[int, float]:
    """The variant that a box's size suggests, and that size's negative log probability."""
    length, width, height = np.log(box[3]), np.log(box[4]), np.log(box[5])
    best, lowest, p = 0, 1e30, prior.precisions
    for k in range(len(prior.offsets)):
        a, b, c = length - prior.means[k, 0], width - prior.means[k, 1], height - prior.means[k, 2]
        cost = 0.5 * (p[k, 0, 0] * a * a + p[k, 1, 1] * b * b + p[k, 2, 2] * c * c) + prior.offsets[k]
        cost += p[k, 0, 1] * a * b + p[k, 0, 2] * a * c + p[k, 1, 2] * b * c
        if cost < lowest:
            best, lowest = k, cost
    return best, lowest


class Priors:
    """The priors of all classes. That of cars starts broad, and narrows on the cars that `learn` is shown."""

    def __init__(self, catalogue: Catalogue, full_extent: bool = False) -> None:
        self._catalogue, self._full_extent = catalogue, full_extent
        self._priors: dict[str, Prior] = {}
        self._fleet_offset, self._fleet_information = np.zeros(3), np.zeros((3, 3))

    def __getitem__(self, name: str) -> Prior:
        if name not in self._priors:
            kind = self._catalogue[name]
            planes = np.array([variant.shape.planes.T for variant in kind.variants], np.float32, order="C")
            outlines = np.array([variant.shape.outline.T for variant in kind.variants], np.float32, order="C")
            if self._full_extent and kind.vehicle:
                outlines[:, :, :8] += _BOXINESS * (0.5 * np.sign(outlines[:, :, :8]) - outlines[:, :, :8])
                corners = np.array([[-1, -1, 1, 1], [1, -1, 1, -1], [1, 1, 1, 1]]) / 2
                outlines[:, :, 12:] += _BOXINESS * (corners - outlines[:, :, 12:])
            self._priors[name] = Prior(*self._sizes(kind), planes, outlines, kind.vehicle)
        return self._priors[name]

    def shape(self, name: str, box: Array) -> tuple[Array, Array]:
        """The planes and the outline of the shape that follows from a class and a box's size."""
        prior = self[name]
        variant = likeliest(prior, box)[0] if len(prior.offsets) > 1 else 0
        return prior.planes[variant], prior.outlines[variant]

    def learn(self, cars: list[tuple[Array, Array, float]]) -> None:
        """Move the fleet's mean by Fisher scoring on well-seen cars' boxes, 7x7 covariances and weights.

        A side that was not seen has the prior's own mean and spread, and so changes nothing.
        """
        if not cars:
            return
        # One Gaussian stands for all but vans, which are much the same everywhere. A small saloon and a large hatchback
        # are the same box, so a mean for each variant could settle on either.
        prior, gradient = self["car"], np.zeros(3)
        shares = np.array([variant.share for variant in self._catalogue["car"].variants[: len(prior.means) - 1 or 1]])
        shares, means = shares / shares.sum(), prior.means[: len(shares)]
        gaps = means - shares @ means
        spread = np.tensordot(shares, np.linalg.inv(prior.precisions[: len(shares)]), 1) + gaps.T * shares @ gaps
        precision = np.linalg.inv(spread)
        for box, covariance, weight in cars:
            residual = np.log(box[3:6]) - shares @ means
            weight *= (likeliest(prior, box)[0] < len(shares)) * min(1, _USUAL / (residual @ precision @ residual + 1e-9))
            gained = np.clip(1 - np.diag(covariance)[3:6] / box[3:6] ** 2 / np.diag(spread), 0, 1)
            self._fleet_information *= _FLEET_MEMORY**weight
            self._fleet_information += weight * precision * np.sqrt(np.outer(gained, gained))
            gradient += weight * precision @ residual
        self._fleet_offset += self._fleet_covariance() @ gradient
        self._fleet_offset = np.clip(self._fleet_offset, -3 * _FLEET_SPREAD, 3 * _FLEET_SPREAD)
        for name in ("car", "van"):
            self._priors[name] = Prior(*self._sizes(self._catalogue[name]), *self[name][3:])

    def _fleet_covariance(self) -> Array:
        return np.linalg.inv(np.linalg.inv(_FLEET_COVARIANCE) + self._fleet_information)

    def _sizes(self, kind: ObjectClass) -> tuple[Array, Array, Array]:
        spreads = np.array([variant.spread for variant in kind.variants])
        means = np.log([variant.size for variant in kind.variants])
        covariances = spreads[:, :, None] * spreads[:, None] * _CORRELATION
        if kind.label == "car":
            means, covariances = means + self._fleet_offset, covariances + self._fleet_covariance()
        offsets = 0.5 * np.log(np.linalg.det(covariances)) - np.log([variant.share for variant in kind.variants])
        return means, np.linalg.inv(covariances), offsets - offsets.min()
