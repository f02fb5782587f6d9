"""nuScenes' detection metrics: AP by centre distance, the errors of true positives, and NDS."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from occ_perception.datasets.nuscenes.labels import BICYCLE_RACK
from occ_perception.datasets.table import Table, known
from occ_perception.evaluation.cases import CENTRE_LIMIT, Cases, Side
from occ_perception.evaluation.figures import (
    ALL,
    Bootstrap,
    Figures,
    Key,
    anchored,
    ratio,
    steps_of,
)
from occ_perception.evaluation.groups import Group
from occ_perception.evaluation.matching import of_partner, same_frame
from occ_perception.geometry.boxes import contains
from occ_perception.geometry.columns import SIZE, YAW
from occ_perception.support.arrays import Array

_VEHICLES = ("car", "truck", "bus", "trailer", "construction_vehicle")
_CYCLES = ("bicycle", "motorcycle")
RANGES = (
    dict.fromkeys(_VEHICLES, 50)
    | dict.fromkeys(("pedestrian", *_CYCLES), 40)
    | {"traffic_cone": 30, "barrier": 30}
)
"""The benchmark's classes, and the metres within which each is judged."""
ERRORS = ("ate", "ase", "aoe", "ave", "aae")
_UNDEFINED = {"traffic_cone": ("aoe", "ave", "aae"), "barrier": ("ave", "aae")}
_IN_NO_BENCHMARK = ("tram", "misc")
"""KITTI labels these, but judges no detector by them."""
_LIMITS = (0.5, 1.0, CENTRE_LIMIT, 4.0)
_FLOOR = 0.1
"""Recall and precision under this earn nothing."""
_RECALLS = np.linspace(0, 1, 101)[11:]


def is_nuscenes(labels: Table) -> bool:
    """Whether these are nuScenes' labels, in its tables or in a converted bag: no others count
    radar points."""
    return bool(known(labels.radar_points).any())


def in_nuscenes_terms(results: Table) -> Table:
    """A cyclist is a bicycle with a rider, and attributes follow from `moving`."""
    label = results.label
    moving = results.moving == 1
    guesses = {
        "cycle.with_rider": (label == "cyclist") | (np.isin(label, _CYCLES) & moving),
        "cycle.without_rider": np.isin(label, _CYCLES),
        "pedestrian.moving": (label == "pedestrian") & moving,
        "pedestrian.standing": label == "pedestrian",
        "vehicle.moving": np.isin(label, _VEHICLES) & moving,
        "vehicle.parked": np.isin(label, _VEHICLES),
    }
    guessed = np.select(list(guesses.values()), list(guesses), "")
    attribute = np.where(known(results.attribute).any(), results.attribute, guessed)
    return replace(
        results, label=np.where(label == "cyclist", "bicycle", label), attribute=attribute
    )


def nuscenes_figures(
    classes: Mapping[Cases, Sequence[Group]], labels: Table, bootstrap: Bootstrap
) -> Figures:
    """For each class and group, and their means. nuScenes' own labels get the benchmark's filters
    and its ten classes."""
    official = is_nuscenes(labels)
    racks = labels[labels.label == BICYCLE_RACK]
    figures = Figures()
    members: dict[str, list[tuple[dict[str, Array], Array]]] = defaultdict(list)
    for cases, groups in classes.items():
        judge = _Judge(cases, racks if official and cases.name in RANGES else None)
        for group in groups:
            draws, units, hits = judge.measure(group, bootstrap)
            part = {
                name: bootstrap.figure(values, hits if name in ERRORS else units)
                for name, values in draws.items()
            }
            figures |= {
                Key(cases.name, metric, group.name): figure for metric, figure in part.items()
            }
            enough = part["nuscenes_ap"].value is not None and cases.name not in _IN_NO_BENCHMARK
            if (cases.name in RANGES) if official and group.name == ALL else enough:
                members[group.name].append((draws, units))
    for name, parts in members.items():
        means = {
            metric: _mean([draws[metric] for draws, _ in parts if metric in draws])
            for metric in ERRORS
        }
        means["nuscenes_map"] = _mean([draws["nuscenes_ap"] for draws, _ in parts])
        quality = sum(np.fmax(1 - means[metric], 0) for metric in ERRORS)
        means["nds"] = (5 * means["nuscenes_map"] + quality) / 10
        units = np.concatenate([units for _, units in parts])
        figures |= {
            Key(ALL, metric, name): bootstrap.figure(values, units)
            for metric, values in means.items()
        }
    # The benchmark scores an error that cannot be measured as 1. That stays in NDS, but is no
    # figure of its own.
    lacking = {"ave": not known(labels.velocity).any(), "aae": not known(labels.attribute).any()}
    return {key: figure for key, figure in figures.items() if not lacking.get(key.metric)}


class _Judge:
    def __init__(self, cases: Cases, racks: Table | None) -> None:
        self._cases = cases
        pairs = cases.pairs
        labels = cases.truth.table
        self._counted = cases.scored
        self._judged = ~cases.excused
        present = np.ones(len(pairs.gap), bool)
        if racks is not None:
            has_points = labels.lidar_points + labels.radar_points != 0
            self._counted = _in_benchmark(cases.name, cases.truth, racks) & has_points
            self._judged = _in_benchmark(cases.name, cases.found, racks)
            present = self._counted[pairs.label] & self._judged[pairs.result]
        near = {limit: np.flatnonzero(present & (pairs.gap < limit)) for limit in _LIMITS}
        self._order = np.argsort(cases.found.table.score, kind="stable")[::-1]
        self._owners = {
            limit: cases.partners(rows[cases.by_score(rows)])[1] for limit, rows in near.items()
        }

    def measure(self, group: Group, bootstrap: Bootstrap) -> tuple[dict[str, Array], Array, Array]:
        """Each metric's draws, and the units of the labels and of those found within 2 m."""
        cases = self._cases
        counted = self._counted & group.labels
        aps = []
        errors = {}
        units = cases.truth.ids[counted]
        total = bootstrap.total(units)
        for limit, owner in self._owners.items():
            right = of_partner(counted, owner, False)
            weights = np.where(owner >= 0, right, group.results * self._judged)
            rows = self._order[weights[self._order] > 0]
            curve = _Curve(
                cases.found.table.score[rows],
                right[rows],
                weights[rows],
                cases.result_units[rows],
                total,
                bootstrap,
            )
            aps.append(curve.ap())
            if limit == CENTRE_LIMIT:
                hits = rows[right[rows]]
                each = _errors(cases.name, cases.truth.table, owner[hits], cases.found.table, hits)
                errors = {
                    name: curve.error(each[name])
                    for name in ERRORS
                    if name not in _UNDEFINED.get(cases.name, ())
                }
        return (
            {"nuscenes_ap": _mean(aps), **errors},
            units,
            cases.truth.ids[self._owners[CENTRE_LIMIT][hits]],
        )


class _Curve:
    """Results in the order of falling scores.

    Values are the devkit's; their draws come from a coarser curve.
    """

    def __init__(
        self,
        scores: Array,
        right: Array,
        weights: Array,
        units: Array,
        labels: Array,
        bootstrap: Bootstrap,
    ) -> None:
        self._scores = scores
        self._right = right
        self._weights = weights
        self._units = units
        self._bootstrap = bootstrap
        self._steps = steps_of(scores[right])
        self._ones = np.ones(len(labels))
        self._recall = right.cumsum() / max(labels[0], 1)
        self._true = bootstrap.reaching(self._steps, scores[right], units[right])
        self._gained = np.diff(np.fmax(ratio(self._true, labels), _FLOOR), axis=0, prepend=_FLOOR)

    def ap(self) -> Array:
        if not self._right.any():
            return 0 * self._ones
        precision = np.interp(
            _RECALLS, self._recall, self._right.cumsum() / self._weights.cumsum(), right=0
        )
        false = self._bootstrap.reaching(
            self._steps, self._scores, self._units, self._weights * ~self._right
        )
        above_floor = np.fmax(ratio(self._true, self._true + false) - _FLOOR, 0)
        coarse = (above_floor * self._gained).sum(axis=0) / (1 - _FLOOR)
        exact = np.maximum(precision - _FLOOR, 0).mean()
        return (anchored(coarse, exact) / (1 - _FLOOR)).clip(0, 1)

    def error(self, values: Array) -> Array:
        """The running mean of the true positives' errors, averaged over the recalls that are
        reached."""
        measured = known(values)
        scores = self._scores[self._right]
        units = self._units[self._right]
        if not measured.any():
            return self._ones
        reached = np.trim_zeros(np.interp(_RECALLS, self._recall, self._scores, right=0), "b")
        if not len(reached):
            return self._ones
        running = np.nancumsum(values) / np.maximum(measured.cumsum(), 1)
        sums, counts = (
            self._bootstrap.reaching(self._steps, scores, units, v)
            for v in (np.nan_to_num(values), measured)
        )
        coarse = ratio(
            (np.nan_to_num(ratio(sums, counts)) * self._gained).sum(axis=0),
            self._gained.sum(axis=0),
        )
        return anchored(coarse, np.interp(reached, scores[::-1], running[::-1]).mean()).clip(0)


def _errors(
    name: str, labels: Table, label: Array, results: Table, result: Array
) -> dict[str, Array]:
    a = labels.box[label]
    b = results.box[result]
    period = np.pi if name == "barrier" else 2 * np.pi
    shared = np.minimum(a, b)[:, 3:6].prod(axis=1)
    attribute = labels.attribute[label]
    return {
        "ate": np.hypot(*(a - b)[:, :2].T),
        "ase": 1 - ratio(shared, a[:, SIZE].prod(axis=1) + b[:, SIZE].prod(axis=1) - shared),
        "aoe": abs((a[:, YAW] - b[:, YAW] + period / 2) % period - period / 2),
        "ave": np.hypot(*(labels.velocity[label] - results.velocity[result])[:, :2].T),
        "aae": np.where(known(attribute), attribute != results.attribute[result], np.nan),
    }


def _in_benchmark(name: str, side: Side, racks: Table) -> Array:
    kept = side.distance < RANGES[name]
    if name in _CYCLES:
        for row, rack in same_frame(side.table.frame, racks.frame):
            kept[row[contains(racks.box[rack], side.table.box[row])]] = False
    return kept


def _mean(draws: Sequence[Array]) -> Array:
    return np.mean(draws, axis=0) if draws else np.full(1, np.nan)
