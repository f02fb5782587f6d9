"""A shape placed on a box: how far a point is from its skin, where a ray passes through it, and its
bounds in an image.

These are the inner loops of the fit and of the occlusion test. They are branch-free float32, so
that they vectorise.
"""

import numpy as np

from occ_perception.geometry.columns import HEIGHT, LENGTH, WIDTH, YAW, X, Y, Z
from occ_perception.geometry.shapes import LOWER_PLANES, PLANES
from occ_perception.support.arrays import Array
from occ_perception.support.jit import kernel

F = np.float32
MISS = F(1e6)
"""The entry of a ray that misses."""
SOLID_SHAPE = (9, PLANES)
"""Rows 0 to 3 of a solid hold its planes; rows 4 to 8 hold what `aim` derives from them."""
_NEAR_PLANE = 0.05


@kernel
def place_solid(planes: Array, box: Array, inset: float, solid: Array) -> None:
    """Fill `solid` with a shape's 4 x PLANES planes, on the box less `inset` metres all round, and
    half that above."""
    cos, sin = F(np.cos(box[YAW])), F(np.sin(box[YAW]))
    x, y, z = F(box[X]), F(box[Y]), F(box[Z] - inset / 4)
    per_length = F(1 / (box[LENGTH] - 2 * inset))
    per_width = F(1 / (box[WIDTH] - 2 * inset))
    per_height = F(1 / (box[HEIGHT] - inset / 2))
    for k in range(PLANES):
        a = planes[0, k] * per_length
        b = planes[1, k] * per_width
        c = planes[2, k] * per_height
        unit = F(1) / np.sqrt(a * a + b * b + c * c)
        a, b, c = (cos * a - sin * b) * unit, (sin * a + cos * b) * unit, c * unit
        solid[0, k], solid[1, k], solid[2, k] = a, b, c
        solid[3, k] = planes[3, k] * unit + a * x + b * y + c * z


@kernel
def distance(solid: Array, x: F, y: F, z: F) -> F:
    """Metres from the skin, negative inside."""
    lower = upper = -MISS
    for k in range(LOWER_PLANES):
        lower = max(lower, solid[0, k] * x + solid[1, k] * y + solid[2, k] * z - solid[3, k])
    for k in range(LOWER_PLANES, PLANES):
        upper = max(upper, solid[0, k] * x + solid[1, k] * y + solid[2, k] * z - solid[3, k])
    return min(lower, upper)


@kernel
def aim(solid: Array, origin: Array, shrink: float) -> None:
    """Prepare the solid, less `shrink` metres all round, for rays from one origin.

    A ray along v meets a plane at t with 1 / t = m . v, for a vector m that depends on the plane
    and the origin alone. It enters at the least 1 / t of the planes that face it and leaves at the
    greatest of the rest, with no division.
    """
    x, y, z = F(origin[0]), F(origin[1]), F(origin[2])
    for k in range(PLANES):
        gap = solid[3, k] - F(shrink) - solid[0, k] * x - solid[1, k] * y - solid[2, k] * z
        facing = gap < 0
        inverse = F(1) / (min(gap, F(-1e-3)) if facing else max(gap, F(1e-3)))
        solid[4, k], solid[5, k], solid[6, k] = (
            solid[0, k] * inverse,
            solid[1, k] * inverse,
            solid[2, k] * inverse,
        )
        solid[7, k] = F(0) if facing else MISS
        solid[8, k] = -MISS if facing else F(0)


@kernel
def passage(solid: Array, first: int, stop: int, x: F, y: F, z: F) -> tuple[F, F]:
    """Where origin + t (x, y, z) enters and leaves the part with these planes.

    On a miss it leaves first.
    """
    enter = MISS
    leave = F(1) / MISS
    for k in range(first, stop):
        inverse = solid[4, k] * x + solid[5, k] * y + solid[6, k] * z
        enter = min(enter, inverse + solid[7, k])
        leave = max(leave, inverse + solid[8, k])
    return F(1) / max(enter, F(1) / MISS), F(1) / leave


@kernel
def entry(solid: Array, x: F, y: F, z: F) -> F:
    """Where origin + t (x, y, z) first enters an aimed solid, or MISS."""
    lower_in, lower_out = passage(solid, 0, LOWER_PLANES, x, y, z)
    upper_in, upper_out = passage(solid, LOWER_PLANES, PLANES, x, y, z)
    lower = lower_in if lower_in < lower_out else MISS
    upper = upper_in if upper_in < upper_out else MISS
    return min(lower, upper)


@kernel
def image_bounds(
    outline: Array, box: Array, projection: Array
) -> tuple[float, float, float, float]:
    """The unclipped image box of 3 x N unit-cube points on a box.

    What is behind the camera runs far off the side.
    """
    cos, sin = np.cos(box[YAW]), np.sin(box[YAW])
    u = _row(projection, 0, box, cos, sin)
    v = _row(projection, 1, box, cos, sin)
    w = _row(projection, 2, box, cos, sin)
    left = top = MISS
    right = bottom = -MISS
    for i in range(outline.shape[1]):
        x, y, z = outline[0, i], outline[1, i], outline[2, i]
        depth = w[0] * x + w[1] * y + w[2] * z + w[3]
        short = max(F(_NEAR_PLANE) - depth, F(0))
        inverse = F(1) / (depth + short)
        column = (u[0] * x + u[1] * y + u[2] * z + u[3] + short * u[4]) * inverse
        row = (v[0] * x + v[1] * y + v[2] * z + v[3] + short * v[4]) * inverse
        left = min(left, column)
        right = max(right, column)
        top = min(top, row)
        bottom = max(bottom, row)
    return float(left), float(top), float(right), float(bottom)


@kernel
def _row(projection: Array, i: int, box: Array, cos: float, sin: float) -> tuple[F, F, F, F, F]:
    """One row of the projection from the unit cube, and what it gains from a metre along the
    optical axis."""
    a, b, c = projection[i, 0], projection[i, 1], projection[i, 2]
    offset = a * box[X] + b * box[Y] + c * box[Z] + projection[i, 3]
    axial = a * projection[2, 0] + b * projection[2, 1] + c * projection[2, 2]
    return (
        F((a * cos + b * sin) * box[LENGTH]),
        F((b * cos - a * sin) * box[WIDTH]),
        F(c * box[HEIGHT]),
        F(offset),
        F(axial),
    )


@kernel
def in_footprint(box: Array, cos: float, sin: float, x: float, y: float, margin: float) -> bool:
    """Whether the footprint, grown by `margin`, holds the point."""
    dx, dy = x - box[X], y - box[Y]
    along = abs(cos * dx + sin * dy)
    across = abs(cos * dy - sin * dx)
    return along < box[LENGTH] / 2 + margin and across < box[WIDTH] / 2 + margin
