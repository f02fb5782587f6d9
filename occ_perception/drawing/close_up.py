"""Close-ups of one object in the image."""

import cv2
import numpy as np

from occ_perception.data.frames import Frame, View
from occ_perception.drawing.style import BACKGROUND, Colour, Drawn, draw_lines
from occ_perception.geometry.boxes import corners, edges_ahead
from occ_perception.geometry.columns import BOTTOM_RIGHT, TOP_LEFT
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.support.arrays import Array
from occ_perception.support.pictures import jpeg_bytes

WIDTH, HEIGHT = 400, 280
_CONTEXT = 1.9
_LEAST_ROWS = 70


def view_named(frame: Frame, camera: str) -> View | None:
    """A frame's only view has any name."""
    return next(
        (view for view in frame.views if view.name == camera or len(frame.views) == 1), None
    )


def close_up(view: View, box2d: Array, solids: Drawn = (), outline: Colour | None = None) -> Array:
    """The image around a box, which `outline` draws."""
    assert view.image is not None
    size = np.array([WIDTH, HEIGHT])
    limits = np.array([view.camera.width, view.camera.height])
    wanted = np.maximum(_CONTEXT * (box2d[BOTTOM_RIGHT] - box2d[TOP_LEFT]), 1)
    scale = min(*(size / wanted), HEIGHT / _LEAST_ROWS)
    scale = max(scale, min(size / limits))
    slack = limits * scale - size
    middle = (box2d[TOP_LEFT] + box2d[BOTTOM_RIGHT]) * scale / 2
    shift = np.where(slack < 0, slack / 2, np.clip(middle - size / 2, 0, abs(slack)))
    warp = np.column_stack([scale * np.eye(2), -shift])
    picture = cv2.warpAffine(view.image, warp, (WIDTH, HEIGHT), borderValue=BACKGROUND)
    for box, colour, thickness in solids:
        edges = edges_ahead(apply(inverse(view.output_from_camera), corners(box)), 0.1)
        draw_lines(picture, view.camera.project(edges) * scale - shift, colour, thickness)
    if outline is not None:
        ends = box2d.reshape(2, 2) * scale - shift
        cv2.rectangle(picture, *ends.round().astype(int).tolist(), outline, 2)
    return picture


def jpeg(picture: Array) -> bytes:
    """An RGB picture's file."""
    return jpeg_bytes(picture, quality=88)
