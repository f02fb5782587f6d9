"""A check on depth that needs no labels: over visible objects, a sound two-cue score does not
depend on distance."""

import statistics
from collections import deque
from collections.abc import Iterable

import numpy as np

from occ_perception.data.objects import Object
from occ_perception.geometry.columns import X, Y

_LIMIT, _SIGMAS = 0.22, 3.0
"""Depth is taken to be wrong beyond this correlation, if that is also so many standard errors."""
_MAX_RANGE = 25.0
"""Farther off, a detector's boxes are too few pixels tall."""
_SAMPLES = 300
_LEAST_TRACKS = 15
_NEW_RANGE = 1.15
_MOST_TRUNCATED = 0.05
_CLASSES = ("car", "pedestrian", "cyclist")


class DepthHealth:
    """Keeps recent samples.

    A track gives another only once its range has changed, so standing still adds nothing.
    """

    def __init__(self) -> None:
        self._samples: deque[tuple[str, float, float]] = deque(maxlen=_SAMPLES)

    def add(self, objects: Iterable[Object]) -> None:
        """Take in one frame's scored objects."""
        last = {track: metres for track, metres, _ in self._samples}
        for item in objects:
            if (
                item.two_cue is None
                or item.box is None
                or item.box2d is None
                or item.label not in _CLASSES
            ):
                continue
            if item.range_source == "lidar":  # the check is of the depth image
                continue
            metres = float(np.hypot(item.box[X], item.box[Y]))
            visible = (
                item.occlusion is not None
                and item.occlusion < 0.5
                and (item.truncation or 0) < _MOST_TRUNCATED
            )
            if (
                visible
                and metres < _MAX_RANGE
                and not last.get(item.track, 0) / _NEW_RANGE
                < metres
                < last.get(item.track, 0) * _NEW_RANGE
            ):
                self._samples.append((item.track, metres, item.two_cue))

    @property
    def correlation(self) -> float | None:
        """Spearman's, of the score with distance; None until enough objects have been seen."""
        if self._tracks < _LEAST_TRACKS:
            return None
        columns = np.array([sample[1:] for sample in self._samples]).T
        ranks = np.array([np.sort(column).searchsorted(column) for column in columns])
        return statistics.correlation(*ranks.tolist())

    @property
    def fault(self) -> str | None:
        """What is wrong, if anything."""
        if abs(self.correlation or 0) <= max(_LIMIT, _SIGMAS / max(self._tracks, 1) ** 0.5):
            return None
        return (
            "two_cue depends on distance, so depth is shifted or squeezed; "
            "check the calibration, or run 'train depth'"
        )

    @property
    def _tracks(self) -> int:
        """Tracks that come and go at one place count as one."""
        tracks, metres, scores = zip(*self._samples, strict=True) if self._samples else ((), (), ())
        return min(len(set(tracks)), len(set(np.round(metres, 1))), len(set(scores)))
