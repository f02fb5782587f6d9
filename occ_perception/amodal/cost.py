"""How badly a box explains one proposal in one frame: the sum of the terms."""

from typing import NamedTuple

import numpy as np

from occ_perception.amodal.evidence import Evidence, depth_bin
from occ_perception.amodal.priors import Prior, likeliest
from occ_perception.amodal.terms import (
    IMPOSSIBLE,
    edge_cost,
    ground_cost,
    is_too_small,
    overhead_share,
    placement_cost,
    points_on_skin,
    rays_through,
    saturating,
)
from occ_perception.amodal.weights import Weights
from occ_perception.geometry.columns import X, Y
from occ_perception.geometry.solids import aim, place_solid
from occ_perception.scene.ground import Ground, ground_at
from occ_perception.scene.rays import near_depth
from occ_perception.support.arrays import Array
from occ_perception.support.jit import kernel


class Problem(NamedTuple):
    """One image box, and all that its 3D box must agree with besides the returns."""

    edges: Array
    projection: Array
    camera: Array
    """Where it stands."""
    prior: Prior
    ground: Ground
    neighbours: Array
    """The vehicles that are already placed."""
    weights: Weights
    foreground: Array
    """For each depth bin, the share of the image box's middle that nearer things take up."""
    solid: Array
    """Scratch space."""


@kernel
def total_cost(box: Array, problem: Problem, evidence: Evidence, bound: float) -> float:
    """The whole cost, or some value above `bound` as soon as it is sure to exceed that."""
    weights, prior = problem.weights, problem.prior
    if is_too_small(box, weights):
        return IMPOSSIBLE
    variant, size_cost = likeliest(prior, box)
    floor, sigma = ground_at(problem.ground, box[X], box[Y])
    cost = weights.size * size_cost
    cost += ground_cost(box, floor, sigma, weights)
    cost += edge_cost(box, prior.outlines[variant], problem.projection, problem.edges, weights)
    cost += weights.foreground * problem.foreground[depth_bin(near_depth(box, problem.projection))]
    cost += weights.overhead * overhead_share(box, evidence.overhead)
    if prior.vehicle:
        cost += placement_cost(box, problem.neighbours, weights)

    # The last two terms are the slow ones.
    most_gain = saturating(weights.points, weights.half_points, evidence.point_count)
    if cost - most_gain > bound:
        return cost - most_gain
    cost -= most_gain * agreement(box, problem, evidence, variant)
    if cost > bound:
        return cost
    return cost + free_space_cost(problem, evidence)


@kernel
def agreement(box: Array, problem: Problem, evidence: Evidence, variant: int) -> float:
    """The share of the points that lie on the shape. This places `problem.solid`."""
    weights = problem.weights
    points = evidence.points
    place_solid(problem.prior.planes[variant], box, weights.inset, problem.solid)
    reach = np.sqrt((box[X] - evidence.origin[X]) ** 2 + (box[Y] - evidence.origin[Y]) ** 2)
    on_skin = points_on_skin(problem.solid, points, points.shape[1], reach, weights)
    return on_skin / max(evidence.points_used, 1)


@kernel
def free_space_cost(problem: Problem, evidence: Evidence) -> float:
    """For the rays that passed through the placed shape."""
    weights = problem.weights
    rays = evidence.rays
    aim(problem.solid, evidence.origin, weights.shrink)
    most = saturating(weights.rays, weights.half_rays, evidence.ray_count)
    return (
        most
        * rays_through(problem.solid, rays, rays.shape[1], weights)
        / max(evidence.rays_used, 1)
    )
