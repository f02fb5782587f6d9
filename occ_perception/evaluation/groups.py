"""The ways in which figures are broken down."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from occ_perception.datasets.table import Table, known
from occ_perception.evaluation.cases import Cases
from occ_perception.evaluation.figures import ALL
from occ_perception.evaluation.matching import of_partner
from occ_perception.support.arrays import Array

LEVELS = ("visible", "partial", "heavy")
_FRACTIONS = (0.95, 0.5)
"""Visible fractions under which an object is partly and heavily occluded."""
_BANDS = {
    "occlusion": dict(zip(LEVELS, range(3), strict=True)),
    "visibility": {"0-40%": 1, "40-60%": 2, "60-80%": 3, "80-100%": 4},
    "distance": {"0-10 m": 0, "10-20 m": 10, "20-30 m": 20, "30-40 m": 30, "over 40 m": 40},
    "points": {"0": 0, "1-5": 1, "6-15": 6, "16-40": 16, "41-160": 41, "over 160": 161},
}
"""Each band's name and lowest value."""


class Group(NamedTuple):
    """Some labels, and the weight with which each result belongs among them."""

    name: str
    labels: Array
    results: Array


def levels_of(labels: Table) -> Array:
    """The place in `LEVELS`, from whichever measure the truth has.

    KITTI's unknown level counts as heavy.
    """
    from_fraction = np.where(
        known(labels.visible_fraction), np.digitize(labels.visible_fraction, _FRACTIONS), np.nan
    )
    from_visibility = np.where(
        known(labels.visibility), np.digitize(labels.visibility, (4, 2)), np.nan
    )
    finer = np.where(known(from_fraction), from_fraction, from_visibility)
    return np.where(known(labels.occlusion_level), np.minimum(labels.occlusion_level, 2), finer)


def band_names(kind: str) -> Sequence[str]:
    """The groups of one breakdown."""
    return [f"{kind}: {name}" for name in _BANDS[kind]]


def bands(kind: str, values: Array) -> Iterator[tuple[str, Array]]:
    """Each band's name and members."""
    starts = list(_BANDS[kind].values())
    for name, start, stop in zip(band_names(kind), starts, [*starts[1:], np.inf], strict=True):
        yield name, (start <= values) & (values < stop)


def groups_of(cases: Cases) -> list[Group]:
    """All labels, and each band that has one that counts.

    A result goes with its label. One with no label goes by its own distance; having no occlusion
    and no true points, it is shared among those bands in proportion to their labels.
    """
    labels = cases.truth.table
    owned = cases.owner >= 0
    fractions = np.where(
        known(labels.visible_fraction),
        np.digitize(labels.visible_fraction, (0, 0.4, 0.6, 0.8)),
        np.nan,
    )
    measures = {
        "occlusion": levels_of(labels),
        "visibility": np.where(known(labels.visibility), labels.visibility, fractions),
        "distance": cases.truth.distance,
        "points": labels.lidar_points,
    }
    by_distance = dict(bands("distance", cases.found.distance))
    groups = [Group(ALL, np.ones(len(labels), bool), np.ones(len(cases.found)))]
    for name, members in (
        band for kind, values in measures.items() for band in bands(kind, values)
    ):
        if (members & cases.scored).any():
            own = by_distance.get(name, members[cases.scored].mean())
            groups.append(
                Group(
                    name,
                    members,
                    np.where(owned, of_partner(members, cases.owner, False), own).astype(float),
                )
            )
    return groups
