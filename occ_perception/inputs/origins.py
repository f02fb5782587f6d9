"""Where a cloud's rays start.

A driver publishes its cloud in the LiDAR's own frame. A merged or cropped cloud is often in
`base_link`, and LiDAR odometry's is in `odom`. The fit must know where the sensor stood, since the
space between it and each return is empty.
"""

import re
from typing import NamedTuple

import numpy as np

from occ_perception.checks import timing
from occ_perception.checks.faults import WARN, Report
from occ_perception.config import BASE_LINK, Settings
from occ_perception.geometry.columns import Z
from occ_perception.geometry.transforms import TransformTree, apply
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_LIDAR_NAME = re.compile(
    r"lidar|laser|velo|vlp|ouster|(?<![a-z])os\d?_|hesai|pandar|livox|robosense", re.IGNORECASE
)
_OTHER_SENSOR_NAME = re.compile(r"cam|optical|imu", re.IGNORECASE)
_BODY_OR_WORLD_NAME = re.compile(
    r"(^|/)(base_link|base_footprint|camera_init)$|(^|[/_])(odom|map|world)$"
)
_SAME_SENSOR = 0.3
"""A driver often gives one LiDAR several frames, which are at most so many metres apart."""
_RIG_SIZE = 10.0


class Origin(NamedTuple):
    """A place in a TF frame."""

    frame: str
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)


class LidarOrigins:
    """Finds each LiDAR in TF, unless the `lidar_origins` setting says where it is."""

    def __init__(self, tree: TransformTree, settings: Settings, report: Report) -> None:
        self._tree = tree
        self._report = report
        self._has_several = len(settings.lidars) > 1
        self._stated = {
            name: Origin(place.lstrip("/")) if isinstance(place, str) else Origin(BASE_LINK, place)
            for name, place in settings.stated_origins().items()
        }
        strangers = sorted(self._stated.keys() - set(settings.lidars))
        if strangers and settings.lidars:
            known = ", ".join(settings.lidars)
            raise InputError(
                f"setting 'lidar_origins' names '{strangers[0]}'; the LiDARs are: {known}"
            )
        self._not_sensors = {settings.odom_frame, settings.ground_frame}

    def find(self, lidar: str, cloud_frame: str, camera_frame: str, stamp_ns: int) -> Origin:
        """Where a LiDAR stands whose cloud is in this frame."""
        if lidar in self._stated:
            return self._stated[lidar]
        if self._is_a_sensors(cloud_frame, camera_frame, stamp_ns):
            return Origin(cloud_frame)
        body = BASE_LINK if self._tree.connects(BASE_LINK, cloud_frame) else cloud_frame
        places = self._lidar_frames(body, stamp_ns)
        if self._has_several:
            places = {frame: at for frame, at in places.items() if lidar in frame} or places
        question = f"LiDAR '{lidar}' has its cloud in '{cloud_frame}'"
        fix = f"set 'lidar_origins' to '{lidar}=its frame', or to '{lidar}=x y z' in base_link"
        if not places:
            if self._tree.connects(camera_frame, cloud_frame):
                stand_in = camera_frame
            else:
                stand_in = cloud_frame
            guess = f"so its rays are taken to start at '{stand_in}'"
            self._report(f"{question}, and TF has no frame for the sensor, {guess}; {fix}", WARN)
            return Origin(stand_in)
        highest = max(sorted(places), key=lambda frame: places[frame][Z])
        if any(np.linalg.norm(at - places[highest]) > _SAME_SENSOR for at in places.values()):
            guess = f"so its rays are taken to start at the highest, '{highest}'"
            self._report(f"{question}, and TF has several LiDARs, {guess}; {fix}", WARN)
        return Origin(highest)

    def moved_to(self, origin: Origin, points: Array, cloud_frame: str, stamp_ns: int) -> Array:
        """A cloud's points as seen from the origin. Those that mean 'no return' become NaN."""
        if origin == Origin(cloud_frame):
            return points
        pose = self._tree.lookup(origin.frame, cloud_frame, stamp_ns)
        if pose is None:
            raise InputError(
                timing.missing_transform(self._tree, cloud_frame, origin.frame, stamp_ns)
            )
        with np.errstate(invalid="ignore", over="ignore"):
            moved = (apply(pose, points) - origin.offset).astype(np.float32)
        moved[~points.any(axis=1)] = np.nan
        return moved

    def _is_a_sensors(self, frame: str, camera_frame: str, stamp_ns: int) -> bool:
        tree = self._tree
        if frame in self._not_sensors or _BODY_OR_WORLD_NAME.search(frame):
            return False
        if _is_named_like_lidar(frame) or "optical" in frame:
            return True
        lidars = filter(_is_named_like_lidar, tree.frames())
        carries_lidar = any(frame in tree.ancestors(lidar) for lidar in lidars)
        to_camera = tree.lookup(frame, camera_frame, stamp_ns)
        is_off_the_rig = to_camera is not None and np.linalg.norm(to_camera[:3, 3]) > _RIG_SIZE
        if carries_lidar or is_off_the_rig:
            self._not_sensors.add(frame)
            return False
        return True

    def _lidar_frames(self, body: str, stamp_ns: int) -> dict[str, Array]:
        """Those that are named like a LiDAR's, with their places. A 2D scanner gives no cloud."""
        named = list(filter(_is_named_like_lidar, self._tree.frames() - self._not_sensors))
        named = [frame for frame in named if "laser" not in frame] or named
        poses = {frame: self._tree.lookup(body, frame, stamp_ns) for frame in named}
        return {frame: pose[:3, 3] for frame, pose in poses.items() if pose is not None}


def _is_named_like_lidar(frame: str) -> bool:
    is_something_else = _OTHER_SENSOR_NAME.search(frame) or _BODY_OR_WORLD_NAME.search(frame)
    return bool(_LIDAR_NAME.search(frame)) and not is_something_else
