"""What one frame shows of one object: its returns, the rays that pass it, its image box and its
silhouette."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import cKDTree

from occ_perception.amodal.evidence import neighbourhood
from occ_perception.amodal.open_edges import price_edges
from occ_perception.amodal.terms import CLOSED
from occ_perception.geometry.boxes import area_2d, corners
from occ_perception.geometry.columns import (
    BORDER,
    BOTTOM,
    BOTTOM_RIGHT,
    CENTRE,
    LENGTH,
    SIZE,
    TOP,
    TOP_LEFT,
    WIDTH,
    XY,
    YAW,
    X,
    Y,
    Z,
)
from occ_perception.geometry.transforms import apply, from_euler, inverse
from occ_perception.scene.body import body_beside
from occ_perception.scene.camera_returns import DEPTH, CameraReturns, U, V
from occ_perception.scene.ground import ground_at
from occ_perception.scene.sensed import SensedScene
from occ_perception.scene.sweep import OFF_GROUND, OVER_GROUND, SENSOR
from occ_perception.support.arrays import Array

POINTS, RAYS, PIXELS = 128, 160, 96
"""The most that an observation keeps."""
_VOXEL = 0.1
_DETECTED_REACH, _UNDETECTED_REACH = 0.2, 0.06
"""How far outside its box a return may be the object's, as a share of its length."""
_OWN = 0.1
_WHEELS = 0.25
"""Shapes have no wheels or legs to speak of, so this share of a silhouette's height is left out."""
_RIM = 0.1
_NOTHING = np.zeros((0, 3), np.float32)


class ImageObservation(NamedTuple):
    """A detection, and how its camera stood."""

    view: int
    box2d: Array
    open_sides: Array
    projection: Array
    centre: Array
    image_size: Array
    pixels: Array
    """N x 4, near the rim of a model's mask: a point far along the pixel's ray, and 1 outside the
    mask or -1 inside."""


@dataclass(frozen=True)
class Observation:
    """Positions are in the frame's output frame.

    The arrays are samples, and the counts are of the whole.
    """

    points: Array
    point_count: int
    origin: Array
    ends: Array
    """Of rays from `origin` that pass through or close to the box."""
    ray_count: int
    ground: tuple[float, float]
    """Its height under the box, and the standard deviation of that."""
    inside: int
    """Returns in the box."""
    through: int
    """Rays that crossed the core of the box."""
    above: int
    """Returns just over its roof, where a wall or a hedge goes on and a road user does not."""
    in_image: bool
    """Whether the middle of the box is."""
    image: ImageObservation | None


class _LidarPass(NamedTuple):
    """One LiDAR's share of an observation."""

    origin: Array
    points: Array
    ends: Array
    through: int
    above: int


class Observer:
    """A frame's returns, sorted by bearing from each LiDAR. Those of the `boxes` that are `solid`
    compete for them."""

    def __init__(self, scene: SensedScene, boxes: Array, solid: Array) -> None:
        self._scene = scene
        self._boxes = boxes
        self._solid = solid
        self._scans = []
        for sensor in range(len(scene.frame.scans)):
            origin = scene.sweep.origins[sensor]
            returns = scene.sweep.returns[scene.sweep.returns[:, SENSOR] == sensor]
            offsets = returns[:, :Z] - origin[:Z].astype(np.float32)
            bearings = np.arctan2(offsets[:, Y], offsets[:, X])
            order = np.argsort(bearings)
            self._scans.append((origin, bearings[order], returns[order]))

    def observation(self, number: int, detections: Mapping[str, int]) -> Observation:
        """Of the box with this number, given its row in each camera that detected it."""
        box = self._boxes[number]
        best = self._largest_detection(detections)
        reach = 0.15 + box[LENGTH] * (_UNDETECTED_REACH if best is None else _DETECTED_REACH)
        passes = [
            _pass_of(_towards(returns, bearings, origin, box, reach), origin, box, reach)
            for origin, bearings, returns in self._scans
        ]
        passes = passes or [_LidarPass(np.zeros(3), _NOTHING, _NOTHING, 0, 0)]
        closest = max(passes, key=lambda each: (len(each.points), len(each.ends)))

        own = self._unclaimed(np.vstack([each.points for each in passes]), number)
        inside = int((_outside(box, own) < _OWN).sum())
        if best is not None:
            own = own[self._shown(*best, own)]
        own = _thinned(own)
        return Observation(
            points=some(own, POINTS),
            point_count=len(own),
            origin=closest.origin,
            ends=some(closest.ends, RAYS),
            ray_count=len(closest.ends),
            ground=ground_at(self._scene.ground, float(box[X]), float(box[Y])),
            inside=inside,
            through=closest.through,
            above=sum(each.above for each in passes),
            in_image=any(_is_in_image(camera.lidar.seen, box) for camera in self._scene.cameras),
            image=None if best is None else self._image(*best, box),
        )

    def _largest_detection(self, rows: Mapping[str, int]) -> tuple[int, int] | None:
        """Its view's place in the frame, and its row."""
        areas = {}
        for index, view in enumerate(self._scene.frame.views):
            if view.detections is not None and (row := rows.get(view.name)) is not None:
                areas[index, row] = float(area_2d(view.detections.boxes[row]))
        return max(areas, key=areas.__getitem__, default=None)

    def _unclaimed(self, points: Array, number: int) -> Array:
        box = self._boxes[number]
        distances = np.hypot(*(self._boxes[:, XY] - box[XY]).T)
        gaps = distances - (self._boxes[:, LENGTH] + box[LENGTH]) / 2
        for other in np.flatnonzero((gaps < 1.5) & self._solid):
            if other != number:
                own_claim = np.minimum(_outside(box, points), _OWN) - _OWN / 2
                points = points[_outside(self._boxes[other], points) >= own_claim]
        return points

    def _shown(self, index: int, row: int, points: Array) -> Array:
        """Which points the detection covers. What is outside the image might be anything."""
        camera = self._scene.cameras[index].lidar.seen
        found = self._scene.frame.views[index].detections
        assert found is not None
        projected = points @ camera.projection[:, :3].T + camera.projection[:, 3]
        pixels = projected[:, :2] / np.maximum(projected[:, 2:], 1e-3)
        box = found.boxes[row]
        last_pixel = np.array([camera.width, camera.height]) - 1
        unseen = ((pixels < BORDER) | (pixels > last_pixel - BORDER)).any(axis=1)
        slack = 0.04 * (box[BOTTOM_RIGHT] - box[TOP_LEFT]) + 2
        within = (pixels > box[TOP_LEFT] - slack) & (pixels < box[BOTTOM_RIGHT] + slack)
        covered = within.all(axis=1)
        if found.masks is not None and (found.masks == row + 1).any():
            brush = np.ones(slack[::-1].astype(int) * 2 + 1, np.uint8)
            mask = cv2.dilate((found.masks == row + 1).view(np.uint8), brush)
            columns, rows = (pixels * ~unseen[:, None]).round().astype(int).T
            covered = mask[rows, columns] > 0
        return covered | unseen

    def _image(self, index: int, row: int, box: Array) -> ImageObservation:
        camera = self._scene.cameras[index].lidar.seen
        view = self._scene.frame.views[index]
        assert view.detections is not None
        boxes = view.camera.clip(view.detections.boxes.astype(float))
        box2d = boxes[row]
        costs = np.full(4, CLOSED)
        box2d[BOTTOM_RIGHT] = np.maximum(box2d[BOTTOM_RIGHT], box2d[TOP_LEFT] + 1)
        depth = float((corners(box) @ camera.projection[2, :3]).min() + camera.projection[2, 3])
        rows = neighbourhood(camera, box2d, 0.45)
        nearer = boxes[:, BOTTOM] > box2d[BOTTOM]
        hiding = boxes[nearer]
        if view.ignored is not None:
            hiding = np.vstack([hiding, body_beside(view, box2d)])
        price_edges(camera, rows, box2d, depth, hiding, costs)
        masks = view.detections.masks
        pixels = np.zeros((0, 4))
        if masks is not None:
            unknown = np.isin(masks, np.flatnonzero(nearer) + 1)
            if view.ignored is not None:
                unknown |= view.ignored
            returns = camera.returns[rows]
            places, within = _rim(masks == row + 1, unknown, box2d, returns, depth)
            rays = np.column_stack([places, np.ones(len(places))]) @ camera.back_projection.T
            ends = camera.centre + 2 * (depth + box[LENGTH]) * rays
            pixels = np.column_stack([ends, np.where(within, -1, 1)])
        return ImageObservation(
            index,
            box2d,
            costs,
            camera.projection,
            camera.centre,
            np.array([camera.width, camera.height]),
            pixels,
        )


def some(rows: Array, most: int) -> Array:
    """A fixed random sample, which cannot fall in step with the beams."""
    if len(rows) <= most:
        return rows
    return rows[np.random.default_rng(0).permutation(len(rows))[:most]]


def _pass_of(returns: Array, origin: Array, box: Array, reach: float) -> _LidarPass:
    local_from_output = inverse(from_euler(0, 0, box[YAW], box[CENTRE]))
    local = apply(local_from_output, returns[:, CENTRE])
    start = apply(local_from_output, origin)
    half = box[SIZE] / 2
    outside = (abs(local) - half).max(axis=1)
    is_raised = returns[:, OVER_GROUND] > OFF_GROUND

    is_near = is_raised & (outside < reach) & (local[:, Z] < half[Z] + 0.4)
    from_slab = abs(local - (0, 0, half[Z] + 0.5))
    is_above = (from_slab < (*half[XY] + _OWN, 0.3)).all(axis=1)
    is_own = is_raised & (outside < 0.05)
    comes_close = _chord(start, local, half + 0.1 * box[SIZE].clip(1)) > 0
    crosses_core = _chord(start, local, half * (0.7, 0.6, 0.25), -0.2 * half[Z]) > 0
    return _LidarPass(
        origin=origin,
        points=returns[is_near, CENTRE],
        ends=returns[comes_close & ~is_own, CENTRE],
        through=int((crosses_core & (outside > 0.3)).sum()),
        above=int(is_above.sum()),
    )


def _thinned(points: Array) -> Array:
    """The first in each voxel."""
    voxels = np.floor(points / _VOXEL) @ (1, 1e4, 1e8)
    _, firsts = np.unique(voxels, return_index=True)
    return points[np.sort(firsts)]


def _is_in_image(camera: CameraReturns, box: Array) -> bool:
    u, v, depth = camera.projection @ (*box[CENTRE], 1)
    return bool(0 < u < camera.width * depth and 0 < v < camera.height * depth)


def _towards(returns: Array, bearings: Array, origin: Array, box: Array, reach: float) -> Array:
    """The returns in the sector that holds the box, less those that stop well short of it."""
    offset = box[XY] - origin[:2]
    radius = np.hypot(box[LENGTH], box[WIDTH]) / 2 + reach
    distance = np.hypot(*offset)
    bearing = np.arctan2(offset[1], offset[0])
    if distance <= radius:
        return returns
    half = np.arcsin(radius / distance)
    ends = (bearing + np.array([-half, half]) + np.pi) % (2 * np.pi) - np.pi
    first, stop = np.searchsorted(bearings, ends.astype(np.float32))
    sector = returns[first:stop] if first <= stop else np.vstack([returns[first:], returns[:stop]])
    return sector[(sector[:, :2] - origin[:2]) @ offset > distance * (distance - radius)]


def _chord(start: Array, ends: Array, half: Array, lift: float = 0.0) -> Array:
    """The share of each segment that lies in a box about (0, 0, lift); not positive for one that
    misses it."""
    per = 1 / np.where(ends == start, 1e-9, ends - start)
    middle, spread = ((0, 0, lift) - start) * per, half * abs(per)
    enters = np.maximum((middle - spread).max(axis=1), 0)
    leaves = np.minimum((middle + spread).min(axis=1), 1)
    return leaves - enters


def _outside(box: Array, points: Array) -> Array:
    """Metres beyond the farthest side of the footprint."""
    flat = (points[:, 0] - box[X] + 1j * (points[:, 1] - box[Y])) * np.exp(-1j * box[YAW])
    return np.maximum(abs(flat.real) - box[LENGTH] / 2, abs(flat.imag) - box[WIDTH] / 2)


def _rim(
    mask: Array, unknown: Array, box2d: Array, returns: Array, depth: float
) -> tuple[Array, Array]:
    """Pixels on both sides of a mask's edge, and whether each is inside.

    One outside counts only where the nearest return shows nothing in front.
    """
    height = box2d[BOTTOM] - box2d[TOP]
    width = int(_RIM * height) + 2
    grown = box2d + np.array([-width, -width, width, -_WHEELS * height])
    left, top, right, bottom = np.maximum(grown, 0).astype(int)
    window = mask[top:bottom, left:right].astype(np.uint8)
    kernel = np.ones((2 * width + 1,) * 2, np.uint8)
    if not window.any() or not len(returns):
        return np.zeros((0, 2)), np.zeros(0, bool)
    is_near_edge = cv2.morphologyEx(window, cv2.MORPH_GRADIENT, kernel) > 0
    rim = is_near_edge & ((window > 0) | ~unknown[top:bottom, left:right])
    places = some(np.argwhere(rim), 2 * PIXELS)
    pixels = places[:, ::-1] + (left, top)
    within = window[tuple(places.T)] > 0
    hidden = (returns[:, DEPTH] < depth) & (returns[:, OVER_GROUND] > OFF_GROUND)
    gaps, nearest = cKDTree(returns[:, (U, V)]).query(pixels)
    kept = np.flatnonzero(within | ~hidden[nearest] | (gaps > 2 * width))[:PIXELS]
    return pixels[kept], within[kept]
