"""Results and labels in, figures out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from occ_perception.datasets.labels import Labels
from occ_perception.datasets.table import DONT_CARE, Table, known
from occ_perception.evaluation.activity import Activity, activity_of
from occ_perception.evaluation.alignment import merged, placed, shared_frames, suited_to
from occ_perception.evaluation.cases import Cases, Side
from occ_perception.evaluation.figures import ALL, LEAST_OBJECTS, Bootstrap, Figures
from occ_perception.evaluation.groups import groups_of
from occ_perception.evaluation.metrics.boxes import box_figures
from occ_perception.evaluation.metrics.kitti_ap import kitti_figures
from occ_perception.evaluation.metrics.nuscenes_ap import (
    RANGES,
    in_nuscenes_terms,
    is_nuscenes,
    nuscenes_figures,
)
from occ_perception.evaluation.metrics.occlusion import (
    Sightings,
    cues_of,
    miss_figures,
    occlusion_figures,
)
from occ_perception.evaluation.metrics.tracks import track_figures
from occ_perception.evaluation.recalibration import Recalibration
from occ_perception.results.reading import Results
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

CLOUDS = 300


@dataclass(frozen=True)
class Assessment:
    """What was found of one set of results."""

    results: Results
    activity: Activity
    figures: Figures = field(default_factory=dict)
    cases: Sequence[Cases] = ()


@dataclass(frozen=True)
class Evaluation:
    """One or more results, judged on the same frames with the same draws."""

    assessments: list[Assessment]
    labels: Labels | None = None
    frames: int = 0
    """How many labelled frames were judged."""
    draws: int = 0
    notes: list[str] = field(default_factory=list)
    recalibration: Recalibration | None = None

    @property
    def figures(self) -> Figures:
        """Those of the first results."""
        return self.assessments[0].figures

    def difference(self, index: int = 1) -> Figures:
        """These results' figures less those of the first, with paired intervals."""
        theirs = self.assessments[index].figures
        return {
            key: theirs[key].minus(figure) for key, figure in self.figures.items() if key in theirs
        }


def evaluate(
    results: Results | Sequence[Results],
    labels: Labels | None = None,
    *,
    classes: Mapping[str, str] | None = None,
    clouds: int = CLOUDS,
    seed: int = 0,
    least_objects: int = LEAST_OBJECTS,
) -> Evaluation:
    """Judge results against labels or, with none, describe them.

    `classes` renames classes on both sides. Where the labels hold no point counts, they are made in
    at most `clouds` frames.
    """
    every = _named_apart([results] if isinstance(results, Results) else results)
    if labels is None:
        return Evaluation([Assessment(each, activity_of(each)) for each in every])
    labels = suited_to(every[0], labels)
    shared, places, notes = shared_frames(labels, every)
    table = _with_points(labels, np.flatnonzero(shared), clouds, notes)
    sequences = [key.sequence for key in labels.frames]
    truth = Side.of(merged(table[shared[table.frame]], classes or {}), sequences)
    bootstrap = Bootstrap(
        int(truth.ids.max(initial=-1)) + 1, len(shared), len(truth), seed, least_objects
    )
    assessments = []
    names = _class_names(truth.table, is_nuscenes(truth.table) and not classes)
    for each, place in zip(every, places, strict=True):
        table = placed(each, place, shared, labels)
        if is_nuscenes(truth.table):
            table = in_nuscenes_terms(table)
        found = Side.of(merged(table, classes or {}), sequences)
        cases = [Cases(name, truth, found, bootstrap.objects) for name in names]
        assessments.append(
            Assessment(each, activity_of(each), _figures(cases, truth, found, bootstrap), cases)
        )
        notes += _remarks(each.name, truth, found, names)
    return Evaluation(assessments, labels, int(shared.sum()), bootstrap.draws, notes)


def _figures(classes: list[Cases], truth: Side, found: Side, bootstrap: Bootstrap) -> Figures:
    figures = Figures()
    cues = cues_of(found.table)
    groups = {cases: groups_of(cases) for cases in classes}
    solid = bool(known(found.table.box).any()) or not len(found)
    for cases in classes:
        figures |= occlusion_figures(cases.name, Sightings.of([cases], cues), bootstrap)
        figures |= miss_figures(cases, bootstrap)
        figures |= kitti_figures(cases, groups[cases], bootstrap, solid)
        if solid:
            figures |= box_figures(cases, groups[cases], bootstrap)
        if solid and truth.tracked and found.tracked:
            figures |= track_figures(cases, bootstrap)
    if classes:
        figures |= occlusion_figures(ALL, Sightings.of(classes, cues), bootstrap)
    return figures | (nuscenes_figures(groups, truth.table, bootstrap) if solid else {})


def _class_names(labels: Table, benchmark: bool) -> list[str]:
    """The most frequent first."""
    labelled = [name for name in np.unique(labels.label).tolist() if name != DONT_CARE]
    names = list(RANGES) if benchmark else labelled
    return sorted(names, key=lambda name: -int((labels.label == name).sum()))


def _with_points(labels: Labels, frames: Array, most: int, notes: list[str]) -> Table:
    if known(labels.objects.lidar_points).any() or not most:
        return labels.objects
    chosen = frames[np.linspace(0, len(frames) - 1, min(most, len(frames))).round().astype(int)]
    try:
        counts = labels.count_points(chosen.tolist())
    except InputError as error:
        notes.append(f"LiDAR points were not counted: {error}.")
        return labels.objects
    if len(chosen) < len(frames) and known(counts).any():
        notes.append(
            f"LiDAR points were counted in {len(chosen)} of {len(frames)} frames; "
            "--clouds raises that."
        )
    return replace(labels.objects, lidar_points=counts)


def _remarks(name: str, truth: Side, found: Side, names: list[str]) -> list[str]:
    foreign = sorted(set(np.unique(found.table.label).tolist()) - {*names, DONT_CARE})
    remarks = {
        f"The truth has no {', '.join(foreign)}, so those of {name} are not judged; "
        "--merge joins classes.": bool(foreign),
        f"{name} has no image boxes, so it is matched by centre distance alone.": truth.in_images
        and not found.in_images,
        f"{name} has no tracks, so there is no HOTA.": truth.tracked and not found.tracked,
        f"{name} has no 3D boxes.": not known(found.table.box).any(),
    }
    if len(found):
        return [text for text, applies in remarks.items() if applies]
    return [f"{name} holds no object."]


def _named_apart(every: Sequence[Results]) -> list[Results]:
    names = [each.name for each in every]
    return [
        replace(each, name=f"{each.name} ({i})") if names.count(each.name) > 1 else each
        for i, each in enumerate(every, 1)
    ]
