"""How badly a box explains a detection, as a negative log probability. What no sensor saw costs nothing."""

from typing import NamedTuple

import numpy as np

from occ_perception.amodal.evidence import Evidence, depth_bin
from occ_perception.amodal.priors import Prior, likeliest
from occ_perception.amodal.weights import Weights
from occ_perception.arrays import Array, kernel
from occ_perception.geometry.shapes import LOWER_PLANES, PLANES
from occ_perception.geometry.solids import F, aim, distance, image_bounds, passage, place_solid
from occ_perception.scene.ground import Ground, ground_at

IMPOSSIBLE = 1e9


class Problem(NamedTuple):
    """One detection, and all that its box must agree with besides the returns."""

    box2d: Array
    open_sides: Array
    screening: Array
    projection: Array
    centre: Array
    """Where the camera stands."""
    image_size: Array
    prior: Prior
    ground: Ground
    others: Array
    """The vehicles already placed: each box, the cosine and sine of its yaw, and 0 if that yaw is sure or else 1."""
    weights: Weights
    solid: Array
    """Scratch space."""


@kernel
def total_cost(box: Array, problem: Problem, evidence: Evidence, bound: float) -> float:
    """The whole cost, or some value above `bound` as soon as it is sure to exceed it."""
    if min(box[3], box[4]) < 2.5 * problem.weights.inset or box[5] < 0.1:
        return IMPOSSIBLE
    weights = problem.weights
    variant, cost = likeliest(problem.prior, box)
    cost = weights.size * cost + ground_cost(box, problem) + image_cost(box, problem, variant)
    cost += weights.screened * screened(box, problem)
    cost += weights.roofed * _roofed(box, evidence.overhead)
    if problem.prior.vehicle:
        cost += _placement_cost(box, problem)
    gain = weights.points * evidence.point_count / (evidence.point_count + weights.half_points)
    if cost - gain > bound:
        return cost - gain
    cost -= gain * agreement(box, problem, evidence, variant)
    return cost if cost > bound else cost + trespass(problem, evidence)


@kernel
def near_depth(box: Array, projection: Array) -> float:
    """The depth of the box's nearest corner."""
    a, b, cos, sin = projection[2, 0], projection[2, 1], np.cos(box[6]), np.sin(box[6])
    half = (abs(a * cos + b * sin) * box[3] + abs(b * cos - a * sin) * box[4]) / 2
    return a * box[0] + b * box[1] + projection[2, 2] * box[2] + projection[2, 3] - half


@kernel
def screened(box: Array, problem: Problem) -> float:
    """The share of the image box's middle that unclaimed things in front of the box take up."""
    return problem.screening[depth_bin(near_depth(box, problem.projection))]


@kernel
def ground_cost(box: Array, problem: Problem) -> float:
    """For floating over the ground or sinking into it."""
    height, sigma = ground_at(problem.ground, box[0], box[1])
    variance = sigma**2 + problem.weights.ground**2
    return _heavy_tailed((box[2] - box[5] / 2 - height) ** 2 / variance)


@kernel
def image_cost(box: Array, problem: Problem, variant: int) -> float:
    """For missing the edges of the image box. Past an open side, the shape may run on for that side's price."""
    seen, weights = problem.box2d, problem.weights
    bounds = image_bounds(problem.prior.outlines[variant], box, problem.projection)
    cost, closed = 0.0, 1.0
    for side in range(4):
        axis = side % 2
        overhang = (min(max(bounds[side], 0.0), problem.image_size[axis] - 1) - seen[side]) * (1 if side > 1 else -1)
        sigma = weights.edge * (seen[2 + axis] - seen[axis] + seen[3] - seen[1]) / 2 + weights.edge_floor
        squared = (overhang / sigma) ** 2 / (1 if axis or problem.prior.vehicle else 4)  # arms and legs swing
        if overhang > 0 and problem.open_sides[side] < squared:
            full = _heavy_tailed(squared)
            cost += min(full, problem.open_sides[side] + weights.overhang * full)
        else:
            closed *= 1 + squared / 4  # one logarithm serves all these sides
    return cost + _heavy_tailed(4 * (closed - 1))


@kernel
def agreement(box: Array, problem: Problem, evidence: Evidence, variant: int) -> float:
    """The share of the points that lie on the shape. This places `problem.solid`."""
    weights, solid, points = problem.weights, problem.solid, evidence.points
    place_solid(problem.prior.planes[variant], box, weights.inset if problem.prior.vehicle else 0.0, solid)
    reach = np.sqrt((box[0] - evidence.origin[0]) ** 2 + (box[1] - evidence.origin[1]) ** 2)
    sharpness = F(0.5 / (weights.noise * (1 if problem.prior.vehicle else 1.5) + weights.noise_per_metre * reach) ** 2)
    inside, total = F(weights.inside if problem.prior.vehicle else 0.8), F(0)
    for i in range(points.shape[1]):
        gap = distance(solid, points[0, i], points[1, i], points[2, i])
        closeness = F(1) / (F(1) + gap * gap * sharpness)
        total += max(closeness * closeness, inside if gap < 0 else F(0))
    return float(total) / max(evidence.points_used, 1)


@kernel
def trespass(problem: Problem, evidence: Evidence) -> float:
    """For the rays that passed through the placed shape. Those that stopped short of it say nothing."""
    weights, solid, rays = problem.weights, problem.solid, evidence.rays
    aim(solid, evidence.origin, weights.shrink)
    lower, upper = (F(1), F(weights.glass)) if problem.prior.vehicle else (F(0.05), F(0.3))  # between legs and spokes
    total = F(0)
    for i in range(rays.shape[1]):
        x, y, z, length = rays[0, i], rays[1, i], rays[2, i], rays[3, i]
        lower_in, lower_out = passage(solid, 0, LOWER_PLANES, x, y, z)
        upper_in, upper_out = passage(solid, LOWER_PLANES, PLANES, x, y, z)
        through_lower = min(max((min(lower_out, F(1)) - lower_in) * length * F(2), F(0)), F(1))
        through_upper = min(max((min(upper_out, F(1)) - upper_in) * length, F(0)), F(1))
        total += max(lower * through_lower, upper * through_upper)
    most = weights.rays * evidence.ray_count / (evidence.ray_count + weights.half_rays)
    return most * float(total) / max(evidence.rays_used, 1)


@kernel
def _roofed(box: Array, points: Array) -> float:
    """From 0 to 1, for the points that stand over the footprint and a little above the top."""
    cos, sin, x, y, top = F(np.cos(box[6])), F(np.sin(box[6])), F(box[0]), F(box[1]), F(box[2] + box[5] / 2)
    length, width, count = F(box[3] / 2 + 0.1), F(box[4] / 2 + 0.1), F(0)
    for i in range(points.shape[1]):
        dx, dy = points[0, i] - x, points[1, i] - y
        inside = min(length - abs(cos * dx + sin * dy), width - abs(cos * dy - sin * dx))
        count += min(max(min(inside, F(0.4) - abs(points[2, i] - top - F(0.5))) * F(8), F(0)), F(1))
    return float(count / (count + 4))


@kernel
def _placement_cost(box: Array, problem: Problem) -> float:
    """For standing askew to both the rig and the vehicles nearby, and for reaching into one of them."""
    cos, sin, others, weights = np.cos(box[6]), np.sin(box[6]), problem.others, problem.weights
    sharpness, cost = 1 / weights.heading_spread**2, 0.0
    askew = min(1.0, weights.along_rig + sin * sin * sharpness, weights.across_rig + cos * cos * sharpness)
    for k in range(len(others)):
        dx, dy, length, width = others[k, 0] - box[0], others[k, 1] - box[1], others[k, 3], others[k, 4]
        c, s, squared = others[k, 7], others[k, 8], dx * dx + dy * dy
        along, across = abs(cos * c + sin * s), abs(sin * c - cos * s)
        askew = min(askew, others[k, 9] + 0.5 * squared / (squared + weights.row_length**2) + across * across * sharpness)
        if squared < ((length + box[3]) / 2 + 0.5) ** 2:
            depth = min(  # by the separating axis theorem
                (box[3] + length * along + width * across) / 2 - abs(cos * dx + sin * dy),
                (box[4] + length * across + width * along) / 2 - abs(cos * dy - sin * dx),
                (length + box[3] * along + box[4] * across) / 2 - abs(c * dx + s * dy),
                (width + box[3] * across + box[4] * along) / 2 - abs(c * dy - s * dx),
            )
            cost += weights.overlap * min(max(depth, 0.0), 1.0)
    return cost + weights.heading * askew


@kernel
def _heavy_tailed(squared: float) -> float:
    """Student's t with four degrees of freedom, of a squared error in standard deviations."""
    return 2.5 * np.log(1 + squared / 4)
