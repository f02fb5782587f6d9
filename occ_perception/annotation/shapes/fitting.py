"""One shape for all of a track's observations, and then its pose in each frame."""

from collections.abc import Callable

import numpy as np

from occ_perception.amodal.priors import Prior
from occ_perception.annotation.shapes.clusters import box_around
from occ_perception.annotation.shapes.cost import MODES, Terms, Views, costs_of, modes_of, pack
from occ_perception.annotation.shapes.sampler import sample
from occ_perception.annotation.tracks.motion import Poses
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.geometry.boxes import contains, transform_box
from occ_perception.geometry.columns import CENTRE, SIZE, YAW, X, Y, Z
from occ_perception.geometry.shapes import Shape
from occ_perception.geometry.transforms import apply
from occ_perception.support.arrays import Array

_MOST_VIEWS = 16
_SAME_VIEW = 0.15
"""Observations whose bearings and log ranges differ by less than about this repeat each other's
errors."""
_UNDETECTED = 0.5
_HEADING, _HEADING_SPREAD = 2.0, 0.2
"""What a vehicle pays for turning away from the heading of its live fits, which knew of its
neighbours."""
_POSE_SPREAD = np.array([0.6, 0.4, 0.15, 0.15])
_POSE_ERROR = np.diag(np.array([0.04, 0.04, 0.03, 0.015]) ** 2)
_SHAPE_ERROR = np.diag(np.array([0.04, 0.03, 0.03, 0.06, 0.04, 0.04, 0.01]) ** 2)
_CORRELATED = 4.0
_POOLED_MARGIN = 0.25

Penalty = Callable[[Array], Array]
"""A further cost for each of some boxes in the object's own frame."""


class ShapeModel:
    """What a track is fitted with."""

    def __init__(
        self, prior: Prior, shapes: tuple[Shape, ...], terms: Terms, given_boxes: bool
    ) -> None:
        self.prior = prior
        self.shapes = shapes
        self.terms = terms
        self.given_boxes = given_boxes

    def views(self, track: WholeTrack, frames: Array, weights: Array) -> Views:
        """Of some of the track's frames."""
        observations = [track.observations[index] for index in frames]
        return pack(
            observations,
            track.poses_in_output[frames - track.span.start],
            weights,
            self.terms,
            self.given_boxes,
        )

    def costs(self, boxes: Array, amounts: Array, spans: Array, views: Views) -> Array:
        """Of problems x walkers boxes, where each problem has its span of the views."""
        amounts = np.broadcast_to(amounts, (*boxes.shape[:2], MODES)).reshape(-1, MODES).copy()
        spans = spans.repeat(boxes.shape[1], axis=0)
        costs = costs_of(
            boxes.reshape(-1, 7),
            amounts,
            spans,
            self.prior,
            modes_of(self.shapes),
            views,
            self.terms,
        )
        return costs.reshape(boxes.shape[:2])


def informative(track: WholeTrack) -> Array:
    """The frames in which the object was detected, or hit."""
    return np.array(
        [
            i
            for i, g in sorted(track.observations.items())
            if g.image or g.inside > max(g.through, 2)
        ]
    )


def fit_shape(
    track: WholeTrack, model: ShapeModel, starts: Array, penalty: Penalty | None = None
) -> Array:
    """The box in the object's own frame, from the best of some starts.

    Sets the deformation and the covariance.
    """
    frames, weights = _chosen_views(track)
    views = model.views(track, frames, weights)
    vehicle = model.prior.vehicle

    def cost(values: Array) -> Array:
        boxes = _boxes(values)
        total = model.costs(
            boxes, values[..., 7:], np.tile((0, len(frames)), (len(values), 1)), views
        )
        askew = np.minimum((np.sin(boxes[..., YAW]) / _HEADING_SPREAD) ** 2, 1)
        total += _HEADING * vehicle * askew
        return total if penalty is None else total + penalty(boxes)

    face_spreads = (0.04 * track.size + 0.04).repeat(2)
    yaw_spread = 0.05 if vehicle else 0.3
    spread = np.array([*face_spreads, yaw_spread, *np.full(MODES, 0.7 * vehicle)])
    values = np.hstack([_faces(starts), np.tile(track.deformation, (len(starts), 1))])
    if len(values) > 1:
        rough = sample(cost, values, spread, 24, 48)
        values = rough.mean[[rough.cost.argmin()]]
    found = sample(cost, values, spread, 48, 120)
    box = _boxes(found.mean[0])
    steps = 1e-4 * np.eye(7)
    slopes = (_boxes(found.mean[0, :7] + steps) - box).T / 1e-4
    track.deformation = found.mean[0, 7:]
    track.covariance = _CORRELATED * slopes @ found.covariance[0, :7, :7] @ slopes.T + _SHAPE_ERROR
    return box


def pooled_box(track: WholeTrack) -> Array:
    """For a class with no shape: the box about the returns of the frames in which it was detected,
    in its own frame."""
    frames = sorted(track.fits)
    own = np.array([0, 0, 0, *track.size, 0])
    points = np.vstack(
        [
            apply(np.linalg.inv(track.output_from_object(index)), track.observations[index].points)
            for index in frames
        ]
    )
    points = points[contains(own + np.eye(7)[5], points, _POOLED_MARGIN)]
    sensor = apply(
        np.linalg.inv(track.output_from_object(frames[0])), track.observations[frames[0]].origin
    )
    if len(frames) <= 1 or len(points) <= 3:
        return own
    return box_around(points, -track.size[2] / 2, sensor)


def rival_boxes(track: WholeTrack, may_turn: bool) -> Array:
    """In the object's own frame: its present box, and a good live fit that lies otherwise; each
    also end for end."""
    frames, fits = track.best_fits()
    object_from_output = np.linalg.inv(track.poses_in_output[frames - track.span.start])
    local = transform_box(object_from_output, np.array([fit.box for fit in fits]))
    is_elsewhere = np.hypot(local[:, X], local[:, Y]) > 0.2 * track.size[0]
    is_turned = abs(np.sin(local[:, YAW])) > 0.25
    apart = is_elsewhere | is_turned
    boxes = [[0, 0, 0, *track.size, 0]]
    if apart.any() and may_turn:
        rival = np.argmax([fit.score for fit in fits] * apart)
        boxes.append(local[rival])
    return np.vstack([boxes, np.array(boxes) + np.eye(7)[6] * np.pi] if may_turn else boxes)


def fit_poses(track: WholeTrack, model: ShapeModel, route: Route) -> Poses:
    """Where each frame alone puts the track's shape."""
    frames = informative(track)
    views = model.views(track, frames, np.ones(len(frames)))
    spans = np.arange(len(frames))[:, None] + (0, 1)

    def boxes_at(values: Array) -> Array:
        return np.concatenate(
            [values[..., :3], np.broadcast_to(track.size, values[..., :3].shape), values[..., 3:]],
            axis=-1,
        )

    def cost(values: Array) -> Array:
        straying = 2.5 * np.log1p(((values / _POSE_SPREAD) ** 2).sum(axis=-1) / 4)
        return model.costs(boxes_at(values), track.deformation, spans, views) + 0.5 * straying

    found = sample(cost, np.zeros((len(frames), 4)), _POSE_SPREAD, 20, 54)
    poses_in_output = track.poses_in_output[frames - track.span.start]
    is_detected = np.array([index in track.fits for index in frames])
    doubt = np.where(is_detected, 1, 1 / _UNDETECTED)[:, None, None]
    boxes = transform_box(poses_in_output, boxes_at(found.mean))
    covariances = doubt * (_CORRELATED * found.covariance + _POSE_ERROR)
    return Poses.of(
        route, frames, boxes, covariances, route.world_from_output[frames] @ poses_in_output
    )


def _chosen_views(track: WholeTrack) -> tuple[Array, Array]:
    """The frames that tell most, and a weight for each: alike ones share theirs."""
    frames = informative(track)
    observations = [track.observations[index] for index in frames]
    origins = np.array(
        [
            apply(np.linalg.inv(track.output_from_object(i)), g.origin)
            for i, g in zip(frames, observations, strict=True)
        ]
    )
    places = np.log(origins[:, 0] + 1j * origins[:, 1] + 1e-3)
    range_gaps = (places.real[:, None] - places.real) / 2
    bearing_gaps = np.angle(np.exp(1j * (places.imag[:, None] - places.imag)))
    gaps = np.hypot(range_gaps, bearing_gaps)
    alike = 0.85 * np.exp(-0.5 * (gaps / _SAME_VIEW) ** 2) + 0.15
    trust = np.array([_UNDETECTED if g.image is None else 1.0 for g in observations])
    has_mask = [bool(each.image and len(each.image.pixels)) for each in observations]
    point_counts = np.array([each.point_count for each in observations])
    worth = trust * (np.sqrt(point_counts + 4) * np.where(has_mask, 1.5, 1))
    chosen: list[int] = []
    for _ in range(min(_MOST_VIEWS, len(frames))):
        gains = worth / (1 + alike[:, chosen].sum(axis=1))
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
    return frames[chosen], trust[chosen] / alike[np.ix_(chosen, chosen)].sum(axis=1) ** 0.7


def _faces(boxes: Array) -> Array:
    """Each face's place along the box's own axes, and the yaw.

    A sensor pins faces, not centres and sizes.
    """
    flat = (boxes[:, X] + 1j * boxes[:, Y]) * np.exp(-1j * boxes[:, YAW])
    centres = np.column_stack([flat.real, flat.imag, boxes[:, Z]])
    offsets = boxes[:, SIZE].repeat(2, axis=1) * np.tile((-0.5, 0.5), 3)
    return np.column_stack([centres.repeat(2, axis=1) + offsets, boxes[:, YAW]])


def _boxes(faces: Array) -> Array:
    boxes = np.empty((*faces.shape[:-1], 7))
    low = faces[..., 0:6:2]
    high = faces[..., 1:6:2]
    boxes[..., CENTRE] = (low + high) / 2
    boxes[..., SIZE] = high - low
    boxes[..., YAW] = faces[..., 6]
    flat = (boxes[..., X] + 1j * boxes[..., Y]) * np.exp(1j * faces[..., 6])
    boxes[..., X], boxes[..., Y] = flat.real, flat.imag
    return boxes
