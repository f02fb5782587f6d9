"""Carries a slow detector's boxes into the images that it has no time for, by the median optical
flow in each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from occ_perception.data.detections import Detections
from occ_perception.geometry.boxes import area_2d
from occ_perception.geometry.columns import BOTTOM_RIGHT, TOP_LEFT
from occ_perception.messages.images import read_image
from occ_perception.messages.types import Message, stamp_of
from occ_perception.models.detection.masks import Mask, paint
from occ_perception.support.arrays import Array

_OLDEST_NS = 1_000_000_000
"""Boxes are followed for no longer than this after the image that they were found in."""
_LEAST_GAP_NS = 75_000_000
"""Following a faster camera at its full rate would leave the detector no time."""
_GREY_PIXELS = 250_000
_GRID = np.stack(np.meshgrid(*[np.linspace(0.2, 0.8, 4)] * 2), axis=-1).reshape(-1, 2)
_PAIRS = np.triu_indices(len(_GRID), 1)
_WINDOW = (11, 11)
_LEVELS = 3
_ROUND_TRIP_PIXELS = 1.5
_FEWEST_POINTS = 4
_AT_BORDER = 3.0


class Picture:
    """An image message with its place in its camera's stream. It is decoded only if it is used."""

    def __init__(self, message: Message, number: int) -> None:
        self.message = message
        self.number = number
        self.stamp_ns = stamp_of(message)

    @cached_property
    def image(self) -> Array:
        return read_image(self.message)

    @cached_property
    def grey(self) -> Array:
        grey = cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY)
        while grey.size > 2 * _GREY_PIXELS:
            grey = cv2.pyrDown(grey)
        return grey


class Follower:
    """One camera's boxes, from the detector's latest result to the newest picture."""

    def __init__(self) -> None:
        self._pictures: list[Picture] = []
        self._state: tuple[Picture, Detections] | None = None
        self._found_ns = 0

    def add(self, picture: Picture) -> None:
        """Take each picture as it arrives."""
        recent = [
            old for old in self._pictures if 0 < picture.stamp_ns - old.stamp_ns <= _OLDEST_NS
        ]
        is_due = not recent or picture.stamp_ns - recent[-1].stamp_ns >= _LEAST_GAP_NS
        self._pictures = [*recent, picture] if is_due else recent

    def anchor(self, picture: Picture, found: Detections) -> None:
        """Take the detector's result."""
        self._state = (picture, found)
        self._found_ns = picture.stamp_ns
        self._pictures = [later for later in self._pictures if later.number >= picture.number]

    def catch_up(self) -> Iterator[tuple[Picture, Detections]]:
        """The boxes in each picture that they have not yet been carried to.

        There are none if they would be too old.
        """
        if (
            self._state is None
            or not self._pictures
            or not 0 < self._pictures[-1].stamp_ns - self._found_ns <= _OLDEST_NS
        ):
            return
        for picture in self._pictures:
            last, found = self._state
            if picture.number > last.number and picture.image.shape == last.image.shape:
                self._state = (
                    picture,
                    follow(found, last.grey, picture.grey, picture.image.shape[1::-1]),
                )
                yield self._state


def follow(found: Detections, before: Array, after: Array, extent: tuple[int, ...]) -> Detections:
    """The detections of an image of this width and height, moved from one grey copy to the next.

    Some may be lost.
    """
    if not len(found):
        return found
    scale = np.divide(extent, before.shape[::-1])
    boxes = found.boxes.astype(float)
    sizes = boxes[:, None, BOTTOM_RIGHT] - boxes[:, None, TOP_LEFT]
    starts = ((boxes[:, None, TOP_LEFT] + _GRID * sizes) / scale).astype(np.float32)
    ends, sound = _flow(before, after, starts)
    returned, sound_back = _flow(after, before, ends)
    sound &= sound_back & (np.linalg.norm(returned - starts, axis=-1) < _ROUND_TRIP_PIXELS)
    rows = np.flatnonzero(sound.sum(axis=1) >= _FEWEST_POINTS)
    starts = starts[rows] * scale
    ends = np.where(sound[..., None], ends, np.nan)[rows] * scale
    boxes = boxes[rows]
    spans = [
        np.linalg.norm(points[:, _PAIRS[0]] - points[:, _PAIRS[1]], axis=-1)
        for points in (starts, ends)
    ]
    growth = _median(spans[1] / spans[0])[:, None]
    moved = growth * boxes + np.tile(_median(ends - growth[..., None] * starts), 2)
    limits = np.array([0, 0, *extent])
    # An object that the image cuts off goes on past its border, so that edge stays.
    moved = np.clip(np.where(abs(boxes - limits) < _AT_BORDER, boxes, moved), 0, np.tile(extent, 2))
    rows = rows[area_2d(moved) > 0]
    moved = moved[area_2d(moved) > 0]
    result = Detections(moved, found.scores[rows], tuple(found.classes[row] for row in rows))
    if (masks := found.masks) is None:
        return result

    def mask_of(row: int) -> Mask:
        left, top, right, bottom = found.boxes[rows[row]].astype(int)
        is_own = masks[top : bottom + 1, left : right + 1] == rows[row] + 1
        return is_own - np.float32(0.5), moved[row], moved[row]

    return replace(
        result, masks=paint(moved, range(len(moved)), mask_of, (masks.shape[0], masks.shape[1]))
    )


def _flow(source: Array, target: Array, points: Array) -> tuple[Array, Array]:
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        source, target, points.reshape(-1, 1, 2), None, winSize=_WINDOW, maxLevel=_LEVELS
    )  # type: ignore[call-overload]
    return moved.reshape(points.shape), status.reshape(points.shape[:2]) > 0


def _median(values: Array) -> Array:
    """Along the second axis, of what is not NaN. NumPy's own is ten times slower on small
    arrays."""
    middle = (~np.isnan(values)).sum(axis=1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values, axis=1), middle, axis=1)[:, 0]
