"""Which way is up: the frame that results are given in, and how far each camera is turned."""

import math
from collections.abc import Mapping

import numpy as np

from occ_perception.checks.faults import WARN, Report
from occ_perception.config import BASE_LINK, Settings
from occ_perception.data.frames import Scan
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.optics import quarter_turns, turned_pose
from occ_perception.geometry.transforms import TransformTree, inverse, tilt
from occ_perception.support.arrays import Array

_Z, _CAMERA_UP = np.array([0.0, 0, 1]), np.array([0.0, -1, 0])
_LEVEL, _SIDEWAYS, _FLIPPED = map(math.radians, (10, 60, 120))
_CLEARLY = 1.5
_SAMPLES = 20_000
_REACH = 40.0
_BAND = 0.3
_DEPTHS = (0.1, 5.0)


def body_frame(optical: str) -> str:
    """The name of the z-up frame that is made up for a camera."""
    return f"{optical}_body"


def turns_in_tf(tree: TransformTree, optical: str, settings: Settings) -> int | None:
    """A camera's quarter turns, for a node that knows only the static transforms.

    None where they do not say.
    """
    for level in (settings.output_frame or BASE_LINK, body_frame(optical)):
        if (pose := tree.lookup(level, optical, 0)) is not None:
            return quarter_turns(pose[2, :3])
    return None


class Upright:
    """Chooses the output frame, and makes up the body frames that this takes."""

    def __init__(self, tree: TransformTree, settings: Settings, report: Report) -> None:
        self._tree = tree
        self._settings = settings
        self._report = report
        self.own_links: list[tuple[str, str, Array]] = []
        """The frames made up, as parent, child and pose."""
        self._lidar_frames: dict[str, str] = {}
        self._level: dict[str, tuple[str, bool]] = {}
        """For a LiDAR's frame, the frame that is z-up, and whether that took a choice between
        opposites."""
        self._made_up = ""

    def output_frame(self, optical: str, scans: Mapping[str, Scan]) -> str:
        """`base_link`, else a LiDAR's frame if it is upright, else the camera's body frame."""
        tree = self._tree
        self._lidar_frames |= {name: scan.frame_id for name, scan in scans.items()}
        if self._settings.output_frame:
            return self._settings.output_frame
        if not optical:
            lidar = next(iter(self._lidar_frames.values()), BASE_LINK)
            level, _ = self._level.get(lidar, (lidar, False))
            return BASE_LINK if tree.connects(BASE_LINK, lidar) else level
        if optical != BASE_LINK and tree.connects(BASE_LINK, optical):
            return BASE_LINK
        for name in self._settings.lidars:
            lidar = self._lidar_frames.get(name, optical)
            if lidar != optical and tree.connects(lidar, optical):
                return self._level_for(lidar, optical, scans.get(name))
        if self._made_up and tree.connects(self._made_up, optical):
            return self._made_up
        parent = tree.parent(optical)
        mount = None if parent is None else tree.lookup(parent, optical, 0)
        if parent is not None and mount is not None and (mount[:3, :3] @ _CAMERA_UP)[2] > 0.9:
            return parent
        self._made_up = self._add_body(optical, 0)
        return self._made_up

    def announce(self, optical: str, turns: int) -> None:
        """Give a turned camera a body frame, if the nodes that run networks could not otherwise
        tell."""
        level = self._settings.output_frame or BASE_LINK
        tree = self._tree
        is_static = tree.connects(level, optical) and tree.known_until(level, optical) == math.inf
        if turns and not is_static:
            self._add_body(optical, turns)

    def _add_body(self, optical: str, turns: int) -> str:
        link = (optical, body_frame(optical), turned_pose(turns) @ inverse(BODY_FROM_OPTICAL))
        if not any(
            child == link[1] and np.array_equal(pose, link[2]) for _, child, pose in self.own_links
        ):
            self.own_links = [*(other for other in self.own_links if other[1] != link[1]), link]
            self._tree.add(*link)
        return link[1]

    def _level_for(self, lidar: str, optical: str, scan: Scan | None) -> str:
        if lidar not in self._level and scan is not None:
            self._choose(lidar, optical, scan.points)
        level, flipped = self._level.get(lidar, (lidar, False))
        if flipped:
            self._report(
                "TF has no base_link, and its frames disagree about which way is up, "
                f"so '{level}' is taken as z-up from "
                "where the LiDAR sees ground; publish base_link, or set 'output_frame'",
                WARN,
            )
        return level

    def _choose(self, lidar: str, optical: str, points: Array) -> None:
        """Where the LiDAR, what it is fixed to and the camera disagree about up, the one with
        ground under it is right."""
        axes = {frame: _Z for frame in self._tree.ancestors(lidar)[1:] if "optical" not in frame}
        axes[optical] = _CAMERA_UP
        poses = {frame: self._tree.lookup(lidar, frame, 0) for frame in axes}
        ups = {
            frame: pose[:3, :3] @ axes[frame] for frame, pose in poses.items() if pose is not None
        }
        # A LiDAR is hardly ever on its side, and a wall would then pass for the ground.
        rivals = {
            frame: up
            for frame, up in ups.items()
            if _LEVEL < tilt(up, _Z) < _SIDEWAYS or tilt(up, _Z) > _FLIPPED
        }
        best = lidar
        if rivals:
            areas = {lidar: _CLEARLY * _ground_area(points, _Z)}
            areas |= {frame: _ground_area(points, up) for frame, up in rivals.items()}
            if not any(areas.values()):
                return
            best = max(areas, key=areas.__getitem__)
        flipped = any(tilt(up, _Z) > _FLIPPED for up in rivals.values())
        self._level[lidar] = self._add_body(optical, 0) if best == optical else best, flipped


def _ground_area(points: Array, up: Array) -> int:
    """The square metres that hold returns, in the fullest level band under the sensor."""
    points = points[:: 1 + len(points) // _SAMPLES]
    points = points[(abs(points) < _REACH).all(axis=1)]
    depths = -points @ up
    below = (_DEPTHS[0] < depths) & (depths < _DEPTHS[1])
    cells = np.column_stack([depths / _BAND, points @ np.linalg.svd(up[None])[2][1:].T])[below]
    return int(np.bincount(np.unique(np.floor(cells).astype(int), axis=0)[:, 0], minlength=1).max())
