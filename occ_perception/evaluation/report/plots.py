"""The report's plots, as SVG."""

import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure as Canvas

from occ_perception.evaluation.activity import track_lengths
from occ_perception.evaluation.evaluator import Evaluation
from occ_perception.evaluation.figures import ALL, Figure, Key
from occ_perception.evaluation.groups import band_names
from occ_perception.evaluation.metrics.occlusion import BASELINES, CUES, RELIABILITY_BINS
from occ_perception.evaluation.report.grids import letter

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MOST_CLASSES = 3
_STYLE: Any = {
    "font.size": 10,
    "font.family": "sans-serif",
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in _COLOURS]})",
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_Series = Mapping[str, Sequence[Figure | None]]


def plots(evaluation: Evaluation) -> dict[str, bytes]:
    """By title, those that have something to show."""
    with matplotlib.rc_context(_STYLE):
        return {title: _svg(axes) for title, axes in _plots(evaluation) if axes is not None}


def _plots(evaluation: Evaluation) -> Iterator[tuple[str, Any]]:
    several = len(evaluation.assessments) > 1
    sets = {
        letter(i) if several else "": assessment.figures
        for i, assessment in enumerate(evaluation.assessments)
    }
    covered = (
        key.label
        for key, figure in evaluation.figures.items()
        if key.metric == "coverage" and figure.value is not None
    )
    classes = list(dict.fromkeys(covered))[: 1 if several else _MOST_CLASSES]
    cues = (*CUES, *BASELINES)

    aucs = {}
    for (name, figures), contrast in product(sets.items(), ("heavy", "any")):
        keys = [Key(ALL, f"{cue}_auc_{contrast}") for cue in cues]
        aucs[f"{name} {contrast}".strip()] = list(map(figures.get, keys))
    yield (
        "AUC of each cue and baseline, all classes",
        _dots(aucs, [cue.replace("_", "\n") for cue in cues], "AUC", None),
    )
    yield "Reliability of the occlusion score, all classes", _reliability(sets)
    for title, metric, kind, unit in (
        (
            "Labels that the detector missed, by occlusion",
            "detector_miss_rate",
            "occlusion",
            "miss rate",
        ),
        ("Coverage at 2 m, by distance", "coverage", "distance", "coverage"),
        ("3D IoU of matched boxes, by LiDAR points", "iou_3d", "points", "IoU"),
    ):
        series = {}
        for (name, figures), label in product(sets.items(), classes):
            keys = [Key(label, metric, group) for group in band_names(kind)]
            series[f"{name} {label}".strip()] = list(map(figures.get, keys))
        yield (
            title,
            _dots(series, [group.partition(" ")[2] for group in band_names(kind)], unit, 0.0),
        )
    yield "Track lengths", _lengths(evaluation)


def _axes(x: str, y: str) -> Any:
    axes = Canvas((5.2, 3.2)).add_axes((0.12, 0.17, 0.86, 0.72))
    axes.set(xlabel=x, ylabel=y, axisbelow=True)
    axes.grid(axis="y", color="#e4e7eb")
    return axes


def _points(figures: Sequence[Figure | None]) -> Any:
    """Values, lows and highs."""
    return np.array([(f.value, f.low, f.high) if f else (None,) * 3 for f in figures], float).T


def _with_intervals(
    axes: Any, x: Any, figures: Sequence[Figure | None], name: str, style: str
) -> None:
    value, low, high = _points(figures)
    if not np.isnan(value).all():
        (line,) = axes.plot(x, value, style, markersize=5, label=name.replace("$", r"\$"))
        axes.vlines(x, low, high, line.get_color(), alpha=0.55)


def _dots(series: _Series, ticks: Sequence[str], unit: str, floor: float | None) -> Any:
    if all(np.isnan(_points(figures)[0]).all() for figures in series.values()):
        return None
    axes = _axes("", unit)
    for number, (name, figures) in enumerate(series.items()):
        shift = 0.14 * (number - (len(series) - 1) / 2)
        _with_intervals(axes, np.arange(len(ticks)) + shift, figures, name, "o")
    axes.set_xticks(range(len(ticks)), ticks, fontsize=9)
    axes.set(xlim=(-0.5, len(ticks) - 0.5), ylim=(None if floor is None else floor - 0.03, 1.03))
    return axes


def _reliability(sets: Mapping[str, Mapping[Key, Figure]]) -> Any:
    def column(figures: Mapping[Key, Figure], metric: str) -> list[Figure | None]:
        return [figures.get(Key(ALL, metric, group)) for group in RELIABILITY_BINS]

    if all(
        np.isnan(_points(column(figures, "occluded_share"))[0]).all() for figures in sets.values()
    ):
        return None
    axes = _axes("predicted occlusion", "share truly occluded")
    axes.plot((0, 1), (0, 1), "--", color="#9aa3ad", linewidth=1, label="ideal")
    for name, figures in sets.items():
        predicted = _points(column(figures, "mean_occlusion"))[0]
        _with_intervals(
            axes, predicted, column(figures, "occluded_share"), name or "measured", "o-"
        )
    return axes


def _lengths(evaluation: Evaluation) -> Any:
    lengths = [track_lengths(assessment.results) for assessment in evaluation.assessments]
    if not any(map(len, lengths)):
        return None
    axes = _axes("frames", "tracks")
    longest = max(int(values.max(initial=0)) for values in lengths)
    step = longest // 20 + 1
    names = [letter(i) for i in range(len(lengths))] if len(lengths) > 1 else None
    axes.hist(lengths, np.arange(0.5, longest + step, step), rwidth=0.85, label=names)
    axes.locator_params(integer=True)
    return axes


def _svg(axes: Any) -> bytes:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncol=4,
            borderaxespad=0.2,
            handletextpad=0.3,
            columnspacing=1,
        )
    file = io.BytesIO()
    axes.figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return file.getvalue()
