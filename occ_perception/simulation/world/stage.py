"""A scene at one moment, ready for rays."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from occ_perception.geometry.boxes import corners
from occ_perception.geometry.columns import Z
from occ_perception.simulation.render.shading import CLOUD_TEXELS, SHELTER_CELL, Light
from occ_perception.simulation.render.solids import Solid, join, pack
from occ_perception.simulation.world import people, scenery
from occ_perception.simulation.world.meshes import Mesh, bounds, facets, fitted, stretched
from occ_perception.simulation.world.paint import STEEL, noise, plain
from occ_perception.simulation.world.scene import Actor, Scene
from occ_perception.simulation.world.vehicles import vehicle
from occ_perception.support.arrays import Array

REACH = 110.0
"""Actors farther than this from the rig are not drawn and have no truth."""
_BUILDING_REACH = 400.0
_SHELTER_CELLS = 512
_SHELTER = {"pedestrian": 0.35, "cyclist": 0.25, "car": 1.0, "truck": 1.0, "bus": 1.0, None: 0.6}


@dataclass(frozen=True)
class Moment:
    """Everything near the rig.

    Coordinates have the axes of `odom`, and their origin under the rig.
    """

    solid: Solid
    light: Light
    tracks: list[int]
    """The scene's index of each actor that is drawn.

    An actor's place in this list is its number below.
    """
    boxes: Array
    roots: Array
    owners: Array
    """Each triangle's actor, then a last entry for MISS. The ground and MISS have numbers beyond
    the actors'."""


@dataclass
class _Model:
    """An actor's solid and size in each pose that it has taken."""

    actor: Actor
    poses: dict[int | None, tuple[Solid, Array]] = field(default_factory=dict)

    def at(self, time: float) -> tuple[Solid, Array]:
        pose = people.pose_at(self.actor, time)
        if pose not in self.poses:
            meshes = _meshes(self.actor, pose)
            low, high = bounds(meshes)
            self.poses[pose] = pack(meshes, self.actor.yaw), high - low
        return self.poses[pose]


class Stage:
    """Builds each actor as it comes into reach, and forgets it when it leaves."""

    def __init__(self, scene: Scene, tracks: Iterable[int]) -> None:
        self._scene = scene
        self._models = {track: _Model(scene.actors[track]) for track in tracks}
        rng = np.random.default_rng(scene.seed)
        bearing = math.pi + rng.choice((-1, 1)) * rng.uniform(0.3, 0.8)
        elevation = rng.uniform(0.65, 0.95)
        self._sun = (
            math.cos(bearing) * math.cos(elevation),
            math.sin(bearing) * math.cos(elevation),
            math.sin(elevation),
        )
        billows = sum(
            noise(rng, (CLOUD_TEXELS,) * 2, (cell, cell)) * (cell / 64) ** 0.8
            for cell in (64, 32, 16, 8, 4)
        )
        self._clouds = np.clip(billows * 0.8 + rng.uniform(-0.2, 0.15), 0, 1).astype(np.float32)
        self._ground = pack(scenery.ground(scene.road, rng))

    def at(self, time: float, rig_position: Array) -> Moment:
        """The scene at that time, about the rig's x and y."""
        tracks, solids, places, boxes = [], [], [], []
        for track, model in self._models.items():
            actor = model.actor
            x, y = actor.position_at(time)
            z = self._scene.road.height_at(y) if self._scene.road else 0.0
            x, y = x - rig_position[0], y - rig_position[1]
            if math.hypot(x, y) > (
                _BUILDING_REACH if actor.kind in ("building", "wall") else REACH
            ):
                model.poses.clear()
                continue
            solid, size = model.at(time)
            tracks.append(track)
            solids.append(solid)
            places.append((x, y, z))
            boxes.append((x, y, z + size[2] / 2, *size, actor.yaw))
        # The ground repeats, so it follows the rig by whole tiles.
        tile = scenery.GROUND_TILE
        places.append(
            (
                -(rig_position[0] % tile),
                -(rig_position[1] if self._scene.road else rig_position[1] % tile),
                0.0,
            )
        )
        solid, roots, owners = join([*solids, self._ground], np.array(places))
        light = Light(
            self._sun,
            self._clouds,
            _shelter([self._scene.actors[track] for track in tracks], np.array(boxes)),
        )
        return Moment(
            solid, light, tracks, np.array(boxes), roots, np.append(owners, len(tracks) + 1)
        )


def _meshes(actor: Actor, pose: int | None) -> list[Mesh]:
    rng = np.random.default_rng(actor.look)
    if actor.mesh is not None:
        return fitted([facets(np.asarray(actor.mesh, float), plain(STEEL))], actor.extent)
    if actor.kind == "pedestrian":
        meshes = stretched(
            people.pedestrian(actor.look, pose, actor.seated), actor.extent[2] / people.STATURE
        )
        low, high = bounds(meshes)
        length, width, height = high - low
        return fitted(meshes, (length, width, height if actor.seated else actor.extent[Z]))
    if actor.kind == "cyclist":
        return fitted(people.cyclist(actor.look, pose), actor.extent)
    if actor.label is None:
        return scenery.BUILDERS[actor.kind](actor.extent, rng)
    return vehicle(actor.kind, actor.extent, rng)


def _shelter(actors: list[Actor], boxes: Array) -> Array:
    """Blurred footprints, which darken the ground under and beside things."""
    grid = np.zeros((_SHELTER_CELLS, _SHELTER_CELLS), np.float32)
    for actor, box in zip(actors, boxes, strict=True):
        if actor.kind not in ("tree", "lamp"):
            cells = corners(box)[:4, :2] / SHELTER_CELL + _SHELTER_CELLS / 2
            cv2.fillConvexPoly(
                grid, (cells * 16).astype(np.int32), _SHELTER[actor.label], cv2.LINE_8, 4
            )
    return 0.94 * cv2.GaussianBlur(grid, (7, 7), 1.2)
