"""How an object is coloured and named, the same in every picture and in RViz."""

from collections.abc import Sequence

import cv2
import numpy as np

from occ_perception.data.objects import Object
from occ_perception.geometry.columns import BOTTOM_RIGHT, TOP_LEFT
from occ_perception.support.arrays import Array

Colour = tuple[int, ...]
Drawn = Sequence[tuple[Array, Colour, int]]
"""3D boxes, each with its colour and thickness."""
BACKGROUND = (18, 20, 26)
_RAMP = np.array([(40, 215, 190), (255, 215, 40), (255, 70, 70)])
"""From visible to occluded. Teal, unlike green, stands apart from red for colour-blind eyes."""
_UNMEASURED = (170, 170, 170)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.4


def colour(item: Object) -> Colour:
    """RGB, by `occlusion`."""
    if item.occlusion is None:
        return _UNMEASURED
    channels = (np.interp(item.occlusion, (0, 0.5, 1), ramp) for ramp in _RAMP.T)
    return tuple(round(float(value)) for value in channels)


def caption(item: Object) -> str:
    """Class and track, and how much is hidden if it is occluded."""
    if item.occlusion is None or item.visible_fraction is None or item.occlusion < 0.5:
        return f"{item.label} {item.track}"
    return f"{item.label} {item.track}: {1 - item.visible_fraction:.0%} hidden"


def draw_lines(picture: Array, segments: Array, rgb: Colour, thickness: int = 1) -> None:
    """Smooth lines between pairs of pixels, N x 2 x 2."""
    if len(segments):
        fixed = np.round(np.clip(segments, -1e6, 1e6) * 16).astype(np.int32)
        cv2.polylines(picture, list(fixed), False, rgb, thickness, cv2.LINE_AA, shift=4)


def draw_tag(
    picture: Array, text: str, x: float, y: float, rgb: Colour, taken: list[Array]
) -> None:
    """Text on a coloured patch above a pixel, moved up past the `taken` boxes, and left out where
    there is no room."""
    (width, height), below = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
    size = np.array([width + 4, height + below + 2])
    last_corner = np.maximum(np.array(picture.shape[1::-1]) - size, 0)
    for rise in range(1, 4):
        corner = np.clip((x, y - rise * (size[1] + 1)), 0, last_corner).astype(int)
        end = corner + size
        if any((corner < box[BOTTOM_RIGHT]).all() and (end > box[TOP_LEFT]).all() for box in taken):
            continue
        taken.append(np.concatenate([corner, end]))
        cv2.rectangle(picture, corner.tolist(), (end - 1).tolist(), rgb, cv2.FILLED)
        start = (corner + np.array([2, height + 1])).tolist()
        cv2.putText(picture, text, start, _FONT, _FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA)
        return
