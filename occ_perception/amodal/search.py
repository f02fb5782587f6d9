"""Find the box of one proposal.

The search tries many starting poses on a small sample of the returns, refines the best few on a
larger one, and then measures the spread of the best.
"""

from typing import NamedTuple

import numpy as np

from occ_perception.amodal.cost import Problem, agreement, free_space_cost
from occ_perception.amodal.evidence import (
    Evidence,
    best_sensor,
    candidates,
    measure_foreground,
    neighbourhood,
    overhead_points,
    rays_around,
    rays_beyond,
    rows_near,
    sample_points,
    sample_rays,
)
from occ_perception.amodal.open_edges import price_edges
from occ_perception.amodal.optimise import copy_into, descend, randoms_at, sample
from occ_perception.amodal.priors import likeliest
from occ_perception.amodal.starts import depth_guesses, depth_limits, starting_boxes
from occ_perception.amodal.terms import OPEN_COST, PLACE
from occ_perception.amodal.weights import Effort
from occ_perception.geometry.columns import BOTTOM, BOX_COLUMNS, HEIGHT, LENGTH, TOP, YAW, X, Y, Z
from occ_perception.scene.camera_returns import CameraReturns
from occ_perception.scene.rays import near_depth
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

VISIBLE_GROWTH, _AMODAL_GROWTH = 0.45, 0.2
"""How far around an image box the object's returns and rays may lie, as a share of its size."""
_CLOSE = 0.7
_CLAIM_MARGIN = 0.12
_CLAIM_ABOVE_FOOT = 0.2
_CLAIM_ABOVE_ROOF = 0.1
_KEPT_POINTS = 24
_ELSEWHERE, _TURNED = 0.2, 0.25
"""Two boxes are different answers if they are this share of a length apart, or turned so far."""
_LONG_STEPS, _SHORT_STEPS = 2.0, 1.0
_SECOND_ROUND, _FINAL_ROUND, _CHAIN = 999, 1999, 3000
"""Each round reads another part of the random table."""
_FIRST_STRIDE, _STRIDE = 18, 90
_REVERSED, _BEST, _RUNNER_UP = range(3)
"""The hypotheses that reach the final round."""


class SearchPlan(NamedTuple):
    """How to search for one proposal's box."""

    guesses: Array
    """3D boxes to start from, besides those that the image box suggests."""
    earlier_points: Array
    nearer: Array
    """Image boxes of things that may hide it."""
    is_amodal: bool
    table: Array
    effort: Effort


class Checks(NamedTuple):
    """How well a box fits."""

    points: int = 0
    """The returns in it."""
    stolen: int = 0
    """Those in it that a nearer object had already claimed."""
    agreement: float = 0.0
    """The share of the returns close to it that lie on its skin."""
    free_space_cost: float = 0.0
    gain: float = 0.0
    """The whole cost, negated."""
    share: float = 0.0
    """Its share of the candidates in the image box."""
    returns: int = 0
    """All returns around the image box."""


class Solution(NamedTuple):
    """What a search found."""

    box: Array
    covariance: Array
    checks: Checks
    points: Array
    """A sample of its returns."""


@compiled
def search(seen: CameraReturns, claimed: Array, problem: Problem, plan: SearchPlan) -> Solution:
    """The best box. The returns inside it are marked in `claimed`."""
    box2d = problem.edges[PLACE]
    prior = problem.prior
    effort = plan.effort
    rows = neighbourhood(seen, box2d, _AMODAL_GROWTH if plan.is_amodal else VISIBLE_GROWTH)
    usual_size = np.exp(prior.means[0])
    depth_by_size = seen.focal * usual_size[Z] / (box2d[BOTTOM] - box2d[TOP])
    depths = depth_limits(problem, depth_by_size, usual_size, plan.is_amodal)
    surface = candidates(seen, rows, claimed, box2d, depths, problem.weights.voxel)
    measure_foreground(seen, surface, box2d, problem.foreground)
    overhead = overhead_points(seen, rows, box2d, depths)
    sensor = best_sensor(seen, surface)
    origin = seen.origins[sensor].copy()
    ray_rows = rays_beyond(seen, rows, sensor, depths[0])

    points, point_count, points_used = sample_points(
        seen, surface, plan.earlier_points[:0], effort.coarse_returns
    )
    rays, rays_used = sample_rays(seen, ray_rows, origin, effort.coarse_returns)
    ray_count = len(ray_rows) // 2  # about half of them pass near any one box
    coarse = Evidence(
        points, point_count, points_used, rays, ray_count, rays_used, origin, overhead
    )
    hypotheses = _explore(
        seen, rows, problem, coarse, depth_guesses(seen, surface, depth_by_size), plan
    )

    _price_edges(seen, rows, problem, near_depth(hypotheses[_BEST], seen.projection), plan)
    close = rows_near(seen, surface, hypotheses[_BEST:], _CLOSE)
    ray_rows, ray_count = rays_around(seen, ray_rows, sensor, prior.planes[0], hypotheses[_BEST:])
    points, point_count, points_used = sample_points(
        seen, close, plan.earlier_points, effort.fine_returns
    )
    rays, rays_used = sample_rays(seen, ray_rows, origin, effort.fine_returns)
    fine = Evidence(points, point_count, points_used, rays, ray_count, rays_used, origin, overhead)
    costs = np.empty(len(hypotheses))
    for k in range(len(hypotheses)):
        randoms = randoms_at(plan.table, _FINAL_ROUND + _STRIDE * k, effort.final_moves + 1)
        costs[k] = descend(hypotheses[k], problem, fine, _SHORT_STEPS, randoms)
    best = int(np.argmin(costs))
    box, covariance = sample(
        hypotheses[best], problem, fine, randoms_at(plan.table, _CHAIN, effort.samples)
    )

    variant, _ = likeliest(prior, box)
    on_skin = agreement(box, problem, fine, variant)
    through = free_space_cost(problem, fine)
    _weigh_in(box, covariance, hypotheses, costs, problem.weights.hypothesis_temperature)
    own, stolen = _claim(seen, rows, claimed, box)
    kept_points, on_box = _points_on(seen, close, claimed)
    checks = Checks(
        own, stolen, on_skin, through, -costs[best], on_box / (len(surface) + 1), len(rows)
    )
    return Solution(box, covariance, checks, kept_points)


@compiled
def _explore(
    seen: CameraReturns,
    rows: Array,
    problem: Problem,
    coarse: Evidence,
    depths: list[float],
    plan: SearchPlan,
) -> Array:
    """The best box turned end for end, the best box, and the best that lies elsewhere, if any."""
    effort = plan.effort
    open_costs = problem.edges[OPEN_COST]
    room = len(plan.guesses) + 2 * effort.headings * len(depths)
    boxes = np.empty((room, BOX_COLUMNS))
    open_costs_of = np.empty((room, 4))
    costs = np.empty(room)
    count = 0
    for start in range(len(depths) + len(plan.guesses)):
        if start < len(depths):
            _price_edges(seen, rows, problem, depths[start], plan)
            starts = starting_boxes(seen, problem, depths[start], effort.headings)
        else:
            starts = [plan.guesses[start - len(depths)].copy()]
            _price_edges(seen, rows, problem, near_depth(starts[0], seen.projection), plan)
        for box in starts:
            randoms = randoms_at(plan.table, _FIRST_STRIDE * count - 1, effort.first_moves + 1)
            costs[count] = descend(box, problem, coarse, _LONG_STEPS, randoms)
            copy_into(box, boxes[count])
            copy_into(open_costs, open_costs_of[count])
            count += 1

    refined = np.full(count, np.inf)
    for _ in range(min(effort.survivors, count)):
        k = int(np.argmin(costs[:count]))
        costs[k] = np.inf
        copy_into(open_costs_of[k], open_costs)
        randoms = randoms_at(plan.table, _SECOND_ROUND + _STRIDE * k, effort.second_moves + 1)
        refined[k] = descend(boxes[k], problem, coarse, _LONG_STEPS, randoms)

    best = boxes[np.argmin(refined)]
    for k in range(count):
        if not _differs(boxes[k], best):
            refined[k] = np.inf
    hypotheses = np.empty((3, BOX_COLUMNS))
    copy_into(best, hypotheses[_BEST])
    copy_into(best, hypotheses[_REVERSED])
    hypotheses[_REVERSED, YAW] += np.pi
    copy_into(boxes[np.argmin(refined)], hypotheses[_RUNNER_UP])
    return hypotheses[: 3 if refined.min() < np.inf else _RUNNER_UP]


@compiled
def _price_edges(
    seen: CameraReturns, rows: Array, problem: Problem, depth: float, plan: SearchPlan
) -> None:
    """An amodal box already holds the hidden parts, so its edges stay closed."""
    if not plan.is_amodal:
        price_edges(seen, rows, problem.edges[PLACE], depth, plan.nearer, problem.edges[OPEN_COST])


@kernel
def _differs(a: Array, b: Array) -> bool:
    is_elsewhere = np.hypot(a[X] - b[X], a[Y] - b[Y]) > _ELSEWHERE * b[LENGTH]
    return is_elsewhere or abs(np.sin(a[YAW] - b[YAW])) > _TURNED


@compiled
def _weigh_in(
    box: Array, covariance: Array, hypotheses: Array, costs: Array, temperature: float
) -> None:
    """Widen the covariance by answers that fit almost as well, and average with those alike."""
    best = int(np.argmin(costs))
    odds = np.exp((costs[best] - costs) / temperature)
    gap = np.empty(BOX_COLUMNS)
    for k in range(len(hypotheses)):
        if k == best:
            continue
        share = odds[k] / odds.sum()
        is_alike = not _differs(hypotheses[k], box)
        for a in range(BOX_COLUMNS):
            gap[a] = hypotheses[k, a] - box[a]
        gap[YAW] = (gap[YAW] + np.pi / 2) % np.pi - np.pi / 2
        for a in range(BOX_COLUMNS):
            if is_alike:
                box[a] += share * gap[a]
            for b in range(BOX_COLUMNS):
                covariance[a, b] += share * gap[a] * gap[b]


@compiled
def _claim(seen: CameraReturns, rows: Array, claimed: Array, box: Array) -> tuple[int, int]:
    """Take the returns in the box. Gives how many were free, and how many were taken already."""
    own = stolen = 0
    for k in rows_near(seen, rows, box.reshape(1, BOX_COLUMNS), _CLAIM_MARGIN):
        above_foot = seen.returns[k, Z] - box[Z] + box[HEIGHT] / 2
        if _CLAIM_ABOVE_FOOT < above_foot < box[HEIGHT] + _CLAIM_ABOVE_ROOF:
            own += not claimed[k]
            stolen += claimed[k]
            claimed[k] = True
    return own, stolen


@compiled
def _points_on(seen: CameraReturns, rows: Array, claimed: Array) -> tuple[Array, int]:
    """A sample of the candidates that have just been claimed, and their number."""
    points = np.empty((_KEPT_POINTS, 3))
    stride = 1 + len(rows) // _KEPT_POINTS
    kept = count = 0
    for i, k in enumerate(rows):
        count += claimed[k]
        if claimed[k] and i % stride == 0:
            copy_into(seen.returns[k, : Z + 1], points[kept])
            kept += 1
    return points[:kept], count
