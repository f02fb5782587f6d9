"""Clusters of returns, which stand in for a shape where a class has none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from occ_perception.amodal.fit import Fit
from occ_perception.amodal.fitter import Fitter
from occ_perception.annotation.meshes.rendering import project
from occ_perception.data.classes import ObjectClass
from occ_perception.data.proposals import Proposal
from occ_perception.geometry.boxes import area_2d, iou_2d
from occ_perception.geometry.columns import BOTTOM_RIGHT, HEIGHT, LENGTH, TOP_LEFT, WIDTH, XY, Z
from occ_perception.scene.camera_returns import DEPTH, CameraReturns
from occ_perception.scene.rays import ABOVE_KERBS
from occ_perception.scene.sensed import SensedScene
from occ_perception.scene.sweep import OVER_GROUND
from occ_perception.support.arrays import Array

_CELL, _LINK = 0.15, 0.5
_FEWEST_POINTS, _FEWEST_PIXELS, _MOST = 4, 12, 60
_TALLEST, _FLOATING, _FARTHEST = 3.0, 1.0, 50.0
_PIECE = 2.2
"""Things in a row touch.

A cluster much longer than this is cut into pieces of about this length.
"""
_MARGIN = 0.08
_THINNEST, _THICKNESS = 0.1, 0.6
"""A thing is taken to be at least so many metres thick, and this share of its length or height,
whichever is less."""
_SAME = 0.4
_ERRORS = np.diag(np.array([0.2, 0.2, 0.1, 0.3, 0.3, 0.15, 0.5]) ** 2)


def is_shapeless(kind: ObjectClass) -> bool:
    """Whether nothing is known of a class's shape or size."""
    return kind.variants[0].spread[0] > 0.5


def box_around(points: Array, floor: float, sensor: Array | None = None) -> Array:
    """The least box on the ground that holds the points.

    Given the sensor's place, a thin one grows away from it.
    """
    centre, sides, degrees = cv2.minAreaRect(points[:, :2].astype(np.float32))
    top = points[:, 2].max()
    yaw = np.radians(degrees + 90 * (sides[1] > sides[0]))
    size = np.maximum([max(sides), min(sides), top - floor], _THINNEST)
    box = np.array([*centre, (floor + top) / 2, *size, yaw])
    if sensor is not None:
        across = np.array([-np.sin(yaw), np.cos(yaw)])
        growth = max(_THICKNESS * min(box[LENGTH], box[HEIGHT]) - box[WIDTH], 0)
        box[XY] += across * np.sign(across @ (box[XY] - sensor[:2])) * growth / 2
        box[WIDTH] += growth
    return box


def candidates(seen: CameraReturns) -> tuple[Array, list[Array]]:
    """Clusters that stand on the ground, the nearest first: their image boxes, down to that ground,
    and their returns."""
    boxes, kept = [], []
    for returns in sorted(_clusters(seen), key=lambda returns: returns[:, DEPTH].mean()):
        feet = returns[:, :3] - returns[:, OVER_GROUND, None] * (0, 0, 1)
        pixels = project(np.vstack([returns[:, :3], feet]), seen.projection)[0]
        margin = _MARGIN * np.ptp(pixels, axis=0)
        whole = np.append(pixels.min(axis=0) - margin, pixels.max(axis=0) + margin)
        box = whole.clip(0, (seen.width - 1, seen.height - 1) * 2)
        is_large = (box[BOTTOM_RIGHT] - box[TOP_LEFT] > (_FEWEST_PIXELS / 2, _FEWEST_PIXELS)).all()
        if is_large and area_2d(box) > 0.5 * area_2d(whole):
            boxes.append(box)
            kept.append(returns)
    return np.reshape(boxes[:_MOST], (-1, 4)), kept[:_MOST]


class ClusterFitter(Fitter):
    """For open-vocabulary detections.

    One of a class with no shape gets the box of the cluster that it lies on.
    """

    def __call__(self, scene: SensedScene, proposals: Sequence[Proposal]) -> list[Fit]:
        fits = super().__call__(scene, proposals)
        if not fits:
            return fits
        camera = scene.camera(fits[0].camera)
        seen = camera.lidar.seen
        found = camera.view.detections
        assert found is not None
        boxes, clusters = candidates(seen)
        for i, fit in enumerate(fits):
            overlaps = iou_2d(found.boxes[[fit.row]], boxes)[0]
            if not is_shapeless(fit.kind) or overlaps.max(initial=0) <= _SAME:
                continue
            returns = clusters[overlaps.argmax()]
            floor = float(np.median(returns[:, Z] - returns[:, OVER_GROUND]))
            fits[i] = replace(
                fit,
                box=box_around(returns, floor, seen.origins[0]),
                covariance=_ERRORS,
                range_source="lidar",
                existence=fit.proposal.score,
                score=fit.proposal.score,
            )
        return fits


def _clusters(seen: CameraReturns) -> Iterator[Array]:
    heights = seen.returns[:, OVER_GROUND]
    is_standing = (heights > ABOVE_KERBS) & (heights < _TALLEST + 0.5)
    returns = seen.returns[is_standing & (seen.returns[:, DEPTH] < _FARTHEST)]
    if len(returns) < _FEWEST_POINTS:
        return
    cells, owners = np.unique(
        np.floor(returns[:, :3] * (1, 1, 0.5) / _CELL), axis=0, return_inverse=True
    )
    pairs = cKDTree(cells).query_pairs(_LINK / _CELL, output_type="ndarray")
    links = coo_matrix((np.ones(len(pairs)), pairs.T), (len(cells), len(cells)))
    _, cell_labels = connected_components(links)
    labels = cell_labels[owners.ravel()]
    for label in np.flatnonzero(np.bincount(labels) >= _FEWEST_POINTS):
        cluster = returns[labels == label]
        along = cluster[:, :2] @ np.linalg.eigh(np.cov(cluster[:, :2].T))[1][:, 1]
        pieces = max(round(float(np.ptp(along)) / _PIECE), 1)
        places = ((along - along.min()) / (np.ptp(along) + 1e-3) * pieces).astype(int)
        for piece in (cluster[places == place] for place in range(pieces)):
            if (
                len(piece) >= _FEWEST_POINTS
                and piece[:, OVER_GROUND].min() < _FLOATING
                and piece[:, OVER_GROUND].max() < _TALLEST
            ):
                yield piece
