"""Between an image as its driver publishes it and the upright pinhole image that the pipeline works
on."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from occ_perception.geometry.camera import Camera
from occ_perception.geometry.columns import XY, X, Y
from occ_perception.geometry.transforms import rigid
from occ_perception.support.arrays import Array

_STEPS, _SETTLED, _LEAST_SLOPE = 30, 1e-5, 0.02
_GRID = (96, 64)
_GRID_MARGIN = 0.1
_OUTWARD = np.array([-1.0, -1, 1, 1])
_QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
_ROTATIONS = (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)
_STEEP = 0.3
_CACHED_MAPS = 24


@dataclass(frozen=True)
class Lens:
    """A raw image's own intrinsics, and OpenCV's coefficients for its distortion."""

    camera: Camera
    coefficients: tuple[float, ...]
    fisheye: bool = False
    rotation: tuple[float, ...] = (1.0, 0, 0, 0, 1, 0, 0, 0, 1)
    """By rows, from the raw camera's axes to the rectified one's."""

    def project(self, rays: Array) -> Array:
        """The raw pixels of N x 3 rays in the rectified camera's axes."""
        own = rays @ np.reshape(self.rotation, (3, 3))
        terms = np.array(self.coefficients, float)
        if self.fisheye:
            normalised = own[:, :2] / own[:, 2:]
            return cv2.fisheye.distortPoints(normalised[None], self.camera.matrix, terms).reshape(
                -1, 2
            )
        distorted, _ = cv2.projectPoints(own, np.zeros(3), np.zeros(3), self.camera.matrix, terms)
        return distorted.reshape(-1, 2)


@dataclass(frozen=True)
class Optics:
    """Undoes the lens, and then turns the picture upright.

    Methods named `_in` go that way, and `_out` back.
    """

    rectified: Camera
    lens: Lens | None = None
    turns: int = 0
    """Quarter turns anticlockwise."""

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing to undo."""
        return self.lens is None and not self.turns

    @cached_property
    def camera(self) -> Camera:
        """Of the upright pinhole image."""
        c = self.rectified
        for _ in range(self.turns):
            c = Camera(c.height, c.width, c.fy, c.fx, c.cy, c.width - 1 - c.cx)
        return c

    @property
    def optical_from_upright(self) -> Array:
        """The pose of `camera` in the published image's optical frame."""
        return turned_pose(self.turns)

    def image_in(self, image: Array) -> Array:
        """A picture of the calibration's size."""
        self.rectified.check_size(image)
        if self.lens is not None:
            image = cv2.remap(
                image,
                *_inward_maps(self.lens, self.rectified, image.shape[:2], False),
                cv2.INTER_LINEAR,
            )
        return _turned(image, self.turns)

    def layer_in(self, layer: Array) -> Array:
        """Depth or masks, of any size that covers the image.

        Values are never blended, and are 0 where there are none.
        """
        if self.lens is not None:
            layer = cv2.remap(
                layer,
                *_inward_maps(self.lens, self.rectified, layer.shape[:2], True),
                cv2.INTER_NEAREST,
            )
        return _turned(layer, self.turns)

    def layer_out(self, layer: Array) -> Array:
        """The reverse of `layer_in`."""
        layer = _turned(layer, -self.turns % 4)
        if self.lens is None:
            return layer
        return cv2.remap(
            layer, _outward_map(self.lens, self.rectified, layer.shape[:2]), None, cv2.INTER_NEAREST
        )

    def boxes_in(self, boxes: Array) -> Array:
        """N x 4 image boxes. One that lies wholly outside the pinhole's view becomes NaN."""
        boxes = np.array(boxes, float)
        if self.lens is not None and (rows := np.isfinite(boxes).all(axis=1)).any():
            solved = _undistort(self.lens, self.rectified, boxes[rows], 0.0)
            boxes[rows] = np.where(
                (solved[:, 2:] > solved[:, :2]).all(axis=1, keepdims=True), solved, np.nan
            )
        return _turned_boxes(boxes, self.rectified, self.turns)

    def boxes_out(self, boxes: Array) -> Array:
        """The reverse of `boxes_in`."""
        boxes = _turned_boxes(np.array(boxes, float), self.camera, -self.turns % 4)
        if self.lens is None or not len(boxes):
            return boxes
        return _distort(self.lens, self.rectified, boxes)


def quarter_turns(up: Array) -> int:
    """The turns that put a direction in the optical frame nearest to the top.

    A camera that looks straight down has none.
    """
    if not math.hypot(up[X], up[Y]) > _STEEP:
        return 0
    return round(math.atan2(up[X], -up[Y]) / (math.pi / 2)) % 4


def turned_pose(turns: int) -> Array:
    """From the optical frame of an image that has been turned so often, to that of the original."""
    return rigid(np.linalg.matrix_power(_QUARTER_TURN, turns))


def _turned(image: Array, turns: int) -> Array:
    return cv2.rotate(image, _ROTATIONS[turns - 1]) if turns else image


def _turned_boxes(boxes: Array, camera: Camera, turns: int) -> Array:
    for turn in range(turns):
        last = (camera.width, camera.height)[turn % 2] - 1
        left, top, right, bottom = boxes.T
        boxes = np.column_stack([top, last - right, bottom, last - left])
    return boxes


def _distort(lens: Lens, rectified: Camera, boxes: Array) -> Array:
    """Each edge goes where its middle goes.

    A box round the corners would grow on each way, and could not be undone.
    """
    middles = np.repeat((boxes[:, None, :2] + boxes[:, None, 2:]) / 2, 4, axis=1)
    edges = (..., range(4), [0, 1, 0, 1])
    middles[edges] = boxes
    return lens.project(rectified.rays(middles.reshape(-1, 2))).reshape(-1, 4, 2)[edges]


def _undistort(lens: Lens, rectified: Camera, raw: Array, margin: float) -> Array:
    """The boxes that `_distort` takes to these, by Newton's method, kept within a margin round the
    rectified image."""
    size = np.array([rectified.width, rectified.height] * 2)
    low, high = -1 - margin * size, (1 + margin) * size
    boxes = np.clip(
        rectified.project(lens.camera.rays(raw.reshape(-1, 2))).reshape(-1, 4), low, high
    )
    for _ in range(_STEPS):
        here, grown = np.split(_distort(lens, rectified, np.vstack([boxes, boxes + _OUTWARD])), 2)
        before = boxes
        slopes = np.maximum((grown - here) * _OUTWARD, _LEAST_SLOPE)
        boxes = np.clip(boxes + (raw - here) / slopes, low, high)
        if abs(boxes - before).max() < _SETTLED:
            break
    return boxes


def _resized(camera: Camera, shape: tuple[int, ...]) -> Camera:
    across, down = shape[1] / camera.width, shape[0] / camera.height
    centre = (camera.cx + 0.5) * across - 0.5, (camera.cy + 0.5) * down - 0.5
    return Camera(shape[1], shape[0], camera.fx * across, camera.fy * down, *centre)


@lru_cache(_CACHED_MAPS)
def _inward_maps(
    lens: Lens, rectified: Camera, shape: tuple[int, ...], nearest: bool
) -> tuple[Array, Array | None]:
    """For each rectified pixel of an image of this shape, the raw one."""
    build = cv2.fisheye.initUndistortRectifyMap if lens.fisheye else cv2.initUndistortRectifyMap
    source, target = (_resized(camera, shape).matrix for camera in (lens.camera, rectified))
    terms = np.array(lens.coefficients, float)
    rotation = np.reshape(lens.rotation, (3, 3))
    maps = build(source, terms, rotation, target, shape[::-1], cv2.CV_32FC1)
    whole, fractions = cv2.convertMaps(*maps, cv2.CV_16SC2, nninterpolation=nearest)
    return whole, None if nearest else fractions


@lru_cache(_CACHED_MAPS)
def _outward_map(lens: Lens, rectified: Camera, shape: tuple[int, ...]) -> Array:
    """For each raw pixel, the rectified one: solved on a coarse grid, with a pixel as a box of no
    size."""
    from scipy.ndimage import zoom

    per_pixel = np.array([rectified.width / shape[1], rectified.height / shape[0]])
    axes = (np.linspace(0, side - 1, count) for side, count in zip(shape[::-1], _GRID, strict=True))
    raw = np.tile((np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2) + 0.5) * per_pixel - 0.5, 2)
    undistorted = _undistort(lens, rectified, raw, _GRID_MARGIN)[:, XY]
    grid = ((undistorted + 0.5) / per_pixel - 0.5).reshape(*_GRID[::-1], 2)
    planes = [
        zoom(grid[..., axis], np.divide(shape, _GRID[::-1]), np.float32, order=1, mode="nearest")
        for axis in (0, 1)
    ]
    return np.dstack(planes)
