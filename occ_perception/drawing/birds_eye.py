"""The scene from above, with the output frame's x axis up the page."""

from collections.abc import Sequence

import cv2
import numpy as np

from occ_perception.arrays import Array
from occ_perception.drawing.style import colour, draw_lines, draw_tag
from occ_perception.frames import Frame
from occ_perception.geometry.boxes import place
from occ_perception.geometry.transforms import apply
from occ_perception.objects import Object

_SPAN = 56.0
_BACKGROUND, _RINGS, _RIG = (18, 20, 26), (48, 52, 62), (255, 255, 255)
_OUTLINE = 0.5 * np.array([(1, 1, 0), (1, -1, 0), (-1, -1, 0), (-1, 1, 0), (1, 1, 0), (0.4, 0, 0), (1, -1, 0)])
"""The footprint, and a chevron at its front."""


def draw_birds_eye(frame: Frame, objects: Sequence[Object], size: int) -> Array:
    """A square picture centred on where the cameras look, with a ring every 10 m and a second of each object's motion."""
    centre = 0.45 * _SPAN * np.mean([view.output_from_camera[:2, 2] for view in frame.views], axis=0)

    def pixels(points: Array) -> Array:
        return size / 2 - (points[..., :2] - centre)[..., ::-1] * (size / _SPAN)

    picture, origin = np.full((size, size, 3), _BACKGROUND, np.uint8), pixels(np.zeros(2)).astype(int).tolist()
    for metres in range(10, 80, 10):
        cv2.circle(picture, origin, round(metres * size / _SPAN), _RINGS, 1, cv2.LINE_AA)
    for scan in frame.scans:
        points = apply(scan.output_from_lidar, scan.points[:, :3])
        points = points[((pixels(points) >= 0) & (pixels(points) < size)).all(axis=1) & np.isfinite(points[:, 2])]
        points = points[np.argsort(points[:, 2])]
        columns, rows = pixels(points).astype(int).T
        floor = points[len(points) // 10, 2] if len(points) else 0
        picture[rows, columns] = np.interp(points[:, 2] - floor, (0.2, 0.8), (70, 200))[:, None]
    cv2.circle(picture, origin, 4, _RIG, cv2.FILLED, cv2.LINE_AA)
    taken: list[Array] = []
    for item in objects:
        assert item.box is not None
        path = pixels(place(_OUTLINE, item.box))
        draw_lines(picture, np.stack([path[:-1], path[1:]], axis=1), colour(item))
        if item.moving and item.velocity is not None:
            draw_lines(picture, pixels(np.array([[item.box[:3], item.box[:3] + item.velocity]])), colour(item))
        if ((path > 0) & (path < size)).all(axis=1).any():
            draw_tag(picture, item.track, path[:, 0].max() + 3, path[:, 1].mean() + 8, colour(item), taken)
    return picture
