"""The ray test: of the returns whose line of sight crosses a shape, which stopped short of it, and which went through."""

import numpy as np

from occ_perception.arrays import Array, compiled, kernel
from occ_perception.geometry.solids import MISS, SOLID_SHAPE, F, aim, contains, entry, image_bounds, place_solid
from occ_perception.scene.sight import HEIGHT, Sight, X, Y, Z, direction, rows_within

BESIDE, SHORT, ON, THROUGH = range(4)
_MOST_RAYS = 600
ABOVE_KERBS = 0.25


@compiled
def cast(sight: Sight, planes: Array, outline: Array, box: Array, tolerance: float) -> tuple[Array, Array]:
    """A sample of the rows around a shape in the image, and each one's fate as the camera sees it.

    Returns within `tolerance` metres of the box are the object's own. Seen from the camera, whatever stops a ray
    short really does hide the shape, wherever the LiDAR stands. The ground hides nothing.
    """
    left, top, right, bottom = image_bounds(outline, box, sight.projection)
    rows = rows_within(sight, max(left, 0.0), max(top, 0.0), min(right, sight.width - 1), min(bottom, sight.height - 1))
    rows = rows[:: 1 + len(rows) // _MOST_RAYS]
    solid = np.empty(SOLID_SHAPE, np.float32)
    seen_from(planes, box, sight.centre, 0.04 * min(box[3], box[4]), solid)
    returns, fates, cos, sin = sight.returns, np.empty(len(rows), np.int64), np.cos(box[6]), np.sin(box[6])
    for i, k in enumerate(rows):
        x, y, z = returns[k, X], returns[k, Y], returns[k, Z]
        reach = entry(solid, F(x - sight.centre[0]), F(y - sight.centre[1]), F(z - sight.centre[2]))
        if reach >= MISS or (reach > 1 and returns[k, HEIGHT] < ABOVE_KERBS):
            fates[i] = BESIDE
        elif contains(box, cos, sin, x, y, tolerance) and returns[k, HEIGHT] > 0.5 * ABOVE_KERBS:
            fates[i] = ON
        else:
            fates[i] = SHORT if reach > 1 else THROUGH
    return rows, fates


@compiled
def bounds_of(sight: Sight, boxes: Array, outlines: Array) -> Array:
    """The unclipped image box of each shape. One that is wholly behind the camera has none: its box is NaN."""
    bounds, axis = np.full((len(boxes), 4), np.nan), sight.projection[2]
    for i, box in enumerate(boxes):
        cos, sin = np.cos(box[6]), np.sin(box[6])
        half = (
            abs(axis[0] * cos + axis[1] * sin) * box[3] + abs(axis[1] * cos - axis[0] * sin) * box[4] + abs(axis[2]) * box[5]
        )
        if axis[0] * box[0] + axis[1] * box[1] + axis[2] * box[2] + axis[3] + half / 2 > 0:
            bounds[i, 0], bounds[i, 1], bounds[i, 2], bounds[i, 3] = image_bounds(outlines[i], box, sight.projection)
    return bounds


@compiled
def seen_from(planes: Array, box: Array, origin: Array, shrink: float, solid: Array) -> None:
    """Fill `solid` with a shape on a box, ready for rays from `origin`."""
    place_solid(planes, box, 0.0, solid)
    aim(solid, origin, shrink)


@kernel
def depth_at(sight: Sight, solid: Array, u: float, v: float) -> float:
    """The depth at which a pixel meets a solid that is aimed from the camera, or MISS."""
    x, y, z = direction(sight, u, v)
    return float(entry(solid, F(x), F(y), F(z)))
