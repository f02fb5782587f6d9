"""Average precision over 40 recall points, by the rules of KITTI's object devkit."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from occ_perception.datasets.table import known
from occ_perception.evaluation.cases import LEAST_HEIGHT, Cases
from occ_perception.evaluation.figures import Bootstrap, Figure, Figures, Key, anchored, ratio
from occ_perception.evaluation.groups import Group, levels_of
from occ_perception.evaluation.matching import greedy, ranks_within, rivalries
from occ_perception.support.arrays import Array

DIFFICULTIES = {
    "difficulty: easy": (40.0, 0, 0.15),
    "difficulty: moderate": (25.0, 1, 0.3),
    "difficulty: hard": (25.0, 2, 0.5),
}
"""The least height in pixels, the highest occlusion level and the most truncation."""
_POINTS = 40
_LARGE = ("car", "van", "truck", "bus", "tram", "trailer", "construction_vehicle", "vehicle")


def iou_limits(label: str) -> tuple[float, float]:
    """The benchmark's overlap for a class, and the customary looser one."""
    return (0.7, 0.5) if label in _LARGE else (0.5, 0.25)


def kitti_figures(
    cases: Cases, groups: Sequence[Group], bootstrap: Bootstrap, solid: bool
) -> Figures:
    """In percent, for each difficulty and, at the benchmark's overlap, each group.

    Only 2D unless results are `solid`.
    """
    labels = cases.truth.table
    pairs = cases.pairs
    figures = Figures()
    strict, loose = iou_limits(cases.name)
    levels = np.where(known(labels.occlusion_level), labels.occlusion_level, levels_of(labels))
    spaces = {"3d": pairs.iou_3d, "bev": pairs.iou_bev} if solid else {}
    spaces |= {"2d": pairs.iou_2d} if cases.truth.in_images and cases.found.in_images else {}
    for space, overlap in spaces.items():
        for limit in (strict,) if space == "2d" else (strict, loose):
            # The devkit tests DontCare regions in the metric's own space, and they have no 3D box.
            sweep = cache(partial(_ScoreSweep, cases, overlap, limit, space == "2d"))
            metric = f"ap_{space}_{limit}"
            if cases.truth.in_images:
                for name, (height, level, cut) in DIFFICULTIES.items():
                    too_small = cases.truth.height < height
                    too_hard = too_small | (levels > level) | (labels.truncation > cut)
                    wanted = cases.scored & ~too_hard
                    figure = sweep(height).ap(wanted, groups[0].results, bootstrap)
                    figures[Key(cases.name, metric, name)] = figure
            if limit == strict and space != "2d":
                for group in groups:
                    wanted = cases.scored & group.labels
                    figure = sweep(LEAST_HEIGHT).ap(wanted, group.results, bootstrap)
                    figures[Key(cases.name, metric, group.name)] = figure
    return figures


class _ScoreSweep:
    """The devkit matches anew at each score threshold.

    This holds how the matches change as the threshold falls.
    """

    def __init__(
        self, cases: Cases, overlap: Array, limit: float, dont_care: bool, least_height: float
    ) -> None:
        self._cases = cases
        self._scores = cases.found.table.score
        shown = ~(cases.found.outside & cases.truth.in_images) & (cases.found.table.kind == "")
        self._large = shown & ~(cases.found.height < least_height)
        self._blamed = self._large & ~(dont_care & (cases.unlabelled > limit))
        close = (overlap > limit) & shown[cases.pairs.result]
        label = cases.pairs.label[close]
        result = cases.pairs.result[close]
        first = greedy(label, result, label, -self._scores[result], result)
        self._first = label[first], result[first]

        rivals = rivalries(label, result)
        closeness = overlap[close] * self._large[result]
        turn = ranks_within(rivals, np.argsort(np.argsort(-self._scores, kind="stable"))[result])
        held = np.zeros(len(label))
        changes = [(np.zeros(0, int), np.zeros(0), np.zeros(0))]
        # In each rivalry, one more result passes the threshold.
        for now in range(turn.max(initial=-1) + 1):
            joining = np.full(rivals.max() + 1, np.nan)
            joining[rivals[turn == now]] = self._scores[result[turn == now]]
            live = np.flatnonzero((turn <= now) & known(joining[rivals]))
            now_held = greedy(
                label[live], result[live], label[live], -closeness[live], result[live]
            )
            change = now_held - held[live]
            held[live] += change
            changed = live[change != 0]
            changes.append((changed, joining[rivals[changed]], change[change != 0]))
        pair, self._at, self._change = map(np.concatenate, zip(*changes, strict=True))
        self._label = label[pair]
        self._result = result[pair]

    def ap(self, counted: Array, weights: Array, bootstrap: Bootstrap) -> Figure:
        """For these labels, with each result's weight as a false one."""
        units = self._cases.truth.ids
        result_units = self._cases.result_units
        label, result = self._first
        true_positives = result[counted[label] & self._large[result]]
        thresholds = _thresholds(self._scores[true_positives], int(counted.sum()))
        hits = self._change * (counted[self._label] & self._large[self._result])
        blame = weights * self._blamed
        true = bootstrap.reaching(thresholds, self._at, units[self._label], hits)
        unmatched = np.concatenate([blame, -self._change * blame[self._result]])
        scores = np.append(self._scores, self._at)
        false_units = np.append(result_units, result_units[self._result])
        false = bootstrap.reaching(thresholds, scores, false_units, unmatched)
        precision = np.maximum.accumulate(np.nan_to_num(ratio(true, true + false))[::-1])[::-1]
        recall = ratio(true, bootstrap.total(units[counted]))
        areas = (np.diff(recall, axis=0, prepend=0) * precision).sum(axis=0)
        draws = anchored(areas, precision[1:, 0].sum() / _POINTS)
        # With fewer labels than recall points, even a perfect detector scores under 100.
        return bootstrap.figure(100 * draws.clip(0, 1), units[counted], least_cases=_POINTS + 1)


def _thresholds(scores: Array, labels: int) -> Array:
    """The score nearest to each recall point, none used twice, down to the last."""
    scores = np.sort(scores)[::-1]
    chosen = []
    recall = 0.0
    i = 0
    while i < len(scores):
        i = min(max(i, int(recall * labels) - 2), len(scores) - 1)
        while i < len(scores) - 1 and (i + 2) / labels - recall < recall - (i + 1) / labels:
            i += 1
        chosen.append(i)
        recall, i = recall + 1 / _POINTS, i + 1
    return scores[chosen]
