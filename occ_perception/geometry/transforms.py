"""Rigid transforms as 4x4 matrices named `target_from_source`, and a tree of them over time."""

from bisect import bisect_left
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from occ_perception.support.arrays import Array

_HISTORY_NS = 10_000_000_000
_EXTRAPOLATION_NS = 200_000_000


def rigid(rotation: Array, translation: Array | Sequence[float] = (0, 0, 0)) -> Array:
    """The transform with this 3x3 rotation and translation."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def from_euler(
    roll: float, pitch: float, yaw: float, translation: Array | Sequence[float] = (0, 0, 0)
) -> Array:
    """The transform that turns about the fixed x, y and z axes in that order."""
    return rigid(Rotation.from_euler("xyz", (roll, pitch, yaw)).as_matrix(), translation)


def inverse(transform: Array) -> Array:
    """The opposite transform."""
    rotation = transform[:3, :3].T
    return rigid(rotation, -rotation @ transform[:3, 3])


def apply(target_from_source: Array, points: Array) -> Array:
    """Points in the target frame."""
    return points @ target_from_source[:3, :3].T + target_from_source[:3, 3]


def tilt(a: Array, b: Array) -> float:
    """The angle between two directions of length 1."""
    return float(np.arccos(np.clip(a @ b, -1, 1)))


def interpolate(start: Array, end: Array, fraction: float) -> Array:
    """The transform that far from `start` to `end`; beyond 1 the motion carries on."""
    turn = cv2.Rodrigues(start[:3, :3].T @ end[:3, :3])[0]
    rotation = start[:3, :3] @ cv2.Rodrigues(turn * fraction)[0]
    translation = start[:3, 3] + fraction * (end - start)[:3, 3]
    return rigid(rotation, translation)


class TransformTree:
    """What /tf and /tf_static have said, for nodes and bags alike."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        self._static: dict[str, Array] = {}
        self._history: dict[str, tuple[list[int], list[Array]]] = {}

    def add(
        self, parent: str, child: str, parent_from_child: Array, stamp_ns: int | None = None
    ) -> None:
        """Record a transform; one with no stamp is static."""
        parent, child = parent.lstrip("/"), child.lstrip("/")
        if self._parents.get(child) != parent:
            if child in self.ancestors(parent):
                return  # a loop has no meaning
            self._history.pop(child, None)
            self._parents[child] = parent
        if stamp_ns is None:
            self._static[child] = parent_from_child
            return
        self._static.pop(child, None)
        stamps, poses = self._history.setdefault(child, ([], []))
        at = bisect_left(stamps, stamp_ns)
        stop = at + (at < len(stamps) and stamps[at] == stamp_ns)
        stamps[at:stop] = [stamp_ns]
        poses[at:stop] = [parent_from_child]
        # Keep what is near this stamp, on both sides: a bag that loops goes back in time.
        keep = slice(
            bisect_left(stamps, stamp_ns - _HISTORY_NS), bisect_left(stamps, stamp_ns + _HISTORY_NS)
        )
        self._history[child] = stamps[keep], poses[keep]

    def parent(self, frame: str) -> str | None:
        """The frame's parent, if it has one."""
        return self._parents.get(frame)

    def frames(self) -> set[str]:
        """Every frame that has been named."""
        return {*self._parents, *self._parents.values()}

    def connects(self, a: str, b: str) -> bool:
        """Whether the two frames are in one tree."""
        return self.ancestors(a)[-1] == self.ancestors(b)[-1]

    def known_until(self, target: str, source: str) -> float:
        """The newest stamp at which a lookup needs no extrapolation."""
        links = set(self.ancestors(target)) ^ set(self.ancestors(source))
        moving = (links & self._history.keys()) - self._static.keys()
        histories = [self._history[child] for child in moving]
        return min((stamps[-1] for stamps, _ in histories), default=np.inf)

    def lookup(self, target: str, source: str, stamp_ns: int) -> Array | None:
        """`target_from_source` at that time, or None where the tree cannot say."""
        if not self.connects(target, source):
            return None
        chains = self.ancestors(target), self.ancestors(source)
        shared = set(chains[0]) & set(chains[1])
        root_from = []
        for chain in chains:
            pose = np.eye(4)
            for child in (frame for frame in chain if frame not in shared):
                link = self._link(child, stamp_ns)
                if link is None:
                    return None
                pose = link @ pose
            root_from.append(pose)
        return inverse(root_from[0]) @ root_from[1]

    def ancestors(self, frame: str) -> list[str]:
        """The frame, its parent, and so on up to the root."""
        chain = [frame]
        while chain[-1] in self._parents:
            chain.append(self._parents[chain[-1]])
        return chain

    def _link(self, child: str, stamp_ns: int) -> Array | None:
        if child in self._static:
            return self._static[child]
        stamps, poses = self._history[child]
        if not stamps[0] - _EXTRAPOLATION_NS <= stamp_ns <= stamps[-1] + _EXTRAPOLATION_NS:
            return None
        at = bisect_left(stamps, stamp_ns)
        if at == 0 or len(stamps) == 1:
            return poses[0]
        at = min(at, len(stamps) - 1)
        if stamps[at] == stamp_ns:
            return poses[at]
        fraction = (stamp_ns - stamps[at - 1]) / (stamps[at] - stamps[at - 1])
        return interpolate(poses[at - 1], poses[at], fraction)
