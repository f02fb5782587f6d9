"""What a box network is told of a detection: a crop, and where its box lies in the camera's view.

Edges are angles from the optical axis. Unlike pixels, they suit any lens and stay finite for a car
beside the camera.
"""

import cv2
import numpy as np

from occ_perception.data.frames import View
from occ_perception.geometry.boxes import corners
from occ_perception.geometry.columns import BORDER, BOTTOM_RIGHT, TOP_LEFT
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.models.recipe import Size
from occ_perception.support.arrays import Array

CROP: Size = (64, 96)
CROP_SPAN = 1.2
"""A crop is so many times as wide and as tall as its box."""
CUES = ("height", "aspect", "foot", "cut_left", "cut_top", "cut_right", "cut_bottom", "full_extent")
"""The network's other input, before a one-hot class.

Told the bearing too, it would learn that cars follow the road.
"""
_TONES = (255 * np.linspace(0, 1, 256) ** 0.7).round().astype(np.uint8)
"""Lifts the shadows, where much of a parked car is."""


def cut_out(image: Array, box: Array, size: Size = CROP, span: float = CROP_SPAN) -> Array:
    """The box and its surroundings, stretched to a size."""
    extent = np.maximum((box[BOTTOM_RIGHT] - box[TOP_LEFT]) * span, 2)
    width, height = extent.round().astype(int).tolist()
    middle = (box[TOP_LEFT] + box[BOTTOM_RIGHT]) / 2
    window = cv2.getRectSubPix(image, (width, height), middle.tolist())
    interpolation = cv2.INTER_AREA if height > size[0] else cv2.INTER_LINEAR
    return cv2.LUT(cv2.resize(window, size[::-1], interpolation=interpolation), _TONES)


def outlines(view: View, boxes: Array) -> Array:
    """The left, top, right and bottom angles of 3D boxes."""
    points = apply(inverse(view.output_from_camera), corners(boxes))
    angles = np.arctan2(points[..., :2], points[..., 2:])
    return np.concatenate([angles.min(axis=-2), angles.max(axis=-2)], axis=-1)


def polar(points: Array) -> Array:
    """The log distance, bearing and elevation of N x 3 points in a z-up frame."""
    x, y, z = points.T
    log_range = np.log(x * x + y * y + z * z) / 2
    elevation = np.arctan2(z, np.hypot(x, y))
    return np.column_stack([log_range, np.arctan2(y, x), elevation])


def cartesian(places: Array) -> Array:
    """The inverse of `polar`."""
    bearing, rise = places[..., 1], places[..., 2]
    level = np.cos(rise)
    ray = np.stack([np.cos(bearing) * level, np.sin(bearing) * level, np.sin(rise)], axis=-1)
    return np.exp(places[..., :1]) * ray


class Windows:
    """Some image boxes of one view."""

    def __init__(self, view: View, boxes: Array, full_extent: bool) -> None:
        camera = view.camera
        self.view = view
        self.full_extent = full_extent
        self.pixels = camera.clip(np.array(boxes, float))
        self.pixels[:, 2:] = np.maximum(self.pixels[:, 2:], self.pixels[:, :2] + 1)
        ends = np.array([camera.width, camera.height]) - 1 - BORDER
        self.cut = np.hstack([self.pixels[:, :2] < BORDER, self.pixels[:, 2:] > ends])
        self.edges = np.arctan(camera.rays(self.pixels.reshape(-1, 2, 2))[..., :2]).reshape(-1, 4)
        self.spans = np.tile(self.edges[:, 2:] - self.edges[:, :2], 2)
        """The width or height that goes with each edge."""
        self.eye = view.output_from_camera[:3, 3]
        _, self.bearing, self.elevation = polar(self.rays(self.edges)).T

    def rays(self, edges: Array) -> Array:
        """Through the middle of such edges, in the output frame: the step that gains one metre of
        depth."""
        slopes = np.tan(((edges[:, :2] + edges[:, 2:]) / 2).clip(-1.3, 1.3))
        return (
            np.column_stack([slopes, np.ones(len(edges))]) @ self.view.output_from_camera[:3, :3].T
        )

    def reach(self, edges: Array, sizes: Array) -> Array:
        """Roughly how far off the centre is of an object of this size that fills such edges."""
        top, bottom = np.tan(edges[:, 1::2].clip(-1.3, 1.3)).T
        depth = sizes[:, 2] / np.maximum(bottom - top, 1e-3) + (sizes[:, 0] + sizes[:, 1]) / 3
        return depth * np.linalg.norm(self.rays(edges), axis=1)

    def cues(self, classes: Array, class_count: int) -> Array:
        """`CUES`, each scaled to vary by about one, and then the class."""
        width, height = self.spans[:, :2].T
        columns = [
            np.log(height / 0.08),
            2 * np.log(width / height / 1.6),
            5 * (self.elevation - height / 2),
            self.cut,
        ]
        is_amodal = np.full(len(width), self.full_extent)
        one_hot = np.eye(class_count)[classes]
        return np.column_stack([*columns, is_amodal, one_hot]).astype("f4")

    def overhangs(self, boxes: Array) -> Array:
        """How far each 3D box's outline lies outside each edge, as a share of the image box's
        size."""
        return (outlines(self.view, boxes) - self.edges) / self.spans * (-1, -1, 1, 1)

    def widened(self, overhangs: Array) -> Array:
        """The outlines that have these overhangs."""
        return self.edges + overhangs * self.spans * (-1, -1, 1, 1)

    def places(self, centres: Array, sizes: Array) -> Array:
        """Points as `polar` has them, less what an object of this size would have; the angles as
        shares of the box."""
        gaps = polar(centres - self.eye) - self._usual_place(sizes)
        return np.column_stack([gaps[:, 0], np.angle(np.exp(1j * gaps[:, 1:])) / self.spans[:, :2]])

    def centres(self, places: Array, sizes: Array) -> Array:
        """The inverse of `places`."""
        gaps = np.column_stack([places[:, 0], places[:, 1:] * self.spans[:, :2]])
        return self.eye + cartesian(self._usual_place(sizes) + gaps)

    def _usual_place(self, sizes: Array) -> Array:
        return np.column_stack(
            [np.log(self.reach(self.edges, sizes)), self.bearing, self.elevation]
        )
