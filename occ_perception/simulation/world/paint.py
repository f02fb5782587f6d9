"""Textures. A texel is red, green, blue and a finish, one byte each."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from occ_perception.support.arrays import Array

MATTE, GLOSS, GLASS, PANE, LIT, LEAF = range(6)
"""The finishes. LiDAR may pass through GLASS; a PANE looks the same, and stops it."""

Paint = tuple[int, int, int, int]
BLACK: Paint = (9, 9, 10, MATTE)
PLASTIC: Paint = (36, 36, 39, MATTE)
STEEL: Paint = (178, 181, 186, GLOSS)
WHITE: Paint = (226, 226, 222, MATTE)

_SUBPIXEL_BITS = 4


def pick(
    rng: np.random.Generator, colours: Sequence[tuple[int, int, int]], finish: int = MATTE
) -> Paint:
    """One of the colours, a little lighter or darker."""
    return shaded((*colours[int(rng.integers(len(colours)))], finish), rng.uniform(0.88, 1.08))


def shaded(paint: Paint, factor: float) -> Paint:
    """The paint with its colour scaled."""
    red, green, blue = (min(int(value * factor), 255) for value in paint[:3])
    return red, green, blue, paint[3]


def plain(paint: Paint) -> Array:
    """A texture of one texel."""
    return np.array([[paint]], np.uint8)


def noise(rng: np.random.Generator, shape: tuple[int, ...], cell: tuple[float, float]) -> Array:
    """A smooth field of about unit spread that tiles, with blobs of `cell` rows and columns."""
    rows, columns = (max(round(side / size), 1) for side, size in zip(shape[:2], cell, strict=True))
    coarse = rng.standard_normal((rows, columns), np.float32)
    to_coarse = np.array([[columns / shape[1], 0, 0], [0, rows / shape[0], 0]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        coarse, to_coarse, (shape[1], shape[0]), flags=flags, borderMode=cv2.BORDER_WRAP
    )


class Canvas:
    """A texture that is drawn on in metres, with y up."""

    def __init__(
        self, x: tuple[float, float], y: tuple[float, float], texel: float, paint: Paint
    ) -> None:
        self._corner = np.array([x[0], y[1]])
        self._span = np.array([x[1] - x[0], y[0] - y[1]])
        self._texel = texel
        columns, rows = np.maximum(np.abs(self._span / texel).round().astype(int), 1)
        self._scale = np.array([columns, rows])
        self.texture = (
            np.full((rows, columns), plain(paint).view(np.uint32))
            .view(np.uint8)
            .reshape(rows, columns, 4)
        )

    def uv(self, points: ArrayLike) -> Array:
        """Texture coordinates, which run from 0 to 1 across the canvas."""
        return (np.asarray(points) - self._corner) / self._span

    def polygon(self, points: ArrayLike, paint: Paint, rounding: float = 0.0) -> None:
        """Fill an outline, with its corners rounded over that distance."""
        outline = np.asarray(points, float)
        if rounding:
            edges = [np.roll(outline, shift, axis=0) - outline for shift in (1, -1)]
            back, on = (
                e * np.minimum(rounding / (np.hypot(*e.T)[:, None] + 1e-9), 0.5) for e in edges
            )
            outline = np.stack(
                [outline + back, outline + (back + on) / 4, outline + on], axis=1
            ).reshape(-1, 2)
        cv2.fillPoly(self.texture, [self._fixed(outline)], paint, cv2.LINE_8, _SUBPIXEL_BITS)

    def rectangle(
        self, x: tuple[float, float], y: tuple[float, float], paint: Paint, rounding: float = 0.0
    ) -> None:
        """Fill between two x and two y."""
        self.polygon([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])], paint, rounding)

    def disc(self, x: float, y: float, radius: float | tuple[float, float], paint: Paint) -> None:
        """Fill a circle or an ellipse."""
        self.polygon(circle(24) * radius + (x, y), paint)

    def line(self, points: ArrayLike, paint: Paint, width: float = 0.0) -> None:
        """Draw through the points, at least one texel wide."""
        thickness = max(round(width / self._texel), 1)
        cv2.polylines(
            self.texture, [self._fixed(points)], False, paint, thickness, cv2.LINE_8, _SUBPIXEL_BITS
        )

    def scale_colour(self, factors: Array) -> None:
        """Multiply the colours by a factor for each texel, or for each row."""
        factors = np.broadcast_to(factors.astype(np.float32), self.texture.shape[:2])
        self.texture[:] = cv2.multiply(
            self.texture, cv2.merge([factors] * 3 + [np.ones_like(factors)]), dtype=cv2.CV_8U
        )

    def mottle(self, rng: np.random.Generator, *layers: tuple[float, float, float]) -> None:
        """Vary the brightness.

        Each layer gives a strength, and the width and height of its blobs.
        """
        fields = [
            s * noise(rng, self.texture.shape, (h / self._texel, w / self._texel))
            for s, w, h in layers
        ]
        self.scale_colour(1 + np.sum(fields, axis=0))

    def _fixed(self, points: ArrayLike) -> Array:
        return ((self.uv(points) * self._scale - 0.5) * 2**_SUBPIXEL_BITS).round().astype(np.int32)


def circle(steps: int) -> Array:
    """Points round the unit circle, anticlockwise from +x."""
    angles = np.arange(steps) * (2 * np.pi / steps)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)
