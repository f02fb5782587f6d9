"""How badly one deformable shape explains many observations.

The terms are those of the live fit, and a silhouette.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from occ_perception.amodal.evidence import FAR_AWAY, padded
from occ_perception.amodal.priors import Prior, likeliest
from occ_perception.amodal.terms import (
    ERROR,
    IMPOSSIBLE,
    OPEN_COST,
    RAY_LENGTH,
    edge_cost,
    edges_of,
    ground_cost,
    is_too_small,
    lengths_inside,
    points_on_skin,
    rays_through,
    saturating,
)
from occ_perception.amodal.weights import Weights, weights_for
from occ_perception.annotation.shapes.observation import (
    PIXELS,
    POINTS,
    RAYS,
    ImageObservation,
    Observation,
)
from occ_perception.fitted import FITTED
from occ_perception.geometry.columns import BOX_COLUMNS, CENTRE, HEIGHT, X, Y, Z
from occ_perception.geometry.shapes import PLANES, Shape
from occ_perception.geometry.solids import (
    SOLID_SHAPE,
    F,
    aim,
    place_solid,
)
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.scene.range_sources import LIDAR
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

_MODES = (
    ("belt", None, 0.04),
    ("nose", None, 0.05),
    ("corner", 0, 0.012),
    ("base", 0, 0.05),
    ("base", 1, 0.04),
    ("roof", 0, 0.05),
    ("roof", 1, 0.05),
    ("roof", 2, 0.05),
)
"""The ways in which a shape deforms: a field of `Shape`, its entry, and one standard deviation."""
MODES = len(_MODES)
_POINTS, _RAYS, _PIXELS = range(3)
_LIDAR, _CAMERA = range(2)
_SIGN = RAY_LENGTH + 1
"""After its ray, the row of a silhouette's pixel: 1 outside the mask, and -1 inside."""
_COVERING_DEPTH = 0.2


class Terms(NamedTuple):
    """The live fit's weights, and what a deformable shape and its silhouettes add."""

    live: Weights
    vehicle: bool
    headroom: float
    """A roof is crowned, and LiDAR sees its edge."""
    silhouette: float


def terms_for(vehicle: bool, is_trusted: bool, strength: float) -> Terms:
    """The limbs of people move, so their silhouettes say nothing of their boxes."""
    live = weights_for(LIDAR, vehicle, is_trusted, strength)
    if not vehicle:
        return Terms(live, vehicle, headroom=0.0, silhouette=0.0)
    return Terms(live, vehicle, FITTED.annotation["headroom"], FITTED.annotation["silhouette"])


class Views(NamedTuple):
    """Observations in the object's own frame. Each array has a row for each observation."""

    points: Array
    rays: Array
    pixels: Array
    counts: Array
    """Of points, rays and pixels, padded to whole SIMD registers."""
    prices: Array
    """Of one point, one ray and one pixel."""
    grounds: Array
    """The ground's height, and its standard deviation."""
    origins: Array
    """The LiDAR's and the camera's."""
    projections: Array
    edges: Array
    """Of the image box, or zeros where there is none."""
    weights: Array


def pack(
    observations: Sequence[Observation],
    output_from_local: Array,
    weights: Array,
    terms: Terms,
    closed: bool,
) -> Views:
    """With `closed`, image boxes hold the hidden parts too."""
    count = len(observations)
    views = Views(
        points=np.full((count, 3, POINTS), FAR_AWAY, F),
        rays=np.zeros((count, RAY_LENGTH + 1, RAYS), F),
        pixels=np.zeros((count, _SIGN + 1, PIXELS), F),
        counts=np.zeros((count, 3), np.int64),
        prices=np.zeros((count, 3)),
        grounds=np.zeros((count, 2)),
        origins=np.zeros((count, 2, 3)),
        projections=np.zeros((count, 3, 4)),
        edges=np.zeros((count, 4, 4)),
        weights=np.asarray(weights, float),
    )
    for row, (observation, pose) in enumerate(zip(observations, output_from_local, strict=True)):
        _pack_returns(views, row, observation, pose, terms.live)
        if observation.image is not None:
            _pack_image(views, row, observation.image, pose, terms)
    if closed:
        views.edges[:, OPEN_COST] += FAR_AWAY
    return views


def _pack_returns(
    views: Views, row: int, observation: Observation, pose: Array, live: Weights
) -> None:
    local = inverse(pose)
    points, rays = len(observation.points), len(observation.ends)
    origin = apply(local, observation.origin)
    views.origins[row, _LIDAR] = origin
    views.points[row, :, :points] = apply(local, observation.points).T
    views.rays[row, :, :rays] = _vectors(apply(local, observation.ends), origin)
    views.counts[row, _POINTS] = padded(points)
    views.counts[row, _RAYS] = padded(rays)
    most_gain = saturating(live.points, live.half_points, observation.point_count)
    most_cost = saturating(live.rays, live.half_rays, observation.ray_count)
    views.prices[row, _POINTS] = most_gain / max(points, 1)
    views.prices[row, _RAYS] = most_cost / max(rays, 1)
    floor, sigma = observation.ground
    views.grounds[row] = apply(local, np.array([*pose[:Z, 3], floor]))[Z], sigma


def _pack_image(views: Views, row: int, image: ImageObservation, pose: Array, terms: Terms) -> None:
    local = inverse(pose)
    pixels = len(image.pixels)
    origin = apply(local, image.centre)
    views.origins[row, _CAMERA] = origin
    views.projections[row] = image.projection @ pose
    views.pixels[row, :_SIGN, :pixels] = _vectors(apply(local, image.pixels[:, CENTRE]), origin)
    views.pixels[row, _SIGN, :pixels] = image.pixels[:, -1]
    views.counts[row, _PIXELS] = padded(pixels)
    views.prices[row, _PIXELS] = terms.silhouette / PIXELS if pixels else 0
    views.edges[row] = edges_of(image.box2d, image.image_size, terms.live)
    views.edges[row, OPEN_COST] = image.open_sides


def _vectors(ends: Array, origin: Array) -> Array:
    return np.vstack([(ends - origin).T, np.linalg.norm(ends - origin, axis=1)])


def deformed(shape: Shape, amounts: Array) -> Shape:
    """The shape, changed by so many standard deviations of each mode."""
    for (name, entry, step), amount in zip(_MODES, amounts.tolist(), strict=True):
        value: Any = getattr(shape, name)
        if entry is None:
            value += step * amount
        else:
            value = (*value[:entry], value[entry] + step * amount, *value[entry + 1 :])
        shape = replace(shape, **{name: value})
    return shape


@cache
def modes_of(shapes: tuple[Shape, ...]) -> Array:
    """Shapes x MODES x 4 x PLANES: what one standard deviation of each mode adds to the planes."""
    changes = [
        [deformed(shape, row).planes.T - shape.planes.T for row in 0.1 * np.eye(MODES)]
        for shape in shapes
    ]
    return np.array(10 * np.array(changes), F, order="C")


@compiled
def costs_of(
    boxes: Array,
    amounts: Array,
    spans: Array,
    prior: Prior,
    modes: Array,
    views: Views,
    terms: Terms,
) -> Array:
    """Of each box and its deformation, against the views from the first to before the second of its
    span."""
    costs = np.full(len(boxes), IMPOSSIBLE)
    planes = np.empty((4, PLANES), np.float32)
    solid = np.empty(SOLID_SHAPE, np.float32)
    body = np.empty(BOX_COLUMNS)
    for k in range(len(boxes)):
        box = boxes[k]
        if is_too_small(box, terms.live):
            continue
        variant, size_cost = likeliest(prior, box)
        cost = terms.live.size * size_cost
        cost += _deform(prior.planes[variant], modes[variant], amounts[k], planes)
        for column in range(BOX_COLUMNS):
            body[column] = box[column]
        body[HEIGHT] -= terms.headroom
        body[Z] -= terms.headroom / 2
        place_solid(planes, body, terms.live.inset, solid)
        outline = prior.outlines[variant]
        for row in range(spans[k, 0], spans[k, 1]):
            cost += views.weights[row] * _view_cost(box, solid, outline, views, row, terms.live)
        costs[k] = cost
    return costs


@kernel
def _deform(usual: Array, modes: Array, amounts: Array, planes: Array) -> float:
    """Fill in the deformed planes, and return what the deformation costs."""
    for i in range(4):
        for plane in range(PLANES):
            planes[i, plane] = usual[i, plane]
    cost = 0.0
    for mode in range(MODES):
        cost += 0.5 * amounts[mode] ** 2
        for i in range(4):
            for plane in range(PLANES):
                planes[i, plane] += F(amounts[mode]) * modes[mode, i, plane]
    return cost


@kernel
def _view_cost(
    box: Array, solid: Array, outline: Array, views: Views, row: int, live: Weights
) -> float:
    prices = views.prices[row]
    counts = views.counts[row]
    lidar = views.origins[row, _LIDAR]
    reach = np.sqrt(lidar[X] ** 2 + lidar[Y] ** 2 + lidar[Z] ** 2)
    cost = ground_cost(box, views.grounds[row, 0], views.grounds[row, 1], live)
    cost -= prices[_POINTS] * points_on_skin(solid, views.points[row], counts[_POINTS], reach, live)
    aim(solid, lidar, live.shrink)
    cost += prices[_RAYS] * rays_through(solid, views.rays[row], counts[_RAYS], live)
    if views.edges[row, ERROR, 0] > 0:
        cost += edge_cost(box, outline, views.projections[row], views.edges[row], live)
    if prices[_PIXELS] > 0:
        aim(solid, views.origins[row, _CAMERA], 0.0)
        cost += prices[_PIXELS] * _wrongly_covered(solid, views.pixels[row], counts[_PIXELS])
    return cost


@kernel
def _wrongly_covered(solid: Array, pixels: Array, count: int) -> float:
    """The pixels outside the mask that the shape covers, less those inside."""
    total = F(0)
    for i in range(count):
        in_lower, in_upper = lengths_inside(solid, pixels, i)
        total += pixels[_SIGN, i] * min(max(in_lower, in_upper) * F(1 / _COVERING_DEPTH), F(1))
    return float(total)
