"""Labelled objects as a box network's examples."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
from tqdm import tqdm

from occ_perception.config import Settings
from occ_perception.data.classes import Catalogue
from occ_perception.data.frames import View
from occ_perception.datasets.table import DONT_CARE, Table, known
from occ_perception.geometry.columns import BOTTOM_RIGHT, CENTRE, HEIGHT, SIZE, TOP_LEFT, YAW, Z
from occ_perception.geometry.projection import image_boxes
from occ_perception.models.boxes.inputs import CROP, CROP_SPAN, Windows, cut_out
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.training.boxes.measures import MEASURES, Measurer, labels_in
from occ_perception.training.corpus import Corpus

PATCH_SPAN = 1.25
"""A patch is so many times the size of a crop, which leaves room to shift and zoom that."""
PATCH = round(CROP[0] * PATCH_SPAN), round(CROP[1] * PATCH_SPAN)
_LEAST_PIXELS = 12
_LEAST_VISIBLE, _MOST_TRUNCATED = 0.05, 0.95
_LEAST_OF_A_KIND = 20
"""A dataset's finer kind, such as `van`, is a class of its own if there are so many."""


@dataclass(frozen=True)
class Examples:
    """Parallel arrays. An object has two rows: one for its full-extent box, and one for the box
    round its visible part."""

    patches: Array
    cues: Array
    size: Array
    """This and the next three are targets, as `box_spec` defines them."""
    heading: Array
    overhangs: Array
    place: Array
    foot: Array
    """The z of its foot, from the camera."""
    full_extent: Array
    pixel_ratio: Array
    visible_fraction: Array

    def __len__(self) -> int:
        return len(self.size)

    def __getitem__(self, rows: Array) -> "Examples":
        return Examples(**{name: column[rows] for name, column in vars(self).items()})

    def checksum(self) -> int:
        """Of all that they hold."""
        columns = map(np.ascontiguousarray, vars(self).values())
        return zlib.crc32(repr([zlib.crc32(column.data) for column in columns]).encode())


def read_examples(
    corpus: Corpus, frames: Array | None, classes: Sequence[str], most: int, measurer: Measurer
) -> tuple[Examples, dict[str, list[float]]]:
    """From at `most` so many of these frames, or of all, spread evenly; and the usual size of each
    class."""
    table = corpus.labels.objects
    table = of_classes(table if frames is None else table[np.isin(table.frame, frames)], classes)
    frames = np.unique(table.frame)
    frames = frames[np.linspace(0, len(frames) - 1, min(most, len(frames))).round().astype(int)]
    sizes = _usual_sizes(table)
    parts = list[Examples]()
    for _, frame, labels in tqdm(
        corpus.read(frames.tolist()), "reading", len(frames), unit="frame", disable=None
    ):
        for view in frame.views:
            if np.isin((shown := labels_in(view, labels)).label, classes).any():
                shown = measurer(frame, view, shown)
                parts += _examples(view, shown[np.isin(shown.label, classes)], sizes)
    if sum(map(len, parts)) < 2:
        raise InputError(
            "fewer than two labelled objects show in the images; "
            "check the calibration, or record for longer"
        )
    columns = ([getattr(part, spec.name) for part in parts] for spec in fields(Examples))
    return Examples(*map(np.concatenate, columns)), sizes


def of_classes(table: Table, classes: Sequence[str]) -> Table:
    """The 3D boxes of these classes, of which each must have some."""
    table = table[known(table.box) & (table.label != DONT_CARE)]
    if missing := [name for name in classes if name not in table.label.tolist()]:
        held = ", ".join(np.unique(table.label)) or "nothing"
        raise InputError(
            f"the labels have no 3D box of a '{missing[0]}'; "
            f"they have {held}, so choose --classes from that"
        )
    return table[np.isin(table.label, classes)]


def _usual_sizes(table: Table) -> dict[str, list[float]]:
    members = {name: table.label == name for name in np.unique(table.label).tolist()}
    kinds, counts = np.unique(table.kind[known(table.kind)], return_counts=True)
    members |= {name: table.kind == name for name in kinds[counts >= _LEAST_OF_A_KIND].tolist()}
    return {
        name: np.median(table.box[rows, SIZE], axis=0).round(3).tolist()
        for name, rows in members.items()
    }


def _examples(view: View, table: Table, sizes: dict[str, list[float]]) -> Iterator[Examples]:
    assert view.image is not None
    held = table.time_since_seen > 0  # no detection vouches for what its place shows
    has_size = (table.box[:, SIZE] > 0).all(axis=1)
    table = table[~held & (table.truncation < _MOST_TRUNCATED) & has_size]
    catalogue = Catalogue(Settings())
    names = list(sizes)
    image = np.ascontiguousarray(view.image)
    vehicles = np.array([catalogue[label].vehicle for label in table.label], bool)[:, None]
    whole = np.where(
        vehicles,
        image_boxes(table.box, view.camera, view.output_from_camera)[0],
        table.amodal_box2d,
    )
    for full_extent, boxes in ((True, whole), (False, table.box2d)):
        extents = boxes[:, BOTTOM_RIGHT] - boxes[:, TOP_LEFT]
        kept = (extents >= (_LEAST_PIXELS / 2, _LEAST_PIXELS)).all(axis=1)
        kept &= (table.visible_fraction >= _LEAST_VISIBLE) & known(table.pixel_ratio)
        if not kept.any():
            continue
        rows = table[kept]
        windows = Windows(view, boxes[kept], full_extent)
        own = np.where(np.isin(rows.kind, names) & full_extent, rows.kind, rows.label).tolist()
        usual = np.array([sizes[name] for name in own])
        yield Examples(
            np.array(
                [cut_out(image, box, PATCH, CROP_SPAN * PATCH_SPAN) for box in windows.pixels]
            ),
            windows.cues(np.array([names.index(name) for name in own]), len(names)),
            np.log(rows.box[:, SIZE] / usual),
            rows.box[:, YAW] - windows.bearing,
            windows.overhangs(rows.box),
            windows.places(rows.box[:, CENTRE], usual),
            rows.box[:, Z] - rows.box[:, HEIGHT] / 2 - windows.eye[2],
            np.full(len(rows), full_extent),
            *(getattr(rows, name) for name in MEASURES),
        )
