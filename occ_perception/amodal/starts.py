"""Where a search may start: at the depths where returns bunch up, and at every heading."""

import numpy as np

from occ_perception.amodal.cost import Problem
from occ_perception.amodal.evidence import DEPTH_BINS, bin_depth, depth_bin
from occ_perception.amodal.terms import ERROR, LIMIT, OPEN_COST, PLACE
from occ_perception.geometry.columns import BORDER, BOTTOM, LEFT, RIGHT, TOP, X, Y, Z
from occ_perception.geometry.solids import image_bounds
from occ_perception.scene.camera_returns import DEPTH, CameraReturns, direction
from occ_perception.scene.ground import ground_at
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

_LENGTH, _WIDTH, _HEIGHT = range(3)
"""Of a size."""
_SIGMAS = 2.5
_LEAST_VISIBLE, _LEAST_AMODAL = 0.45, 0.85
"""The least share of an object's height that its image box covers."""
_DEPTH_PEAKS, _PEAK_BINS, _SAMPLES = 3, 2, 300
_SAME_DEPTH = 0.03
_HEIGHT_DOUBT = 0.15
_OPEN = 3.0
"""An edge that costs less than this to pass says little about where the object ends."""
_OBLONG = 1.5
_VEHICLE_DEPTH, _PERSON_DEPTH = 0.8, 0.3
"""How far behind its returns an object's centre is, as a share of its half depth."""
_LINE_UP_ROUNDS, _LINE_UP_GAIN = 3, 0.9


@compiled
def depth_limits(
    problem: Problem, depth_by_size: float, size: Array, is_amodal: bool
) -> tuple[float, float]:
    """The depths at which an object of this class could fill the image box."""
    prior, edges = problem.prior, problem.edges
    shortest = np.inf
    tallest = 0.0
    for k in range(len(prior.means)):
        margin = _SIGMAS / np.sqrt(prior.precisions[k, _HEIGHT, _HEIGHT])
        shortest = min(shortest, np.exp(prior.means[k, _HEIGHT] - margin))
        tallest = max(tallest, np.exp(prior.means[k, _HEIGHT] + margin))
    covered = _LEAST_AMODAL if is_amodal else _LEAST_VISIBLE
    near = depth_by_size * shortest / size[_HEIGHT] * covered - 1
    if _is_cut_off(edges, TOP) or _is_cut_off(edges, BOTTOM):
        near = 0.0
    pixels = edges[PLACE, BOTTOM] - edges[PLACE, TOP]
    fewest_pixels = max(pixels - 2 * edges[ERROR, TOP], pixels / 2)
    far = depth_by_size * pixels / fewest_pixels * tallest / size[_HEIGHT] + size[_LENGTH]
    return near, far


@compiled
def depth_guesses(seen: CameraReturns, rows: Array, depth_by_size: float) -> list[float]:
    """Where the returns bunch up, and where the class's height puts the object."""
    histogram = np.zeros(DEPTH_BINS)
    for k in rows[:: 1 + len(rows) // _SAMPLES]:
        histogram[depth_bin(seen.returns[k, DEPTH])] += 1
    depths = []
    has_depth_by_size = False
    for _ in range(_DEPTH_PEAKS):
        peak = np.argmax(histogram)
        if histogram[peak] > 0:
            depth = bin_depth(peak + 0.3)
            depths.append(depth)
            has_depth_by_size |= abs(depth / depth_by_size - 1) < _SAME_DEPTH
            histogram[max(peak - _PEAK_BINS, 0) : peak + _PEAK_BINS + 1] = 0
    if not has_depth_by_size:
        depths.append(depth_by_size)
    return depths


@compiled
def starting_boxes(
    seen: CameraReturns, problem: Problem, depth: float, headings: int
) -> list[Array]:
    """Boxes whose near side is at `depth`, at each heading, lined up with the image box."""
    box2d = problem.edges[PLACE]
    camera = seen.centre
    size = _starting_size(problem, depth * (box2d[BOTTOM] - box2d[TOP]) / seen.focal)
    length = size[_LENGTH]
    width = size[_WIDTH]
    height = size[_HEIGHT]
    dx, dy, dz = direction(seen, (box2d[LEFT] + box2d[RIGHT]) / 2, box2d[TOP])
    bearing = np.arctan2(dy, dx)
    if length <= _OBLONG * width:
        headings = 2
    behind = _VEHICLE_DEPTH if problem.prior.vehicle else _PERSON_DEPTH
    boxes = []
    for heading in range(headings):
        yaw = np.pi * (heading / headings + heading % 2)
        half_depth = (abs(np.cos(yaw - bearing)) * length + abs(np.sin(yaw - bearing)) * width) / 2
        reach = depth + half_depth / np.hypot(dx, dy) * behind
        x = camera[X] + dx * reach
        y = camera[Y] + dy * reach
        floor, sigma = ground_at(problem.ground, x, y)
        trust = 0.5 / (1 + sigma * sigma)
        z = trust * (floor + height / 2) + (1 - trust) * (camera[Z] + dz * reach - height / 2)
        for by_left in _left_shares(problem.edges):
            box = np.array([x, y, z, length, width, height, yaw])
            _line_up(seen, problem, box, depth, by_left)
            boxes.append(box)
    return boxes


@compiled
def _left_shares(edges: Array) -> list[float]:
    """For each way to line a box up: how much it goes by the left edge, and not by the right."""
    if _is_open(edges, LEFT):
        return [0.0, 1.0] if _is_open(edges, RIGHT) else [0.0]
    return [1.0] if _is_open(edges, RIGHT) else [0.5]


@compiled
def _line_up(
    seen: CameraReturns, problem: Problem, box: Array, depth: float, by_left: float
) -> None:
    box2d = problem.edges[PLACE]
    for _ in range(_LINE_UP_ROUNDS):
        left, _, right, _ = image_bounds(problem.prior.outlines[0], box, seen.projection)
        miss = by_left * (box2d[LEFT] - left) + (1 - by_left) * (box2d[RIGHT] - right)
        shift = _LINE_UP_GAIN * min(max(miss * depth, -2 * seen.focal), 2 * seen.focal)
        box[X] += shift * seen.back_projection[X, 0]
        box[Y] += shift * seen.back_projection[Y, 0]


@compiled
def _starting_size(problem: Problem, height: float) -> Array:
    """The likeliest size for an object that looks this tall, and is taller if its foot is
    hidden."""
    prior = problem.prior
    best = 0
    lowest_cost = np.inf
    growth = 0.0
    for k in range(len(prior.means)):
        excess = np.log(height) - prior.means[k, _HEIGHT]
        if _is_open(problem.edges, BOTTOM):
            excess = max(excess, 0.0)
        variance = 1 / prior.precisions[k, _HEIGHT, _HEIGHT]
        cost = prior.offsets[k] + 0.5 * excess**2 / (variance + _HEIGHT_DOUBT**2)
        if cost < lowest_cost:
            best = k
            lowest_cost = cost
            growth = excess * variance / (variance + _HEIGHT_DOUBT**2)
    return np.exp(prior.means[best] + growth)


@kernel
def _is_cut_off(edges: Array, edge: int) -> bool:
    if edge >= RIGHT:
        return edges[PLACE, edge] > edges[LIMIT, edge] - BORDER
    return edges[PLACE, edge] < BORDER


@kernel
def _is_open(edges: Array, edge: int) -> bool:
    return edges[OPEN_COST, edge] < _OPEN or _is_cut_off(edges, edge)
