"""Figures laid out as tables, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from occ_perception.evaluation.activity import Activity, Spread
from occ_perception.evaluation.evaluator import Evaluation
from occ_perception.evaluation.figures import ALL, Figure, Figures, Key
from occ_perception.evaluation.groups import band_names
from occ_perception.evaluation.metrics.kitti_ap import DIFFICULTIES, iou_limits
from occ_perception.evaluation.metrics.occlusion import (
    BASELINES,
    CONTRASTS,
    CUES,
    RELIABILITY_BINS,
    THRESHOLDS,
)

_Layout = Mapping[str, Mapping[str, tuple[str, str]]]
"""For each row and column, the metric and the group."""
_BREAKDOWNS = [
    ALL,
    *(
        name
        for kind in ("occlusion", "visibility", "distance", "points")
        for name in band_names(kind)
    ),
]
_CUES = {
    cue: f"{cue.replace('_', ' ')} (baseline)" if cue in BASELINES else cue
    for cue in (*CUES, *BASELINES)
}
_CONTRASTS = {f"{name} occlusion": name for name in CONTRASTS}
_MISSES = {"detector miss rate": "detector_miss_rate", "miss rate, with held tracks": "miss_rate"}
_FRACTION = {
    "visible fraction error": "visible_fraction_error",
    "visible fraction bias": "visible_fraction_bias",
}
_ERRORS = {
    "IoU 3D": "iou_3d",
    "IoU bird's-eye": "iou_bev",
    "coordinate error, m": "coordinate_error",
    "distance error, m": "distance_error",
    "median relative distance error": "relative_distance_error_median",
    "orientation error, deg": "orientation_error",
    "volume ratio p99": "volume_ratio_p99",
}
_NUSCENES = {
    "mAP": "nuscenes_map",
    "NDS": "nds",
    "AP by distance": "nuscenes_ap",
    "ATE, m": "ate",
    "ASE": "ase",
}
_NUSCENES |= {"AOE, rad": "aoe", "AVE, m/s": "ave", "AAE": "aae"}
_TRACKS = {"HOTA": "hota", "DetA": "det_a", "AssA": "ass_a", "id switches": "id_switches"}


class Cell(NamedTuple):
    """A `strong` difference is one whose interval leaves out zero."""

    text: str = ""
    interval: str = ""
    size: str = ""
    missing: bool = False
    strong: bool = False


class Grid(NamedTuple):
    """A `headline` goes to the terminal too."""

    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]
    headline: bool = True


def letter(index: int) -> str:
    """What one of several results is called."""
    return chr(ord("A") + index)


def class_grids(evaluation: Evaluation) -> dict[str, list[Grid]]:
    """For each class that has a figure, and then for all together."""
    series = {letter(i): assessment.figures for i, assessment in enumerate(evaluation.assessments)}
    series |= {
        f"{letter(i)} - A": evaluation.difference(i) for i in range(1, len(evaluation.assessments))
    }
    measured = (
        key.label
        for figures in series.values()
        for key, figure in figures.items()
        if figure.value is not None
    )
    grids = {}
    for label in sorted(dict.fromkeys(measured), key=lambda name: name == ALL):
        made = (
            _grid(title, label, layout, series, headline)
            for title, headline, layout in _layouts(label)
        )
        grids[label] = [grid for grid in made if grid.rows]
    return grids


def scarce_classes(evaluation: Evaluation, shown: Sequence[str]) -> list[str]:
    """A note on the classes that have no figure at all."""
    counts = {
        key.label: figure.objects
        for key, figure in evaluation.figures.items()
        if key[1:] == ("miss_rate", ALL)
    }
    counts = counts or {
        key.label: figure.objects
        for key, figure in evaluation.figures.items()
        if key.metric == "brier_score"
    }
    scarce = [f"{label} ({count})" for label, count in counts.items() if label not in shown]
    return [f"Too few objects for any figure: {', '.join(scarce)}."] if scarce else []


def activity_grid(evaluation: Evaluation) -> Grid:
    """What needs no truth."""
    columns = [dict(_facts(assessment.activity)) for assessment in evaluation.assessments]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [(name, [Cell(column.get(name, "")) for column in columns]) for name in names]
    return Grid(
        "Activity", [assessment.results.name for assessment in evaluation.assessments], rows
    )


def _layouts(label: str) -> Iterator[tuple[str, bool, _Layout]]:
    def by_group(metrics: Mapping[str, str], groups: Sequence[str]) -> _Layout:
        return {
            group: {title: (metric, group) for title, metric in metrics.items()} for group in groups
        }

    def by_cue(columns: Mapping[str, tuple[str, str]]) -> _Layout:
        return {
            row: {title: (f"{cue}_auc_{c}", group) for title, (c, group) in columns.items()}
            for cue, row in _CUES.items()
        }

    strict, loose = iou_limits(label)
    spaces = {"3D": "3d", "bird's-eye": "bev", "2D": "2d"}
    aps = {
        f"AP {name} at {limit}": f"ap_{space}_{limit}"
        for limit in (strict, loose)
        for name, space in spaces.items()
    }
    finding = {"coverage at 2 m": "coverage", "precision at 2 m": "precision"}
    finding |= {f"recall at IoU {limit}": f"recall_3d_{limit}" for limit in (strict, loose)}
    whole = finding | _ERRORS | _NUSCENES | _TRACKS
    yield (
        "Boxes and tracks",
        True,
        {title: {"value": (metric, ALL)} for title, metric in whole.items()},
    )
    yield (
        "KITTI AP",
        True,
        {
            title: {d.partition(" ")[2]: (metric, d) for d in DIFFICULTIES}
            for title, metric in aps.items()
        },
    )
    yield (
        "Occlusion: AUC against visible objects",
        True,
        by_cue({title: (c, ALL) for title, c in _CONTRASTS.items()}),
    )
    yield (
        "Errors by occlusion",
        True,
        by_group(_MISSES | _FRACTION, [ALL, *band_names("occlusion")]),
    )
    for title, contrast in _CONTRASTS.items():
        bands = {band.partition(" ")[2]: (contrast, band) for band in band_names("distance")}
        yield f"AUC for {title}, by distance", False, by_cue(bands)
    choice = {"precision": "occlusion_precision", "recall": "occlusion_recall"}
    yield (
        "Calling an object occluded, by threshold",
        label == ALL,
        by_group(choice, list(THRESHOLDS)),
    )
    reliability = {
        "mean occlusion": "mean_occlusion",
        "share occluded": "occluded_share",
        "Brier score": "brier_score",
    }
    yield "Reliability", False, by_group(reliability, [ALL, *RELIABILITY_BINS])
    for title, metrics in (
        ("Objects found", finding | aps),
        ("Box errors", _ERRORS),
        ("nuScenes metrics", _NUSCENES),
    ):
        yield f"{title}, broken down", False, by_group(metrics, _BREAKDOWNS)


def _grid(
    title: str, label: str, layout: _Layout, series: Mapping[str, Figures], headline: bool
) -> Grid:
    """With several results, a grid of one column has a column for each, and any other a row for
    each."""
    cells = {}
    for (row, entries), (name, figures) in product(layout.items(), series.items()):
        for column, entry in entries.items():
            key = Key(label, *entry)
            if key in figures:
                cells[row, name, column] = _cell(figures[key], key.metric)
    filled = {column for _, _, column in cells}
    columns = [column for column in next(iter(layout.values())) if column in filled]
    if len(series) == 1:
        placed = {(row, column): cell for (row, _, column), cell in cells.items()}
    elif columns == ["value"]:
        columns = list(series)
        placed = {(row, name): cell for (row, name, _), cell in cells.items()}
    else:
        placed = {(f"{row}  [{name}]", column): cell for (row, name, column), cell in cells.items()}
    titles = dict.fromkeys(row for row, _ in placed)
    rows = [(title, [placed.get((title, each), Cell()) for each in columns]) for title in titles]
    if cells and all(cell.missing for cell in cells.values()):
        return Grid(title, [""], [("every figure", [next(iter(cells.values()))])], headline)
    return Grid(title, columns, rows, headline)


def _cell(figure: Figure, metric: str) -> Cell:
    if figure.value is None or figure.low is None or figure.high is None:
        text, _, size = (figure.reason or "").partition(": ")
        return Cell(text, size=size, missing=True)
    digits = 0 if metric == "id_switches" else 1 if metric.startswith(("ap_", "orientation")) else 3
    if figure.p_value is None:
        sign, strong = ("", False)
    else:
        sign, strong = ("+", figure.low > 0 or figure.high < 0)
    value, low, high = (
        f"{round(number, digits) + 0.0:{sign}.{digits}f}"
        for number in (figure.value, figure.low, figure.high)
    )
    size = f"n={figure.cases}"
    if figure.objects < figure.cases:
        size += f" of {figure.objects} objects"
    return Cell(value, f"{low} to {high}", size, strong=strong)


def _facts(activity: Activity) -> Iterator[tuple[str, str]]:
    def spread(values: Spread | None) -> str:
        if values is None:
            return "not measured"
        if values.count == 1:
            return f"{values.median:.0f}"
        return f"median {values.median:.0f}, p95 {values.p95:.0f}, most {values.most:.0f}"

    def listed(values: Mapping[str, float], form: str) -> str:
        return ", ".join(f"{name} {value:{form}}" for name, value in values.items()) or "none"

    yield "frames", str(activity.frames)
    yield "objects per frame", listed(activity.objects_per_frame, ".2f")
    yield "range from", listed(activity.range_sources, ".0%")
    for name, value, form in (
        ("rate, Hz", activity.rate_hz, ".1f"),
        ("longest gap, s", activity.longest_gap_s, ".2f"),
        ("called occluded", activity.occluded_share, ".0%"),
        ("held while undetected", activity.held_share, ".0%"),
        ("tracks of one frame", activity.one_frame_track_share, ".0%"),
    ):
        yield name, "not measured" if value is None else format(value, form)
    tracks = activity.track_frames
    yield "track length, frames", spread(tracks) + (f" ({tracks.count} tracks)" if tracks else "")
    yield from (
        (f"latency, ms: {name}", spread(values))
        for name, values in (activity.latency_ms or {"any": None}).items()
    )
    if activity.depth_correlation is None:
        correlation = ""
    else:
        correlation = f" (correlation {activity.depth_correlation:+.2f})"
    yield "depth health", activity.depth_health + correlation
