"""Whole tracks: the live tracker's, joined across gaps and cameras."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from occ_perception.amodal.priors import Priors
from occ_perception.annotation.shapes.clusters import ClusterFitter
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.annotation.window import Window
from occ_perception.data.classes import related
from occ_perception.data.frames import Frame, View
from occ_perception.geometry.boxes import shared_footprint
from occ_perception.geometry.columns import CENTRE, FOOTPRINT, LENGTH, WIDTH, XY
from occ_perception.models.networks import Networks
from occ_perception.pipeline import Pipeline
from occ_perception.support.arrays import Array

_LEAST_EXISTENCE = 0.12
"""Doubtful detections start tracks too, since the whole track is judged afterwards."""
_NOVEL_FLOOR = 0.6
SAME_PLACE = 0.3
"""The share of the smaller footprint that two objects cannot have in common."""
_STANDING_GAP, _MOVING_GAP = 10.0, 4.0
_STRAYING, _PLACE_ERROR, _FARTHEST_STRAY = 0.7, 0.4, 4.0


def follow(
    window: Window, route: Route, novel: Collection[str], camera: int | None = None
) -> tuple[list[WholeTrack], Priors]:
    """The live tracks of all cameras or of one, and the size priors as they stand after the whole
    window.

    Open-vocabulary classes have a tracker of their own, which sees only the key frames.
    """
    # The window's frames already have the robot's body marked.
    settings = window.settings.updated({"min_existence": _LEAST_EXISTENCE, "ignore_masks": ()})
    usual = Pipeline(settings, Networks(settings, roles=()))
    for_novel = Pipeline(settings, Networks(settings, roles=()))
    for_novel.fitter = ClusterFitter(settings, for_novel.priors)
    tracks: dict[tuple[bool, str], WholeTrack] = {}
    keys = window.key_frames()

    def track(pipeline: Pipeline, index: int, frame: Frame, is_novel: bool) -> None:
        views = tuple(_only(view, novel, is_novel) for view in frame.views)
        result = pipeline.process(replace(frame, views=views), scored=False)
        fits = {(fit.camera, fit.row): fit for fit in result.fits}
        for item in result.objects:
            if item.detections:
                new = WholeTrack({}, keys if is_novel else None)
                whole = tracks.setdefault((is_novel, item.track), new)
                whole.fits[index] = {name: fits[name, row] for name, row in item.detections.items()}

    for segment in route.segments:
        for index in segment:
            frame = window.load(index)
            frame = replace(
                frame,
                views=frame.views if camera is None else frame.views[camera : camera + 1],
                odom_from_output=route.world_from_output[index],
                standalone=index == segment[0],
            )
            track(usual, index, frame, is_novel=False)
            if novel and index in keys:
                track(for_novel, index, frame, is_novel=True)
    return list(tracks.values()), usual.priors


def _only(view: View, novel: Collection[str], is_novel: bool) -> View:
    """The other detections keep their rows, but lose their classes, and so get no fit.

    Open-vocabulary scores are moved onto the scale that the fit knows.
    """
    found = view.detections
    assert found is not None
    classes = tuple(name if (name in novel) == is_novel else "" for name in found.classes)
    scores = _NOVEL_FLOOR + (1 - _NOVEL_FLOOR) * found.scores if is_novel else found.scores
    return replace(view, detections=replace(found, classes=classes, scores=scores))


def join(tracks: Sequence[WholeTrack], route: Route) -> tuple[list[WholeTrack], list[WholeTrack]]:
    """The tracks that remain, and those of them that took in another."""
    ordered = sorted(tracks, key=lambda track: -sum(fit.score for fit in track.every_fit()))
    kept = dict.fromkeys(ordered)
    grown = dict[WholeTrack, None]()
    kinds = {track: track.kind for track in tracks}
    segments = np.array([route.segment_of(track.span.start).start for track in ordered])
    territories = np.reshape([_territory(track, route) for track in ordered], (-1, 2, 2))
    low, high = territories.transpose(1, 0, 2)
    near = (low[:, None] < high).all(axis=-1)
    for i, j in np.argwhere(np.triu(near & near.T & (segments[:, None] == segments), 1)):
        a, b = ordered[i], ordered[j]
        if a in kept and b in kept and related(kinds[a], kinds[b]) and _same(a, b, route):
            a.absorb(b)
            grown[a] = kept.pop(b)
    return list(kept), list(grown)


def _territory(track: WholeTrack, route: Route) -> Array:
    """The least and the greatest x and y at which it could meet another track."""
    places = route.to_world(track.span, track.boxes)[:, :2]
    top_speed = np.hypot(*track.velocities[:, XY].T).max()
    reach = track.size[0] + track.moving * (_FARTHEST_STRAY + _MOVING_GAP * top_speed)
    return np.array([places.min(axis=0) - reach, places.max(axis=0) + reach])


def _same(a: WholeTrack, b: WholeTrack, route: Route) -> bool:
    common_frames = a.fits.keys() & b.fits.keys()
    shared = [i for i in common_frames if a.fits[i].keys() & b.fits[i].keys()]
    if any(all(fit.certain for fit in (*a.fits[i].values(), *b.fits[i].values())) for i in shared):
        return False
    (a_first, a_last), (b_first, b_last) = ((min(track.fits), max(track.fits)) for track in (a, b))
    gap = route.seconds[max(a_first, b_first)] - route.seconds[min(a_last, b_last)]
    if gap <= 0:
        start, end = max(a_first, b_first), min(a_last, b_last)
        frames = np.array([i for i in sorted({*a.fits, *b.fits}) if start <= i <= end])
        frames = frames[:: 1 + len(frames) // 8]
        here = _predicted(a, route, frames)
        there = _predicted(b, route, frames)
        near = np.hypot(*(here - there)[:, :2].T).min() < max(a.size[0], b.size[0])
        return bool(near and overlap(here, there).mean() > SAME_PLACE)
    if gap > (_MOVING_GAP if (a.moving and b.moving) or not a.kind.vehicle else _STANDING_GAP):
        return False
    ends = (b_first, a_last) if a_last < b_first else (b_last, a_first)
    strays = [gap * _straying(track, route) for track in (a, b)]
    for one, other, end, stray in zip((a, b), (b, a), ends, strays, strict=True):
        if len(one.fits) > 1 or len(other.fits) == 1:
            here, there = (_predicted(track, route, np.array([end]))[0] for track in (one, other))
            miss = (there[0] - here[0] + 1j * (there[1] - here[1])) * np.exp(-1j * here[6])
            allowed = np.maximum(here[FOOTPRINT], there[FOOTPRINT]) * 0.6 + (stray, stray / 2)
            if (np.abs([miss.real, miss.imag]) > allowed).any():
                return False
    return min(strays) < _FARTHEST_STRAY


def _straying(track: WholeTrack, route: Route) -> float:
    """Metres a second by which it may leave its predicted path while hidden.

    A short track's speed is hardly known.
    """
    seconds = route.seconds[max(track.fits)] - route.seconds[min(track.fits)]
    return track.moving * (_STRAYING + _PLACE_ERROR / max(seconds, 0.2))


def _predicted(track: WholeTrack, route: Route, frames: Array) -> Array:
    """Its boxes in the world, carried on at a steady speed beyond its span."""
    known = frames.clip(track.span.start, track.span.stop - 1)
    boxes = track.boxes[known - track.span.start].copy()
    elapsed = route.seconds[frames] - route.seconds[known]
    boxes[:, CENTRE] += track.velocities[known - track.span.start] * elapsed[:, None]
    return route.to_world(known, boxes)


def overlap(a: Array, b: Array) -> Array:
    """The share of the smaller footprint that each box has in common with its partner."""
    smaller = np.minimum(a[..., LENGTH] * a[..., WIDTH], b[..., LENGTH] * b[..., WIDTH])
    return shared_footprint(a, b) / smaller.clip(1e-6)
