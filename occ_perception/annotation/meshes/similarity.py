"""The upright similarity transform that lays an asset on returns.

Its result is a box with the asset's proportions.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from occ_perception.annotation.meshes.matching import Matches
from occ_perception.annotation.meshes.rendering import Asset
from occ_perception.geometry.boxes import place
from occ_perception.geometry.columns import CENTRE, SIZE, YAW, Z
from occ_perception.geometry.transforms import apply, from_euler, inverse
from occ_perception.support.arrays import Array

_TRIALS, _ROUNDS, _ICP_ROUNDS = 60, 8, 15
_MATCH_ERROR, _SURFACE_ERROR = 0.06, 0.025
"""As shares of the object's longest side."""
_SEPARATE_ERRORS = 20
"""Pairs repeat each other's errors: all together count as so many."""
_CONTRADICTED = 0.15
_SURFACE_POINTS = 3000


class ScalePrior(NamedTuple):
    """The volume that the class suggests, the spread of the log scale, and lambda."""

    volume: float
    spread: float
    strength: float


def solve(matches: Matches, size: Array, weights: Array, prior: ScalePrior, error: float) -> Array:
    """Weighted least squares, with the scale drawn towards the prior's."""
    size = size * (prior.volume / size.prod()) ** (1 / 3)
    independent = min(weights.sum(), _SEPARATE_ERRORS)
    weights = weights / weights.sum() * independent / (error * size.max()) ** 2
    source_mean, target_mean = (
        np.average(p, 0, weights) for p in (matches.unit * size, matches.returns)
    )
    source = matches.unit * size - source_mean
    target = matches.returns - target_mean
    turn = weights @ ((target[:, 0] + 1j * target[:, 1]) * (source[:, 0] - 1j * source[:, 1]))
    pull = prior.strength / prior.spread**2 + 1e-9
    agreement = abs(turn) + weights @ (source[:, Z] * target[:, Z])
    extent = weights @ (source**2).sum(axis=1)
    scale = (agreement + pull) / (extent + pull)
    scale = max(scale, 0.05)
    yaw = float(np.angle(turn))
    return np.array(
        [*(target_mean - scale * apply(from_euler(0, 0, yaw), source_mean)), *(scale * size), yaw]
    )


def misses(matches: Matches, box: Array) -> Array:
    """How far each pair is apart, as a share of the longest side, for a box or for each of many."""
    metres = np.linalg.norm(place(matches.unit, box) - matches.returns, axis=-1)
    return metres / box[..., SIZE].max(axis=-1, keepdims=True)


def align_matches(matches: Matches, size: Array, prior: ScalePrior) -> Array:
    """RANSAC over triples, and then reweighted least squares."""
    random = np.random.default_rng(0)
    count = len(matches.unit)
    triples = (
        np.bincount(random.integers(count, size=3), minlength=count).astype(float)
        for _ in range(_TRIALS)
    )
    trials = np.array([solve(matches, size, weights, prior, _MATCH_ERROR) for weights in triples])
    metres = misses(matches, trials) * trials[:, 3:6].max(axis=1, keepdims=True)
    usual_length = np.median(trials[:, SIZE].max(axis=1))
    support = _closeness(metres / usual_length, _MATCH_ERROR).sum(axis=1)
    box = trials[support.argmax()]
    for _ in range(_ROUNDS):
        box = solve(
            matches, size, _closeness(misses(matches, box), _MATCH_ERROR), prior, _MATCH_ERROR
        )
    return box


def align_closest(
    asset: Asset, returns: Array, box: Array, prior: ScalePrior
) -> tuple[Array, float]:
    """ICP from a box. Also gives the share of the returns that end on the surface."""
    unit = asset.points[:: 1 + len(asset.points) // _SURFACE_POINTS]
    tree = cKDTree(unit * asset.size)
    for _ in range(_ICP_ROUNDS):
        local_from_output = inverse(from_euler(0, 0, box[YAW], box[CENTRE]))
        local = apply(local_from_output, returns) / box[SIZE] * asset.size
        pairs = Matches(unit[tree.query(local)[1]], returns)
        weights = _closeness(misses(pairs, box), _SURFACE_ERROR)
        box = solve(pairs, asset.size, weights, prior, _SURFACE_ERROR)
    return box, float(weights.mean())


def uncontradicted(matches: Matches, box: Array) -> Matches:
    """Those that a box from geometry allows.

    A rear wheel matched to the front one is half a car away.
    """
    kept = misses(matches, box) < _CONTRADICTED
    return Matches(matches.unit[kept], matches.returns[kept])


def match_cost(matches: Matches, boxes: Array) -> Array:
    """In the units of the shape's cost."""
    count = len(matches.unit)
    worth_of_one = min(_SEPARATE_ERRORS / max(count, 1), 1)
    return -_closeness(misses(matches, boxes), _MATCH_ERROR).sum(axis=-1) * worth_of_one


def _closeness(gaps: Array, error: float) -> Array:
    return 1 / (1 + (gaps / error) ** 2)
