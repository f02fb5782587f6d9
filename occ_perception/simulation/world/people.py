"""People on foot and on bicycles, built at one stature from joints. They face +x."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from occ_perception.geometry.columns import X, Z
from occ_perception.simulation.world.meshes import Mesh, ellipsoid, tube, wheel
from occ_perception.simulation.world.paint import (
    BLACK,
    GLOSS,
    PLASTIC,
    STEEL,
    WHITE,
    Canvas,
    Paint,
    circle,
    pick,
    plain,
    shaded,
)
from occ_perception.simulation.world.scene import Actor
from occ_perception.support.arrays import Array

STATURE = 1.75
_POSES = 12
"""The poses in one cycle of two steps, or in one turn of the pedals."""
_CYCLE_DISTANCE = {"pedestrian": 1.45, "cyclist": 4.2}
_THIGH = 0.43
_SHIN = 0.42
_SPINE = 0.56
_UPPER_ARM = 0.3
_FOREARM = 0.27
_SKINS = ((226, 178, 150), (208, 156, 124), (176, 124, 92), (120, 80, 58), (232, 190, 166))
_HAIR = ((28, 22, 20), (58, 40, 28), (96, 66, 40), (168, 136, 88), (140, 138, 136), (20, 18, 18))
_TOPS = (
    (36, 40, 52), (28, 28, 30), (166, 40, 40), (48, 84, 146), (220, 220, 214), (84, 98, 68),
    (150, 122, 88),
    (110, 114, 122), (206, 160, 50), (124, 160, 196),
)  # fmt: skip
_TROUSERS = ((44, 58, 88), (28, 30, 36), (64, 84, 118), (70, 70, 74), (150, 134, 104), (36, 42, 62))
_WHEEL_RADIUS, _CRANK = 0.34, 0.17


@dataclass(frozen=True)
class _Outfit:
    """One person's textures and build."""

    torso: Array
    sleeve: Array
    trousers: Array
    head: Array
    skin: Array
    hair: Array
    shoe: Array
    bag: Array | None
    long_hair: bool
    girth: float


def pose_at(actor: Actor, time: float) -> int | None:
    """Which pose of its cycle an actor is in; None when it is at rest, or rigid."""
    speed = math.hypot(*actor.velocity_at(time))
    if actor.kind not in _CYCLE_DISTANCE or not speed or actor.seated or actor.mesh is not None:
        return None
    cycle = _CYCLE_DISTANCE[actor.kind] * actor.extent[2] / STATURE
    return (round(_POSES * speed * actor.time_moved(time) / cycle) + actor.look) % _POSES


def pedestrian(look: int, pose: int | None, seated: bool) -> list[Mesh]:
    """A person who walks, stands or sits."""
    outfit = _outfit(look)
    pelvis = np.array([0, 0, 0.93])
    meshes, neck = _trunk(outfit, pelvis, 0.0 if pose is None else 0.05)
    for side in (-1, 1):
        if seated:
            thigh, bend, swing, elbow_bend = 1.5, 1.45, 0.15, 1.0
        elif pose is None:
            thigh = 0.05 + 0.09 * side
            bend = 0.08
            swing = -0.05
            elbow_bend = 0.3
        else:
            phase = 2 * math.pi * pose / _POSES + side * math.pi / 2
            thigh = 0.1 + 0.36 * math.sin(phase)
            bend = 0.14 + 0.8 * max(math.cos(phase + 0.5), 0) ** 2
            swing = -0.05 - 0.33 * math.sin(phase)
            elbow_bend = 0.4 - 0.15 * math.sin(phase)
        hip, shoulder = _sockets(outfit, pelvis, neck, side)
        knee = hip + _limb(_THIGH, thigh, 0.01 * side)
        elbow = shoulder + _limb(_UPPER_ARM, swing, 0.05 * side)
        meshes += _leg(
            outfit, hip, knee, knee + _limb(_SHIN, thigh - bend), min(thigh - bend, 0) * 0.6
        )
        meshes += _arm(outfit, shoulder, elbow, elbow + _limb(_FOREARM, swing + elbow_bend))
    return meshes


def cyclist(look: int, pose: int | None) -> list[Mesh]:
    """A person who pedals a bicycle."""
    outfit = _outfit(look)
    pelvis = np.array([-0.24, 0, 1.01])
    axle = np.array([-0.08, 0, 0.29])
    meshes, neck = _trunk(outfit, pelvis, 0.5)
    for side in (-1, 1):
        hip, shoulder = _sockets(outfit, pelvis, neck, side)
        crank_angle = -2 * math.pi * (pose or 0) / _POSES + side * math.pi / 2
        ankle = axle + _limb(_CRANK, crank_angle, 0.13 * side) + (-0.06, 0, 0.09)
        grip = np.array([0.38, 0.26 * side, 1.07])
        meshes += _leg(outfit, hip, _joint(hip, ankle, _THIGH), ankle, -0.2)
        meshes += _arm(outfit, shoulder, _joint(grip, shoulder, _FOREARM), grip)
    return meshes + _bicycle(axle, plain(pick(np.random.default_rng(look), _TOPS, GLOSS)))


def _bicycle(axle: Array, paint: Array) -> list[Mesh]:
    rear = (-0.53, 0, _WHEEL_RADIUS)
    front = (0.55, 0, _WHEEL_RADIUS)
    seat, head = (-0.22, 0, 0.8), (0.38, 0, 0.86)
    bars = [
        (rear, axle),
        (rear, seat),
        (axle, (-0.25, 0, 0.92)),
        (seat, head),
        (axle, head),
        (front, (0.33, 0, 1.05)),
    ]
    meshes = [tube(np.array(bar), 0.021, paint, 5) for bar in bars]
    steel, rubber = plain(STEEL), plain(shaded(PLASTIC, 0.7))
    meshes.append(tube([(0.4, -0.3, 1.05), (0.33, 0, 1.05), (0.4, 0.3, 1.05)], 0.015, rubber, 5))
    meshes.append(ellipsoid((-0.26, 0, 0.92), (0.14, 0.08, 0.03), rubber))
    meshes.append(wheel(axle, [(0.01, -0.05), (0.1, -0.05)], steel, 10))
    section = circle(4)[[0, 1, 2, 3, 0]]
    for hub in (rear, front):
        meshes.append(wheel(hub, section * 0.026 + (_WHEEL_RADIUS - 0.026, 0), rubber))
        meshes.append(wheel(hub, section * 0.013 + (_WHEEL_RADIUS - 0.058, 0), steel))
        spokes = np.insert(circle(12)[:6], 1, 0, axis=1) * (_WHEEL_RADIUS - 0.06)
        meshes += [tube([hub - spoke, hub + spoke], 0.003, steel, 3) for spoke in spokes]
    return meshes


def _limb(length: float, forward: float, sideways: float = 0.0) -> Array:
    """A bone that hangs down, swung forward by an angle."""
    return np.array([length * math.sin(forward), sideways, -length * math.cos(forward)])


def _joint(start: Array, end: Array, bone: float) -> Array:
    """The joint between two bones of equal length."""
    half = (end - start) / 2
    reach = float(np.linalg.norm(half))
    outward = np.array([-half[Z], 0, half[X]])
    bend = math.sqrt(max(bone**2 - reach**2, 0))
    return start + half + outward * bend / reach


def _sockets(outfit: _Outfit, pelvis: Array, neck: Array, side: int) -> tuple[Array, Array]:
    """The hip and the shoulder of one side."""
    shoulder = pelvis + 0.87 * (neck - pelvis)
    outward = np.array([0, side * outfit.girth, 0])
    return pelvis + 0.088 * outward, shoulder + 0.178 * outward


def _trunk(outfit: _Outfit, pelvis: Array, lean: float) -> tuple[list[Mesh], Array]:
    """The torso and head, and where the neck is."""
    spine = -_limb(_SPINE, -lean)
    neck = pelvis + spine
    # Share of the way up the spine, half depth and half width.
    cuts = np.array(
        [(1.03, 0.04, 0.045), (0.97, 0.07, 0.11), (0.89, 0.098, 0.19), (0.7, 0.125, 0.182),
         (0.5, 0.118, 0.168),
         (0.3, 0.112, 0.16), (0.1, 0.122, 0.176), (-0.08, 0.125, 0.184), (-0.1, 0.02, 0.03)]
    )  # fmt: skip
    head = neck + np.array([0.025 + 0.08 * lean, 0, 0.14])
    meshes = [
        tube(pelvis + cuts[:, :1] * spine, cuts[:, 1:] * outfit.girth, outfit.torso, 12),
        tube([neck, head], 0.048, outfit.skin),
        ellipsoid(head, (0.098, 0.079, 0.118), outfit.head, 12),
        ellipsoid(head + np.array([0.093, 0, -0.015]), (0.02, 0.015, 0.028), outfit.skin, 4),
        ellipsoid(head + np.array([-0.016, 0, 0.04]), (0.101, 0.086, 0.086), outfit.hair),
    ]
    if outfit.long_hair:
        meshes.append(
            ellipsoid(head + np.array([-0.055, 0, -0.06]), (0.075, 0.095, 0.17), outfit.hair)
        )
    if outfit.bag is not None:
        meshes.append(
            ellipsoid(
                pelvis + 0.55 * spine + (-0.15, 0, 0.08 * lean), (0.1, 0.145, 0.21), outfit.bag
            )
        )
    return meshes, neck


def _leg(outfit: _Outfit, hip: Array, knee: Array, ankle: Array, toe_lift: float) -> list[Mesh]:
    path = [hip + np.array([0, 0, 0.04]), (2 * hip + knee) / 3, knee, (2 * knee + ankle) / 3, ankle]
    radii = np.array([0.092, 0.09, 0.064, 0.063, 0.045]) * outfit.girth
    heel_to_toe = np.outer((-0.075, -0.05, 0.05, 0.15, 0.19), _limb(1, math.pi / 2 + toe_lift))
    sole = ankle + np.array([0, 0, -0.035]) + heel_to_toe
    shoe = [(0.01, 0.01), (0.045, 0.04), (0.045, 0.047), (0.028, 0.043), (0.005, 0.01)]
    return [tube(path, radii, outfit.trousers), tube(sole, shoe, outfit.shoe, 6)]


def _arm(outfit: _Outfit, shoulder: Array, elbow: Array, wrist: Array) -> list[Mesh]:
    path = [
        shoulder - 0.16 * (elbow - shoulder),
        shoulder,
        (shoulder + elbow) / 2,
        elbow,
        (elbow + wrist) / 2,
        wrist,
    ]
    radii = np.array([0.015, 0.056, 0.053, 0.046, 0.043, 0.032]) * outfit.girth
    hand = wrist + np.outer((-0.05, 0.2, 0.42, 0.55), wrist - elbow)
    palm = [(0.026, 0.022), (0.042, 0.024), (0.034, 0.02), (0.008, 0.006)]
    return [tube(path, radii, outfit.sleeve), tube(hand, palm, outfit.skin, 6)]


@lru_cache(maxsize=256)
def _outfit(look: int) -> _Outfit:
    rng = np.random.default_rng(look)
    skin, hair, top, trousers = (
        pick(rng, colours) for colours in (_SKINS, _HAIR, _TOPS, _TROUSERS)
    )
    torso, sleeve = _cloth(top, rng), _cloth(top, rng)
    if rng.random() < 0.55:
        torso.polygon([(0.43, 1), (0.57, 1), (0.535, 0.15), (0.465, 0.15)], pick(rng, _TOPS))
    else:
        torso.rectangle((0, 1), (0, 0.24), trousers)
    if rng.random() < 0.3:
        sleeve.rectangle((0, 1), (0, 0.52), skin)
    head = Canvas((-1, 1), (0, 1), 1 / 48, hair)
    head.rectangle((-0.5, 0.5), (0, 0.64), skin, 0.12)
    for x in (-0.13, 0.13):
        head.disc(x, 0.515, (0.05, 0.012), shaded(skin, 0.3))
        head.line([(x - 0.06, 0.57), (x + 0.06, 0.57)], hair)
    head.line([(-0.1, 0.33), (0.1, 0.33)], shaded(skin, 0.62))
    return _Outfit(
        torso.texture,
        sleeve.texture,
        _cloth(trousers, rng).texture,
        head.texture,
        plain(skin),
        _cloth(hair, rng).texture,
        plain((WHITE, PLASTIC, BLACK)[rng.integers(3)]),
        _cloth(pick(rng, _TOPS), rng).texture if rng.random() < 0.25 else None,
        rng.random() < 0.35,
        rng.uniform(0.92, 1.12),
    )


def _cloth(paint: Paint, rng: np.random.Generator) -> Canvas:
    """A unit square with creases."""
    canvas = Canvas((0, 1), (0, 1), 1 / 48, paint)
    canvas.mottle(rng, (0.08, 0.25, 0.05), (0.07, 0.12, 0.3))
    return canvas
