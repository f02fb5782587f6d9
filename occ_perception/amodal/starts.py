"""Where a search may start: at the depths where returns bunch up, and at every heading."""

import numpy as np

from occ_perception.amodal.cost import Problem
from occ_perception.amodal.evidence import BORDER, DEPTH_BINS, bin_depth, depth_bin
from occ_perception.arrays import Array, compiled
from occ_perception.geometry.solids import image_bounds
from occ_perception.scene.ground import ground_at
from occ_perception.scene.sight import DEPTH, Sight, direction

_DEPTH_PEAKS = 3
_HEIGHT_DOUBT = 0.15


@compiled
def depth_limits(problem: Problem, depth_by_size: float, size: Array, visible_only: bool) -> tuple[float, float]:
    """The depths at which an object of this class could fill the image box. A box cut short allows any nearer one."""
    prior, box2d = problem.prior, problem.box2d
    lowest, highest = np.inf, 0.0
    for k in range(len(prior.means)):
        margin = 2.5 / np.sqrt(prior.precisions[k, 2, 2])
        lowest, highest = min(lowest, np.exp(prior.means[k, 2] - margin)), max(highest, np.exp(prior.means[k, 2] + margin))
    cut = box2d[1] < BORDER or box2d[3] > problem.image_size[1] - 1 - BORDER
    near = 0.0 if cut else depth_by_size * lowest / size[2] * (0.45 if visible_only else 0.85) - 1
    height = box2d[3] - box2d[1]
    least_height = max(height - 2 * (problem.weights.edge * height + problem.weights.edge_floor), height / 2)
    return near, depth_by_size * height / least_height * highest / size[2] + size[0]


@compiled
def depth_guesses(sight: Sight, surface: Array, depth_by_size: float) -> list[float]:
    """Where the candidates bunch up, and where the class's height puts the object unless one of those is there too."""
    histogram = np.zeros(DEPTH_BINS)
    for k in surface[:: 1 + len(surface) // 300]:
        histogram[depth_bin(sight.returns[k, DEPTH])] += 1
    depths, covered = [0.0][:0], False
    for _ in range(_DEPTH_PEAKS):
        peak = np.argmax(histogram)
        if histogram[peak] > 0:
            depths.append(bin_depth(peak + 0.3))
            covered |= abs(depths[-1] / depth_by_size - 1) < 0.03
            histogram[max(peak - 2, 0) : peak + 3] = 0
    if not covered:
        depths.append(depth_by_size)
    return depths


@compiled
def starting_boxes(sight: Sight, problem: Problem, depth: float, headings: int) -> list[Array]:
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
    prior, best, lowest, gain = problem.prior, 0, np.inf, 0.0
    may_be_taller = problem.open_sides[3] < 3 or problem.box2d[3] > problem.image_size[1] - 1 - BORDER
    for k in range(len(prior.means)):
        excess, variance = np.log(height) - prior.means[k, 2], 1 / prior.precisions[k, 2, 2]
        excess = max(excess, 0.0) if may_be_taller else excess
        cost = prior.offsets[k] + 0.5 * excess**2 / (variance + _HEIGHT_DOUBT**2)
        if cost < lowest:
            best, lowest, gain = k, cost, excess * variance / (variance + _HEIGHT_DOUBT**2)
    return np.exp(prior.means[best] + gain)
