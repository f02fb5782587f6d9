"""Match an image densely to a render of the asset, and lift the matches to 3D with LiDAR."""

from typing import NamedTuple

import cv2
import numpy as np

from occ_perception.annotation.meshes.anchors import Anchor
from occ_perception.annotation.meshes.rendering import Asset, project, render, within
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.models.features import SIDE, Features
from occ_perception.support.arrays import Array

_STRIDE = 4
"""Pixels between the places of a render that a return may match."""


class Matches(NamedTuple):
    """Pairs of a point of the asset, in its unit cube, and a return in the object's own frame."""

    unit: Array
    returns: Array


class Matcher:
    """One anchor, ready to be compared with renders."""

    def __init__(self, features: Features, anchor: Anchor, track: WholeTrack) -> None:
        self._features = features
        self._mask = anchor.mask
        self._projection, returns = anchor.seen_from(track)
        pixels = project(returns, self._projection)[0]
        shown = within(pixels, anchor.mask)
        self._returns = returns[shown]
        self._pixels = pixels[shown]
        self._real = features(anchor.cut_out())[1]

    def __call__(self, asset: Asset, box: Array) -> tuple[Matches, float]:
        """Each return's likeliest place on the asset, and how alike the two pictures are where they
        stand, up to 1."""
        picture, rows = render(asset, box, self._projection, SIDE)
        drawn = self._features(picture)[1]
        either = cv2.resize(
            (self._mask | (rows >= 0)).astype(np.float32),
            drawn.shape[:2],
            interpolation=cv2.INTER_AREA,
        )
        likeness = float(((self._real * drawn).sum(axis=-1) * either).sum() / (either.sum() + 1e-6))
        places = np.argwhere(rows[::_STRIDE, ::_STRIDE] >= 0) * _STRIDE
        if not len(places) or not len(self._pixels):
            return Matches(np.zeros((0, 3)), np.zeros((0, 3))), likeness
        scores = _sampled(self._real, self._pixels) @ _sampled(drawn, places[:, ::-1]).T
        best = scores.argmax(axis=1)
        return Matches(asset.points[rows[tuple(places[best].T)]], self._returns), likeness


def _sampled(grid: Array, pixels: Array) -> Array:
    """Unit features at pixels, between those of the patches."""
    cells = (pixels + 0.5) * len(grid) / SIDE - 0.5
    on_grid = cells.T.clip(0, len(grid) - 1)
    across, down = np.maximum(1 - abs(on_grid[..., None] - np.arange(len(grid))), 0)
    bilinear = (down[:, :, None] * across[:, None]).reshape(len(pixels), -1)
    values = bilinear.astype(np.float32) @ grid.reshape(-1, grid.shape[-1])
    return values / np.linalg.norm(values, axis=1, keepdims=True)
