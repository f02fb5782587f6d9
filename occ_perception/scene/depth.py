"""Depth images as range returns."""

import numpy as np

from occ_perception.arrays import Array
from occ_perception.frames import Scan, View
from occ_perception.scene.sight import DEPTH, Sight, U, V

_SAMPLES = 40_000
_MIN_PAIRS = 50


def depth_scan(view: View, lidar: Sight) -> Scan:
    """The view's depth on an even grid, as points seen from its camera. LiDAR returns, if any, correct scale and offset."""
    assert view.depth is not None
    height, width = view.depth.shape
    per_pixel = np.array([view.camera.width / width, view.camera.height / height])
    step = max(1, round(np.sqrt(height * width / _SAMPLES)))
    rows, columns = np.mgrid[step // 2 : height : step, step // 2 : width : step]
    depth = view.depth[rows, columns]
    valid = np.isfinite(depth) & (depth > 0)
    scale, offset = _correction(view.depth, lidar.returns, per_pixel)
    pixels = (np.column_stack([columns[valid], rows[valid]]) + 0.5) * per_pixel - 0.5
    return Scan(view.camera.rays(pixels) * (scale * depth[valid] + offset)[:, None], view.output_from_camera)


def _correction(depth: Array, returns: Array, per_pixel: Array) -> tuple[float, float]:
    """The scale and offset that bring the depth image onto the returns, by reweighted least squares on relative error."""
    returns = returns[:: 1 + len(returns) // 2000]
    columns, rows = np.floor((returns[:, [U, V]] + 0.5) / per_pixel).astype(int).T
    inside = (columns >= 0) & (columns < depth.shape[1]) & (rows >= 0) & (rows < depth.shape[0])
    ratio, true = depth[rows[inside], columns[inside]] / returns[inside, DEPTH], returns[inside, DEPTH]
    design = np.column_stack([ratio, 1 / true]).astype(float)[np.isfinite(ratio) & (ratio > 0)]
    if len(design) < _MIN_PAIRS:
        return 1.0, 0.0
    solution = np.array([1 / np.median(design[:, 0]), 0.0])
    for _ in range(5):
        weight = 1 / np.hypot(1, (design @ solution - 1) / 0.05)
        solution = np.linalg.lstsq(design * weight[:, None], weight, rcond=None)[0]
    return float(solution[0]), float(solution[1])
