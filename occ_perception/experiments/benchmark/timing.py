"""Measurements, each made in a process of its own, and the table of them."""

import resource
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from occ_perception.support.children import Worker

_T = TypeVar("_T")
_PERCENTILES = (50, 95, 99)


@dataclass(frozen=True)
class Row:
    """One thing that was timed."""

    name: str
    milliseconds: Sequence[float] = ()
    baseline: str = ""
    """The name of the row that it is compared with."""
    peak_mb: float | None = None
    facts: dict[str, Any] = field(default_factory=dict)


def timed(work: Callable[[_T], object], items: Iterable[_T], warm: int = 1) -> list[float]:
    """The milliseconds of each call but the first few."""
    times = []
    for item in items:
        started = time.perf_counter()
        work(item)
        times.append(1e3 * (time.perf_counter() - started))
    return times[warm:]


def apart(measure: Callable[..., list[Row]], *arguments: Any) -> list[Row]:
    """Measure in a new process, so that no case's threads or memory count against another.

    The first row gets its peak.
    """
    with closing(Worker()) as worker:
        return worker.call(_with_peak, measure, *arguments)


def _with_peak(measure: Callable[..., list[Row]], *arguments: Any) -> list[Row]:
    first, *rest = measure(*arguments)
    return [
        replace(
            first,
            peak_mb=first.peak_mb or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        ),
        *rest,
    ]


def summary(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Each row's figures. A ratio is of medians."""
    medians = {row.name: float(np.median(row.milliseconds)) for row in rows if row.milliseconds}
    entries = []
    for row in rows:
        entry: dict[str, Any] = {"name": row.name, "samples": len(row.milliseconds)}
        for share in _PERCENTILES:
            is_timed = row.name in medians
            if is_timed:
                entry[f"p{share}_ms"] = float(np.percentile(row.milliseconds, share))
            else:
                entry[f"p{share}_ms"] = None
        has_ratio = {row.name, row.baseline} <= medians.keys()
        entry["peak_mb"] = row.peak_mb
        entry["baseline"] = row.baseline or None
        entry["ratio"] = medians[row.baseline] / medians[row.name] if has_ratio else None
        entry["facts"] = row.facts
        entries.append(entry)
    return entries


def table(rows: Sequence[Row]) -> str:
    """For a terminal."""

    def cell(value: float | None, digits: int) -> str:
        return f"{'' if value is None else f'{value:.{digits}f}':>9}"

    width = max(len(row.name) for row in rows)
    lines = [
        " " * width
        + "".join(f"{title:>9}" for title in ("samples", "p50 ms", "p95 ms", "p99 ms", "peak MB"))
    ]
    for row in summary(rows):
        times = "".join(cell(row[f"p{share}_ms"], 1) for share in _PERCENTILES)
        numbers = cell(row["samples"], 0) + times + cell(row["peak_mb"], 0)
        if row["ratio"] is None:
            ratio = ""
        else:
            ratio = f"  {row['ratio']:.1f}x as fast as {row['baseline']}"
        lines.append(f"{row['name']:<{width}}{numbers}{ratio}".rstrip())
        if row["facts"]:
            remarks = (f"{name.replace('_', ' ')}: {value}" for name, value in row["facts"].items())
            lines.append("    " + "; ".join(remarks))
    return "\n".join(lines)
