"""How far to trust a track, and in which frames it is reported."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from occ_perception.annotation.shapes.clusters import box_around
from occ_perception.annotation.tracks.linking import SAME_PLACE, overlap
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.data.classes import Catalogue, related
from occ_perception.data.objects import Object
from occ_perception.fitted import FITTED, log_odds_of, logistic
from occ_perception.geometry.columns import BOX_COLUMNS, CENTRE, LENGTH, XY, Z
from occ_perception.support.arrays import Array
from occ_perception.tracking.estimates import pose_covariance, transform_estimate

SPARSE = 15
"""So few returns show no shape."""
_SUPPORT, _PLAIN = 5, 40
"""So many returns in its box show that an object is there, and that a detector should see it."""
_DETECTION = 20
"""In a frame's score, a sure detection counts as so many returns."""
_REPEATS = 4
_SURE = 0.8
_WEAK = 0.7
_WEAK_SUPPORT = 25
_LOOSE = 0.07
_EMPTY_RAYS = 6


def existence(track: WholeTrack, route: Route) -> float:
    """The probability that there is such an object, from the best quarter of its detections.

    A detector repeats its mistakes, so more detections prove nothing, and the best of many flatter.
    But an object should be detected more than once, and wherever LiDAR sees it well. It should have
    returns, and a vehicle none just above it.
    """
    weights = FITTED.annotation
    fits = track.best_fits()[1]
    chances = np.sort([fit.existence for fit in fits])[::-1].clip(0.01, 0.99)
    odds = log_odds_of(chances)[: max(3, len(fits) // 4)].mean()

    expected = _REPEATS if track.searched is None else min(len(track.searched), 2)
    repeats = len(fits) / min(len(route.segment_of(track.span.start)), expected)
    if repeats >= 1:
        odds -= weights["best_of_many"] * np.log(repeats)
    else:
        odds = min(odds, weights["unconfirmed"]) + weights["rare"] * np.log(repeats)
    odds -= weights["missed"] * missed_share(track)

    observations = track.observations.values()
    above = sum(each.above for each in observations)
    inside = sum(each.inside for each in observations)
    if track.kind.vehicle:
        odds -= weights["overhead"] * above / (above + inside + 20)
    if observations and not inside:
        odds -= weights["untouched"]
    return float(logistic(odds))


def missed_share(track: WholeTrack) -> float:
    """Of the frames in which a camera faces it and it has many returns, the share with no
    detection."""
    plain = [
        index
        for index, observation in track.observations.items()
        if observation.in_image and observation.inside > _PLAIN
    ]
    plain = [index for index in plain if track.searched is None or index in track.searched]
    return sum(index not in track.fits for index in plain) / (len(plain) + _REPEATS)


def reported_frames(track: WholeTrack, chance: float) -> range:
    """From the first frame that shows the object to the last.

    Past its detections, rays through its place end the search.

    A track whose `chance` of existing is poor needs more returns.
    """
    support = _SUPPORT if chance > _WEAK else _WEAK_SUPPORT
    frames, fits = track.best_fits()
    sure = [fit.existence > (0.5 if chance > _WEAK else _SURE) for fit in fits]
    shown = [
        i
        for i, seen in zip(frames, sure, strict=True)
        if seen or track.observations[i].inside >= support
    ]
    shown = shown or [frames[np.argmax([fit.existence for fit in fits])]]
    ends = []
    for end, step in ((min(shown), -1), (max(shown), 1)):
        index = end + step
        while (
            observation := track.observations.get(index)
        ) is not None and observation.through < max(_EMPTY_RAYS, observation.inside):
            end = index if observation.inside >= support + 4 * observation.above else end
            index += step
        ends.append(end)
    return range(ends[0], ends[1] + 1)


def doubts_of(track: WholeTrack, chance: float) -> list[str]:
    """Why a person should look at it."""
    frames = reported_frames(track, chance)
    observations = [
        observation for index, observation in track.observations.items() if index in frames
    ]
    inside = sum(g.inside for g in observations)
    through = sum(g.through for g in observations)
    gaps = [
        abs(np.log(track.size / variant.size) / variant.spread).max()
        for variant in track.kind.variants
    ]
    labels = [fit.kind.label for fit in track.every_fit()]
    tests = {
        "weak detections": chance < _SURE,
        "few returns": max((observation.inside for observation in observations), default=0)
        <= SPARSE,
        "a side was never seen": np.sqrt(track.covariance[3, 3]) > _LOOSE * track.size[0]
        and track.kind.vehicle,
        "rays pass through it": through > max(inside / 4, _EMPTY_RAYS) and track.kind.vehicle,
        "unusual size": min(gaps) > 3 and track.has_shape,
        "its class changes": labels.count(track.kind.label) < 0.7 * len(labels)
        and not track.known_kind,
        "often undetected in plain view": missed_share(track) > 0.4,
    }
    return [reason for reason, failed in tests.items() if failed] + sorted(track.doubts)


def objects_of(
    track: WholeTrack, route: Route, chance: float, whole: bool = True
) -> dict[int, Object]:
    """The track in each frame where it is reported.

    A box that this frame's sensors hardly show scores less.
    """
    label = track.kind.label
    seen = route.seconds[sorted(track.fits)]
    spread = np.sqrt(np.diag(track.covariance)[:2] / track.size[:2] ** 2).sum()
    tight = 1 / (1 + (spread / 0.12) ** 2)
    objects = {}
    timed = len(track.fits) > 1
    hits = any(observation.inside for observation in track.observations.values())
    for index in reported_frames(track, chance):
        observation = track.observations.get(index)
        fits = track.fits.get(index, {})
        inside = 0 if observation is None else observation.inside
        support = inside + _DETECTION * max((fit.existence for fit in fits.values()), default=0)
        faced = observation is not None and observation.in_image
        shown = 0.3 + (0.7 if faced else 0.4) * support / (support + _PLAIN)
        pose = track.output_from_object(index)
        _, covariance = transform_estimate(pose, np.zeros(BOX_COLUMNS), track.covariance)
        objects[index] = Object(
            track.name,
            label,
            float(chance * (0.4 + 0.6 * tight) * shown),
            track.box(index) if whole else _around_points(track, index),
            pose_covariance(covariance),
            "lidar" if hits else "prior",
            track.velocities[index - track.span.start] if timed else None,
            track.moving if timed else None,
            float(abs(seen - route.seconds[index]).min()),
            track.rows(index),
        )
    return objects


def _around_points(track: WholeTrack, index: int) -> Array:
    """The least box about a frame's returns, as a labeller with no shapes would draw it."""
    points = track.observations[index].points if index in track.observations else np.zeros((0, 3))
    if not len(points):
        return box_around(track.box(index)[None, CENTRE], track.box(index)[Z])
    return box_around(points, track.observations[index].ground[0])


def suppress(objects: Sequence[Object], catalogue: Catalogue, spare: bool = False) -> list[Object]:
    """Bird's-eye NMS among related classes.

    With `spare`, two that one camera detected apart both stay.
    """
    kept: list[Object] = []
    for item in sorted(objects, key=lambda item: -item.score):
        assert item.box is not None
        rivals = (other for other in kept if _are_one(item, other, catalogue, spare))
        if (rival := next(rivals, None)) is None:
            kept.append(item)
        else:
            kept[kept.index(rival)] = replace(rival, detections=item.detections | rival.detections)
    return kept


def _are_one(item: Object, other: Object, catalogue: Catalogue, spare: bool) -> bool:
    assert item.box is not None and other.box is not None
    distance = np.hypot(*(other.box - item.box)[XY])
    if distance >= (other.box[LENGTH] + item.box[LENGTH]) / 2:
        return False
    if spare and other.detections.keys() & item.detections.keys():
        return False
    are_related = related(catalogue[other.label], catalogue[item.label])
    return bool(are_related and overlap(other.box, item.box) > SAME_PLACE)
