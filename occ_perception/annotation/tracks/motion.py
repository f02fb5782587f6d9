"""Whether a track stands or moves, and its pose in every frame, seen or hidden."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.geometry.boxes import transform_box
from occ_perception.geometry.columns import CENTRE, SIZE, XY, YAW
from occ_perception.geometry.transforms import from_euler, inverse
from occ_perception.support.arrays import Array

_STANDING_REACH, _MOVING_REACH = 10.0, 1.0
"""Seconds before its first detection and after its last in which an object is looked for."""
_ROUNDS = 4
_UNSURE_SPEED = 1.5
"""A track stands only if its speed is known better than this."""
_DRIFT = 0.015
"""The error of an ego pose, as a share of the distance driven."""
_HEADING_SPEED = 1.0


class Poses(NamedTuple):
    """Measured boxes in the world, a row for each of `frames`."""

    frames: Array
    boxes: Array
    covariances: Array
    """4x4, over x, y, z and yaw."""

    @classmethod
    def of(
        cls, route: Route, frames: Array, boxes: Array, covariances: Array, world_from_axes: Array
    ) -> "Poses":
        """From boxes in their output frames, and covariances along other axes."""
        turn = np.tile(np.eye(4), (len(frames), 1, 1))
        turn[:, :3, :3] = world_from_axes[:, :3, :3]
        return cls(
            frames, route.to_world(frames, boxes), turn @ covariances @ turn.transpose(0, 2, 1)
        )


def live_poses(track: WholeTrack, route: Route) -> Poses:
    """Those of the single-frame fits."""
    frames, fits = track.best_fits()
    kept = np.ix_((0, 1, 2, 6), (0, 1, 2, 6))
    covariances = np.array([fit.covariance[kept] / max(fit.existence, 0.1) for fit in fits])
    return Poses.of(
        route,
        frames,
        np.array([fit.box for fit in fits]),
        covariances,
        route.world_from_output[frames],
    )


def pooled(poses: Poses) -> Array:
    """The one box that the measurements agree on."""
    weights = 1 / (poses.covariances[:, 0, 0] + poses.covariances[:, 1, 1] + 0.02)
    gaps = np.linalg.norm(poses.boxes[:, None, :2] - poses.boxes[:, XY], axis=-1)
    gaps += 2 * abs(np.sin(poses.boxes[:, None, 6] - poses.boxes[:, YAW]))
    middle = int((gaps @ weights).argmin())
    weights = weights / (1 + (gaps[middle] / 0.5) ** 2)
    turns = poses.boxes[:, YAW] - poses.boxes[middle, YAW]
    mean_turn = np.angle(weights @ np.exp(2j * turns)) / 2
    is_reversed = weights @ np.cos(turns) < 0
    yaw = poses.boxes[middle, YAW] + mean_turn + np.pi * is_reversed
    return np.append(weights @ poses.boxes[:, :6] / weights.sum(), yaw)


def stands(poses: Poses, route: Route, tolerance: float) -> bool:
    """Whether the object surely stayed within about `tolerance` metres of one place.

    When unsure, it moves.
    """
    seconds = route.seconds[poses.frames]
    rig = route.world_from_output[poses.frames, :2, 3]
    if len(seconds) < 2:
        return False
    weights = 1 / (poses.covariances[:, 0, 0] + poses.covariances[:, 1, 1] + 0.01)
    spread = np.sqrt(weights @ (seconds - np.average(seconds, weights=weights)) ** 2)
    path = _smooth(
        seconds, np.arange(len(seconds)), poses.boxes[:, XY], poses.covariances[:, :2, :2], 0.5
    )
    drift = _DRIFT * np.linalg.norm(rig - np.average(rig, 0, weights), axis=1)
    allowed = poses.covariances[:, :2, :2] + (tolerance**2 + drift**2)[:, None, None] * np.eye(2)
    information = np.linalg.inv(allowed)
    gaps = path - np.linalg.solve(information.sum(0), np.einsum("nij,nj->i", information, path))
    squared = np.einsum("ni,nij,nj->n", gaps, information, gaps)
    wander = np.sqrt(np.average((gaps**2).sum(1), weights=weights))
    slow = wander < 0.5 * tolerance + seconds.std()
    is_speed_known = 1 / spread < _UNSURE_SPEED
    third_worst = np.sort(squared)[-min(3, len(gaps))]
    return bool(is_speed_known and squared.mean() < 1 and third_worst < 6 and slow)


def stand(track: WholeTrack, route: Route, box: Array) -> None:
    """Give a track one place in the world.

    It is upright as the rig is when they are closest, since roads slope.
    """
    reach = _STANDING_REACH if track.kind.vehicle or not track.has_shape else _MOVING_REACH
    track.span = _span(track, route, reach)
    track.moving = False
    frames = np.array(sorted(track.fits))
    poses = route.world_from_output[frames]
    nearest = poses[np.linalg.norm(poses[:, :2, 3] - box[XY], axis=1).argmin()]
    there = transform_box(inverse(nearest), box)
    world_from_object = from_euler(0, 0, there[YAW], there[CENTRE])
    output_from_world = np.linalg.inv(route.world_from_output[track.span])
    track.poses_in_output = output_from_world @ nearest @ world_from_object
    track.boxes = transform_box(
        track.poses_in_output, np.tile([0, 0, 0, *box[SIZE], 0], (len(track.span), 1))
    )
    track.velocities = np.zeros((len(track.span), 3))


def move(track: WholeTrack, route: Route, poses: Poses, box: Array) -> None:
    """Give a track the size of `box`, and a smooth path through the poses.

    It faces the way that it goes.
    """
    track.span = _span(track, route, _MOVING_REACH * (len(track.fits) > 2))
    track.moving = True
    kept = (track.span.start <= poses.frames) & (poses.frames < track.span.stop)
    seconds = route.seconds[track.span]
    places = poses.frames[kept] - track.span.start
    vehicle = track.kind.vehicle
    boxes = poses.boxes[kept]
    covariances = poses.covariances[kept]
    ground = _smooth(seconds, places, boxes[:, XY], covariances[:, :2, :2], 1.5)
    height = _smooth(seconds, places, boxes[:, 2:3], covariances[:, 2:3, 2:3], 1.0)
    path = np.hstack([ground, height])
    velocity = np.gradient(path, seconds, axis=0) if len(seconds) > 1 else np.zeros((1, 3))
    speed = np.hypot(*velocity[places, :2].T)
    course = np.arctan2(velocity[places, 1], velocity[places, 0])
    least_speed = _HEADING_SPEED * (1 if vehicle else 0.5)
    fast = (speed > least_speed) & (np.ptp(seconds[places]) * speed > 1)
    if fast.any():
        guide = np.interp(places, places[fast], np.unwrap(course[fast]))
    else:
        guide = np.full(len(places), box[YAW])
    yaws = guide + (boxes[:, YAW] - guide + np.pi / 2) % np.pi - np.pi / 2
    variances = np.append(covariances[:, 3, 3], (0.3 / speed[fast]) ** 2 + 0.03**2)[:, None, None]
    yaw = _smooth(
        seconds,
        np.append(places, places[fast]),
        np.append(yaws, guide[fast])[:, None],
        variances,
        0.5 if vehicle else 2,
    )
    boxes = np.hstack([path, np.tile(box[SIZE], (len(path), 1)), yaw])
    track.boxes, track.poses_in_output = carried(route.from_world(track.span, boxes))
    track.velocities = np.einsum(
        "nji,nj->ni", route.world_from_output[track.span, :3, :3], velocity * (1, 1, 0)
    )


def carried(boxes: Array) -> tuple[Array, Array]:
    """The boxes, and the transform from each one's own frame."""
    return boxes, np.array([from_euler(0, 0, box[YAW], box[CENTRE]) for box in boxes])


def _span(track: WholeTrack, route: Route, reach: float) -> range:
    first, last = min(track.fits), max(track.fits)
    segment = route.segment_of(first)
    seconds = route.seconds[segment]
    earliest = route.seconds[first] - reach - 1e-6
    latest = route.seconds[last] + reach + 1e-6
    near = np.flatnonzero((seconds > earliest) & (seconds < latest))
    return range(segment.start + near[0], segment.start + near[-1] + 1)


def _smooth(
    seconds: Array, places: Array, values: Array, covariances: Array, acceleration: float
) -> Array:
    """A value for each moment: near those measured at `places`, bar outliers, and with little
    acceleration."""
    count = len(seconds)
    size = values.shape[1]
    if count == 1:
        return values[:1]
    steps = np.diff(seconds)
    information = np.linalg.inv(covariances)
    mean = values.mean(axis=0)
    rates = sparse.diags([-1 / steps, 1 / steps], [0, 1], (count - 1, count)).tocsr()
    durations = (steps[1:] + steps[:-1]) / 2
    per_duration = sparse.diags(1 / np.sqrt(durations), shape=(count - 2, count - 2))
    bends = per_duration @ (rates[1:] - rates[:-1])
    against_bending = bends.T @ bends / acceleration**2
    against_moving = 1e-3 / count * rates.T @ rates
    stiffness = sparse.kron(against_bending + against_moving, np.eye(size))
    weights = np.ones(len(places))
    for _ in range(_ROUNDS):
        blocks = np.zeros((count, size, size))
        pulls = np.zeros((count, size))
        np.add.at(blocks, places, information * weights[:, None, None])
        np.add.at(
            pulls, places, np.einsum("nij,nj->ni", information, values - mean) * weights[:, None]
        )
        system = stiffness + sparse.bsr_matrix((blocks, np.arange(count), np.arange(count + 1)))
        path = spsolve(system.tocsc(), pulls.ravel()).reshape(count, size) + mean
        gaps = path[places] - values
        weights = 1 / (1 + np.einsum("ni,nij,nj->n", gaps, information, gaps) / 4)
    return path
