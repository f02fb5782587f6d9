"""Cast rays at a solid. The camera, the LiDAR and the truth all go through `first_hit`."""

import math

import numpy as np

from occ_perception.geometry.columns import HEIGHT, LENGTH, WIDTH, X, Y, Z
from occ_perception.simulation.render.solids import Solid
from occ_perception.simulation.render.tree import AXIS, COUNT, FIRST
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

Vector = tuple[float, float, float]

FAR = 2000.0
MISS = -1
STACK_DEPTH = 256
_EDGE_SLACK = 1e-6
"""Keeps a ray from slipping between two triangles."""


def cast(
    solid: Solid, origins: Array, directions: Array, root: int = 0
) -> tuple[Array, Array, Array]:
    """For each unit direction, the distance, the triangle (or MISS) and its texel.

    `root` picks out one thing.
    """
    count = len(directions)
    distances = np.empty(count)
    triangles = np.empty(count, np.int32)
    texels = np.zeros((count, 4), np.uint8)
    starts = np.broadcast_to(origins, directions.shape).astype(float, order="C")
    stack = np.empty(STACK_DEPTH, np.int32)
    _cast(
        solid,
        starts,
        np.ascontiguousarray(directions),
        int(root),
        stack,
        distances,
        triangles,
        texels,
    )
    return distances, triangles, texels


@compiled
def _cast(
    solid: Solid,
    origins: Array,
    directions: Array,
    root: int,
    stack: Array,
    distances: Array,
    triangles: Array,
    texels: Array,
) -> None:
    for i in range(len(directions)):
        distances[i], triangles[i], u, v = first_hit(
            solid, row(origins, i), row(directions, i), root, stack
        )
        if triangles[i] != MISS:
            texel = texel_at(solid, triangles[i], u, v)
            for channel in range(4):
                texels[i, channel] = solid.texels[texel, channel]


@kernel
def first_hit(
    solid: Solid, origin: Vector, direction: Vector, root: int, stack: Array
) -> tuple[float, int, float, float]:
    """The distance, the triangle, and the weights of its second and third corner."""
    bounds, links = solid.bounds, solid.links
    per_x = _reciprocal(direction[0])
    per_y = _reciprocal(direction[1])
    per_z = _reciprocal(direction[2])
    backward = (per_x < 0) + 2 * (per_y < 0) + 4 * (per_z < 0)
    nearest = FAR
    found = MISS
    found_u = 0.0
    found_v = 0.0
    node = np.uint32(root)
    depth = 0
    while True:
        x0 = (bounds[node, X] - origin[0]) * per_x
        x1 = (bounds[node, LENGTH] - origin[0]) * per_x
        y0 = (bounds[node, Y] - origin[1]) * per_y
        y1 = (bounds[node, WIDTH] - origin[1]) * per_y
        z0 = (bounds[node, Z] - origin[2]) * per_z
        z1 = (bounds[node, HEIGHT] - origin[2]) * per_z
        if max(min(x0, x1), min(y0, y1), min(z0, z1), 0.0) <= min(
            max(x0, x1), max(y0, y1), max(z0, z1), nearest
        ):
            first, count = links[node, FIRST], links[node, COUNT]
            if count == 0:
                nearer = (backward >> links[node, AXIS]) & 1
                stack[depth] = first + 1 - nearer
                node = np.uint32(first + nearer)
                depth = depth + 1
                continue
            for triangle in range(first, first + count):
                distance, u, v = _meet(solid.corners, np.uint32(triangle), origin, direction)
                if 0 < distance < nearest:
                    nearest, found, found_u, found_v = distance, triangle, u, v
        if depth == 0:
            return nearest, found, found_u, found_v
        depth -= 1
        node = np.uint32(stack[depth])


@kernel
def texel_at(solid: Solid, triangle: int, u: float, v: float) -> int:
    """The row of `solid.texels` at a point of a triangle."""
    width = solid.sheets[triangle, 1]
    height = solid.sheets[triangle, 2]
    x = blend(solid.uv, triangle, 0, u, v)
    y = blend(solid.uv, triangle, 1, u, v)
    column = min(int((x - math.floor(x)) * width), width - 1)
    line = min(int((y - math.floor(y)) * height), height - 1)
    return solid.sheets[triangle, 0] + line * width + column


@kernel
def blend(values: Array, triangle: int, column: int, u: float, v: float) -> float:
    """One column of a triangle's corner values, at a point of it."""
    first = values[triangle, 0, column]
    second = values[triangle, 1, column]
    third = values[triangle, 2, column]
    return (1 - u - v) * first + u * second + v * third


@kernel
def row(array: Array, i: int) -> Vector:
    """A row of an N x 3 array."""
    return array[i, 0], array[i, 1], array[i, 2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    """The dot product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def plus(a: Vector, b: Vector, times: float) -> Vector:
    """a + b * times."""
    return a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times


@kernel
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _reciprocal(value: float) -> float:
    return 1 / value if abs(value) > 1e-12 else 1e12


@kernel
def _corner(corners: Array, triangle: np.uint32, i: int, origin: Vector) -> Vector:
    return (
        corners[triangle, i, 0] - origin[0],
        corners[triangle, i, 1] - origin[1],
        corners[triangle, i, 2] - origin[2],
    )


@kernel
def _meet(corners: Array, triangle: np.uint32, origin: Vector, direction: Vector) -> Vector:
    """The Moller-Trumbore test: the distance, which is not positive for a miss, and two corner
    weights."""
    anchor = _corner(corners, triangle, 0, origin)
    start = plus(origin, anchor, 1.0)
    second = _corner(corners, triangle, 1, start)
    third = _corner(corners, triangle, 2, start)
    across = _cross(direction, third)
    determinant = dot(second, across)
    if abs(determinant) < 1e-14:
        return 0.0, 0.0, 0.0
    scale = -1 / determinant
    lifted = _cross(anchor, second)
    u = dot(anchor, across) * scale
    v = dot(direction, lifted) * scale
    if min(u, v, 1 - u - v) < -_EDGE_SLACK:
        return 0.0, 0.0, 0.0
    return dot(third, lifted) * scale, u, v
