"""The one way to draw from above."""

from collections.abc import Sequence

import cv2
import numpy as np

from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object
from occ_perception.drawing.style import BACKGROUND, Colour, Drawn, colour, draw_lines, draw_tag
from occ_perception.geometry.boxes import corners, place
from occ_perception.geometry.columns import CENTRE, HEIGHT, XY, X, Y, Z
from occ_perception.geometry.transforms import apply
from occ_perception.support.arrays import Array

_GUIDES = (46, 50, 60)
_RIG = (255, 255, 255)
_OUTLINE = 0.5 * np.array(
    [(1, 1, 0), (1, -1, 0), (-1, -1, 0), (-1, 1, 0), (1, 1, 0), (0.4, 0, 0), (1, -1, 0)]
)
"""The footprint, and a chevron at its front."""
_GROUND_AND_OBJECT_HEIGHTS, _GROUND_AND_OBJECT_GREYS = (0.2, 0.6), (66, 210)
_SCENE_SPAN = 56.0
_RING_METRES = range(10, 80, 10)
_LEAST_SPAN = 10.0
_GRID_METRES = 2.0


class TopView:
    """A square picture of the ground, `span` metres wide, with the `heading` up the page."""

    def __init__(self, size: int, centre: Array, span: float, heading: float = 0.0) -> None:
        self.picture = np.full((size, size, 3), BACKGROUND, np.uint8)
        self.pixels_per_metre = size / span
        self._size = size
        self._centre = centre
        cos, sin = np.cos(heading), np.sin(heading)
        self._left_and_up = np.array([[-sin, cos], [cos, sin]])

    def pixels(self, points: Array) -> Array:
        """The columns and rows of points in the output frame."""
        offsets = (points[..., XY] - self._centre) @ self._left_and_up
        return self._size / 2 - offsets * self.pixels_per_metre

    def shows(self, points: Array) -> Array:
        """Which points lie in the picture."""
        pixels = self.pixels(points)
        return np.asarray(((pixels >= 0) & (pixels < self._size - 1)).all(axis=-1))

    def draw_points(self, points: Array, floor: float, dot: int = 1) -> None:
        """Higher ones are brighter, and lie on top."""
        points = points[self.shows(points)]
        points = points[np.argsort(points[:, Z])]
        columns, rows = self.pixels(points).astype(int).T
        heights = points[:, Z] - floor
        greys = np.interp(heights, _GROUND_AND_OBJECT_HEIGHTS, _GROUND_AND_OBJECT_GREYS)
        for down, right in np.ndindex(dot, dot):
            self.picture[rows + down, columns + right] = greys[:, None]

    def draw_path(self, points: Array, ink: Colour, thickness: int = 2) -> None:
        """Join points in the output frame."""
        path = self.pixels(points)
        draw_lines(self.picture, np.stack([path[:-1], path[1:]], axis=1), ink, thickness)


def draw_birds_eye(frame: Frame, objects: Sequence[Object], size: int) -> Array:
    """Where the cameras look, with a ring every 10 m and a second of each object's motion."""
    axes = [view.output_from_camera[XY, Z] for view in frame.views] or [np.zeros(2)]
    top = TopView(size, 0.45 * _SCENE_SPAN * np.mean(axes, axis=0), _SCENE_SPAN)
    origin = top.pixels(np.zeros(2)).astype(int).tolist()
    for metres in _RING_METRES:
        radius = round(metres * top.pixels_per_metre)
        cv2.circle(top.picture, origin, radius, _GUIDES, 1, cv2.LINE_AA)
    for scan in frame.scans:
        points = apply(scan.output_from_lidar, scan.points[:, CENTRE])
        points = points[top.shows(points) & np.isfinite(points[:, Z])]
        if len(points):
            top.draw_points(points, floor=np.percentile(points[:, Z], 10))
    cv2.circle(top.picture, origin, 4, _RIG, cv2.FILLED, cv2.LINE_AA)

    tags: list[Array] = []
    for item in objects:
        assert item.box is not None
        outline = place(_OUTLINE, item.box)
        top.draw_path(outline, colour(item))
        if item.moving and item.velocity is not None:
            start = item.box[CENTRE]
            top.draw_path(np.array([start, start + item.velocity]), colour(item))
        if top.shows(outline).any():
            columns, rows = top.pixels(outline).T
            draw_tag(
                top.picture, item.track, columns.max() + 3, rows.mean() + 8, colour(item), tags
            )
    return top.picture


def from_above(boxes: Drawn, focus: Array, points: Array, size: int) -> Array:
    """A close-up of the `focus` boxes, with the rig towards the bottom, on a grid of 2 m."""
    centre = focus[:, CENTRE].mean(axis=0)
    reach = float(abs(corners(focus) - centre)[..., XY].max())
    top = TopView(size, centre[XY], max(_LEAST_SPAN, 2.4 * reach), np.arctan2(centre[Y], centre[X]))
    lines = np.arange(0, size - 1, max(_GRID_METRES * top.pixels_per_metre, 4)).astype(int)
    top.picture[lines] = top.picture[:, lines] = _GUIDES
    floor = centre[Z] - focus[0, HEIGHT] / 2
    is_low = points[:, Z] < floor + focus[0, HEIGHT] + 1
    top.draw_points(points[is_low], floor, dot=2)
    for box, ink, thickness in boxes:
        top.draw_path(place(_OUTLINE, box), ink, thickness)
    return top.picture
