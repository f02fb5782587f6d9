"""What can be said of results with no truth at all."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from occ_perception.datasets.table import Table, known
from occ_perception.evaluation.alignment import identities
from occ_perception.occlusion.health import DepthHealth
from occ_perception.results.reading import Results
from occ_perception.support.arrays import Array

_HEALTH_ROWS = 5000
"""The check keeps only its latest few hundred samples."""


@dataclass(frozen=True)
class Spread:
    """A summary of some values."""

    count: int
    median: float
    p95: float
    most: float

    @classmethod
    def of(cls, values: Array) -> "Spread | None":
        """None if there are none."""
        if not len(values):
            return None
        return cls(len(values), *np.quantile(values, (0.5, 0.95, 1)).tolist())


@dataclass(frozen=True)
class Activity:
    """None means that the results cannot tell."""

    frames: int
    rate_hz: float | None
    longest_gap_s: float | None
    objects_per_frame: dict[str, float]
    occluded_share: float | None
    held_share: float | None
    """Of objects that no camera detected in their frame."""
    range_sources: dict[str, float]
    latency_ms: dict[str, Spread | None]
    track_frames: Spread | None
    one_frame_track_share: float | None
    depth_correlation: float | None
    depth_health: str


def activity_of(results: Results) -> Activity:
    """Rates, latency, track lengths and the depth health check."""
    table, keys = results.objects, results.frames
    timed = [key for key in keys if key.stamp_ns is not None and (key.sequence or key.name is None)]
    steps = [
        (b.stamp_ns or 0) - (a.stamp_ns or 0)
        for a, b in pairwise(timed)
        if a.sequence == b.sequence
    ]
    seconds = np.array([step / 1e9 for step in steps if step > 0])
    lengths = track_lengths(results)
    return Activity(
        len(keys),
        float(1 / seconds.mean()) if len(seconds) else None,
        float(seconds.max()) if len(seconds) else None,
        _shares(table.label, len(keys)),
        _mean(table.occlusion[known(table.occlusion)] >= 0.5),
        _mean(table.time_since_seen[known(table.time_since_seen)] > 0),
        _shares(table.range_source[known(table.range_source)], len(table)),
        {name: Spread.of(values) for name, values in results.milliseconds.items()},
        Spread.of(lengths),
        _mean(lengths == 1),
        *_depth_health(table),
    )


def track_lengths(results: Results) -> Array:
    """In frames; nothing if no object was followed into a second one."""
    lengths = np.bincount(identities(results.objects, [key.sequence for key in results.frames]))
    return lengths if lengths.max(initial=0) > 1 else lengths[:0]


def _depth_health(table: Table) -> tuple[float | None, str]:
    rows = np.flatnonzero(known(table.two_cue) & (table.range_source != "lidar"))
    if not (table.range_source[rows] == "depth").any():
        return None, "does not apply: no range came from a depth image"
    health = DepthHealth()
    table = table[rows[-_HEALTH_ROWS:]]
    objects = table.objects()
    for members in (members for members in table.by_frame(0) if len(members)):
        health.add(objects[row] for row in members)
    return (
        health.correlation,
        "too few visible objects" if health.correlation is None else health.fault or "sound",
    )


def _shares(names: Array, total: int) -> dict[str, float]:
    return {name: count / total for name, count in Counter(names.tolist()).most_common()}


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
