"""Figures with intervals, from a bootstrap that draws whole objects."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix

from occ_perception.support.arrays import Array

ALL = "all"
LEAST_OBJECTS = 5
_MOST_DRAWS, _FEWEST_DRAWS, _BUDGET = 1000, 200, 4_000_000
"""Large samples get fewer draws, which keeps draws x cases near the budget."""
_STEPS = 128
"""The draws of a curve or a ranking are made at about so many points of it."""


class Key(NamedTuple):
    """What a figure measures, and over which labels."""

    label: str
    metric: str
    group: str = ALL


@dataclass(frozen=True)
class Figure:
    """A value with its 95% interval, or None and the reason."""

    value: float | None
    low: float | None = None
    high: float | None = None
    cases: int = 0
    objects: int = 0
    """The distinct objects among the cases."""
    reason: str | None = None
    p_value: float | None = None
    """Of a difference: two-sided, against none at all."""
    draws: Array = field(default_factory=lambda: np.zeros(0), repr=False, compare=False)
    """The value, and then its value in each draw."""

    @classmethod
    def of(cls, draws: Array, cases: int, objects: int, p_value: float | None = None) -> "Figure":
        """Draws in which the figure has no value are left out."""
        if not np.isfinite(draws[0]):
            return cls(None, cases=cases, objects=objects, reason="not measured")
        ranked = np.sort(draws[np.isfinite(draws)])
        tail = int(0.025 * len(ranked))
        return cls(
            float(draws[0]),
            float(ranked[tail]),
            float(ranked[-1 - tail]),
            cases,
            objects,
            None,
            p_value,
            draws,
        )

    def minus(self, other: "Figure") -> "Figure":
        """The paired difference from a figure of the same bootstrap."""
        if self.value is None or other.value is None:
            return self if self.value is None else other
        draws = self.draws - other.draws
        finite = draws[1:][np.isfinite(draws[1:])]
        rarer_side = min(int((finite <= 0).sum()), int((finite >= 0).sum()))
        p_value = min(1.0, 2 * (rarer_side + 1) / (len(finite) + 1))
        return Figure.of(
            draws, min(self.cases, other.cases), min(self.objects, other.objects), p_value
        )


Figures = dict[Key, Figure]


class Bootstrap:
    """Draws units with replacement: objects, and apart from them the frames in which false tracks
    begin.

    Each case belongs to a unit, and counts as often as that was drawn. Results come as an array
    whose first entry counts every unit once, and whose others are the draws. Figures that share a
    bootstrap are paired.
    """

    def __init__(
        self,
        objects: int,
        frames: int = 0,
        cases: int = 0,
        seed: int = 0,
        least: int = LEAST_OBJECTS,
    ) -> None:
        self.objects = objects
        self.least = least
        self.draws = int(np.clip(_BUDGET // max(cases, 1), _FEWEST_DRAWS, _MOST_DRAWS))
        rng = np.random.default_rng(seed)
        weights = np.ones((self.draws, objects + frames), np.float32)
        for row in weights:
            row[:] = np.concatenate(
                [np.bincount(rng.integers(n or 1, size=n), minlength=n) for n in (objects, frames)]
            )
        self._weights = np.ascontiguousarray(weights.T)

    def totals(self, units: Array, values: Array | float, bins: Array, size: int) -> Array:
        """The sum of the values in each of so many bins."""
        values = np.broadcast_to(np.asarray(values, float), units.shape)
        used = (values != 0) & (bins < size)
        values = values[used]
        bins = bins[used]
        units = units[used]
        drawn = (
            coo_matrix((values.astype(np.float32), (bins, units)), (size, len(self._weights)))
            @ self._weights
        )
        return np.column_stack([np.bincount(bins, values, size), drawn])

    def total(self, units: Array, values: Array | float = 1.0) -> Array:
        """The sum of the values."""
        return self.totals(units, values, np.zeros(len(units), int), 1)[0]

    def reaching(
        self, thresholds: Array, scores: Array, units: Array, values: Array | float = 1.0
    ) -> Array:
        """For each of the falling thresholds, the sum of the values whose score is at least
        that."""
        steps = np.searchsorted(-thresholds, -scores)
        return self.totals(units, values, steps, len(thresholds)).cumsum(axis=0)

    def figure(self, draws: Array, *samples: Array, least_cases: int = 0) -> Figure:
        """Each sample holds the units of its cases, and needs enough objects.

        The figure gets the size of the first.
        """
        sizes = [(len(units), int(np.count_nonzero(np.bincount(units)))) for units in samples]
        for cases, objects in sizes:
            if objects < self.least or cases < least_cases:
                if cases < least_cases:
                    lack = f"{cases} of {least_cases} cases"
                else:
                    lack = f"{objects} of {self.least} objects"
                return Figure(None, cases=cases, objects=objects, reason=f"too few: {lack}")
        return Figure.of(draws, *sizes[0])

    def share(self, draws: Array, *samples: Array) -> Figure:
        """The same for a share.

        Where all draws are 0 or all 1, the interval is the exact binomial one over the objects.
        """
        figure = self.figure(draws, *samples)
        if figure.low != figure.high or figure.value not in (0, 1):
            return figure
        bound = 0.025 ** (1 / figure.objects)
        return replace(figure, low=bound) if figure.value else replace(figure, high=1 - bound)

    def mean(self, values: Array, units: Array) -> Figure:
        """Of those values that are known."""
        finish = self.share if values.dtype == bool else self.figure
        values, units = _known(values, units)
        return finish(ratio(self.total(units, values), self.total(units)), units)

    def quantile(self, values: Array, units: Array, share: float, least_cases: int = 0) -> Figure:
        """Of those values that are known."""
        values, units = _known(values, units)
        if not len(values):
            return self.figure(np.full(1, np.nan), units)
        shares = np.linspace(max(2 * share - 1.1, 0), 1, _STEPS)
        edges = np.quantile(values, shares, method="inverted_cdf")
        below = self.reaching(-edges, -values, units)
        draws = np.where(below[-1] > 0, edges[(below >= share * below[-1]).argmax(axis=0)], np.nan)
        return self.figure(
            anchored(draws, float(np.quantile(values, share))), units, least_cases=least_cases
        )


def steps_of(scores: Array) -> Array:
    """Falling thresholds that split the scores evenly; all of them, if they are few."""
    distinct = np.unique(scores)
    if len(distinct) > _STEPS:
        distinct = np.unique(np.sort(scores)[np.linspace(0, len(scores) - 1, _STEPS).astype(int)])
    return distinct[::-1]


def anchored(draws: Array, exact: float) -> Array:
    """Draws that were made on a coarse curve, shifted to the figure's exact value."""
    shifted = draws - draws[0] + exact
    shifted[0] = exact
    return shifted


def ratio(part: Array, whole: Array) -> Array:
    """NaN where the whole is nothing."""
    return part / np.where(whole > 1e-6, whole, np.nan)


def _known(values: Array, units: Array) -> tuple[Array, Array]:
    values = np.asarray(values, float)
    return values[~np.isnan(values)], units[~np.isnan(values)]
