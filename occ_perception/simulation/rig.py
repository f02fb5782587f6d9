"""The vehicle that carries the sensors."""

import math
import re
from dataclasses import dataclass

import numpy as np

from occ_perception.geometry.camera import BODY_FROM_OPTICAL, Camera
from occ_perception.geometry.transforms import from_euler
from occ_perception.simulation.checks import check_number, check_numbers
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_WHOLE_LIMITS = {"width": (16, 8192), "height": (16, 8192), "beams": (0, 256), "columns": (1, 8192)}
_LIMITS = {
    "fov_deg": (10, 150),
    "camera_height": (0.15, 10),
    "camera_pitch": (-1.5, 1.5),
    "lidar_height": (0.15, 10),
    "lidar_x": (-2, 2),
    "range_noise": (0, 1),
    "sweep_time": (0, 0.5),
    "speed": (0, 40),
    "yaw_rate": (-3.2, 3.2),
    "rate": (0.1, 100),
}


@dataclass(frozen=True)
class Rig:
    """Sensors and motion, in metres, seconds and radians unless a name says degrees.

    `base_link` is on the ground.
    """

    width: int = 1242
    height: int = 375
    fov_deg: float = 80.0
    """The horizontal field of view."""
    camera_height: float = 1.65
    camera_pitch: float = 0.0
    """Positive looks down."""
    cameras: tuple[tuple[str, float], ...] = (("camera", 0.0),)
    """A name and a yaw for each camera.

    All have the same lens and stand above the origin of `base_link`.
    """
    beams: int = 64
    """0 for a rig with no LiDAR."""
    columns: int = 2000
    """The rays of one beam in a full turn."""
    elevations_deg: tuple[float, float] = (-25.0, 3.0)
    """The lowest and the highest beam."""
    lidar_height: float = 1.73
    lidar_x: float = -0.3
    """How far the LiDAR is ahead of the cameras."""
    range_noise: float = 0.02
    """One standard deviation."""
    sweep_time: float = 0.0
    """How long the LiDAR takes to turn, starting at the stamp.

    Above 0, clouds are skewed and hold each point's time.
    """
    speed: float = 6.0
    yaw_rate: float = 0.0
    rate: float = 10.0
    """Frames a second."""

    def __post_init__(self) -> None:
        for name, (low, high) in (_WHOLE_LIMITS | _LIMITS).items():
            check_number(name, getattr(self, name), low, high, whole=name in _WHOLE_LIMITS)
        check_numbers("elevations_deg", self.elevations_deg, 2, -89, 89)
        if not self.cameras or any(
            isinstance(camera, str) or len(camera) != 2 for camera in self.cameras
        ):
            raise InputError(f"cameras is {self.cameras!r}; give one or more (name, yaw) pairs")
        for name, yaw in self.cameras:
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise InputError(
                    f"the camera name {name!r} cannot be in a topic; "
                    "use a letter, then letters, digits or _"
                )
            check_number(f"the yaw of camera '{name}'", yaw)
        if len(dict(self.cameras)) < len(self.cameras):
            raise InputError("two cameras have the same name; give each its own")

    @property
    def lens(self) -> Camera:
        """The intrinsics of every camera."""
        focal = self.width / 2 / math.tan(math.radians(self.fov_deg) / 2)
        return Camera(
            self.width, self.height, focal, focal, (self.width - 1) / 2, (self.height - 1) / 2
        )

    def base_from_camera(self, yaw: float) -> Array:
        """The mounting of the optical frame of the camera with this yaw."""
        return from_euler(0, self.camera_pitch, yaw, (0, 0, self.camera_height)) @ BODY_FROM_OPTICAL

    @property
    def base_from_lidar(self) -> Array:
        """The mounting of the LiDAR."""
        return from_euler(0, 0, 0, (self.lidar_x, 0, self.lidar_height))

    def odom_from_base(self, time: float) -> Array:
        """The pose on a line or a circle that starts at the origin, facing +x."""
        yaw = self.yaw_rate * time
        chord = self.speed * time * np.sinc(yaw / (2 * np.pi))
        return from_euler(0, 0, yaw, (chord * math.cos(yaw / 2), chord * math.sin(yaw / 2), 0))
