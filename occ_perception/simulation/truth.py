"""What is really there, and how much of it each camera sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from occ_perception.data.objects import Object
from occ_perception.geometry.boxes import corners, edges_ahead, transform_box
from occ_perception.geometry.camera import Camera
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.simulation.render.rays import MISS, cast
from occ_perception.simulation.render.sensors import pixel_directions, pixel_grid
from occ_perception.simulation.world.scene import Scene
from occ_perception.simulation.world.stage import Moment
from occ_perception.support.arrays import Array

_NEAR = 0.01
_WIDEST_TANGENT = 6.0
"""A silhouette that passes the camera has no end in the image plane, so it is cut about 80 degrees
off the axis."""
_TRUNCATION_GRID = 96


@dataclass(frozen=True)
class Shot:
    """One camera's look at a moment."""

    name: str
    lens: Camera
    pose: Array
    owners: Array
    """The actor that each pixel sees."""


def true_objects(
    scene: Scene, moment: Moment, time: float, base_from_stage: Array, shots: Sequence[Shot]
) -> list[Object]:
    """Every drawn actor that has a class, described in the view that shows most of it."""
    names = [str(track) if scene.actors[track].label else "scene" for track in moment.tracks] + [
        "scene"
    ] * 2
    objects = []
    for number, track in enumerate(moment.tracks):
        actor = scene.actors[track]
        if actor.label is None:
            continue
        velocity = base_from_stage[:3, :2] @ actor.velocity_at(time)
        box = transform_box(base_from_stage, moment.boxes[number])
        item = Object(
            str(track),
            actor.label,
            1.0,
            box,
            velocity=velocity,
            moving=bool(velocity.any()),
            truncation=1.0,
        )
        views = [
            view for shot in shots if (view := _seen(item, moment, number, shot, names)) is not None
        ]
        objects.append(max(views, key=lambda view: view[0])[1] if views else item)
    return objects


def _seen(
    item: Object, moment: Moment, number: int, shot: Shot, names: list[str]
) -> tuple[tuple[float, int], Object] | None:
    """How good the view is, and the object with its image values; None if it covers no pixel."""
    window = _window(moment.boxes[number], shot)
    if window is None:
        return None
    left, top, right, bottom = shot.lens.clip(window).round().astype(int)
    owners = shot.owners[top : bottom + 1, left : right + 1].ravel()
    pixels = pixel_grid(np.arange(left, right + 1), np.arange(top, bottom + 1))
    visible = owners == number
    hidden = ~visible
    hidden[hidden] = _covers(moment, number, shot, pixels[hidden])
    whole = visible | hidden
    if not whole.any():
        return None
    fraction = float(visible.sum() / whole.sum())
    truncation = _truncation(moment, number, shot, window)
    seen = replace(
        item,
        camera=shot.name,
        box2d=_box_of(pixels[visible], shot.lens) if visible.any() else None,
        amodal_box2d=_box_of(pixels[whole], shot.lens),
        visible_fraction=fraction,
        truncation=truncation,
        occluded_by=names[np.bincount(owners[hidden]).argmax()] if hidden.any() else None,
    )
    merit = fraction * (1 - truncation), int(whole.sum())
    return merit, seen


def _window(box: Array, shot: Shot) -> Array | None:
    """The unclipped image bounds of the part of a box that is ahead of the camera; None if they
    miss the image."""
    points = edges_ahead(apply(inverse(shot.pose), corners(box)), _NEAR).reshape(-1, 3)
    if not len(points):
        return None
    points[:, :2] = np.clip(
        points[:, :2], -_WIDEST_TANGENT * points[:, 2:], _WIDEST_TANGENT * points[:, 2:]
    )
    pixels = shot.lens.project(points)
    low = pixels.min(axis=0)
    high = pixels.max(axis=0)
    is_in_image = (high > -1).all() and (low < (shot.lens.width, shot.lens.height)).all()
    return np.concatenate([low, high]) if is_in_image else None


def _covers(moment: Moment, number: int, shot: Shot, pixels: Array) -> Array:
    """Which pixels would see the actor if it stood alone."""
    directions = pixel_directions(shot.lens, shot.pose, pixels)
    return cast(moment.solid, shot.pose[:3, 3], directions, moment.roots[number])[1] != MISS


def _truncation(moment: Moment, number: int, shot: Shot, window: Array) -> float:
    if (shot.lens.clip(window) == window).all():
        return 0.0
    steps = (np.arange(_TRUNCATION_GRID)[:, None] + 0.5) / _TRUNCATION_GRID
    pixels = pixel_grid(*(window[:2] + steps * (window[2:] - window[:2])).T)
    pixels = pixels[_covers(moment, number, shot, pixels)]
    outside = ((pixels < -0.5) | (pixels > (shot.lens.width - 0.5, shot.lens.height - 0.5))).any(
        axis=1
    )
    return float(outside.sum() / max(len(pixels), 1))


def _box_of(pixels: Array, lens: Camera) -> Array:
    x, y = pixels.T
    return lens.clip(np.array([x.min() - 0.5, y.min() - 0.5, x.max() + 0.5, y.max() + 0.5]))
