"""Find the box of one detection: many starts on a few returns, then the best few on more, then the spread of the best."""

import numpy as np

from occ_perception.amodal.cost import Problem, agreement, ground_cost, image_cost, total_cost, trespass
from occ_perception.amodal.evidence import BORDER, candidates, gather, neighbourhood, open_sides, rows_near
from occ_perception.amodal.priors import likeliest
from occ_perception.amodal.walk import MOVES, descend, first_steps, sample
from occ_perception.arrays import Array, compiled
from occ_perception.geometry.solids import image_bounds
from occ_perception.scene.ground import ground_at
from occ_perception.scene.sight import DEPTH, Sight, Z, direction

CHECKS = ("points", "stolen", "agreement", "trespass", "image", "ground", "size", "gain")
"""The entries of the third result of `search`."""
_DEPTH_PEAKS = 3
_DEPTH_BINS = 200
_BINS_PER_LOG = 50
_FINALISTS = 3


@compiled
def search(
    sight: Sight, owner: Array, index: int, problem: Problem, nearer: Array, visible_only: bool, table: Array, effort: Array
) -> tuple[Array, Array, Array]:
    """The box, its 7x7 covariance, and CHECKS of how well it fits. Returns inside it are marked in `owner` with `index`."""
    box2d, prior, weights = problem.box2d, problem.prior, problem.weights
    rows = neighbourhood(sight, box2d, 0.45 if visible_only else 0.2)
    size = np.exp(prior.means[np.argmin(prior.offsets)])
    depth_by_size = sight.focal * size[2] / (box2d[3] - box2d[1])
    near, far = _depth_limits(problem, depth_by_size, size, visible_only)
    surface = candidates(sight, rows, owner, box2d, near, far, weights.voxel)
    coarse = gather(sight, surface, rows, near, int(effort[0]), int(effort[1]))

    depths = _depth_guesses(sight, surface, depth_by_size)
    sides = np.empty((len(depths), 4))
    starts, costs, guess = (
        np.empty((len(depths) * 3 * 12, 7)),
        np.empty(len(depths) * 3 * 12),
        np.empty(len(depths) * 3 * 12, np.int64),
    )
    steps, count = np.empty(MOVES), 0
    for d in range(len(depths)):
        if visible_only:
            open_sides(sight, rows, box2d, depths[d], nearer, problem.open_sides)
        sides[d] = problem.open_sides
        for box in _starts(sight, problem, depths[d], int(effort[2])):
            first_steps(box, prior.vehicle, 2.0, steps)
            costs[count] = descend(box, problem, coarse, steps, int(effort[3]), table, 18 * count)
            starts[count], guess[count] = box, d
            count += 1

    best = np.argsort(costs[:count])[: int(effort[4])]
    for k in best:
        problem.open_sides[:] = sides[guess[k]]
        first_steps(starts[k], prior.vehicle, 2.0, steps)
        costs[k] = descend(starts[k], problem, coarse, steps, int(effort[5]), table, 1000 + 90 * k)
    best = best[np.argsort(costs[best])]

    # The finalists: the best, the best turned end for end, and the best that lies elsewhere.
    finalists = np.empty((_FINALISTS, 7))
    finalists[0] = finalists[1] = starts[best[0]]
    finalists[1, 6] += np.pi
    entries = 2
    for k in best[1:]:
        if _differs(starts[k], finalists[0]):
            finalists[2], entries = starts[k], 3
            break
    depth = _depth_of(sight, finalists[0]) - 0.3 * finalists[0, 3]
    if visible_only:
        open_sides(sight, rows, box2d, depth, nearer, problem.open_sides)
    close = rows_near(sight, surface, finalists[0], 0.7)
    if entries == 3:
        close = np.unique(np.concatenate((close, rows_near(sight, surface, finalists[2], 0.7))))
    near = min(depth, _depth_of(sight, finalists[entries - 1])) - 0.2 * finalists[0, 3] - 1.5
    fine = gather(sight, close, rows, near, int(effort[6]), int(effort[7]))
    final_costs = np.empty(entries)
    for k in range(entries):
        first_steps(finalists[k], prior.vehicle, 1.0, steps)
        final_costs[k] = descend(finalists[k], problem, fine, steps, int(effort[8]), table, 2000 + 90 * k)
    box, covariance = sample(finalists[np.argmin(final_costs)], problem, fine, int(effort[9]), table, 3000)
    _add_rivals(box, covariance, finalists[:entries], final_costs)

    variant, size_cost = likeliest(prior, box)
    agreeing = agreement(box, problem, fine, variant)
    crossing = trespass(problem, fine)
    mine, stolen = _claim(sight, rows, owner, index, box)
    fit = (agreeing, crossing, image_cost(box, problem, variant), ground_cost(box, problem), size_cost)
    return box, covariance, np.array((float(mine), float(stolen), *fit, -total_cost(box, problem, fine, np.inf)))


@compiled
def _depth_limits(problem: Problem, depth_by_size: float, size: Array, visible_only: bool) -> tuple[float, float]:
    """The depths at which an object of this class could fill the image box. A box cut short allows any nearer one."""
    prior, box2d = problem.prior, problem.box2d
    margins = 2.5 / np.sqrt(prior.precisions[:, 2, 2])
    lowest, highest = np.exp(prior.means[:, 2] - margins).min(), np.exp(prior.means[:, 2] + margins).max()
    cut = box2d[1] < BORDER or box2d[3] > problem.image_size[1] - 1 - BORDER
    near = 0.0 if cut else depth_by_size * lowest / size[2] * (0.45 if visible_only else 0.85) - 1
    return near, depth_by_size * highest / size[2] + size[0]


@compiled
def _depth_guesses(sight: Sight, surface: Array, depth_by_size: float) -> list[float]:
    """Where the candidates bunch up, and where the class's height puts the object unless one of those is there too."""
    histogram = np.zeros(_DEPTH_BINS)
    for k in surface[:: 1 + len(surface) // 300]:
        histogram[min(int(np.log1p(sight.returns[k, DEPTH] / 10) * _BINS_PER_LOG), _DEPTH_BINS - 1)] += 1
    depths, covered = [0.0][:0], False
    for _ in range(_DEPTH_PEAKS):
        peak = np.argmax(histogram)
        if histogram[peak] > 0:
            depths.append(np.expm1((peak + 0.3) / _BINS_PER_LOG) * 10)
            covered |= abs(depths[-1] / depth_by_size - 1) < 0.03
            histogram[max(peak - 2, 0) : peak + 3] = 0
    if not covered:
        depths.append(depth_by_size)
    return depths


@compiled
def _starts(sight: Sight, problem: Problem, depth: float, headings: int) -> list[Array]:
    """Boxes whose near side is at `depth`, at each heading, lined up with each upright edge that bounds the object."""
    box2d, prior = problem.box2d, problem.prior
    size = _starting_size(problem, depth * (box2d[3] - box2d[1]) / sight.focal)
    middle = (box2d[0] + box2d[2]) / 2
    dx, dy, dz = direction(sight, middle, box2d[1])
    stretch, bearing = np.hypot(dx, dy), np.arctan2(dy, dx)
    left_open = problem.open_sides[0] < 3 or box2d[0] < BORDER
    right_open = problem.open_sides[2] < 3 or box2d[2] > sight.width - 1 - BORDER
    # How much of the line-up goes by the left edge.
    anchors = [0.0, 1.0] if left_open and right_open else [0.0] if left_open else [1.0] if right_open else [0.5]
    headings = headings if size[0] > 1.5 * size[1] else 2
    boxes = []
    for heading in range(headings):
        yaw = np.pi * (heading / headings + heading % 2)
        half_depth = (abs(np.cos(yaw - bearing)) * size[0] + abs(np.sin(yaw - bearing)) * size[1]) / 2
        reach = depth + half_depth / stretch * (0.8 if prior.vehicle else 0.3)
        for anchor in anchors:
            box = np.array([sight.centre[0] + dx * reach, sight.centre[1] + dy * reach, 0.0, size[0], size[1], size[2], yaw])
            floor, sigma = ground_at(problem.ground, box[0], box[1])
            trust = 0.5 / (1 + sigma * sigma)
            box[2] = trust * (floor + size[2] / 2) + (1 - trust) * (sight.centre[2] + dz * reach - size[2] / 2)
            for _ in range(3):
                left, _, right, _ = image_bounds(prior.outlines[0], box, sight.projection)
                miss = anchor * (box2d[0] - left) + (1 - anchor) * (box2d[2] - right)
                shift = 0.9 * min(max(miss * depth, -2 * sight.focal), 2 * sight.focal)
                box[0] += shift * sight.back_projection[0, 0]
                box[1] += shift * sight.back_projection[1, 0]
            boxes.append(box)
    return boxes


@compiled
def _starting_size(problem: Problem, height: float) -> Array:
    """The likeliest size for an object that looks this tall, and may be taller where its foot is hidden."""
    prior = problem.prior
    excess = np.log(height) - prior.means[:, 2]
    if problem.open_sides[3] < 3 or problem.box2d[3] > problem.image_size[1] - 1 - BORDER:
        excess = np.maximum(excess, 0.0)
    variance = 1 / prior.precisions[:, 2, 2]
    variant = np.argmin(prior.offsets + 0.5 * excess**2 / (variance + 0.15**2))
    return np.exp(prior.means[variant] + excess[variant] * variance[variant] / (variance[variant] + 0.15**2))


@compiled
def _depth_of(sight: Sight, box: Array) -> float:
    row = sight.projection[2]
    return row[0] * box[0] + row[1] * box[1] + row[2] * box[2] + row[3]


@compiled
def _differs(a: Array, b: Array) -> bool:
    return np.hypot(a[0] - b[0], a[1] - b[1]) > 0.2 * b[3] or abs(np.sin(a[6] - b[6])) > 0.25


@compiled
def _add_rivals(box: Array, covariance: Array, rivals: Array, costs: Array) -> None:
    """Widen the covariance by the other answers that fit almost as well. End for end, a box is the same box."""
    odds = np.exp((costs.min() - costs) / 2)
    for k in range(len(rivals)):
        if costs[k] > costs.min():
            gap = rivals[k] - box
            gap[6] = (gap[6] + np.pi / 2) % np.pi - np.pi / 2
            covariance += gap.reshape(7, 1) * gap * (odds[k] / odds.sum())


@compiled
def _claim(sight: Sight, rows: Array, owner: Array, index: int, box: Array) -> tuple[int, int]:
    """Take the free returns in the box. Gives their number, and the number that a nearer object has taken."""
    mine = stolen = 0
    for k in rows_near(sight, rows, box, 0.12):
        if 0.2 < sight.returns[k, Z] - box[2] + box[5] / 2 < box[5] + 0.1:
            if owner[k] >= 0:
                stolen += 1
            else:
                owner[k] = index
                mine += 1
    return mine, stolen
