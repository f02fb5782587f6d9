"""Find the box of one detection: many starts on a few returns, then the best few on more, then the spread of the best."""

from typing import NamedTuple

import numpy as np

from occ_perception.amodal.cost import Problem, agreement, near_depth, trespass
from occ_perception.amodal.evidence import (
    Evidence,
    best_sensor,
    candidates,
    gather,
    neighbourhood,
    open_sides,
    overhead,
    rays_around,
    rays_beyond,
    rows_near,
    screening,
)
from occ_perception.amodal.priors import likeliest
from occ_perception.amodal.starts import depth_guesses, depth_limits, starting_boxes
from occ_perception.amodal.walk import MOVES, copy_into, descend, first_steps, sample
from occ_perception.amodal.weights import Effort
from occ_perception.arrays import Array, compiled, kernel
from occ_perception.scene.sight import Sight, Z

CHECKS = ("points", "stolen", "agreement", "trespass", "gain", "share", "returns")
"""How well a box fits: its returns, and those that a nearer object took; the share of near points on its skin; the cost of
rays through it; the whole cost, negated; its share of the image box's candidates; all returns around the image box."""
_KEPT_POINTS = 24


class Hint(NamedTuple):
    """What a track already knows of the detection's object."""

    boxes: Array
    """Its predicted box, or no row."""
    points: Array
    """N x 3, seen on it in earlier frames."""


@compiled
def search(
    sight: Sight, owner: Array, problem: Problem, nearer: Array, visible_only: bool, hint: Hint, table: Array, effort: Effort
) -> tuple[Array, Array, Array, Array]:
    """The box, its 7x7 covariance, its CHECKS, and a sample of its points. Returns inside it are marked in `owner`."""
    box2d, prior = problem.box2d, problem.prior
    rows = neighbourhood(sight, box2d, 0.45 if visible_only else 0.2)
    size = np.exp(prior.means[0])
    depth_by_size = sight.focal * size[2] / (box2d[3] - box2d[1])
    near, far = depth_limits(problem, depth_by_size, size, visible_only)
    surface = candidates(sight, rows, owner, box2d, near, far, problem.weights.voxel)
    screening(sight, surface, box2d, problem.screening)
    above = overhead(sight, rows, box2d, near, far)
    sensor = best_sensor(sight, surface)
    rays = rays_beyond(sight, rows, sensor, near)
    coarse = gather(sight, surface, hint.points[:0], rays, len(rays) // 2, sensor, above, effort.coarse_returns)
    depths = depth_guesses(sight, surface, depth_by_size)
    rivals = _explore(sight, rows, problem, coarse, depths, nearer, visible_only, hint.boxes, table, effort)

    if visible_only:
        open_sides(sight, rows, box2d, near_depth(rivals[1], sight.projection), nearer, problem.open_sides)
    rays, ray_count = rays_around(sight, rays, sensor, prior.planes[0], rivals[1:])
    close = rows_near(sight, surface, rivals[1:], 0.7)
    fine = gather(sight, close, hint.points, rays, ray_count, sensor, above, effort.fine_returns)
    costs, steps = np.empty(len(rivals)), np.empty(MOVES)
    for k in range(len(rivals)):
        first_steps(rivals[k], prior.vehicle, 1.0, steps)
        costs[k] = descend(rivals[k], problem, fine, steps, effort.final_moves, table, 2000 + 90 * k)
    best = int(np.argmin(costs))
    box, covariance = sample(rivals[best], problem, fine, effort.samples, table, 3000)

    fit = agreement(box, problem, fine, likeliest(prior, box)[0]), trespass(problem, fine)
    _weigh_in(box, covariance, rivals, costs, best, problem.weights.rivalry)
    mine, stolen = _claim(sight, rows, owner, box)
    points, on_box = _points_on(sight, close, owner)
    rest = -costs[best], on_box / (len(surface) + 1), float(len(rows))
    return box, covariance, np.array((float(mine), float(stolen), *fit, *rest)), points


@compiled
def _explore(
    sight: Sight,
    rows: Array,
    problem: Problem,
    coarse: Evidence,
    depths: list[float],
    nearer: Array,
    visible_only: bool,
    known: Array,
    table: Array,
    effort: Effort,
) -> Array:
    """The best box turned end for end, the best box, and the best that lies elsewhere if there is one."""
    room = len(known) + 2 * effort.headings * len(depths)
    boxes, sides, costs, steps, count = np.empty((room, 7)), np.empty((room, 4)), np.empty(room), np.empty(MOVES), 0
    for d in range(len(depths) + len(known)):
        hinted = d >= len(depths)
        depth = near_depth(known[0], sight.projection) if hinted else depths[d]
        if visible_only:
            open_sides(sight, rows, problem.box2d, depth, nearer, problem.open_sides)
        for box in [known[0].copy()] if hinted else starting_boxes(sight, problem, depth, effort.headings):
            first_steps(box, problem.prior.vehicle, 2.0, steps)
            costs[count] = descend(box, problem, coarse, steps, effort.first_moves, table, 18 * count)
            copy_into(box, boxes[count])
            copy_into(problem.open_sides, sides[count])
            count += 1

    refined = np.full(count, np.inf)
    for _ in range(min(effort.survivors, count)):
        k = int(np.argmin(costs[:count]))
        copy_into(sides[k], problem.open_sides)
        first_steps(boxes[k], problem.prior.vehicle, 2.0, steps)
        refined[k], costs[k] = descend(boxes[k], problem, coarse, steps, effort.second_moves, table, 1000 + 90 * k), np.inf
    best, rivals = boxes[np.argmin(refined)], np.empty((3, 7))
    for k in range(count):
        refined[k] = refined[k] if _differs(boxes[k], best) else np.inf
    for k, box in enumerate((best, best, boxes[np.argmin(refined)])):
        copy_into(box, rivals[k])
    rivals[0, 6] += np.pi
    return rivals[: 2 + (refined.min() < np.inf)]


@kernel
def _differs(a: Array, b: Array) -> bool:
    return np.hypot(a[0] - b[0], a[1] - b[1]) > 0.2 * b[3] or abs(np.sin(a[6] - b[6])) > 0.25


@compiled
def _weigh_in(box: Array, covariance: Array, rivals: Array, costs: Array, best: int, rivalry: float) -> None:
    """Widen the covariance by the answers that fit almost as well, and average with those that are nearly the same box."""
    odds, gap = np.exp((costs[best] - costs) / rivalry), np.empty(7)
    for k in range(len(rivals)):
        share, alike = odds[k] / odds.sum() * (k != best), not _differs(rivals[k], box)
        for a in range(7):
            gap[a] = rivals[k, a] - box[a] if a < 6 else (rivals[k, 6] - box[6] + np.pi / 2) % np.pi - np.pi / 2
        for a in range(7):
            box[a] += share * gap[a] * alike
            for b in range(7):
                covariance[a, b] += share * gap[a] * gap[b]


@compiled
def _claim(sight: Sight, rows: Array, owner: Array, box: Array) -> tuple[int, int]:
    """Take the free returns in the box. Gives their number, and the number that a nearer object has taken."""
    mine = stolen = 0
    for k in rows_near(sight, rows, box.reshape(1, 7), 0.12):
        if 0.2 < sight.returns[k, Z] - box[2] + box[5] / 2 < box[5] + 0.1:
            mine, stolen, owner[k] = mine + (not owner[k]), stolen + owner[k], True
    return mine, stolen


@compiled
def _points_on(sight: Sight, surface: Array, owner: Array) -> tuple[Array, int]:
    """A sample of the candidates that have just been claimed, and their number."""
    points, count, claimed = np.empty((_KEPT_POINTS, 3)), 0, 0
    stride = 1 + len(surface) // _KEPT_POINTS
    for i, k in enumerate(surface):
        claimed += owner[k]
        if owner[k] and i % stride == 0:
            copy_into(sight.returns[k, :3], points[count])
            count += 1
    return points[:count], claimed
