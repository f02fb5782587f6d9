"""Random walks over boxes: downhill to find the best, and Metropolis to measure the spread."""

import zlib

import numpy as np

from occ_perception.amodal.cost import Problem, total_cost
from occ_perception.amodal.evidence import Evidence
from occ_perception.geometry.columns import BOX_COLUMNS, HEIGHT, LENGTH, WIDTH, YAW, X, Y, Z
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

# A move changes one thing that a sensor can see: one face, or the place of the whole box.
# A face that was seen soon takes short steps, and a hidden one long steps.
FRONT, BACK, PORT, STARBOARD, ROOF, FOOT, ALONG, ACROSS, UP, TURN, ZOOM, SLIDE = range(12)
MOVES = 12
_FAVOURED_MOVES = (FRONT, BACK, ALONG, ACROSS, TURN, TURN)

_MOVE, _NORMAL, _EXPONENTIAL = range(3)
"""The columns of the table of random numbers."""
_TABLE_ROWS = 1 << 12
_UNMEASURED = 1e30
_DESCENT_GROWTH, _DESCENT_SHRINK = 1.3, 0.6
_CHAIN_GROWTH, _CHAIN_SHRINK = 1.2, 0.85
_PIVOT = 0.4
"""A box turns about a point this share of its length towards the camera, where most returns are."""


def random_table(seed: int) -> Array:
    """The random numbers that walks read, so that a result depends on its input alone."""
    random = np.random.default_rng(seed)
    menu = [*range(MOVES), *_FAVOURED_MOVES]
    rounds = [random.permutation(menu) for _ in range(_TABLE_ROWS // len(menu) + 1)]
    moves = np.concatenate(rounds)[:_TABLE_ROWS]
    normal = random.normal(size=_TABLE_ROWS)
    exponential = random.exponential(size=_TABLE_ROWS)
    return np.tile(np.column_stack([moves, normal, exponential]), (2, 1))


def table_for(table: Array, box2d: Array) -> Array:
    """One detection's part. If all read the same, their errors would never average out."""
    first = zlib.crc32(box2d.round().tobytes()) % _TABLE_ROWS
    return table[first : first + _TABLE_ROWS]


@kernel
def first_steps(box: Array, is_vehicle: bool, scale: float, steps: Array) -> None:
    """Fill in a step length for each move."""
    steps[FRONT] = steps[BACK] = steps[ALONG] = scale * (0.04 * box[LENGTH] + 0.04)
    steps[PORT] = steps[STARBOARD] = steps[ACROSS] = scale * (0.04 * box[WIDTH] + 0.03)
    steps[ROOF] = steps[FOOT] = steps[UP] = scale * 0.04 * box[HEIGHT]
    steps[TURN] = scale * (0.06 if is_vehicle else 0.3)
    steps[ZOOM] = scale * 0.02
    steps[SLIDE] = scale * 0.15


@compiled
def descend(
    box: Array, problem: Problem, evidence: Evidence, scale: float, randoms: Array
) -> float:
    """Try a move for each row of `randoms` but the first, both ways, and keep those that help.

    Returns the cost. The first row only measures it: each call of the cost compiles a copy.
    """
    steps = np.empty(MOVES)
    first_steps(box, problem.prior.vehicle, scale, steps)
    cost = _UNMEASURED
    trial = np.empty(BOX_COLUMNS)
    for i in range(len(randoms)):
        move = int(randoms[i, _MOVE])
        normal = randoms[i, _NORMAL]
        amount = steps[move] * (normal + np.sign(normal) * 0.5) * 0.8 if i > 0 else 0.0
        growth = _DESCENT_SHRINK
        for attempt in range(2):
            _apply(box, move, -amount if attempt else amount, problem.camera, trial)
            new_cost = total_cost(trial, problem, evidence, cost)
            if new_cost < cost:
                cost = new_cost
                growth = _DESCENT_GROWTH
                copy_into(trial, box)
                break
        steps[move] *= growth
    return cost


@compiled
def randoms_at(table: Array, first: int, count: int) -> Array:
    """So many rows of the table, which wraps round."""
    randoms = np.empty((count, 3))
    for i in range(count):
        copy_into(table[(first + i) % _TABLE_ROWS], randoms[i])
    return randoms


@compiled
def sample(box: Array, problem: Problem, evidence: Evidence, randoms: Array) -> tuple[Array, Array]:
    """The mean and 7x7 covariance of a Metropolis chain from `box`, with a step for each row."""
    count = len(randoms)
    steps = np.empty(MOVES)
    first_steps(box, problem.prior.vehicle, 1.0, steps)
    state = box.copy()
    cost = _UNMEASURED
    trial = np.empty(BOX_COLUMNS)
    offsets = np.empty((BOX_COLUMNS, count))
    for i in range(count):
        move = int(randoms[i, _MOVE])
        amount = steps[move] * randoms[i, _NORMAL] if i > 0 else 0.0
        bound = cost + problem.weights.temperature * randoms[i, _EXPONENTIAL]
        _apply(state, move, amount, problem.camera, trial)
        new_cost = total_cost(trial, problem, evidence, bound)
        steps[move] *= _CHAIN_GROWTH if new_cost < bound else _CHAIN_SHRINK
        if new_cost < bound:
            cost = new_cost
            copy_into(trial, state)
        for a in range(BOX_COLUMNS):
            offsets[a, i] = state[a] - box[a]

    mean = np.empty(BOX_COLUMNS)
    covariance = np.empty((BOX_COLUMNS, BOX_COLUMNS))
    for a in range(BOX_COLUMNS):
        mean[a] = offsets[a].mean()
        for b in range(a + 1):
            product = 0.0
            for i in range(count):
                product += offsets[a, i] * offsets[b, i]
            covariance[a, b] = covariance[b, a] = product / count - mean[a] * mean[b]
    return box + mean, covariance


@kernel
def _apply(box: Array, move: int, amount: float, camera: Array, out: Array) -> None:
    copy_into(box, out)
    cos, sin = np.cos(box[YAW]), np.sin(box[YAW])
    dx, dy = box[X] - camera[X], box[Y] - camera[Y]
    along = across = 0.0
    if move <= FOOT:  # one face moves outwards, and the opposite one stays
        out[LENGTH + move // 2] += amount
        shift = amount * (0.5 - move % 2)
        if move <= BACK:
            along = shift
        elif move <= STARBOARD:
            across = shift
        else:
            out[Z] += shift
    elif move == ALONG:
        along = amount
    elif move == ACROSS:
        across = amount
    elif move == UP:
        out[Z] += amount
    elif move == TURN:
        out[YAW] += amount
        arm = _PIVOT * box[LENGTH] * (cos * dx + sin * dy) / np.sqrt(dx * dx + dy * dy + 1e-6)
        along = arm * (np.cos(amount) - 1)
        across = arm * np.sin(amount)
    elif move == ZOOM:  # nearer and smaller, or farther and larger, with the same image
        factor = np.exp(amount)
        for axis in range(3):
            out[axis] = camera[axis] + (box[axis] - camera[axis]) * factor
            out[LENGTH + axis] = box[LENGTH + axis] * factor
    else:  # SLIDE, along the line of sight
        share = amount / np.sqrt(dx * dx + dy * dy + 1e-6)
        out[X] = box[X] + dx * share
        out[Y] = box[Y] + dy * share
    out[X] += cos * along - sin * across
    out[Y] += sin * along + cos * across


@kernel
def copy_into(source: Array, target: Array) -> None:
    """Slice assignment, without the allocation and the long compile that Numba's own brings."""
    for a in range(len(source)):
        target[a] = source[a]
