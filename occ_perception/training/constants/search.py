"""Improve constants whose effect shows only when the whole pipeline runs.

Many trials each change all the constants a little, at random. A regression of the trials' gains on
those changes gives the gradient, as in an evolution strategy. Gains are kept by drive, so the same
trials give a step for each fold, which is then tried on the drives that the fold left out.
"""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from occ_perception.fitted import trying
from occ_perception.support.arrays import Array
from occ_perception.training.constants.trials import folds_of

Sections = dict[str, Any]
Trial = Callable[[int], Counter[str]]
"""Runs the pipeline with a seed, and gives each drive's gain."""

_SPREAD, _SHAPE_SPREAD = 0.15, 0.03
"""Of a trial's changes, as a share of each constant."""
_SIGNIFICANT = 2.0
"""A constant moves only if its slope is so many standard errors from zero."""
_LONGEST_STEP = 2.0
_CHECK_SEEDS = range(1000, 1006)
_DIGITS = 3


class Outcome(NamedTuple):
    """New constants, and what they gained on drives that had no say in them."""

    sections: Sections
    held_out_gain: float
    standard_error: float

    @property
    def is_better(self) -> bool:
        """Whether the gain is more than its own error."""
        return self.held_out_gain > self.standard_error


def search(sections: Sections, names: Sequence[str], trial: Trial, trials: int) -> Outcome:
    """One step for all the constants in the named sections, such as `range_sources.lidar`."""
    paths = [path for path in _paths(sections) if any(_is_under(path, name) for name in names)]
    changes = np.random.default_rng(0).standard_normal((trials, len(paths)))
    drives = sorted(trial(0))
    folds = folds_of(drives)

    def gains(change: Array, seed: int) -> Array:
        with trying(_changed(sections, paths, change)):
            by_drive = trial(seed)
        return np.array([by_drive[drive] for drive in drives])

    def mean_gains(change: Array) -> Array:
        return np.mean([gains(change, seed) for seed in _CHECK_SEEDS], axis=0)

    table = np.array([gains(row, seed) for seed, row in enumerate(tqdm(changes, disable=None))])
    before = mean_gains(np.zeros(len(paths)))
    held_out = np.zeros(len(drives))
    for fold in np.unique(folds):
        step = _step(changes, table[:, folds != fold].sum(axis=1))
        held_out[folds == fold] = (mean_gains(step) - before)[folds == fold]
    best = _changed(sections, paths, _step(changes, table.sum(axis=1)))
    return Outcome(best, float(held_out.sum()), float(held_out.std(ddof=1) * len(drives) ** 0.5))


def _step(changes: Array, gains: Array) -> Array:
    """Along the slopes that stand out of the noise, in units of the trials' spread."""
    design = np.column_stack([changes, np.ones(len(changes))])
    solution = np.linalg.lstsq(design, gains, rcond=None)[0]
    noise = np.sum((gains - design @ solution) ** 2) / max(len(design) - len(solution), 1)
    errors = np.sqrt(noise * np.diag(np.linalg.pinv(design.T @ design)))
    significance = (solution / np.maximum(errors, 1e-9))[:-1]
    step = np.clip(significance / (2 * _SIGNIFICANT), -_LONGEST_STEP, _LONGEST_STEP)
    return np.where(abs(significance) > _SIGNIFICANT, step, 0.0)


def _paths(tree: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from ((name, *rest) for rest in _paths(value))
        elif value != 0:  # a term that is switched off stays so
            yield (name,)


def _is_under(path: tuple[str, ...], name: str) -> bool:
    return f"{'.'.join(path)}.".startswith(f"{name}.")


def _changed(sections: Sections, paths: Sequence[tuple[str, ...]], change: Array) -> Sections:
    changed = copy.deepcopy(sections)
    for (*parents, name), amount in zip(paths, change.tolist(), strict=True):
        section = changed
        for parent in parents:
            section = section[parent]
        spread = _SHAPE_SPREAD if parents[0] == "shapes" else _SPREAD
        section[name] = float(f"{section[name] * np.exp(spread * amount):.{_DIGITS}g}")
    return changed
