"""Each track's best views, cut out of their images."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from occ_perception.annotation.meshes.rendering import BACKGROUND, project
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.annotation.window import Window
from occ_perception.data.detections import Detections
from occ_perception.geometry.boxes import area_2d, place
from occ_perception.geometry.columns import BORDER, BOTTOM_RIGHT, TOP_LEFT
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.models.features import SIDE
from occ_perception.support.arrays import Array
from occ_perception.support.pictures import png_bytes

_MOST = 3
_MARGIN = 1.15
_HIDDEN_SIDE = 2.0
"""A side whose price for running past it is under this has something in front of it."""
Segment = Callable[[Array, Detections], Detections]


@dataclass(frozen=True)
class Anchor:
    """A square crop about one detection."""

    frame: int
    image: Array
    mask: Array
    projection: Array
    """From the frame's output frame to the crop's pixels."""

    def scaled(self, side: int = SIDE) -> "Anchor":
        """At the size that the feature network takes."""
        gain = side / len(self.mask)
        image, mask = (
            cv2.resize(a, (side, side), interpolation=cv2.INTER_AREA)
            for a in (self.image, 255 * self.mask.view("u1"))
        )
        zoom = np.array([[gain, 0, (gain - 1) / 2], [0, gain, (gain - 1) / 2], [0, 0, 1]])
        return Anchor(self.frame, image, mask > 127, zoom @ self.projection)

    def cut_out(self) -> Array:
        """The object alone, as a render shows its asset."""
        return np.where(self.mask[..., None], self.image, np.uint8(BACKGROUND))

    def seen_from(self, track: WholeTrack) -> tuple[Array, Array]:
        """The projection from the object's own frame, and this frame's returns in that frame."""
        output_from_object = track.output_from_object(self.frame)
        return self.projection @ output_from_object, apply(
            inverse(output_from_object), track.observations[self.frame].points
        )

    def save(self, stem: Path) -> None:
        """As STEM.png and STEM_mask.png."""
        stem.parent.mkdir(parents=True, exist_ok=True)
        for ending, picture in (
            (".png", self.image[..., ::-1]),
            ("_mask.png", 255 * self.mask.view("u1")),
        ):
            stem.with_name(stem.name + ending).write_bytes(png_bytes(picture))


def anchors_of(
    tracks: Sequence[WholeTrack], window: Window, segment: Segment | None = None
) -> Iterator[tuple[WholeTrack, list[Anchor]]]:
    """Each track with its best few views, the best first.

    A track comes as soon as its last such frame has been read.

    `segment` makes the mask of a best view that has none.
    """
    chosen = {track: _best_frames(track) for track in tracks}
    wanted = defaultdict(list)
    for track, frames in chosen.items():
        for index in frames:
            wanted[index].append(track)
    cut = defaultdict[WholeTrack, dict[int, Anchor]](dict)
    for index in sorted(wanted):
        frame = window.load(index, images=True)
        for track in wanted[index]:
            seen = track.observations[index].image
            assert seen is not None
            view = frame.views[seen.view]
            assert view.image is not None and view.detections is not None
            masks = view.detections.masks
            mask = None if masks is None else masks == track.rows(index)[view.name] + 1
            if segment and index == chosen[track][0] and (mask is None or not mask.any()):
                mask = (
                    segment(
                        view.image, Detections(seen.box2d, np.ones(1), (track.kind.label,))
                    ).masks
                    == 1
                )
            if mask is None or not mask.any():
                mask = _shape_mask(track, index, seen.projection, seen.box2d, view.image.shape[:2])
            cut[track][index] = _cropped(index, view.image, mask, seen.box2d, seen.projection)
            if len(cut[track]) == len(chosen[track]):
                anchors = cut.pop(track)
                yield track, [anchors[index] for index in chosen[track]]


def _best_frames(track: WholeTrack) -> list[int]:
    """Large, whole, unhidden, with a model's mask and with returns."""
    worth = {}
    for index, observation in track.observations.items():
        if (seen := observation.image) is not None:
            cut_before = seen.box2d[TOP_LEFT] < BORDER
            cut_after = seen.box2d[BOTTOM_RIGHT] > seen.image_size - 1 - BORDER
            cut = cut_before.sum() + cut_after.sum()
            hidden_sides = (seen.open_sides < _HIDDEN_SIDE).sum()
            has_no_mask = not len(seen.pixels)
            has_no_returns = not observation.inside
            flaws = 2 * cut + hidden_sides + 2 * has_no_mask + 2 * has_no_returns
            worth[index] = np.sqrt(area_2d(seen.box2d)) * 0.6**flaws
    return sorted(worth, key=lambda index: -worth[index])[:_MOST]


def _shape_mask(
    track: WholeTrack, index: int, projection: Array, box2d: Array, size: tuple[int, ...]
) -> Array:
    """Where no model gave a mask: the part of the detection that the class's shape covers."""
    pixels, depths = project(
        place(track.kind.variants[0].shape.outline, track.box(index)), projection
    )
    mask, boxed = np.zeros(size, np.uint8), np.zeros(size, bool)
    left, top, right, bottom = box2d.round().astype(int)
    boxed[top : bottom + 1, left : right + 1] = True
    if depths.min() > 0.5:
        cv2.fillConvexPoly(mask, cv2.convexHull(pixels.round().astype(np.int32)), 1)
    return boxed & (mask > 0) if mask[boxed].any() else boxed


def _cropped(index: int, image: Array, mask: Array, box2d: Array, projection: Array) -> Anchor:
    side = max(round(_MARGIN * (box2d[BOTTOM_RIGHT] - box2d[TOP_LEFT]).max()), 8)
    shift = np.eye(3)
    shift[:2, 2] = np.round(side / 2 - (box2d[TOP_LEFT] + box2d[BOTTOM_RIGHT]) / 2)
    image = cv2.warpAffine(image, shift[:2], (side, side), borderValue=(BACKGROUND,) * 3)
    return Anchor(
        index,
        image,
        cv2.warpAffine(mask.view("u1"), shift[:2], (side, side)) > 0,
        shift @ projection,
    )
