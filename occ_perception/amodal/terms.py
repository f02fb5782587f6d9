"""The terms of the cost, on plain arrays. The live fit and `annotate` both add these up.

Each is a negative log probability. What no sensor saw costs nothing.
"""

import numpy as np

from occ_perception.amodal.weights import Weights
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
from occ_perception.geometry.shapes import LOWER_PLANES, PLANES
from occ_perception.geometry.solids import F, distance, image_bounds, passage
from occ_perception.support.arrays import Array
from occ_perception.support.jit import kernel

IMPOSSIBLE = 1e9
RAY_LENGTH = 3
"""Rays are 4 x N: the X, Y and Z from the sensor to the return, and the length of that."""
PLACE, ERROR, OPEN_COST, LIMIT = range(4)
"""The rows of an image box's edges: where each is, its standard deviation, what it costs to run
on past it, and the image's last pixel."""
CLOSED = 99.0
"""The OPEN_COST of an edge that nothing hides."""
COS, SIN, YAW_DOUBT = range(7, 10)
"""After its box, the columns of a neighbour. The last is 0 if its yaw is sure, and otherwise 1."""
NEIGHBOUR_COLUMNS = 10

_DEGREES_OF_FREEDOM = 4
_LOWEST = 0.1
_LOWER_DEPTH = 0.5
"""A ray costs in full once it has run so far through the lower part, or a metre in the upper."""
_OVERHEAD_MIDDLE, _OVERHEAD_REACH, _OVERHEAD_MARGIN = 0.5, 0.4, 0.1
"""The slab above a box in which returns count against it."""
_OVERHEAD_SHARPNESS, _OVERHEAD_HALF_COUNT = 8, 4
_TOUCHING = 0.5


@kernel
def heavy_tailed(squared: float) -> float:
    """Student's t, of a squared error in standard deviations."""
    return (_DEGREES_OF_FREEDOM + 1) / 2 * np.log(1 + squared / _DEGREES_OF_FREEDOM)


@kernel
def saturating(most: float, half: float, count: int) -> float:
    """What so many returns are worth together. They share their errors, so more add ever less."""
    return most * count / (count + half)


@kernel
def is_too_small(box: Array, weights: Weights) -> bool:
    """Whether no shape fits in the box."""
    return min(box[LENGTH], box[WIDTH]) < weights.thinnest or box[HEIGHT] < _LOWEST


@kernel
def ground_cost(box: Array, floor: float, sigma: float, weights: Weights) -> float:
    """For floating over the ground, or sinking into it."""
    gap = box[Z] - box[HEIGHT] / 2 - floor
    return heavy_tailed(gap**2 / (sigma**2 + weights.ground**2))


@kernel
def points_on_skin(
    solid: Array, points: Array, count: int, reach: float, weights: Weights
) -> float:
    """How many of the first of these 3 x N points lie on a shape that is `reach` metres away."""
    sharpness = F(0.5 / (weights.noise + weights.noise_per_metre * reach) ** 2)
    inside = F(weights.inside)
    total = F(0)
    for i in range(count):
        gap = distance(solid, points[X, i], points[Y, i], points[Z, i])
        closeness = F(1) / (F(1) + gap * gap * sharpness)
        total += max(closeness * closeness, inside if gap < 0 else F(0))
    return float(total)


@kernel
def lengths_inside(solid: Array, rays: Array, i: int) -> tuple[F, F]:
    """The metres of one ray that lie in the lower and in the upper part of an aimed solid."""
    x, y, z = rays[X, i], rays[Y, i], rays[Z, i]
    lower_in, lower_out = passage(solid, 0, LOWER_PLANES, x, y, z)
    upper_in, upper_out = passage(solid, LOWER_PLANES, PLANES, x, y, z)
    lower = max((min(lower_out, F(1)) - lower_in) * rays[RAY_LENGTH, i], F(0))
    upper = max((min(upper_out, F(1)) - upper_in) * rays[RAY_LENGTH, i], F(0))
    return lower, upper


@kernel
def rays_through(solid: Array, rays: Array, count: int, weights: Weights) -> float:
    """How many of the first of these rays go through the shape.

    Those that stop short say nothing.
    """
    lower_cost = F(weights.through_lower)
    upper_cost = F(weights.through_upper)
    total = F(0)
    for i in range(count):
        in_lower, in_upper = lengths_inside(solid, rays, i)
        lower = lower_cost * min(in_lower * F(1 / _LOWER_DEPTH), F(1))
        upper = upper_cost * min(in_upper, F(1))
        total += max(lower, upper)
    return float(total)


def edges_of(image_box: Array, image_size: Array, weights: Weights) -> Array:
    """An image box's edges, all of them closed."""
    width = image_box[RIGHT] - image_box[LEFT]
    height = image_box[BOTTOM] - image_box[TOP]
    floor = weights.edge_floor * np.sqrt(image_size[0] * image_size[1])
    across = (weights.edge * (width + height) / 2 + floor) * weights.sideways
    down = weights.edge * height + floor
    edges = np.full((4, 4), CLOSED)
    edges[PLACE] = image_box
    edges[ERROR] = across, down, across, down
    edges[LIMIT, :RIGHT] = edges[LIMIT, RIGHT:] = image_size - 1
    return edges


@kernel
def edge_cost(
    box: Array, outline: Array, projection: Array, edges: Array, weights: Weights
) -> float:
    """For missing the edges of the image box. Past an open one, the shape may run on cheaply."""
    bounds = image_bounds(outline, box, projection)
    cost = 0.0
    closed = 1.0  # a product, so that one logarithm serves all closed edges
    for side in range(4):
        outward = 1 if side >= RIGHT else -1
        in_image = min(max(bounds[side], 0.0), edges[LIMIT, side])
        overhang = (in_image - edges[PLACE, side]) * outward
        squared = (overhang / edges[ERROR, side]) ** 2
        if overhang > 0 and edges[OPEN_COST, side] < squared:
            full = heavy_tailed(squared)
            cost += min(full, edges[OPEN_COST, side] + weights.overhang * full)
        else:
            closed *= 1 + squared / _DEGREES_OF_FREEDOM
    return cost + heavy_tailed(_DEGREES_OF_FREEDOM * (closed - 1))


@kernel
def overhead_share(box: Array, points: Array) -> float:
    """From 0 to 1, for the 3 x N points that stand over the footprint and a little above the
    top."""
    cos, sin = F(np.cos(box[YAW])), F(np.sin(box[YAW]))
    x, y = F(box[X]), F(box[Y])
    top = F(box[Z] + box[HEIGHT] / 2)
    half_length = F(box[LENGTH] / 2 + _OVERHEAD_MARGIN)
    half_width = F(box[WIDTH] / 2 + _OVERHEAD_MARGIN)
    count = F(0)
    for i in range(points.shape[1]):
        dx, dy = points[X, i] - x, points[Y, i] - y
        within = min(half_length - abs(cos * dx + sin * dy), half_width - abs(cos * dy - sin * dx))
        within = min(within, F(_OVERHEAD_REACH) - abs(points[Z, i] - top - F(_OVERHEAD_MIDDLE)))
        count += min(max(within * F(_OVERHEAD_SHARPNESS), F(0)), F(1))
    return float(count / (count + _OVERHEAD_HALF_COUNT))


@kernel
def placement_cost(box: Array, neighbours: Array, weights: Weights) -> float:
    """For a vehicle that stands askew to both the rig and its neighbours, or reaches into one."""
    cos, sin = np.cos(box[YAW]), np.sin(box[YAW])
    sharpness = 1 / weights.heading_spread**2
    along_rig = weights.along_rig + sin * sin * sharpness
    across_rig = weights.across_rig + cos * cos * sharpness
    askew = min(1.0, along_rig, across_rig)
    cost = 0.0
    for k in range(len(neighbours)):
        dx, dy = neighbours[k, X] - box[X], neighbours[k, Y] - box[Y]
        length, width = neighbours[k, LENGTH], neighbours[k, WIDTH]
        its_cos, its_sin = neighbours[k, COS], neighbours[k, SIN]
        along = abs(cos * its_cos + sin * its_sin)
        across = abs(sin * its_cos - cos * its_sin)
        squared = dx * dx + dy * dy
        remoteness = 0.5 * squared / (squared + weights.row_length**2)
        askew = min(askew, neighbours[k, YAW_DOUBT] + remoteness + across * across * sharpness)
        if squared < ((length + box[LENGTH]) / 2 + _TOUCHING) ** 2:
            own_length, own_width = box[LENGTH], box[WIDTH]
            depth = min(  # by the separating axis theorem
                (own_length + length * along + width * across) / 2 - abs(cos * dx + sin * dy),
                (own_width + length * across + width * along) / 2 - abs(cos * dy - sin * dx),
                (length + own_length * along + own_width * across) / 2
                - abs(its_cos * dx + its_sin * dy),
                (width + own_length * across + own_width * along) / 2
                - abs(its_cos * dy - its_sin * dx),
            )
            cost += weights.overlap * min(max(depth, 0.0), 1.0)
    return cost + weights.heading * askew
