"""One class's labels and results, matched, and which of them count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from occ_perception.datasets.table import DONT_CARE, Table, known
from occ_perception.evaluation.alignment import identities
from occ_perception.evaluation.matching import greedy, lookup, of_partner, optimal, same_frame
from occ_perception.geometry.boxes import area_2d, paired_iou_2d, paired_iou_3d, shared_area_2d
from occ_perception.geometry.columns import BOTTOM, LENGTH, TOP, WIDTH, X, Y
from occ_perception.support.arrays import Array

LEAST_HEIGHT, MOST_TRUNCATED = 25.0, 0.5
CENTRE_LIMIT = 2.0
_FARTHEST_PAIR = 4.0
_IMAGE_IOU = 0.5
_UNLABELLED_SHARE = 0.5


@dataclass(frozen=True)
class Side:
    """Labels or results, with the number of each row's object."""

    table: Table
    ids: Array
    in_images: bool
    """Whether it has image boxes at all."""

    @classmethod
    def of(cls, table: Table, sequences: Sequence[str | None]) -> "Side":
        """`sequences` has each frame's. A detected box stands in for a missing amodal one."""
        table = replace(
            table,
            amodal_box2d=np.where(
                known(table.amodal_box2d)[:, None], table.amodal_box2d, table.box2d
            ),
        )
        return cls(table, identities(table, sequences), bool(known(table.amodal_box2d).any()))

    def __getitem__(self, rows: Array) -> "Side":
        return Side(self.table[rows], self.ids[rows], self.in_images)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def distance(self) -> Array:
        """From the rig, over the ground."""
        return np.hypot(self.table.box[:, X], self.table.box[:, Y])

    @cached_property
    def height(self) -> Array:
        """In pixels."""
        return self.table.amodal_box2d[:, BOTTOM] - self.table.amodal_box2d[:, TOP]

    @cached_property
    def outside(self) -> Array:
        """Which are in no image."""
        return np.isnan(self.height) if self.in_images else self.table.truncation >= 1

    @cached_property
    def judgeable(self) -> Array:
        """Which are in an image, large enough and mostly inside it."""
        return ~(
            self.outside | (self.height < LEAST_HEIGHT) | (self.table.truncation > MOST_TRUNCATED)
        )

    @property
    def tracked(self) -> bool:
        """Whether any object is in several frames."""
        return bool(np.bincount(self.ids).max(initial=0) > 1)


@dataclass(frozen=True)
class Pairs:
    """Each label and result of one frame that are near each other, in space or in the image."""

    label: Array
    result: Array
    gap: Array
    """Between their centres, over the ground."""
    iou_3d: Array
    iou_bev: Array
    iou_2d: Array
    """Of the amodal boxes."""
    iou_any: Array
    """The same, or that of the label with the detected box if that is better; NaN if they are in
    different cameras."""


class Cases:
    """`partner` gives each label's result, and `owner` each result's label, or -1."""

    def __init__(self, name: str, truth: Side, found: Side, first_frame_unit: int) -> None:
        self.name = name
        self.result_rows = np.flatnonzero(found.table.label == name)
        self.truth = truth[truth.table.label == name]
        self.found = found[self.result_rows]
        labels = self.truth.table
        results = self.found.table
        self.scored = self.truth.judgeable & (labels.kind == "") & (labels.visible_fraction != 0)
        """The labels that count. Finding one of the others is neither right nor wrong."""
        self.pairs = pairs = _pairs(labels, results)

        near = np.flatnonzero(pairs.gap < CENTRE_LIMIT)
        self.centre_partner, centre_owner = self.partners(near[self.by_score(near)])
        """Within 2 m, the most confident result first."""
        gains = np.where(
            np.isnan(pairs.iou_any), _IMAGE_IOU * (1 - pairs.gap / CENTRE_LIMIT), pairs.iou_any
        )
        close = np.flatnonzero(
            (pairs.iou_any >= _IMAGE_IOU) | (np.isnan(pairs.iou_any) & (gains > 0))
        )
        self.matched = close[optimal(pairs.label[close], pairs.result[close], gains[close])]
        """The pairs that match in the image or, where they share none, within 2 m."""
        self.partner, image_owner = self.partners(self.matched)
        self.correct = centre_owner >= 0
        self.owner = np.where(self.correct, centre_owner, image_owner)

        self.unlabelled = _unlabelled_share(results, truth.table[truth.table.label == DONT_CARE])
        unjudged = (~self.found.judgeable & truth.in_images) | (self.unlabelled > _UNLABELLED_SHARE)
        self.excused = np.where(
            self.owner >= 0, ~of_partner(self.scored, self.owner, False), unjudged
        )
        """The results that are on labels that do not count, or where labels are not to be
        expected."""
        births = np.full(found.ids.max(initial=0) + 1, np.iinfo(np.int32).max)
        np.minimum.at(births, self.found.ids, results.frame)
        own_units = first_frame_unit + births[self.found.ids]
        self.result_units = np.where(
            self.owner >= 0, of_partner(self.truth.ids, self.owner, 0), own_units
        )
        """What each result is drawn with: its label's object, or else the frame in which its track
        began."""

    def by_score(self, pairs: Array) -> Array:
        """Which of these pairs nuScenes takes: each result in turn, the most confident first, has
        the nearest free label."""
        label = self.pairs.label[pairs]
        result = self.pairs.result[pairs]
        return greedy(
            label, result, -self.found.table.score[result], -result, self.pairs.gap[pairs], label
        )

    def partners(self, pairs: Array) -> tuple[Array, Array]:
        """Each label's result and each result's label, in these pairs."""
        label = self.pairs.label[pairs]
        result = self.pairs.result[pairs]
        return lookup(len(self.truth), label, result), lookup(len(self.found), result, label)


def same_camera(first: Array, second: Array) -> Array:
    """A dataset with one camera does not name it."""
    return (first == second) | (first == "") | (second == "")


def _pairs(labels: Table, results: Table) -> Pairs:
    batches = []
    for i, j in same_frame(labels.frame, results.frame):
        a = labels.box[i]
        b = results.box[j]
        gap = np.hypot(*(a - b)[:, :2].T)
        reach = (np.hypot(a[:, LENGTH], a[:, WIDTH]) + np.hypot(b[:, LENGTH], b[:, WIDTH])) / 2
        flat = np.where(
            same_camera(labels.camera[i], results.camera[j])[:, None],
            labels.amodal_box2d[i],
            np.nan,
        )
        amodal = paired_iou_2d(flat, results.amodal_box2d[j])
        detected = paired_iou_2d(flat, results.box2d[j])
        solid = np.zeros(len(i))
        above = np.zeros(len(i))
        touching = gap < reach
        solid[touching], above[touching] = paired_iou_3d(a[touching], b[touching])
        either = np.fmax(amodal, detected)
        kept = touching | (gap < _FARTHEST_PAIR) | (either >= _IMAGE_IOU)
        batches.append([column[kept] for column in (i, j, gap, solid, above, amodal, either)])
    return Pairs(*map(np.concatenate, zip(*batches, strict=True)))


def _unlabelled_share(results: Table, regions: Table) -> Array:
    """The largest share of each result's image box that lies in one DontCare region."""
    shares = np.zeros(len(results))
    for i, j in same_frame(results.frame, regions.frame):
        box = results.amodal_box2d[i]
        inside = shared_area_2d(box, regions.amodal_box2d[j]) / np.maximum(area_2d(box), 1e-9)
        np.maximum.at(
            shares, i, np.nan_to_num(inside) * same_camera(results.camera[i], regions.camera[j])
        )
    return shares
