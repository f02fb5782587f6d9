"""A study's figures: means over seeds, and their table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from occ_perception.evaluation import Evaluation, Figure, Key
from occ_perception.evaluation.figures import ALL
from occ_perception.evaluation.groups import band_names
from occ_perception.evaluation.metrics.kitti_ap import iou_limits
from occ_perception.support.arrays import Array

_SIGNIFICANT = 0.05


def over_seeds(evaluation: Evaluation, names: Sequence[str], seed: int) -> Evaluation:
    """From an evaluation of each name's seeds in turn, one of each name's mean.

    Each draw of objects also draws the seeds, the same for every name. So an interval holds the
    luck of training too.
    """
    seeds = len(evaluation.assessments) // len(names)
    assessments = []
    random = np.random.default_rng(seed)
    drawn = random.multinomial(seeds, np.full(seeds, 1 / seeds), evaluation.draws)
    shares = np.vstack([np.ones(seeds), drawn]).T / seeds
    for number, name in enumerate(names):
        runs = evaluation.assessments[number * seeds : (number + 1) * seeds]
        keys = [key for key in runs[0].figures if all(key in run.figures for run in runs)]
        figures = {key: _mean([run.figures[key] for run in runs], shares) for key in keys}
        assessments.append(
            replace(runs[0], results=replace(runs[0].results, name=name), figures=figures)
        )
    note = (
        f"Figures are means over {seeds} seeds, which the intervals also draw. "
        "Pictures and activity are of the first."
    )
    return replace(
        evaluation, assessments=assessments, notes=[note, *dict.fromkeys(evaluation.notes)]
    )


def _mean(figures: Sequence[Figure], shares: Array) -> Figure:
    if lacking := [figure for figure in figures if figure.value is None]:
        return lacking[0]
    draws = np.array([figure.draws for figure in figures])
    if (draws == draws[0]).all():  # which keeps an exact interval
        return figures[0]
    cases = min(figure.cases for figure in figures)
    objects = min(figure.objects for figure in figures)
    return Figure.of((draws * shares).sum(axis=0), cases, objects)


def summary(
    evaluations: Mapping[str, Evaluation],
    classes: Sequence[str],
    split: Mapping[str, Any],
    seeds: int,
) -> str:
    """As Markdown: for each model and class, the unweighted figures and what each weighting adds to
    them."""
    blocks = []
    tests = list[float]()
    for side, facts in split.items():
        counts = ", ".join(f"{count} {level}" for level, count in facts["labels"].items())
        blocks.append(
            f"{side.capitalize()}: {len(facts['drives'])} drives, {facts['frames']} frames; "
            f"labels: {counts}."
        )
    for model, evaluation in evaluations.items():
        first, *others = (assessment.results.name for assessment in evaluation.assessments)
        differences = [
            evaluation.difference(index) for index in range(1, len(evaluation.assessments))
        ]
        for label in classes:
            rows = [
                ["Figure", "Occlusion", "n", first, *(f"{name} less {first}" for name in others)]
            ]
            for title, key, digits in _rows(label):
                if (figure := evaluation.figures.get(key)) is not None:
                    changes = [difference.get(key, Figure(None)) for difference in differences]
                    tests += [change.p_value for change in changes if change.p_value is not None]
                    cells = (_cell(each, digits) for each in (figure, *changes))
                    rows.append([title, key.group.rpartition(" ")[2], str(figure.cases), *cells])
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            rows.insert(1, ["-" * width for width in widths])
            blocks += [
                f"## {model}, {label}",
                "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows),
            ]
    blocks.append(
        f"Means over {seeds} seeds. In brackets: 95% intervals, drawn over objects and seeds, "
        "and paired for differences.\n"
        f"{sum(p < _SIGNIFICANT for p in tests)} of these {len(tests)} differences have p < "
        f"{_SIGNIFICANT}; "
        f"chance alone would give about {_SIGNIFICANT * len(tests):.0f}."
    )
    return "\n\n".join(blocks)


def _rows(label: str) -> Iterator[tuple[str, Key, int]]:
    strict, loose = iou_limits(label)
    metrics = {
        "3D IoU": ("iou_3d", 3),
        f"AP3D at {strict}": (f"ap_3d_{strict}", 1),
        f"Recall at {loose}": (f"recall_3d_{loose}", 3),
        "Coordinate error, m": ("coordinate_error", 2),
        "Distance error, m": ("distance_error", 2),
        "Orientation error, deg": ("orientation_error", 1),
    }
    for title, (metric, digits) in metrics.items():
        yield from (
            (title, Key(label, metric, group), digits) for group in (ALL, *band_names("occlusion"))
        )


def _cell(figure: Figure, digits: int) -> str:
    if figure.value is None or figure.low is None or figure.high is None:
        return figure.reason or "not measured"
    sign, test = ("", "") if figure.p_value is None else ("+", f", p = {figure.p_value:.3f}")
    value, low, high = (
        f"{round(x, digits) + 0.0:{sign}.{digits}f}"
        for x in (figure.value, figure.low, figure.high)
    )
    return f"{value} [{low}, {high}]{test}"
