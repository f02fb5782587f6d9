"""Whole boxes drawn on a camera's image."""

from collections.abc import Mapping, Sequence

import numpy as np

from occ_perception.arrays import Array
from occ_perception.drawing.style import caption, colour, draw_lines, draw_tag
from occ_perception.frames import View
from occ_perception.geometry.boxes import EDGES, area_2d, corners
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.objects import Object

_NEAR = 0.1


def draw_overlay(view: View, objects: Sequence[Object], boxes: Mapping[str, Array | None]) -> Array:
    """A copy of the image with the objects as this camera scored them. `boxes` holds each track's 3D box."""
    assert view.image is not None
    picture, camera_from_output = view.image.copy(), inverse(view.output_from_camera)
    shown = [(item, item.amodal_box2d) for item in objects if item.amodal_box2d is not None]
    shown.sort(key=lambda pair: float(area_2d(pair[1])))
    for item, _ in shown:
        if (box := boxes.get(item.track)) is not None:
            edges = _ahead(apply(camera_from_output, corners(box))[np.array(EDGES)])
            draw_lines(picture, view.camera.project(edges), colour(item), max(1, round(view.camera.height / 500)))
    taken: list[Array] = []
    for item, box2d in reversed(shown):
        draw_tag(picture, caption(item), box2d[0], box2d[1], colour(item), taken)
    return picture


def _ahead(edges: Array) -> Array:
    """The parts of segments that lie in front of the camera."""
    edges = edges[edges[..., 2].max(axis=1) > _NEAR]
    run = edges[:, ::-1] - edges
    return edges + run * (np.maximum(_NEAR - edges[..., 2:], 0) / np.maximum(run[..., 2:], 1e-9))
