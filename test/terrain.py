"""LiDAR returns from uneven ground, which the simulator's flat streets lack."""

import numpy as np

from occ_perception import Camera, Detections, Frame, Scan, View
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.transforms import from_euler

TERRAINS = {
    "flat": lambda x, y: 0 * x,
    "kerbs": lambda x, y: 0.14 * ((y > 1.2) | (y < -2.5)),
    "kerb ahead": lambda x, y: 0.14 * (x > 2),
    "on the pavement": lambda x, y: -0.14 * (x + y > 2),
    "wheelchair ramp": lambda x, y: np.clip(x - 2, 0, 9) / 12,
    "garage ramp": lambda x, y: 0.15 * np.clip(x - 6, 0, 18),
    "ramp down": lambda x, y: -0.12 * np.clip(x - 3, 0, 15),
    "hill": lambda x, y: 0.1 * np.maximum(x - 12, 0),
}
POSTS = np.array([(0.5, 0.3), (1.5, -0.8), (4.2, 1.7), (8.3, -1.5), (14.4, 2.0)])
_POST_SIDE, _POST_HEIGHT = 0.3, 1.0
_STEPS = np.geomspace(0.1, 40, 900)


def survey(terrain, height, beams=32):
    """A frame in a sensor's own axes, `height` over the ground, of the terrain with posts on it."""
    pitch, yaw = np.meshgrid(
        np.radians([*np.linspace(-85, -18, beams // 2), *np.linspace(-16, 15, beams)]),
        np.linspace(-0.9, 0.9, 150),
    )
    rays = np.stack(
        [np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], axis=-1
    ).reshape(-1, 1, 3)
    x, y, z = np.moveaxis(rays.astype("f4") * _STEPS[:, None].astype("f4"), -1, 0)
    top = terrain(x, y).astype("f4")
    for post in POSTS:
        top += _POST_HEIGHT * (
            (abs(x - post[0]) < _POST_SIDE / 2) & (abs(y - post[1]) < _POST_SIDE / 2)
        )
    under = z + height < top
    ranges = _STEPS[under.argmax(axis=1)] + np.random.default_rng(0).normal(0, 0.015, len(rays))
    points = (rays[:, 0] * ranges[:, None])[under.any(axis=1)]
    pose = from_euler(0, np.arctan(height / 3), 0) @ BODY_FROM_OPTICAL
    return Frame(
        (View(Camera(640, 480, 320.0, 320.0, 320.0, 240.0), pose, detections=Detections()),),
        (Scan(points),),
    )
