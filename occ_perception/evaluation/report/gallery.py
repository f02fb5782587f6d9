"""The worst cases of each kind, one for an object, as pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from occ_perception.data.frames import Frame
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.labels import Labels
from occ_perception.datasets.recording import frames_at
from occ_perception.datasets.table import known
from occ_perception.drawing.birds_eye import from_above
from occ_perception.drawing.close_up import HEIGHT as PICTURE_HEIGHT
from occ_perception.drawing.close_up import close_up, jpeg, view_named
from occ_perception.drawing.style import Colour, Drawn
from occ_perception.evaluation.cases import Cases, Side
from occ_perception.evaluation.evaluator import Assessment
from occ_perception.evaluation.groups import LEVELS, levels_of
from occ_perception.evaluation.matching import of_partner
from occ_perception.geometry.boxes import transform_box
from occ_perception.geometry.columns import LEFT
from occ_perception.geometry.projection import image_boxes
from occ_perception.geometry.transforms import apply
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

TRUTH, RESULT = (70, 190, 255), (255, 150, 40)
KINDS = (
    "Missed, largest first",
    "False or unlabelled, most confident first",
    "Boxes farthest off",
    "Occlusion most wrong",
)
_EACH = 4
_POOR_IOU = 0.5


class _Case(NamedTuple):
    badness: float
    cases: Cases
    label: int
    result: int

    @property
    def subjects(self) -> list[tuple[Side, int, Colour]]:
        both = (self.cases.truth, self.label, TRUTH), (self.cases.found, self.result, RESULT)
        return [subject for subject in both if subject[1] >= 0]

    @property
    def frame(self) -> int:
        side, row, _ = self.subjects[0]
        return int(side.table.frame[row])


@dataclass(frozen=True)
class Card:
    """One case. A picture is a JPEG, or None where there is nothing to draw it from."""

    title: str
    caption: str
    crop: bytes | None
    above: bytes | None


def gallery(assessment: Assessment, labels: Labels) -> tuple[dict[str, list[Card]], str | None]:
    """The cards of each kind, and why their images could not be read, if so."""
    candidates: dict[str, list[_Case]] = {kind: [] for kind in KINDS}
    # The rest would fill the gallery with misses.
    attempted = [cases for cases in assessment.cases if len(cases.found)]
    for cases in attempted or assessment.cases:
        for kind, found in zip(KINDS, _candidates(cases), strict=True):
            candidates[kind] += found
    worst = {
        kind: nlargest(_EACH, found, key=lambda case: case.badness)
        for kind, found in candidates.items()
        if found
    }
    indices = sorted({case.frame for found in worst.values() for case in found})
    frames = {}
    fault = None
    try:
        for place, frame in frames_at(labels.recording(), [labels.frames[i] for i in indices]):
            frames[indices[place]] = frame
    except (InputError, OSError) as error:
        fault = f"Images are left out: {error}."
    cards = {}
    for kind, found in worst.items():
        cards[kind] = [_card(case, frames.get(case.frame), labels) for case in found]
    return cards, fault


def _candidates(cases: Cases) -> Iterator[list[_Case]]:
    truth = cases.truth
    found = cases.found
    labels = np.arange(len(cases.truth))
    results = np.arange(len(cases.found))

    def worst(
        badness: Array, eligible: Array, units: Array, label: Array, result: Array
    ) -> list[_Case]:
        rows = np.flatnonzero(eligible)[np.argsort(-badness[eligible], kind="stable")]
        firsts = np.sort(np.unique(units[rows], return_index=True)[1])[:_EACH]
        return [
            _Case(float(badness[row]), cases, int(label[row]), int(result[row]))
            for row in rows[firsts]
        ]

    unseen = cases.scored & (cases.partner < 0) & (cases.centre_partner < 0)
    yield worst(
        truth.height if truth.in_images else -truth.distance,
        unseen,
        truth.ids,
        labels,
        cases.partner,
    )
    yield worst(
        found.table.score, (cases.owner < 0) & ~cases.excused, found.ids, cases.owner, results
    )
    label = cases.pairs.label[cases.matched]
    result = cases.pairs.result[cases.matched]
    has_boxes = known(cases.pairs.gap[cases.matched])
    poor = cases.scored[label] & (cases.pairs.iou_3d[cases.matched] < _POOR_IOU) & has_boxes
    yield worst(cases.pairs.gap[cases.matched], poor, truth.ids[label], label, result)
    error = abs(
        of_partner(found.table.occlusion, cases.partner, np.nan)
        - np.minimum(levels_of(truth.table), 1)
    )
    yield worst(error, cases.scored & (error > 0.5), truth.ids, labels, cases.partner)


def _card(case: _Case, frame: Frame | None, labels: Labels) -> Card:
    subjects = [
        (side.table.box[row], colour, 2)
        for side, row, colour in case.subjects
        if known(side.table.box)[row]
    ]
    others = []
    for side, ink in ((case.cases.truth, TRUTH), (case.cases.found, RESULT)):
        in_frame = (side.table.frame == case.frame) & known(side.table.box)
        others += [(box, ink, 1) for box in side.table.box[in_frame]]
    crop = None
    points = np.zeros((0, 3))
    if (
        frame is not None
        and (placing := labels.labels_from(case.frame, FrameKey.of(frame))) is not None
    ):
        points = np.vstack(
            [
                points,
                *(
                    apply(placing @ scan.output_from_lidar, scan.points[:, :3])
                    for scan in frame.scans
                ),
            ]
        )
        crop = _crop(
            case,
            frame,
            [
                (transform_box(np.linalg.inv(placing), box), colour, 1)
                for box, colour, _ in subjects
            ],
        )
    above = None
    if subjects:
        focus = np.array([box for box, _, _ in subjects])
        above = jpeg(from_above(others + subjects, focus, points, PICTURE_HEIGHT))
    return Card(
        f"{case.cases.name}, frame {labels.frames[case.frame]}", _caption(case), crop, above
    )


def _crop(case: _Case, frame: Frame, solids: Drawn) -> bytes | None:
    side, row, colour = case.subjects[0]
    box2d = side.table.amodal_box2d[row]
    view = view_named(frame, side.table.camera[row])
    if solids and (view is None or np.isnan(box2d[LEFT])):
        seen = [
            (view, *image_boxes(solids[0][0][None], view.camera, view.output_from_camera))
            for view in frame.views
        ]
        view, (box2d,), _ = min(seen, key=lambda entry: entry[2][0])
    if view is None or np.isnan(box2d[LEFT]):
        return None
    return jpeg(close_up(view, box2d, solids, None if solids else colour))


def _caption(case: _Case) -> str:
    cases = case.cases
    side, row, _ = case.subjects[0]
    facts = [("{:.0f} m away", side.distance[row])]
    if case.label >= 0:
        label = cases.truth.table[case.label : case.label + 1]
        facts += [
            (f"truth: {LEVELS[int(level)]}", level)
            for level in levels_of(label)
            if not np.isnan(level)
        ]
        facts += [
            ("{:.0%} visible", label.visible_fraction[0]),
            ("{:.0f} points", label.lidar_points[0]),
        ]
    if case.result >= 0:
        results = cases.found.table
        facts += [
            ("score {:.2f}", results.score[case.result]),
            ("occlusion {:.2f}", results.occlusion[case.result]),
        ]
    for pair in np.flatnonzero(
        (cases.pairs.label == case.label) & (cases.pairs.result == case.result)
    ):
        facts += [("{:.1f} m off", cases.pairs.gap[pair]), ("IoU {:.2f}", cases.pairs.iou_3d[pair])]
    return ", ".join(text.format(value) for text, value in facts if not np.isnan(value))
