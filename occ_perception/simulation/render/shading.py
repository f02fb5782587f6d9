"""The light that comes back along a ray: sun and shadow, sky, one reflection and haze.

Colours are linear.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from occ_perception.simulation.render.rays import (
    MISS,
    STACK_DEPTH,
    Vector,
    blend,
    dot,
    first_hit,
    plus,
    row,
    texel_at,
)
from occ_perception.simulation.render.solids import Solid
from occ_perception.simulation.world.paint import GLASS, GLOSS, LEAF, LIT, MATTE, PANE
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

GAMMA = 2.2
SHELTER_CELL = 0.2
CLOUD_TEXELS = 512

_BATCH = 16384
"""The rays that a thread takes at a time."""
_LINEAR = (np.arange(256) / 255) ** GAMMA
_SUNLIGHT = (1.45, 1.3, 1.06)
_SKYLIGHT = (0.5, 0.58, 0.72)
_GROUNDLIGHT = (0.3, 0.27, 0.23)
_ZENITH = (0.13, 0.33, 0.92)
_HORIZON = (0.85, 1.0, 1.25)
_CLOUD = (1.7, 1.68, 1.66)
_NONE = (0.0, 0.0, 0.0)
_HAZE_DISTANCE = 1500.0
_SHELTER_HEIGHT = 0.7
_LIFT = 0.02
"""How far from a surface its shadow and mirror rays start."""
_MIRROR = np.zeros(LEAF + 1)
_MIRROR[[GLOSS, GLASS, PANE, LIT]] = 0.045, 0.08, 0.16, 0.03
"""The share of light that each finish reflects when seen head on."""


class Light(NamedTuple):
    """The lighting of one moment."""

    sun: Vector
    """The unit direction towards it."""
    clouds: Array
    """Cover from 0 to 1, on a square that tiles the sky."""
    shelter: Array
    """How much of the sky is cut off near the ground, on a square grid of x and y about the
    origin."""


def shade(solid: Solid, light: Light, origin: Array, directions: Array) -> tuple[Array, Array]:
    """For each unit direction, the colour and the triangle that was hit first."""
    colours = np.empty((len(directions), 3), np.float32)
    triangles = np.empty(len(directions), np.int32)
    x, y, z = map(float, origin)

    def shade_batch(start: int) -> None:
        rays = slice(start, start + _BATCH)
        stack = np.empty(STACK_DEPTH, np.int32)
        _shade(solid, light, (x, y, z), directions[rays], 0, stack, colours[rays], triangles[rays])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(shade_batch, range(0, len(directions), _BATCH)))
    return colours, triangles


@compiled
def _shade(
    solid: Solid,
    light: Light,
    eye: Vector,
    directions: Array,
    root: int,
    stack: Array,
    colours: Array,
    triangles: Array,
) -> None:
    for i in range(len(directions)):
        origin = eye
        direction = row(directions, i)
        colour = _NONE
        weight = 1.0
        for bounce in range(2):
            distance, triangle, u, v = first_hit(solid, origin, direction, root, stack)
            if bounce == 0:
                triangles[i] = triangle
            if triangle == MISS:
                colour = plus(colour, _sky(light, direction), weight)
                break
            haze = distance / (distance + _HAZE_DISTANCE)
            colour = plus(colour, _HORIZON, weight * haze)
            weight = weight * (1 - haze)
            texel = texel_at(solid, triangle, u, v)
            normal = _normal(solid, triangle, u, v, direction)
            finish = solid.texels[texel, 3]
            origin = plus(plus(origin, direction, distance), normal, _LIFT)
            to_sun = dot(normal, light.sun)
            sunlit = 0.3 + 0.7 * abs(to_sun) if finish == LEAF else max(to_sun, 0.0)
            if (
                bounce == 0
                and sunlit > 0
                and first_hit(solid, origin, light.sun, root, stack)[1] != MISS
            ):
                sunlit = 0.0
            facing = -dot(direction, normal)
            mirror = 0.0 if finish in (MATTE, LEAF) else _MIRROR[finish] + 0.55 * (1 - facing) ** 5
            colour = plus(
                colour, _diffuse(solid, light, texel, origin, normal, sunlit), weight * (1 - mirror)
            )
            if mirror == 0:
                break
            direction = plus(direction, normal, 2 * facing)
            if sunlit > 0:
                colour = plus(colour, _SUNLIGHT, weight * _glint(dot(direction, light.sun)))
            weight *= mirror
        colours[i, 0], colours[i, 1], colours[i, 2] = colour


@kernel
def _normal(solid: Solid, triangle: int, u: float, v: float, direction: Vector) -> Vector:
    """The smoothed unit normal on the side that the ray comes from."""
    normals = solid.normals
    normal = (
        blend(normals, triangle, 0, u, v),
        blend(normals, triangle, 1, u, v),
        blend(normals, triangle, 2, u, v),
    )
    sign = -1 if dot(normal, direction) > 0 else 1
    return plus(_NONE, normal, sign / math.sqrt(dot(normal, normal) + 1e-30))


@kernel
def _diffuse(
    solid: Solid, light: Light, texel: int, point: Vector, normal: Vector, sunlit: float
) -> Vector:
    up = (1 + normal[2]) / 2
    open_sky = 1.0
    if point[2] < _SHELTER_HEIGHT:
        middle = len(light.shelter) / 2
        x = point[0] / SHELTER_CELL + middle
        y = point[1] / SHELTER_CELL + middle
        if min(x, y) > 0 and max(x, y) < 2 * middle:
            open_sky -= _sample(light.shelter, x, y) * (1 - point[2] / _SHELTER_HEIGHT)
    glow = 0.7 if solid.texels[texel, 3] == LIT else 0.0
    falling = plus(
        plus((glow, glow, glow), _SKYLIGHT, up * open_sky), _GROUNDLIGHT, (1 - up) * open_sky
    )
    red, green, blue = plus(falling, _SUNLIGHT, sunlit * (0.4 + 0.6 * open_sky))
    texels = solid.texels
    return (
        red * _LINEAR[texels[texel, 0]],
        green * _LINEAR[texels[texel, 1]],
        blue * _LINEAR[texels[texel, 2]],
    )


@kernel
def _glint(alignment: float) -> float:
    """A sharp highlight on a broad sheen."""
    sheen = max(alignment, 0.0) ** 8
    return 0.05 * sheen + 2.5 * sheen**40


@kernel
def _sky(light: Light, direction: Vector) -> Vector:
    height = max(direction[2], 0.0)
    blue = height / (height + 0.16)
    spread = CLOUD_TEXELS * 0.16 / (height + 0.14)
    cover = _sample(light.clouds, direction[0] * spread, direction[1] * spread) * blue
    clear = plus(_NONE, _HORIZON, (1 - blue) * (1 - cover))
    clear = plus(clear, _ZENITH, blue * (1 - cover))
    return plus(clear, _CLOUD, cover)


@kernel
def _sample(grid: Array, x: float, y: float) -> float:
    """Bilinear, on a square grid that repeats and whose side is a power of two."""
    i = math.floor(x)
    j = math.floor(y)
    wrap = len(grid) - 1
    near = grid[j & wrap, i & wrap] * (1 + i - x) + grid[j & wrap, (i + 1) & wrap] * (x - i)
    next_row = (j + 1) & wrap
    far = grid[next_row, i & wrap] * (1 + i - x) + grid[next_row, (i + 1) & wrap] * (x - i)
    return near * (1 + j - y) + far * (y - j)
