"""Vehicles: a rounded body that follows one of the shared shapes, on wheels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from occ_perception.geometry.shapes import SHAPES, Shape
from occ_perception.simulation.world import livery
from occ_perception.simulation.world.livery import Body
from occ_perception.simulation.world.meshes import (
    Mesh,
    block,
    ellipsoid,
    fitted,
    loft,
    stretched,
    wheel,
)
from occ_perception.simulation.world.paint import BLACK, PLASTIC, Paint, plain
from occ_perception.simulation.world.scene import CARS, SIZES, Size
from occ_perception.support.arrays import Array

_CORNER_ANGLES = np.linspace(0, np.pi / 2, 5)
_FACE_STEPS = np.array([0.2, 0.6])
_QUARTER = len(_FACE_STEPS) + len(_CORNER_ANGLES) + 1
_SEAM = len(_FACE_STEPS) + len(_CORNER_ANGLES) // 2
"""The point of each quarter of a ring at which the end's texture meets the side's."""
_TYRE = np.array(
    [
        (0.01, 0.42),
        (0.68, 0.42),
        (0.72, 0.5),
        (0.92, 0.5),
        (1, 0.36),
        (1, -0.36),
        (0.9, -0.5),
        (0.01, -0.5),
    ]
)
"""Its section, as shares of radius and width."""
_TYRE_WIDTH = 0.23
_WHEEL_RADII = {
    "hatchback": 0.31,
    "saloon": 0.32,
    "suv": 0.36,
    "van": 0.33,
    "truck": 0.46,
    "bus": 0.48,
}
_CAB_LENGTH, _CAB_HEIGHT = 1.9, 2.55


class _Wheels(NamedTuple):
    axles: tuple[float, ...]
    radius: float


def vehicle(kind: str, size: Size, rng: np.random.Generator) -> list[Mesh]:
    """Meshes that exactly fill a box of this size."""
    shape = _varied(SHAPES[kind], rng) if kind in CARS else SHAPES[kind]
    length, width, height = SIZES[kind]
    radius = _WHEEL_RADII[kind]
    colour = livery.body_colour(kind, rng)
    axles = (-length * rng.uniform(0.28, 0.31), length * rng.uniform(0.3, 0.32))
    if kind == "truck":
        axles = (axles[0], length / 2 - 0.62 * _CAB_LENGTH)
        meshes = _truck(shape, colour, radius, rng)
    else:
        meshes = _body(kind, shape, SIZES[kind], _Wheels(axles, radius), colour, rng)
    hub = livery.wheel_face(rng)
    for side in (-1, 1):
        section = _TYRE * (radius, side * _TYRE_WIDTH)
        meshes += [
            wheel((x, side * (width - _TYRE_WIDTH + 0.04) / 2, radius), section, hub) for x in axles
        ]
    floor = shape.clearance * height
    meshes += block(
        (-0.42 * length, -0.35 * width, 0.75 * floor),
        (0.42 * length, 0.35 * width, floor + 0.2),
        plain(BLACK),
    )
    return fitted(meshes, size)


def _varied(shape: Shape, rng: np.random.Generator) -> Shape:
    belt, nose, base_rear, base_front, roof_rear, roof_front, roof_width = rng.uniform(
        -0.02, 0.02, 7
    )
    return replace(
        shape,
        belt=shape.belt + belt,
        nose=shape.nose + nose,
        base=(max(shape.base[0] + base_rear, -0.5), shape.base[1] + base_front, shape.base[2]),
        roof=(shape.roof[0] + roof_rear, shape.roof[1] + roof_front, shape.roof[2] + roof_width),
    )


def _truck(shape: Shape, colour: Paint, radius: float, rng: np.random.Generator) -> list[Mesh]:
    """A cab with the shape's sloping front, ahead of a cargo box."""
    length, width, height = SIZES["truck"]
    rake = (shape.base[1] - shape.roof[1]) * length / _CAB_LENGTH / 2
    cab_shape = replace(
        shape, belt=0.6, nose=0.54, corner=(0.1, 0.1), roof=(-0.5, shape.base[1] - rake, 0.88)
    )
    cab = _body(
        "truck",
        cab_shape,
        (_CAB_LENGTH, width - 0.1, _CAB_HEIGHT),
        _Wheels((-0.12 * _CAB_LENGTH,), radius),
        colour,
        rng,
    )
    rear = -length / 2
    front = length / 2 - _CAB_LENGTH - 0.08
    deck = 2 * radius + 0.12
    side, doors, bumper = livery.cargo_box(rng)
    box = block((rear, -width / 2, deck), (front, width / 2, height), side)
    box[1], box[3] = replace(box[1], texture=doors), replace(box[3], texture=doors)
    chassis = block((rear + 0.1, -0.45, radius), (front + 0.3, 0.45, deck), plain(BLACK))
    tanks = block((-0.6, -0.46 * width, radius), (0.7, 0.46 * width, deck - 0.1), plain(PLASTIC))
    tail = block(
        (rear, -0.48 * width, radius + 0.1), (rear + 0.1, 0.48 * width, radius + 0.36), bumper
    )
    return [*stretched(cab, 1.0, ((length - _CAB_LENGTH) / 2, 0, 0)), *box, *chassis, *tanks, *tail]


def _body(
    kind: str,
    shape: Shape,
    size: Size,
    wheels: _Wheels,
    colour: Paint,
    rng: np.random.Generator,
) -> list[Mesh]:
    """The painted shell and its mirrors."""
    rings = np.array([_ring(level) for level in _levels(shape, size)])
    floor, nose, belt = (share * size[2] for share in (shape.clearance, shape.nose, shape.belt))
    body = Body(
        kind,
        size,
        floor,
        nose,
        belt,
        rings[:, _SEAM],
        rings[:, 2 * _QUARTER - 1 - _SEAM],
        wheels.axles,
        wheels.radius,
        colour,
    )
    shell = loft(rings, plain(colour))
    step = np.tile(np.arange(4 * _QUARTER).repeat(2), len(rings) - 1)
    front = (step + _SEAM + 1) % (4 * _QUARTER) <= 2 * _SEAM
    rear = (step + _SEAM + 1 - 2 * _QUARTER) % (4 * _QUARTER) <= 2 * _SEAM
    meshes = []
    for chosen, draw, axis in (
        (front, livery.front, 1),
        (rear, livery.rear, 1),
        (~front & ~rear, livery.side, 0),
    ):
        canvas = draw(body, rng)
        corners = shell.corners[chosen]
        meshes.append(
            Mesh(corners, shell.normals[chosen], canvas.uv(corners[..., [axis, 2]]), canvas.texture)
        )
    x = body.pillar(body.front_seam, belt + 0.1)[0] - 0.12
    for side in (-1, 1):
        meshes.append(
            ellipsoid(
                (x, side * (size[1] / 2 - 0.07), belt + 0.08), (0.06, 0.11, 0.07), plain(colour)
            )
        )
    return meshes


def _levels(shape: Shape, size: Size) -> list[tuple[float, ...]]:
    """Level cuts from floor to roof: height, rear x, front x, half width, corner length and width,
    and bow of the ends."""
    length, width, height = size
    floor = shape.clearance * height
    belt = shape.belt * height
    end = length / 2
    half = width / 2
    nose = min(shape.nose * height, belt - 0.12)
    base, roof = (np.multiply(part, (length, length, half)) for part in (shape.base, shape.roof))
    base = np.clip(base, (0.1 - end, -end, 0), (end, end - 0.09, 0.96 * half))
    corner = (
        1.1 * shape.corner[0] * length + 0.04,
        0.9 * shape.corner[1] * width + 0.04,
        0.3 * shape.corner[1],
    )
    bonnet = end - 0.07 - base[1]
    lower = [
        (floor, 0.3 - end, end - 0.3, 0.02),
        (floor, 0.16 - end, end - 0.08, 0.93 * half),
        (floor + 0.1 * (nose - floor), 0.07 - end, end - 0.02, 0.97 * half),
        (floor + 0.35 * (nose - floor), 0.01 - end, end, 0.985 * half),
        (floor + 0.65 * (nose - floor), -end, end, half),
        (floor + 0.8 * (nose - floor), 0.04 - end, end - 0.02, half),
        (nose, 0.05 - end, end - 0.06, half),
        (nose + 0.35 * (belt - nose), 0.055 - end, end - 0.07 - 0.13 * bonnet, half),
        (nose + 0.65 * (belt - nose), 0.06 - end, end - 0.07 - 0.42 * bonnet, 0.992 * half),
        (nose + 0.88 * (belt - nose), 0.09 - end, end - 0.07 - 0.76 * bonnet, 0.975 * half),
    ]
    levels: list[tuple[float, ...]] = [(*level, *corner) for level in lower]
    # Rise, progress from the cabin's base to its roof, and how much of that cut is left as the roof
    # rounds off.
    cabin = (
        (0, 0, 1),
        (0.06, 0.045, 1),
        (0.35, 0.28, 1),
        (0.62, 0.56, 1),
        (0.84, 0.85, 1),
        (0.93, 1, 0.97),
    )
    for rise, progress, kept in (*cabin, (0.98, 1, 0.75), (1, 1, 0.35), (1, 1, 0.01)):
        rear, front, side = base + (roof - base) * progress
        middle, reach = (rear + front) / 2, (front - rear) / 2 * kept
        z = belt + rise * (height - belt)
        levels.append((z, middle - reach, middle + reach, side * kept, 0.18, 0.18, 2 * corner[2]))
    return levels


def _ring(level: tuple[float, ...]) -> Array:
    """A rounded rectangle with bowed ends, anticlockwise from the middle of the front."""
    z, rear, front, half, corner_x, corner_y, bow = level
    reach = (front - rear) / 2
    corner_x = min(corner_x, reach / 2)
    corner_y = min(corner_y, half / 2)
    bow = min(bow, reach / 4)
    arc_x = reach - corner_x * (1 - np.cos(_CORNER_ANGLES))
    arc_y = half - corner_y * (1 - np.sin(_CORNER_ANGLES))
    x = np.concatenate([np.full(len(_FACE_STEPS), reach), arc_x, [0.4 * (reach - corner_x)]])
    y = np.concatenate([_FACE_STEPS * (half - corner_y), arc_y, [half]])
    x -= bow * (y / half) ** 2 * x / reach
    x = np.concatenate([x, -x[::-1], -x, x[::-1]])
    y = np.concatenate([y, y[::-1], -y, -y[::-1]])
    return np.stack([x + (front + rear) / 2, y, np.full(len(x), z)], axis=1)
