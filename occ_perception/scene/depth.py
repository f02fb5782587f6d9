"""Depth images as range returns."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from occ_perception.data.frames import Scan, View
from occ_perception.scene.camera_returns import DEPTH, CameraReturns, U, V
from occ_perception.support.arrays import Array

_SAMPLES = 40_000
_MOST_PAIRS, _FEWEST_PAIRS = 2000, 50
_ROUNDS = 5
_USUAL_ERROR = 0.05


class Correction(NamedTuple):
    """True depth is `scale` times a depth image's, plus `offset`."""

    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class DepthImage:
    """A view's depth, with the correction that brings it onto the LiDAR's returns."""

    pixels: Array
    per_pixel: Array
    """How many of the camera's pixels one of these spans, across and down."""
    correction: Correction

    @classmethod
    def of(cls, view: View, lidar: CameraReturns, last: Correction) -> "DepthImage":
        """For a view that has depth. With too few returns to tell a correction, the last holds."""
        pixels = np.require(view.depth, np.float32, ["C", "W"])
        height, width = pixels.shape
        if view.ignored is not None:
            ignored = view.ignored.view(np.uint8)
            body = cv2.resize(ignored, (width, height), interpolation=cv2.INTER_NEAREST)
            pixels = np.where(body, np.float32(np.nan), pixels)
        per_pixel = np.array([view.camera.width / width, view.camera.height / height])
        return cls(pixels, per_pixel, _correction(pixels, lidar.returns, per_pixel) or last)

    def as_scan(self, view: View) -> Scan:
        """Corrected depth on an even grid, as if a LiDAR stood where the camera does."""
        height, width = self.pixels.shape
        step = max(1, round(np.sqrt(height * width / _SAMPLES)))
        depth = self.pixels[step // 2 :: step, step // 2 :: step]
        depth = np.where(depth > 0, self.corrected(depth), np.nan)
        u = (np.arange(step // 2, width, step) + 0.5) * self.per_pixel[0] - 0.5
        v = (np.arange(step // 2, height, step) + 0.5) * self.per_pixel[1] - 0.5
        camera = view.camera
        with np.errstate(invalid="ignore"):
            right = depth * ((u - camera.cx) / camera.fx)
            down = depth * ((v - camera.cy) / camera.fy)[:, None]
        points = np.stack([right, down, depth], axis=-1, dtype=np.float32)
        return Scan(points.reshape(-1, 3), view.output_from_camera)

    def corrected(self, depth: Array) -> Array:
        """Some of this image's values, in true metres."""
        return self.correction.scale * depth + self.correction.offset

    def own_boxes(self, boxes: Array) -> Array:
        """The camera's image boxes in this image's pixels."""
        return (boxes + 0.5) / np.tile(self.per_pixel, 2) - 0.5


def _correction(depth: Array, returns: Array, per_pixel: Array) -> Correction | None:
    """By reweighted least squares on relative error."""
    returns = returns[:: 1 + len(returns) // _MOST_PAIRS]
    columns, rows = np.floor((returns[:, [U, V]] + 0.5) / per_pixel).astype(int).T
    height, width = depth.shape
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    true = returns[inside, DEPTH]
    ratio = depth[rows[inside], columns[inside]] / true
    design = np.column_stack([ratio, 1 / true]).astype(float)
    design = design[np.isfinite(ratio) & (ratio > 0)]
    if len(design) < _FEWEST_PAIRS:
        return None
    solution = np.array([1 / np.median(design[:, 0]), 0.0])
    for _ in range(_ROUNDS):
        weight = 1 / np.hypot(1, (design @ solution - 1) / _USUAL_ERROR)
        solution = np.linalg.lstsq(design * weight[:, None], weight, rcond=None)[0]
    correction = Correction(*solution.tolist())
    return correction if correction.scale > 0 else None
