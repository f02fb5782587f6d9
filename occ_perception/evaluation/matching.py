"""One-to-one matching in all frames at once. A candidate pair is a label's row and a result's."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from occ_perception.support.arrays import Array

_BATCH = 4096


def same_frame(first: Array, second: Array) -> Iterator[tuple[Array, Array]]:
    """Every pair of rows with equal frames, in at least one batch."""
    order = np.argsort(second, kind="stable")
    starts, stops = (np.searchsorted(second[order], first, side) for side in ("left", "right"))  # type: ignore[call-overload]
    for rows in np.array_split(np.arange(len(first)), len(first) // _BATCH + 1):
        counts = stops[rows] - starts[rows]
        offsets = np.repeat(starts[rows] - (counts.cumsum() - counts), counts)
        yield np.repeat(rows, counts), order[offsets + np.arange(counts.sum())]


def greedy(labels: Array, results: Array, *preferences: Array) -> Array:
    """Which pairs are taken, going through them in the rising order of the preferences."""
    taken = _alone(labels, results)
    used_labels = set()
    used_results = set()
    contested = np.flatnonzero(~taken)
    sort_keys = [preference[contested] for preference in reversed(preferences)]
    contested = contested[np.lexsort(sort_keys)]
    for pair, label, result in zip(
        contested.tolist(), labels[contested].tolist(), results[contested].tolist(), strict=True
    ):
        if label not in used_labels and result not in used_results:
            taken[pair] = True
            used_labels.add(label)
            used_results.add(result)
    return taken


def optimal(labels: Array, results: Array, gains: Array) -> Array:
    """Which pairs give the largest sum of their gains, which are positive."""
    taken = _alone(labels, results)
    contested = np.flatnonzero(~taken)
    if not len(contested):
        return taken
    groups = rivalries(labels[contested], results[contested])
    rows, columns = (ranks_within(groups, side[contested]) for side in (labels, results))
    for members in np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1]):
        row = rows[members]
        column = columns[members]
        matrix, chosen = np.zeros((2, row.max() + 1, column.max() + 1))
        matrix[row, column] = gains[contested[members]]
        chosen[linear_sum_assignment(matrix, maximize=True)] = 1
        taken[contested[members]] = chosen[row, column]
    return taken


def rivalries(labels: Array, results: Array) -> Array:
    """A number from 0 for each pair, shared by pairs that compete, even through others."""
    offset = labels.max(initial=0) + 1
    size = offset + results.max(initial=0) + 1
    graph = coo_matrix((np.ones(len(labels)), (labels, offset + results)), (size, size))
    return np.unique(connected_components(graph, directed=False)[1][labels], return_inverse=True)[1]


def ranks_within(groups: Array, values: Array) -> Array:
    """For whole numbers: how many distinct smaller ones each one's group has."""
    span = values.max(initial=0) + 1
    distinct, places = np.unique(groups.astype(np.int64) * span + values, return_inverse=True)
    return places - np.searchsorted(distinct, groups.astype(np.int64) * span)


def lookup(size: int, rows: Array, partners: Array) -> Array:
    """Each of so many rows' partner, or -1."""
    table = np.full(size, -1)
    table[rows] = partners
    return table


def of_partner(values: Array, partners: Array, otherwise: float) -> Array:
    """Each partner's value, with a stand-in where there is no partner."""
    return np.append(values, otherwise)[partners]


def _alone(labels: Array, results: Array) -> Array:
    return (np.bincount(labels)[labels] == 1) & (np.bincount(results)[results] == 1)
