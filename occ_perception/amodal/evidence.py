"""What a box is judged against: returns that may lie on the object, and rays that may cross it.

Many loops here write every row and count only those that they keep, which is faster than a branch.
"""

from typing import NamedTuple

import numpy as np

from occ_perception.amodal.terms import RAY_LENGTH
from occ_perception.geometry.columns import (
    BORDER,
    BOTTOM,
    LEFT,
    LENGTH,
    RIGHT,
    TOP,
    WIDTH,
    YAW,
    X,
    Y,
    Z,
)
from occ_perception.geometry.solids import SOLID_SHAPE, F, aim, entry, in_footprint, place_solid
from occ_perception.scene.camera_returns import DEPTH, CameraReturns, U, V, rows_within
from occ_perception.scene.sweep import OFF_GROUND, OVER_GROUND, SENSOR
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

DEPTH_BINS = 160
_BINS_PER_E_FOLD, _BIN_SCALE = 50, 10
FAR_AWAY = 1e3
"""Where the points lie that only pad a sample."""
_LANES = 16
_GOLDEN_RATIO = 0.618034
_OVERHEAD_POINTS = 32
_HEADROOM = 0.4
_NARROWEST = 0.7
"""An image box is grown as if it were at least so many times as wide as it is tall."""
_SLACK, _SLACK_PIXELS = 0.03, 2
_HASH_SLOTS = 1 << 13
_RAYS_TRIED = 500
_CLOSE = 0.1
"""A ray passes close to a shape within this share of its size."""
_ON_SKIN = 0.05
_GROUND_GAP = 1.0
"""A ray that ends on the ground must reach so much farther to say anything of an object."""
_FOREGROUND_SAMPLES = 200
_FOREGROUND_PRIOR = 3.0
_FOREGROUND_GAP_BINS = 2


class Evidence(NamedTuple):
    """The samples are padded to whole SIMD registers, with entries that add nothing."""

    points: Array
    """3 x N."""
    point_count: int
    """Distinct places with a return, of which `points` holds a sample."""
    points_used: int
    rays: Array
    """4 x M, from `origin`."""
    ray_count: int
    rays_used: int
    origin: Array
    overhead: Array
    """3 x N, just above the image box."""


@compiled
def neighbourhood(seen: CameraReturns, box2d: Array, grow: float) -> Array:
    """The rows of the returns in an image box that has grown by a share of its size."""
    height = box2d[BOTTOM] - box2d[TOP]
    side = grow * max(box2d[RIGHT] - box2d[LEFT], _NARROWEST * height)
    left, top, right, bottom = _grown(seen, box2d, side, _HEADROOM * height, 0.5 * grow * height)
    return rows_within(seen, left, top, right, bottom)


@compiled
def candidates(
    seen: CameraReturns,
    rows: Array,
    claimed: Array,
    box2d: Array,
    depths: tuple[float, float],
    voxel: float,
) -> Array:
    """The rows that may lie on the object: in its box, off the ground, unclaimed, one to a voxel.

    Thinning lets the few returns from a far or slanted side count against the near side's many.
    """
    returns = seen.returns
    near, far = depths
    side = _SLACK * (box2d[RIGHT] - box2d[LEFT]) + 1
    left, top, right, bottom = _grown(seen, box2d, side, _SLACK_PIXELS, _SLACK_PIXELS)
    taken = np.zeros(_HASH_SLOTS, np.bool_)
    kept = np.empty(len(rows), np.int64)
    count = 0
    for k in rows:
        u, v, depth = returns[k, U], returns[k, V], returns[k, DEPTH]
        is_free = (returns[k, OVER_GROUND] > OFF_GROUND) & (not claimed[k])
        is_in_box = (u > left) & (u < right) & (v > top) & (v < bottom)
        is_within = is_in_box & (depth > near) & (depth < far)
        if is_free & is_within:
            slot = _voxel_slot(returns, k, 1 / voxel)
            kept[count] = k
            count += not taken[slot]
            taken[slot] = True
    return kept[:count]


@compiled
def overhead_points(
    seen: CameraReturns, rows: Array, box2d: Array, depths: tuple[float, float]
) -> Array:
    """3 x N, just above an image box. A wall or a hedge goes on up there; a road user does not."""
    returns = seen.returns
    near, far = depths
    kept = np.empty(len(rows) + 1, np.int64)
    count = 0
    for k in rows:
        u, v, depth = returns[k, U], returns[k, V], returns[k, DEPTH]
        is_above = (v < box2d[TOP]) & (u > box2d[LEFT]) & (u < box2d[RIGHT])
        kept[count] = k
        count += is_above & (depth > near) & (depth < far)
    used = min(count, _OVERHEAD_POINTS)
    points = np.full((3, padded(used)), FAR_AWAY, np.float32)
    for i in range(used):
        for axis in range(3):
            points[axis, i] = returns[kept[_pick(i, used, count)], axis]
    return points


@compiled
def rows_near(seen: CameraReturns, rows: Array, boxes: Array, margin: float) -> Array:
    """The rows whose returns lie over or within `margin` of any of these 3D boxes' footprints."""
    returns = seen.returns
    cos, sin = np.empty(len(boxes)), np.empty(len(boxes))
    for j in range(len(boxes)):
        cos[j], sin[j] = np.cos(boxes[j, YAW]), np.sin(boxes[j, YAW])
    kept = np.empty(len(rows) + 1, np.int64)
    count = 0
    for k in rows:
        is_near = False
        for j in range(len(boxes)):
            is_near |= in_footprint(boxes[j], cos[j], sin[j], returns[k, X], returns[k, Y], margin)
        kept[count] = k
        count += is_near
    return kept[:count]


@compiled
def best_sensor(seen: CameraReturns, rows: Array) -> int:
    """The range sensor that has most of these returns."""
    best = 0
    if len(seen.origins) > 1:
        votes = np.zeros(len(seen.origins), np.int64)
        for k in rows:
            sensor = int(seen.returns[k, SENSOR])
            votes[sensor] += 1
            if votes[sensor] > votes[best]:
                best = sensor
    return best


@compiled
def rays_beyond(seen: CameraReturns, rows: Array, sensor: int, near: float) -> Array:
    """The rows of one sensor's returns that reach past a depth."""
    returns = seen.returns
    kept = np.empty(len(rows) + 1, np.int64)
    count = 0
    for k in rows:
        least = near + _GROUND_GAP if returns[k, OVER_GROUND] < OFF_GROUND else near
        kept[count] = k
        count += (returns[k, DEPTH] > least) & (returns[k, SENSOR] == sensor)
    return kept[:count]


@compiled
def rays_around(
    seen: CameraReturns, rows: Array, sensor: int, planes: Array, boxes: Array
) -> tuple[Array, int]:
    """Of some rays, a sample of those that pass close to any of these boxes, and how many there
    are.

    These bound the shape. Those that end on it say no more than their points do.
    """
    returns = seen.returns
    origin = seen.origins[sensor]
    stride = 1 + len(rows) // _RAYS_TRIED
    wanted = np.zeros(len(rows), np.bool_)
    solid = np.empty(SOLID_SHAPE, np.float32)
    for box in boxes:
        cos, sin = np.cos(box[YAW]), np.sin(box[YAW])
        place_solid(planes, box, -_CLOSE * box[WIDTH], solid)
        aim(solid, origin, -_CLOSE * box[LENGTH])
        for i in range(0, len(rows), stride):
            k = rows[i]
            x, y, z = returns[k, X], returns[k, Y], returns[k, Z]
            is_ground = returns[k, OVER_GROUND] < OFF_GROUND
            if is_ground or not in_footprint(box, cos, sin, x, y, _ON_SKIN):
                wanted[i] |= entry(solid, F(x - origin[X]), F(y - origin[Y]), F(z - origin[Z])) < 1
    kept = np.empty(len(rows) // stride + 2, np.int64)
    count = 0
    for i in range(0, len(rows), stride):
        kept[count] = rows[i]
        count += wanted[i]
    return kept[:count], count * stride


@compiled
def sample_points(
    seen: CameraReturns, rows: Array, earlier: Array, most: int
) -> tuple[Array, int, int]:
    """Of these rows and of earlier frames' points: a sample, how many there are, and its size."""
    count = len(rows) + len(earlier)
    used = min(count, most)
    points = np.full((3, padded(used)), FAR_AWAY, np.float32)
    for i in range(used):
        k = _pick(i, used, count)
        for axis in range(3):
            if k < len(rows):
                points[axis, i] = seen.returns[rows[k], axis]
            else:
                points[axis, i] = earlier[k - len(rows), axis]
    return points, count, used


@compiled
def sample_rays(seen: CameraReturns, rows: Array, origin: Array, most: int) -> tuple[Array, int]:
    """Of the rays to these rows: a sample, and its size."""
    returns = seen.returns
    used = min(len(rows), most)
    rays = np.zeros((4, padded(used)), np.float32)
    for i in range(used):
        k = rows[_pick(i, used, len(rows))]
        x = returns[k, X] - origin[X]
        y = returns[k, Y] - origin[Y]
        z = returns[k, Z] - origin[Z]
        rays[X, i], rays[Y, i], rays[Z, i] = x, y, z
        rays[RAY_LENGTH, i] = np.sqrt(x * x + y * y + z * z)
    return rays, used


@compiled
def measure_foreground(seen: CameraReturns, rows: Array, box2d: Array, shares: Array) -> None:
    """Fill in, for each depth bin, the share of the rows in an image box's middle that are nearer.

    A detector that boxes a place has mostly seen the object there, and not something before it.
    """
    returns = seen.returns
    shares[:] = 0
    total = _FOREGROUND_PRIOR
    for k in rows[:: 1 + len(rows) // _FOREGROUND_SAMPLES]:
        across = 2 * (returns[k, U] - box2d[LEFT]) / (box2d[RIGHT] - box2d[LEFT]) - 1
        down = 2 * (returns[k, V] - box2d[TOP]) / (box2d[BOTTOM] - box2d[TOP]) - 1
        weight = max(1 - across * across, 0.0) * max(1 - down * down, 0.0)
        behind = depth_bin(returns[k, DEPTH]) + _FOREGROUND_GAP_BINS
        shares[min(behind, DEPTH_BINS - 1)] += weight
        total += weight
    running = 0.0
    for i in range(DEPTH_BINS):
        running += shares[i] / total
        shares[i] = running


@kernel
def depth_bin(depth: float) -> int:
    """Bins are 0.2 m wide close by, and 1 m at 40 m."""
    return min(int(np.log(1 + max(depth, 0.0) / _BIN_SCALE) * _BINS_PER_E_FOLD), DEPTH_BINS - 1)


@kernel
def bin_depth(place: float) -> float:
    """The inverse of `depth_bin`."""
    return np.expm1(place / _BINS_PER_E_FOLD) * _BIN_SCALE


@kernel
def padded(count: int) -> int:
    """Rounded up to whole SIMD registers."""
    return (count + _LANES - 1) // _LANES * _LANES


@compiled
def _grown(
    seen: CameraReturns, box2d: Array, side: float, up: float, down: float
) -> tuple[float, float, float, float]:
    """An image box grown by so many pixels, and without end where the image's edge cuts it off."""
    left = box2d[LEFT] - side if box2d[LEFT] > BORDER else -np.inf
    top = box2d[TOP] - up if box2d[TOP] > BORDER else -np.inf
    right = box2d[RIGHT] + side if box2d[RIGHT] < seen.width - 1 - BORDER else np.inf
    bottom = box2d[BOTTOM] + down if box2d[BOTTOM] < seen.height - 1 - BORDER else np.inf
    return left, top, right, bottom


@kernel
def _voxel_slot(returns: Array, k: int, per_metre: float) -> int:
    """A spatial hash, with the usual three primes."""
    x = int((returns[k, X] + FAR_AWAY) * per_metre)
    y = int((returns[k, Y] + FAR_AWAY) * per_metre)
    z = int((returns[k, Z] + FAR_AWAY) * per_metre)
    return (x * 73856093 ^ y * 19349663 ^ z * 83492791) % _HASH_SLOTS


@kernel
def _pick(i: int, used: int, count: int) -> int:
    """The i-th of an even sample, jittered so that it cannot fall in step with the beams."""
    jitter = i * _GOLDEN_RATIO % 1 if used < count else 0.0
    return min(int((i + jitter) * count / used), count - 1)
