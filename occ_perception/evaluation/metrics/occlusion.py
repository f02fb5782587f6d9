"""How well each cue tells occluded objects from visible ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from occ_perception.datasets.table import Table, known
from occ_perception.evaluation.cases import Cases
from occ_perception.evaluation.figures import (
    ALL,
    Bootstrap,
    Figure,
    Figures,
    Key,
    anchored,
    ratio,
    steps_of,
)
from occ_perception.evaluation.groups import bands, levels_of
from occ_perception.evaluation.matching import of_partner, same_frame
from occ_perception.geometry.boxes import area_2d, shared_area_2d
from occ_perception.geometry.columns import BOTTOM, TOP, X, Y
from occ_perception.support.arrays import Array

CUES = {"occlusion": 1, "visible_fraction": -1, "two_cue": -1, "pixel_ratio": -1}
"""The sign that makes each one larger for a more occluded object."""
BASELINES = ("box_overlap", "smallest_box", "distance")
CONTRASTS = {"heavy": [2], "any": [1, 2], "partial": [1]}
"""The levels that are set against visible objects."""
THRESHOLDS = {f"threshold: {tenth / 10}": tenth / 10 for tenth in range(1, 10)}
RELIABILITY_BINS = [f"predicted: {fifth / 5:.1f}-{(fifth + 1) / 5:.1f}" for fifth in range(5)]


@dataclass(frozen=True)
class Sightings:
    """Results whose true occlusion is known."""

    cues: dict[str, Array]
    level: Array
    units: Array
    fraction_error: Array

    @classmethod
    def of(cls, classes: Sequence[Cases], cues: dict[str, Array]) -> "Sightings":
        """The matched labels that count.

        `cues` has a row for every result; the distance becomes the true one.
        """
        parts = []
        for cases in classes:
            labels = cases.truth.table
            level = levels_of(cases.truth.table)
            rows = np.flatnonzero(cases.scored & (cases.partner >= 0) & known(level))
            result = cases.result_rows[cases.partner[rows]]
            fraction = labels.visible_fraction[rows]
            parts.append(
                (result, cases.truth.distance[rows], level[rows], cases.truth.ids[rows], fraction)
            )
        result, distance, level, units, fraction = map(np.concatenate, zip(*parts, strict=True))
        own = {name: values[result] for name, values in cues.items()} | {"distance": distance}
        return cls(own, level, units, -own["visible_fraction"] - fraction)


def cues_of(results: Table) -> dict[str, Array]:
    """Each cue and baseline, larger for more occluded."""
    boxes = np.where(known(results.box2d)[:, None], results.box2d, results.amodal_box2d)
    overlap = np.where(known(boxes), 0.0, np.nan)
    view = results.frame * (len(results) + 1) + np.unique(results.camera, return_inverse=True)[1]
    for i, j in same_frame(view, view):
        nearer = boxes[j, 3] > boxes[i, 3]
        own, other = boxes[i[nearer]], boxes[j[nearer]]
        np.maximum.at(overlap, i[nearer], shared_area_2d(own, other) / np.maximum(area_2d(own), 1))
    baselines = (
        overlap,
        boxes[:, TOP] - boxes[:, BOTTOM],
        np.hypot(results.box[:, X], results.box[:, Y]),
    )
    ours = {name: sign * getattr(results, name) for name, sign in CUES.items()}
    return ours | dict(zip(BASELINES, baselines, strict=True))


def occlusion_figures(label: str, seen: Sightings, bootstrap: Bootstrap) -> Figures:
    """AUC overall and by distance, reliability, precision and recall by threshold, and the visible
    fraction's error."""
    figures = Figures()
    everything = [(ALL, np.ones(len(seen.level), bool))]
    for cue, values in ((cue, values) for cue, values in seen.cues.items() if known(values).any()):
        for group, rows in (
            band
            for band in (*everything, *bands("distance", seen.cues["distance"]))
            if band[1].any()
        ):
            by_contrast = aucs(values[rows], seen.level[rows], seen.units[rows], bootstrap)
            for contrast, figure in by_contrast.items():
                figures[Key(label, f"{cue}_auc_{contrast}", group)] = figure
    if known(seen.fraction_error).any():
        errors = {"error": abs(seen.fraction_error), "bias": seen.fraction_error}
        for group, rows in (*everything, *bands("occlusion", seen.level)):
            for metric, values in errors.items():
                figure = bootstrap.mean(values[rows], seen.units[rows])
                figures[Key(label, f"visible_fraction_{metric}", group)] = figure
    rows = known(seen.cues["occlusion"])
    if rows.any():
        figures |= _calibration(
            label, seen.cues["occlusion"][rows], seen.level[rows] > 0, seen.units[rows], bootstrap
        )
    return figures


def miss_figures(cases: Cases, bootstrap: Bootstrap) -> Figures:
    """The share of labels with no result, and with none that the detector saw in that frame."""
    held = of_partner(cases.found.table.time_since_seen > 0, cases.partner, True)
    levels = levels_of(cases.truth.table)
    groups = [(ALL, cases.scored), *(bands("occlusion", levels) if known(levels).any() else ())]
    figures = Figures()
    for metric, missed in (("detector_miss_rate", held), ("miss_rate", cases.partner < 0)):
        for group, rows in groups:
            counted = rows & cases.scored
            figure = bootstrap.mean(missed[counted], cases.truth.ids[counted])
            figures[Key(cases.name, metric, group)] = figure
    return figures


def aucs(values: Array, level: Array, units: Array, bootstrap: Bootstrap) -> dict[str, Figure]:
    """For each contrast, the chance that an occluded object outranks a visible one.

    Ties and missing values count half.
    """
    measured = known(values)
    level = level.astype(int)
    steps = steps_of(values[measured])
    size = len(steps) + 1
    step = np.where(measured, np.searchsorted(-steps, -values), len(steps))
    counts = bootstrap.totals(units, 1.0, level * size + step, 3 * size).reshape(3, size, -1)
    visible = counts[0, :-1]
    ranked = np.sort(values[measured & (level == 0)])
    balance = visible.sum(axis=0) - 2 * visible.cumsum(axis=0) + visible
    lead = (counts[:, :-1] * balance).sum(axis=1)
    exact_lead = (
        np.searchsorted(ranked, values, "left")
        + np.searchsorted(ranked, values, "right")
        - len(ranked)
    ) * measured
    sizes = counts.sum(axis=1)
    figures = {}
    for name, levels in CONTRASTS.items():
        pairs = sizes[0] * sizes[levels].sum(axis=0)
        occluded = np.isin(level, levels)
        exact_auc = exact_lead[occluded].sum() / max(pairs[0], 1)
        draws = anchored(ratio(lead[levels].sum(axis=0), pairs), exact_auc)
        areas = (0.5 + draws / 2).clip(0, 1)
        figures[name] = bootstrap.share(areas, units[occluded], units[level == 0])
    return figures


def _calibration(
    label: str, predicted: Array, occluded: Array, units: Array, bootstrap: Bootstrap
) -> Figures:
    figures = {Key(label, "brier_score"): bootstrap.mean((predicted - occluded) ** 2, units)}
    fifth = np.minimum(predicted * 5, 4).astype(int)
    for number, group in enumerate(RELIABILITY_BINS):
        for metric, values in (("mean_occlusion", predicted), ("occluded_share", occluded)):
            figures[Key(label, metric, group)] = bootstrap.mean(
                values[fifth == number], units[fifth == number]
            )
    falling = np.array(list(THRESHOLDS.values()))[::-1]
    true, flagged = (
        bootstrap.reaching(falling, predicted, units, share)[::-1] for share in (occluded, 1.0)
    )
    every = bootstrap.total(units[occluded])
    for (group, threshold), hits, calls in zip(THRESHOLDS.items(), true, flagged, strict=True):
        figures[Key(label, "occlusion_precision", group)] = bootstrap.share(
            ratio(hits, calls), units[predicted >= threshold]
        )
        figures[Key(label, "occlusion_recall", group)] = bootstrap.share(
            ratio(hits, every), units[occluded]
        )
    return figures
