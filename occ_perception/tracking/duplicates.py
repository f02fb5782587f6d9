"""Two tracks of one object: non-maximum suppression, seen from above."""

from collections.abc import Sequence

import numpy as np

from occ_perception.data.classes import related
from occ_perception.geometry.boxes import footprint_overlap
from occ_perception.geometry.columns import LENGTH, X, Y
from occ_perception.tracking.track import Track

_NEAR = 0.75
"""Only tracks within this share of the longer one's length are compared."""
_SAME_OBJECT = 0.4
"""The share of the smaller footprint at which two tracks are one object."""


def merge_duplicates(tracks: Sequence[Track]) -> list[Track]:
    """The older track keeps its id, and takes the other's detections."""
    if len(tracks) < 2:
        return list(tracks)
    tracks = sorted(tracks, key=lambda track: (-track.frames_seen, -track.score))
    states = np.array([track.filter.state for track in tracks])
    gaps = np.hypot(states[:, None, X] - states[:, X], states[:, None, Y] - states[:, Y])
    are_near = gaps < _NEAR * np.maximum(states[:, None, LENGTH], states[:, LENGTH])
    dropped = set()
    for older, newer in np.argwhere(np.triu(are_near, 1)):
        kept, other = tracks[older], tracks[newer]
        if older not in dropped and newer not in dropped and _are_one(kept, other):
            dropped.add(newer)
            if other.fits:
                kept.fits = other.fits | kept.fits
                kept.unseen_for = 0.0
    return [track for place, track in enumerate(tracks) if place not in dropped]


def _are_one(a: Track, b: Track) -> bool:
    if not related(a.kind, b.kind):
        return False
    if any(
        a.fits[camera].certain and b.fits[camera].certain
        for camera in a.fits.keys() & b.fits.keys()
    ):
        return False  # one camera vouches for both
    if not a.kind.vehicle and not (a.fits and b.fits):
        return False  # two people cannot be told apart by place alone while either is hidden
    return footprint_overlap(a.filter.state, b.filter.state) > _SAME_OBJECT
