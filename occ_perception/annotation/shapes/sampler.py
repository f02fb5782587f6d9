"""Annealed differential-evolution MCMC, for many small problems at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from occ_perception.support.arrays import Array

_HOT, _COLD = 3.0, 0.4
_SETTLED = 0.65
"""The share of the steps that cool the walkers. The rest are the sample."""
_CULL_EVERY = 6
_MOVED_AT_ONCE = 2.5


class Posterior(NamedTuple):
    """A row for each problem."""

    mean: Array
    covariance: Array
    cost: Array
    """The mean over the sample."""


def sample(
    cost: Callable[[Array], Array], starts: Array, spread: Array, walkers: int, steps: int
) -> Posterior:
    """`cost` takes problems x walkers x values.

    A value with no `spread` stays as it starts. Results repeat exactly.
    """
    random = np.random.default_rng(0)
    problems, size = starts.shape
    scatter = spread * random.normal(size=(walkers, size))
    state = starts[:, None] + scatter * np.linspace(0, 1, walkers)[:, None]
    costs = cost(state)
    cooling = int(steps * _SETTLED)
    rows = np.arange(problems)[:, None]
    pairs = random.integers(walkers, size=(steps, 2, walkers))
    moved = random.random((steps, walkers, size)) < _MOVED_AT_ONCE / np.count_nonzero(spread)
    moved |= random.random((steps, walkers, 1)) < 0.2
    gains = (
        moved
        * random.uniform(0.3, 1.5, (steps, walkers, 1))
        / np.sqrt(np.maximum(moved.sum(-1, keepdims=True), 1))
    )
    jitter = 0.03 * spread * moved * random.normal(size=moved.shape)
    allowances = random.exponential(size=(steps, walkers))
    kept = []
    total = np.zeros(problems)
    for step in range(steps):
        difference = state[:, pairs[step, 0]] - state[:, pairs[step, 1]]
        trial = state + gains[step] * difference + jitter[step]
        new = cost(trial)
        taken = new < costs + allowances[step] * _HOT * (_COLD / _HOT) ** min(step / cooling, 1)
        state = np.where(taken[..., None], trial, state)
        costs = np.where(taken, new, costs)
        if step >= cooling:
            kept.append(state)
            total += costs.mean(axis=1)
        elif step % _CULL_EVERY == _CULL_EVERY - 1:
            order = np.argsort(costs, axis=1, kind="stable")
            best = order[:, : walkers // 4]
            worst = order[:, -(walkers // 4) :]
            state[rows, worst] = state[rows, best]
            costs[rows, worst] = costs[rows, best]
    visited = np.concatenate(kept, axis=1)
    gaps = visited - visited.mean(axis=1, keepdims=True)
    covariances = gaps.transpose(0, 2, 1) @ gaps / gaps.shape[1]
    return Posterior(visited.mean(axis=1), covariances, total / len(kept))
