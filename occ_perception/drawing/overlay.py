"""Whole boxes drawn on a camera's image."""

from collections.abc import Mapping, Sequence

from occ_perception.data.frames import View
from occ_perception.data.objects import Object
from occ_perception.drawing.style import caption, colour, draw_lines, draw_tag
from occ_perception.geometry.boxes import area_2d, corners, edges_ahead
from occ_perception.geometry.columns import LEFT, TOP
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.support.arrays import Array

OVERLAY_QUALITY = 70
"""As JPEG."""
_NEAR = 0.1


def draw_overlay(view: View, objects: Sequence[Object], boxes: Mapping[str, Array | None]) -> Array:
    """A copy of the image with the objects as this camera scored them.

    `boxes` holds each track's 3D box.
    """
    assert view.image is not None
    picture = view.image.copy()
    camera_from_output = inverse(view.output_from_camera)
    shown = [(item, item.amodal_box2d) for item in objects if item.amodal_box2d is not None]
    shown.sort(key=lambda pair: float(area_2d(pair[1])))
    for item, _ in shown:
        if (box := boxes.get(item.track)) is not None:
            edges = edges_ahead(apply(camera_from_output, corners(box)), _NEAR)
            draw_lines(
                picture,
                view.camera.project(edges),
                colour(item),
                max(1, round(view.camera.height / 500)),
            )
    taken: list[Array] = []
    for item, box2d in reversed(shown):
        draw_tag(picture, caption(item), box2d[LEFT], box2d[TOP], colour(item), taken)
    return picture
