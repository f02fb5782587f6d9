"""The camera and the LiDAR."""

from functools import lru_cache

import cv2
import numpy as np

from occ_perception.geometry.camera import Camera
from occ_perception.geometry.transforms import inverse
from occ_perception.simulation.render.rays import cast
from occ_perception.simulation.render.shading import GAMMA, shade
from occ_perception.simulation.rig import Rig
from occ_perception.simulation.world.paint import GLASS, circle
from occ_perception.simulation.world.stage import REACH, Moment
from occ_perception.support.arrays import Array

GLASS_PASSES = 0.6
"""The share of LiDAR rays that go through each window of a vehicle."""
_WINDOWS_CROSSED = 4

_EDGE_CONTRAST = 26
_EDGE_SAMPLES = np.array([(0.37, 0.13), (-0.3, 0.26), (-0.07, -0.39)])
"""Where a pixel on an edge is sampled besides its centre."""
_LENS_BLUR = 0.5
_PIXEL_NOISE = 1.2
_FILM_STEPS = 2048
"""Steps of the response curve for each unit of light."""
_LIGHT = np.arange(2**16) / _FILM_STEPS
_FILM = (255 * np.tanh(_LIGHT**1.08) ** (1 / GAMMA)).round().astype(np.uint8)


def pixel_directions(lens: Camera, pose: Array, pixels: Array) -> Array:
    """The unit directions in which a camera at this pose sees N x 2 pixels."""
    return _unit_rays(lens, pixels) @ pose[:3, :3].T


def pixel_grid(columns: Array, rows: Array) -> Array:
    """The pixels of these columns and rows, row by row, as N x 2."""
    return np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)


def photograph(
    moment: Moment, lens: Camera, pose: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The RGB image, and the actor that each pixel's centre sees."""
    shape = (lens.height, lens.width)
    colours, triangles = shade(
        moment.solid, moment.light, pose[:3, 3], _image_rays(lens) @ pose[:3, :3].T
    )
    image = _develop(colours).reshape(*shape, 3)
    contrast = cv2.morphologyEx(
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)
    )
    rows, columns = np.nonzero(contrast > _EDGE_CONTRAST)
    samples = (np.stack([columns, rows], axis=1)[:, None] + _EDGE_SAMPLES).reshape(-1, 2)
    extra = _develop(
        shade(moment.solid, moment.light, pose[:3, 3], pixel_directions(lens, pose, samples))[0]
    )
    total = sum(
        extra.reshape(-1, len(_EDGE_SAMPLES), 3).swapaxes(0, 1),
        image[rows, columns].astype(np.uint16),
    )
    image[rows, columns] = total // (len(_EDGE_SAMPLES) + 1)
    grain = cv2.merge([_PIXEL_NOISE * rng.standard_normal(shape, np.float32)] * 3)
    image = cv2.add(cv2.GaussianBlur(image, (3, 3), _LENS_BLUR), grain, dtype=cv2.CV_8U)
    return image, moment.owners[triangles].reshape(shape)


def sweep(moment: Moment, rig: Rig, pose: Array, rng: np.random.Generator) -> Array:
    """One turn of the LiDAR: x, y, z in its own frame, intensity from 0 to 1 and, if the turn takes
    any, time."""
    elevations = np.radians(np.linspace(*rig.elevations_deg, rig.beams))[:, None, None]
    level = np.cos(elevations) * circle(rig.columns)
    rise = np.sin(elevations).repeat(rig.columns, 1)
    beams = np.dstack([level, rise]).reshape(-1, 3)
    origins = np.broadcast_to(pose[:3, 3], beams.shape)
    directions = beams @ pose[:3, :3].T
    times = []
    if rig.sweep_time:
        moments = np.arange(rig.columns) * rig.sweep_time / rig.columns
        base = pose @ inverse(rig.base_from_lidar)
        poses = np.tile(
            [base @ rig.odom_from_base(time) @ rig.base_from_lidar for time in moments],
            (rig.beams, 1, 1),
        )
        origins = poses[:, :3, 3]
        directions = np.einsum("nij,nj->ni", poses[:, :3, :3], beams)
        times.append(np.tile(moments, rig.beams))
    ranges, _, texels = cast(moment.solid, origins, directions)
    through = np.arange(len(beams))
    for _ in range(_WINDOWS_CROSSED):
        through = through[texels[through, 3] == GLASS]
        through = through[rng.random(len(through)) < GLASS_PASSES]
        ranges[through] += 1e-3
        beyond = origins[through] + directions[through] * ranges[through, None]
        further, _, texels[through] = cast(moment.solid, beyond, directions[through])
        ranges[through] += further
    points = beams * (ranges + rng.normal(0, rig.range_noise, len(ranges)))[:, None]
    return np.column_stack([points, texels[:, 0] / 255, *times]).astype(np.float32)[ranges < REACH]


def _unit_rays(lens: Camera, pixels: Array) -> Array:
    rays = lens.rays(pixels)
    return rays / np.sqrt(np.einsum("ij,ij->i", rays, rays))[:, None]


@lru_cache(maxsize=1)
def _image_rays(lens: Camera) -> Array:
    return _unit_rays(lens, pixel_grid(np.arange(lens.width), np.arange(lens.height)))


def _develop(colours: Array) -> Array:
    return _FILM.take((colours * _FILM_STEPS).astype(np.uint16))
