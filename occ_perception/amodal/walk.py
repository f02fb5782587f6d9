"""Random walks over boxes: downhill to find the best, and Metropolis to measure the spread around it."""

import zlib

import numpy as np

from occ_perception.amodal.cost import Problem, total_cost
from occ_perception.amodal.evidence import Evidence
from occ_perception.arrays import Array, compiled, kernel

# A move changes one thing that a sensor can see. A face that was seen soon takes short steps, and a hidden one long.
FRONT, BACK, LEFT, RIGHT, TOP, BOTTOM, ALONG, ACROSS, UP, TURN, ZOOM, SLIDE = range(12)
MOVES = 12
_TABLE = 1 << 12
_UNMEASURED = 1e30


def random_table(seed: int) -> Array:
    """Rows of a move, a normal number and an exponential one. Walks read it, so that a result depends on its input alone."""
    random = np.random.default_rng(seed)
    menu = [*range(MOVES), FRONT, BACK, ALONG, ACROSS, TURN, TURN]
    moves = np.concatenate([random.permutation(menu) for _ in range(_TABLE // len(menu) + 1)])[:_TABLE]
    return np.tile(np.column_stack([moves, random.normal(size=_TABLE), random.exponential(size=_TABLE)]), (2, 1))


def table_for(table: Array, box2d: Array) -> Array:
    """The part that one detection reads. If all read the same, their errors would be alike and never average out."""
    return table[zlib.crc32(box2d.round().tobytes()) % _TABLE :][:_TABLE]


@kernel
def first_steps(box: Array, vehicle: bool, scale: float, steps: Array) -> None:
    """Fill in a step length for each move."""
    steps[FRONT] = steps[BACK] = steps[ALONG] = scale * (0.04 * box[3] + 0.04)
    steps[LEFT] = steps[RIGHT] = steps[ACROSS] = scale * (0.04 * box[4] + 0.03)
    steps[TOP] = steps[BOTTOM] = steps[UP] = scale * 0.04 * box[5]
    steps[TURN], steps[ZOOM], steps[SLIDE] = scale * (0.06 if vehicle else 0.3), scale * 0.02, scale * 0.15


@compiled
def descend(box: Array, problem: Problem, evidence: Evidence, steps: Array, count: int, table: Array, at: int) -> float:
    """Try `count` moves from row `at` of the table, each both ways, keeping those that help. Returns the cost."""
    cost, trial = _UNMEASURED, np.empty(7)
    for i in range(-1, count):  # the first round only measures: each place that calls the cost compiles a copy of it
        kind, normal = int(table[(at + i) % _TABLE, 0]), table[(at + i) % _TABLE, 1]
        amount, growth = steps[kind] * (normal + np.sign(normal) * 0.5) * 0.8 * (i >= 0), 0.6
        for attempt in range(2):
            _move(box, kind, amount * (1 - 2 * attempt), problem.centre, trial)
            new = total_cost(trial, problem, evidence, cost)
            if new < cost:
                cost, growth = new, 1.3
                copy_into(trial, box)
                break
        steps[kind] *= growth
    return cost


@compiled
def sample(box: Array, problem: Problem, evidence: Evidence, count: int, table: Array, at: int) -> tuple[Array, Array]:
    """The mean and 7x7 covariance of a Metropolis chain from `box`."""
    state, trial, steps = box.copy(), np.empty(7), np.empty(MOVES)
    first_steps(box, problem.prior.vehicle, 1.0, steps)
    cost, visited = _UNMEASURED, np.empty((7, count))
    for i in range(count):
        row = (at + i) % _TABLE
        kind, bound = int(table[row, 0]), cost + problem.weights.temperature * table[row, 2]
        _move(state, kind, steps[kind] * table[row, 1] * (i > 0), problem.centre, trial)
        new = total_cost(trial, problem, evidence, bound)
        steps[kind] *= 1.2 if new < bound else 0.85
        if new < bound:
            cost = new
            copy_into(trial, state)
        for a in range(7):
            visited[a, i] = state[a] - box[a]
    mean, covariance = np.empty(7), np.empty((7, 7))
    for a in range(7):
        mean[a] = visited[a].mean()
        for b in range(a + 1):
            product = 0.0
            for i in range(count):
                product += visited[a, i] * visited[b, i]
            covariance[a, b] = covariance[b, a] = product / count - mean[a] * mean[b]
    return box + mean, covariance


@kernel
def _move(box: Array, kind: int, amount: float, camera: Array, out: Array) -> None:
    copy_into(box, out)
    cos, sin = np.cos(box[6]), np.sin(box[6])
    dx, dy = box[0] - camera[0], box[1] - camera[1]
    along = across = 0.0
    if kind <= BOTTOM:
        out[3 + kind // 2] += amount
        shift = amount * (0.5 - kind % 2)
        along, across = shift * (kind <= BACK), shift * (LEFT <= kind <= RIGHT)
        out[2] += shift * (kind >= TOP)
    elif kind <= UP:
        along, across = amount * (kind == ALONG), amount * (kind == ACROSS)
        out[2] += amount * (kind == UP)
    elif kind == TURN:  # about the end that faces the camera, where most returns are
        out[6] += amount
        arm = 0.4 * box[3] * (cos * dx + sin * dy) / np.sqrt(dx * dx + dy * dy + 1e-6)
        along, across = arm * (np.cos(amount) - 1), arm * np.sin(amount)
    elif kind == ZOOM:  # nearer and smaller, or farther and larger, with the same image
        factor = np.exp(amount)
        for axis in range(3):
            out[axis], out[3 + axis] = camera[axis] + (box[axis] - camera[axis]) * factor, box[3 + axis] * factor
    else:
        share = amount / np.sqrt(dx * dx + dy * dy + 1e-6)
        out[0], out[1] = box[0] + dx * share, box[1] + dy * share
    out[0] += cos * along - sin * across
    out[1] += sin * along + cos * across


@kernel
def copy_into(source: Array, target: Array) -> None:
    """Slice assignment, without the allocation and the long compile that Numba's own brings."""
    for a in range(len(source)):
        target[a] = source[a]
