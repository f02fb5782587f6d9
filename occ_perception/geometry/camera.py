"""A pinhole camera."""

from dataclasses import dataclass

import numpy as np

from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.limits import check_pixels

BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""From x right, y down, z forward to x forward, y left, z up (REP 103)."""


@dataclass(frozen=True)
class Camera:
    """The intrinsics of an image with no distortion. Whole pixel coordinates are pixel centres."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @property
    def matrix(self) -> Array:
        """The 3x3 intrinsic matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def project(self, optical_points: Array) -> Array:
        """The pixels of points that lie in front of the camera."""
        normalised = optical_points[..., :2] / optical_points[..., 2:]
        return normalised * (self.fx, self.fy) + (self.cx, self.cy)

    def rays(self, pixels: Array) -> Array:
        """The points at depth 1 that these pixels see, in the optical frame."""
        plane = (pixels - np.array([self.cx, self.cy])) / (self.fx, self.fy)
        return np.concatenate([plane, np.ones_like(plane[..., :1])], axis=-1)

    def check_size(self, image: Array) -> None:
        """Refuse an image that these intrinsics do not describe."""
        check_pixels(image.shape[1], image.shape[0])
        if image.shape[:2] != (self.height, self.width):
            raise InputError(
                f"the image is {image.shape[1]}x{image.shape[0]} but its calibration is for "
                f"{self.width}x{self.height}; "
                "give the calibration of this size"
            )

    def clip(self, boxes: Array) -> Array:
        """Image boxes cut to the image."""
        return np.clip(boxes, 0, (self.width - 1, self.height - 1) * 2)
