"""The ray test: of the lines of sight that cross a shape, which stop short, and which go
through."""

import numpy as np

from occ_perception.geometry.columns import (
    BOTTOM,
    HEIGHT,
    LEFT,
    LENGTH,
    RIGHT,
    TOP,
    WIDTH,
    YAW,
    X,
    Y,
    Z,
)
from occ_perception.geometry.solids import (
    MISS,
    SOLID_SHAPE,
    F,
    aim,
    entry,
    image_bounds,
    in_footprint,
    place_solid,
)
from occ_perception.scene.camera_returns import CameraReturns, direction, rows_within
from occ_perception.scene.sweep import OVER_GROUND, transformed
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

BESIDE, SHORT, ON, THROUGH = range(4)
"""What becomes of a ray."""
OUTCOMES = 4
ABOVE_KERBS = 0.25
_MOST_RAYS = 600
_GRAZING = 0.04
"""A ray may cut this share of a shape's width, and still count as passing beside it."""


@compiled
def cast(
    seen: CameraReturns, planes: Array, outline: Array, box: Array, tolerance: float
) -> tuple[Array, Array]:
    """A sample of the rows around a shape in the image, and the outcome of each one's ray.

    Returns within `tolerance` metres of the box are the object's own. The rays are taken from the
    camera, so that whatever stops one short really does hide the shape. The ground hides nothing.
    """
    left, top, right, bottom = image_bounds(outline, box, seen.projection)
    right = min(right, seen.width - 1)
    bottom = min(bottom, seen.height - 1)
    rows = rows_within(seen, max(left, 0.0), max(top, 0.0), right, bottom)
    rows = rows[:: 1 + len(rows) // _MOST_RAYS]
    solid = np.empty(SOLID_SHAPE, np.float32)
    seen_from(planes, box, seen.centre, _GRAZING * min(box[LENGTH], box[WIDTH]), solid)

    returns, camera = seen.returns, seen.centre
    cos, sin = np.cos(box[YAW]), np.sin(box[YAW])
    outcomes = np.empty(len(rows), np.int64)
    for i, k in enumerate(rows):
        x, y, z = returns[k, X], returns[k, Y], returns[k, Z]
        over_ground = returns[k, OVER_GROUND]
        # In lengths of the ray, so over 1 if the shape lies beyond the return.
        reach = entry(solid, F(x - camera[X]), F(y - camera[Y]), F(z - camera[Z]))
        if reach >= MISS or (reach > 1 and over_ground < ABOVE_KERBS):
            outcomes[i] = BESIDE
        elif in_footprint(box, cos, sin, x, y, tolerance) and over_ground > 0.5 * ABOVE_KERBS:
            outcomes[i] = ON
        else:
            outcomes[i] = SHORT if reach > 1 else THROUGH
    return rows, outcomes


@compiled
def bounds_of(seen: CameraReturns, boxes: Array, outlines: Array) -> Array:
    """The unclipped image box of each shape, or NaN for one that is wholly behind the camera."""
    bounds = np.full((len(boxes), 4), np.nan)
    axis = seen.projection[2]
    for i, box in enumerate(boxes):
        cos, sin = np.cos(box[YAW]), np.sin(box[YAW])
        extent = abs(axis[X] * cos + axis[Y] * sin) * box[LENGTH]
        extent += abs(axis[Y] * cos - axis[X] * sin) * box[WIDTH]
        extent += abs(axis[Z]) * box[HEIGHT]
        if transformed(seen.projection, 2, box[X], box[Y], box[Z]) + extent / 2 > 0:
            left, top, right, bottom = image_bounds(outlines[i], box, seen.projection)
            bounds[i, LEFT], bounds[i, RIGHT] = left, right
            bounds[i, TOP], bounds[i, BOTTOM] = top, bottom
    return bounds


@kernel
def near_depth(box: Array, projection: Array) -> float:
    """The depth of the nearest upright edge of a 3D box."""
    axis_x, axis_y = projection[2, X], projection[2, Y]
    cos, sin = np.cos(box[YAW]), np.sin(box[YAW])
    along = abs(axis_x * cos + axis_y * sin) * box[LENGTH]
    across = abs(axis_y * cos - axis_x * sin) * box[WIDTH]
    return transformed(projection, 2, box[X], box[Y], box[Z]) - (along + across) / 2


@compiled
def seen_from(planes: Array, box: Array, origin: Array, shrink: float, solid: Array) -> None:
    """Fill `solid` with a shape on a box, ready for rays from `origin`."""
    place_solid(planes, box, 0.0, solid)
    aim(solid, origin, shrink)


@kernel
def depth_at(seen: CameraReturns, solid: Array, u: float, v: float) -> float:
    """The depth at which a pixel meets a solid that is aimed from the camera, or MISS."""
    x, y, z = direction(seen, u, v)
    return float(entry(solid, F(x), F(y), F(z)))
