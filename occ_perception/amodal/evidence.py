"""What a box is judged against: a sample of the returns that may lie on the object, and of the rays that may cross it."""

from typing import NamedTuple

import numpy as np

from occ_perception.arrays import Array, compiled, kernel
from occ_perception.geometry.solids import SOLID_SHAPE, F, aim, contains, entry, place_solid
from occ_perception.scene.sight import DEPTH, HEIGHT, OFF_GROUND, SENSOR, Sight, U, V, X, Y, Z, rows_within

BORDER = 3.0
"""A box within so many pixels of the image's edge is cut off by it."""
CLOSED = 99.0
DEPTH_BINS = 160
OVERHEAD_POINTS = 32
_HEADROOM = 0.4
_LANES = 16
_FAR = 1e3
_RAYS_TRIED = 500
_HASH_SLOTS = 1 << 13


class Evidence(NamedTuple):
    """Both samples are padded to whole SIMD registers with entries that add nothing."""

    points: Array
    """3 x N."""
    point_count: int
    """Distinct places with a return, of which `points` holds a sample."""
    points_used: int
    rays: Array
    """4 x M: from `origin` to a return, and the length of that."""
    ray_count: int
    rays_used: int
    origin: Array
    overhead: Array


@compiled
def neighbourhood(sight: Sight, box: Array, grow: float) -> Array:
    """The rows of the returns in an image box grown by a share of its size, and on past any edge that cuts it off."""
    height = box[3] - box[1]
    side = grow * max(box[2] - box[0], 0.7 * height)
    left = box[0] - side if box[0] > BORDER else -np.inf
    right = box[2] + side if box[2] < sight.width - 1 - BORDER else np.inf
    top = box[1] - _HEADROOM * height if box[1] > BORDER else -np.inf
    bottom = box[3] + 0.5 * grow * height if box[3] < sight.height - 1 - BORDER else np.inf
    return rows_within(sight, left, top, right, bottom)


@compiled
def candidates(sight: Sight, rows: Array, owner: Array, box: Array, near: float, far: float, voxel: float) -> Array:
    """The rows that may lie on the object: in its image box, off the ground, unclaimed, and one to a voxel.

    Thinning lets the few returns from a far or slanted side count against the many from the near one.
    """
    returns, kept, count = sight.returns, np.empty(len(rows), np.int64), 0
    slack = 0.03 * (box[2] - box[0]) + 1
    left = box[0] - slack if box[0] > BORDER else -np.inf
    right = box[2] + slack if box[2] < sight.width - 1 - BORDER else np.inf
    top = box[1] - 2 if box[1] > BORDER else -np.inf
    bottom = box[3] + 2 if box[3] < sight.height - 1 - BORDER else np.inf
    taken, scale = np.zeros(_HASH_SLOTS, np.bool_), 1 / voxel
    for k in rows:
        free = (returns[k, HEIGHT] > OFF_GROUND) & (not owner[k]) & (returns[k, DEPTH] > near) & (returns[k, DEPTH] < far)
        if free & (returns[k, U] > left) & (returns[k, U] < right) & (returns[k, V] > top) & (returns[k, V] < bottom):
            x, y, z = (returns[k, X] + _FAR) * scale, (returns[k, Y] + _FAR) * scale, (returns[k, Z] + _FAR) * scale
            slot = (int(x) * 73856093 ^ int(y) * 19349663 ^ int(z) * 83492791) % _HASH_SLOTS
            kept[count] = k
            count += not taken[slot]
            taken[slot] = True
    return kept[:count]


@compiled
def overhead(sight: Sight, rows: Array, box: Array, near: float, far: float) -> Array:
    """3 x N: some returns just above an image box. A wall or a hedge goes on up there, and a road user does not."""
    returns, kept, count = sight.returns, np.empty(len(rows) + 1, np.int64), 0
    for k in rows:
        kept[count], above = k, (returns[k, V] < box[1]) & (returns[k, U] > box[0]) & (returns[k, U] < box[2])
        count += above & (returns[k, DEPTH] > near) & (returns[k, DEPTH] < far)
    used = min(count, OVERHEAD_POINTS)
    points = np.full((3, _padded(used)), _FAR, np.float32)
    for i in range(used):
        for axis in range(3):
            points[axis, i] = returns[kept[_pick(i, used, count)], axis]
    return points


@compiled
def rows_near(sight: Sight, rows: Array, boxes: Array, margin: float) -> Array:
    """The rows whose returns lie over or within `margin` of any of these 3D boxes' footprints."""
    returns, kept, count = sight.returns, np.empty(len(rows) + 1, np.int64), 0
    cos, sin = np.empty(len(boxes)), np.empty(len(boxes))
    for j in range(len(boxes)):
        cos[j], sin[j] = np.cos(boxes[j, 6]), np.sin(boxes[j, 6])
    for k in rows:
        kept[count], near = k, False
        for j in range(len(boxes)):
            near |= contains(boxes[j], cos[j], sin[j], returns[k, X], returns[k, Y], margin)
        count += near
    return kept[:count]


@compiled
def best_sensor(sight: Sight, surface: Array) -> int:
    """The range sensor that has most of these returns."""
    votes, best = np.zeros(len(sight.origins), np.int64), 0
    for k in surface if len(votes) > 1 else surface[:0]:
        sensor = int(sight.returns[k, SENSOR])
        votes[sensor] += 1
        best = sensor if votes[sensor] > votes[best] else best
    return best


@compiled
def rays_beyond(sight: Sight, rows: Array, sensor: int, near: float) -> Array:
    """The rows of one sensor's returns that reach past a depth."""
    returns, kept, count = sight.returns, np.empty(len(rows) + 1, np.int64), 0
    for k in rows:
        kept[count] = k
        count += (returns[k, DEPTH] > near + (returns[k, HEIGHT] < OFF_GROUND)) & (returns[k, SENSOR] == sensor)
    return kept[:count]


@compiled
def rays_around(sight: Sight, rows: Array, sensor: int, planes: Array, boxes: Array) -> tuple[Array, int]:
    """Of some rays, a sample of those that pass close to or through any of these boxes, and how many there are.

    These bound the shape. Those that end on it say no more than their points do.
    """
    stride, origin, returns = 1 + len(rows) // _RAYS_TRIED, sight.origins[sensor], sight.returns
    wanted, solid = np.zeros(len(rows), np.bool_), np.empty(SOLID_SHAPE, np.float32)
    for box in boxes:
        cos, sin = np.cos(box[6]), np.sin(box[6])
        place_solid(planes, box, -0.1 * box[4], solid)
        aim(solid, origin, -0.1 * box[3])
        for i in range(0, len(rows), stride):
            x, y, z = returns[rows[i], X], returns[rows[i], Y], returns[rows[i], Z]
            if returns[rows[i], HEIGHT] < OFF_GROUND or not contains(box, cos, sin, x, y, 0.05):
                wanted[i] |= entry(solid, F(x - origin[0]), F(y - origin[1]), F(z - origin[2])) < 1
    kept, count = np.empty(len(rows) // stride + 2, np.int64), 0
    for i in range(0, len(rows), stride):
        kept[count] = rows[i]
        count += wanted[i]
    return kept[:count], count * stride


@compiled
def gather(
    sight: Sight, surface: Array, earlier: Array, rays: Array, ray_count: int, sensor: int, above: Array, most: int
) -> Evidence:
    """Sample at `most` so many points, from the `surface` rows and from `earlier` frames, and as many of the `rays`."""
    returns, origin, point_count = sight.returns, sight.origins[sensor].copy(), len(surface) + len(earlier)
    points_used, rays_used = min(point_count, most), min(len(rays), most)
    points = np.full((3, _padded(points_used)), _FAR, np.float32)
    for i in range(points_used):
        k = _pick(i, points_used, point_count)
        for axis in range(3):
            points[axis, i] = returns[surface[k], axis] if k < len(surface) else earlier[k - len(surface), axis]
    vectors = np.zeros((4, _padded(rays_used)), np.float32)
    for i in range(rays_used):
        k = rays[_pick(i, rays_used, len(rays))]
        x, y, z = returns[k, X] - origin[0], returns[k, Y] - origin[1], returns[k, Z] - origin[2]
        vectors[0, i], vectors[1, i], vectors[2, i], vectors[3, i] = x, y, z, np.sqrt(x * x + y * y + z * z)
    return Evidence(points, point_count, points_used, vectors, ray_count, rays_used, origin, above)


@compiled
def open_sides(sight: Sight, rows: Array, box: Array, depth: float, nearer: Array, costs: Array) -> None:
    """Fill in the cost of letting an object at `depth` run on past the left, top, right and bottom of its visible box.

    It is low where returns or `nearer` image boxes show something in front of the object just outside that side.
    """
    returns, width, height = sight.returns, box[2] - box[0], box[3] - box[1]
    band, seen, blocked = max(0.15 * height, 4.0), np.ones(4), np.zeros(4)
    for k in rows[:: 1 + len(rows) // 500]:
        u, v, side = returns[k, U], returns[k, V], -1
        if box[1] + 0.3 * height < v < box[3] and not box[0] <= u <= box[2]:
            side = 0 if box[0] - band < u < box[0] else 2 if box[2] < u < box[2] + band else -1
        elif box[0] < u < box[2] and box[3] - band / 2 < v < box[3] + band:
            side = 3
        if side >= 0:
            seen[side] += 1
            blocked[side] += returns[k, DEPTH] < depth - 0.7 and returns[k, HEIGHT] > OFF_GROUND
    share = np.empty(4)
    for side in range(4):
        share[side] = blocked[side] / seen[side] / 0.6
    for other in nearer:
        beside = (min(other[3], box[3]) - max(other[1], box[1])) / height
        if other[0] < box[0] - band and other[2] > box[0] - 2:
            share[0] = max(share[0], beside)
        if other[2] > box[2] + band and other[0] < box[2] + 2:
            share[2] = max(share[2], beside)
        if other[1] < box[3] < other[3] - band:
            share[3] = max(share[3], (min(other[2], box[2]) - max(other[0], box[0])) / width)
    if box[0] < BORDER or box[2] > sight.width - 1 - BORDER:  # the tallest part may lie outside the image
        share[1] = share[3] = max(share[3], 0.5)
    for side in range(4):
        costs[side] = -1.5 * np.log(min(share[side], 1.0) + 0.01)


@compiled
def screening(sight: Sight, surface: Array, box: Array, shares: Array) -> None:
    """Fill in, for each depth bin, the share of the candidates in the middle of an image box that are nearer.

    A detector that boxes a place has mostly seen the object there, and not something in front of it.
    """
    shares[:] = 0
    returns, total = sight.returns, 3.0
    for k in surface[:: 1 + len(surface) // 200]:
        across = 2 * (returns[k, U] - box[0]) / (box[2] - box[0]) - 1
        down = 2 * (returns[k, V] - box[1]) / (box[3] - box[1]) - 1
        weight = max(1 - across * across, 0.0) * max(1 - down * down, 0.0)
        shares[min(depth_bin(returns[k, DEPTH]) + 2, DEPTH_BINS - 1)] += weight
        total += weight
    running = 0.0
    for i in range(DEPTH_BINS):
        running += shares[i] / total
        shares[i] = running


@kernel
def depth_bin(depth: float) -> int:
    """Bins are 0.2 m wide close by, and 1 m at 40 m."""
    return min(int(np.log(1 + max(depth, 0.0) / 10) * 50), DEPTH_BINS - 1)


@kernel
def bin_depth(place: float) -> float:
    """The inverse of `depth_bin`."""
    return np.expm1(place / 50) * 10


@kernel
def _padded(count: int) -> int:
    return (count + _LANES - 1) // _LANES * _LANES


@kernel
def _pick(i: int, used: int, count: int) -> int:
    """The i-th of an even sample, jittered by the golden ratio so that it cannot fall in step with the beams."""
    return min(int((i + (i * 0.618034 % 1 if used < count else 0.0)) * count / used), count - 1)
