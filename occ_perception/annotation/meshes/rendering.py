"""Assets, and pictures of them."""

from dataclasses import dataclass

import cv2
import numpy as np

from occ_perception.geometry.boxes import place
from occ_perception.geometry.columns import XY
from occ_perception.support.arrays import Array

BACKGROUND = 127
_SPLAT = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Asset:
    """An object's whole surface as dense coloured points in the unit cube, which a box windows to
    size."""

    points: Array
    colours: Array
    size: Array
    """Its own length, width and height, in any unit."""


def project(points: Array, projection: Array) -> tuple[Array, Array]:
    """Pixels and depths. What is behind the camera lands far outside the image."""
    projected = points @ projection[:, :3].T + projection[:, 3]
    depths = projected[:, 2]
    pixels = projected[:, XY] / depths[:, None].clip(0.05)
    return np.where(depths[:, None] > 0.05, pixels, -1e6), depths


def within(pixels: Array, mask: Array) -> Array:
    """Which pixels lie on a mask."""
    places = pixels.round().astype(int)
    inside = np.logical_and.reduce((places >= 0) & (places < mask.shape[::-1]), axis=1)
    return inside & mask[tuple((places * inside[:, None]).T[::-1])]


def nearest_points(unit_points: Array, box: Array, projection: Array, side: int) -> Array:
    """For each pixel of a square picture, the row of the point that it shows, or -1."""
    pixels, depths = project(place(unit_points, box), projection)
    order = np.flatnonzero(within(pixels, np.ones((side, side), bool)))
    order = order[np.argsort(depths[order])]
    ranks = np.full((side, side), len(order), np.float32)
    pixel_columns, pixel_rows = pixels[order].round().astype(int).T
    np.minimum.at(ranks, (pixel_rows, pixel_columns), np.arange(len(order), dtype=np.float32))
    return np.append(order, -1)[cv2.erode(ranks, _SPLAT).astype(int)]


def render(asset: Asset, box: Array, projection: Array, side: int) -> tuple[Array, Array]:
    """The picture, and its `nearest_points`."""
    rows = nearest_points(asset.points, box, projection, side)
    return np.where(rows[..., None] < 0, BACKGROUND, asset.colours[rows]).astype(np.uint8), rows
