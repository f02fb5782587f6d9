"""How an object is coloured and named, the same in every picture and in RViz."""

import cv2
import numpy as np

from occ_perception.arrays import Array
from occ_perception.objects import Object

_RAMP = np.array([(40, 215, 190), (255, 215, 40), (255, 70, 70)])
"""From visible to occluded. Teal, unlike green, stands apart from red for colour-blind eyes."""
_UNMEASURED = (170, 170, 170)
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.4


def colour(item: Object) -> tuple[int, ...]:
    """RGB, by `occlusion`."""
    if item.occlusion is None:
        return _UNMEASURED
    return tuple(round(float(np.interp(item.occlusion, (0, 0.5, 1), channel))) for channel in _RAMP.T)


def caption(item: Object) -> str:
    """Class and track, and how much is hidden if it is occluded."""
    if item.occlusion is None or item.visible_fraction is None or item.occlusion < 0.5:
        return f"{item.label} {item.track}"
    return f"{item.label} {item.track}: {1 - item.visible_fraction:.0%} hidden"


def draw_lines(picture: Array, segments: Array, rgb: tuple[int, ...], thickness: int = 1) -> None:
    """Smooth lines between pairs of pixels, N x 2 x 2."""
    if len(segments):
        fixed = np.round(np.clip(segments, -1e6, 1e6) * 16).astype(np.int32)
        cv2.polylines(picture, list(fixed), False, rgb, thickness, cv2.LINE_AA, shift=4)


def draw_tag(picture: Array, text: str, x: float, y: float, rgb: tuple[int, ...], taken: list[Array]) -> None:
    """Text on a coloured patch above a pixel, moved up past the `taken` boxes, and left out where there is no room."""
    (width, height), below = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
    size = np.array([width + 4, height + below + 2])
    for rise in range(1, 4):
        corner = np.clip((x, y - rise * (size[1] + 1)), 0, np.maximum(np.array(picture.shape[1::-1]) - size, 0)).astype(int)
        if not any((corner < box[2:]).all() and (corner + size > box[:2]).all() for box in taken):
            taken.append(np.concatenate([corner, corner + size]))
            cv2.rectangle(picture, corner.tolist(), (corner + size - 1).tolist(), rgb, cv2.FILLED)
            cv2.putText(
                picture, text, (corner + np.array([2, height + 1])).tolist(), _FONT, _FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA
            )
            return
