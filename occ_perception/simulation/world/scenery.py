"""The ground and what has no class: buildings, walls, poles, lamps and trees.

The road passes on a thing's +y side.
"""

from collections.abc import Callable

import numpy as np

from occ_perception.simulation.world.meshes import Mesh, block, ellipsoid, facets, quad, tube
from occ_perception.simulation.world.paint import (
    GLOSS,
    LEAF,
    MATTE,
    PANE,
    PLASTIC,
    WHITE,
    Canvas,
    Paint,
    pick,
    plain,
    shaded,
)
from occ_perception.simulation.world.scene import Road, Size
from occ_perception.support.arrays import Array

GROUND_TILE = 24.0
"""The ground's textures repeat over this distance."""
_GROUND_REACH = 30 * GROUND_TILE
_ASPHALT: Paint = (98, 98, 100, MATTE)
_MARKING: Paint = (214, 212, 204, MATTE)
_PAVING: Paint = (160, 155, 146, MATTE)
_GRASS: Paint = (84, 108, 56, MATTE)
_IRON: Paint = (62, 68, 70, GLOSS)
_FACADES = (
    (214, 198, 168), (226, 220, 206), (160, 92, 70), (138, 80, 64), (206, 168, 116),
    (176, 182, 182), (200, 150, 126),
    (168, 180, 160),
)  # fmt: skip
_SHOPFRONTS = ((40, 66, 58), (110, 36, 36), (38, 52, 84), (56, 54, 54), (206, 200, 186))
_LEAVES = ((84, 122, 44), (104, 134, 48), (70, 110, 52))
_BAY, _STOREY, _GROUND_FLOOR = 2.8, 3.1, 3.8


def ground(road: Road | None, rng: np.random.Generator) -> list[Mesh]:
    """Flat asphalt, or a marked road between kerbs, pavements and grass."""
    field = Canvas((0, 8), (0, 8), 0.03, _GRASS if road else _ASPHALT)
    field.mottle(rng, (0.04, 0.03, 0.03), (0.03, 1.0, 1.0))
    if road is None:
        return [
            _strip((-_GROUND_REACH, _GROUND_REACH), (0, 0), field.texture, 8, 2 * _GROUND_REACH / 8)
        ]
    meshes = [
        _strip(
            (Road.CENTRE - road.kerb, Road.CENTRE + road.kerb),
            (0, 0),
            _carriageway(road, rng),
            GROUND_TILE,
        )
    ]
    paving = _paving(rng)
    top = Road.KERB_HEIGHT
    for side in (-1, 1):
        kerb = Road.CENTRE + side * road.kerb
        edge = Road.CENTRE + side * (road.kerb + Road.PAVEMENT)
        meshes += [_strip((y, y), (0, top), paving[-4:], 6) for y in (kerb, edge)]
        meshes.append(_strip((kerb, edge), (top, top), paving, 6))
        meshes.append(
            _strip((edge, side * _GROUND_REACH), (0, 0), field.texture, 8, _GROUND_REACH / 8)
        )
    return meshes


def _strip(
    ys: tuple[float, float],
    zs: tuple[float, float],
    texture: Array,
    period: float,
    across: float = 1.0,
) -> Mesh:
    """A band along the whole road, between two edges."""
    y0, y1 = ys
    z0, z1 = zs
    end = _GROUND_REACH
    return quad(
        [(-end, y0, z0), (end, y0, z0), (end, y1, z1), (-end, y1, z1)],
        texture,
        (2 * end / period, across),
    )


def _carriageway(road: Road, rng: np.random.Generator) -> Array:
    whole = (0.0, GROUND_TILE)
    canvas = Canvas(whole, (-road.kerb, road.kerb), 0.02, _ASPHALT)
    for x, y in rng.uniform((0, -road.kerb), (GROUND_TILE - 5, road.kerb), (4, 2)):
        patch = shaded(_ASPHALT, rng.uniform(0.88, 1.06))
        canvas.rectangle((x, x + rng.uniform(1, 5)), (y, y + rng.uniform(0.6, 1.5)), patch)
        canvas.line(
            np.cumsum(rng.normal((0.15, 0), 0.06, (25, 2)), axis=0) + np.array([x, -y]),
            shaded(_ASPHALT, 0.7),
        )
    for x in np.arange(0, GROUND_TILE, 6.0):
        canvas.rectangle((x, x + 3), (-0.06, 0.06), _MARKING)
    for side in (-1, 1):
        canvas.rectangle(whole, (side * (Road.LANE - 0.05), side * (Road.LANE + 0.05)), _MARKING)
        canvas.rectangle(
            whole, (side * (road.kerb - 0.25), side * road.kerb), shaded(_PAVING, 0.75)
        )
        canvas.disc(rng.uniform(2, GROUND_TILE - 2), side * 2.2, 0.33, shaded(_ASPHALT, 0.72))
        bays = side * (Road.LANE + Road.CYCLE_LANE)
        for x in np.arange(0, GROUND_TILE, 2.0):
            canvas.rectangle((x, x + 1), (bays - 0.04, bays + 0.04), _MARKING)
    canvas.mottle(rng, (0.04, 0.02, 0.02), (0.02, 0.25, 0.15), (0.025, 2.0, 1.2), (0.04, 12.0, 0.5))
    return canvas.texture


def _paving(rng: np.random.Generator) -> Array:
    canvas = Canvas((0, 6), (0, Road.PAVEMENT), 0.02, shaded(_PAVING, 0.7))
    for x in np.arange(0, 6, 0.6):
        for y in np.arange(0.2, Road.PAVEMENT, 0.5):
            canvas.rectangle(
                (x + 0.02, x + 0.58), (y + 0.02, y + 0.48), shaded(_PAVING, rng.uniform(0.93, 1.05))
            )
    for x in range(6):
        canvas.rectangle((x + 0.02, x + 0.98), (0, 0.17), shaded(_PAVING, rng.uniform(1.05, 1.15)))
    canvas.mottle(rng, (0.025, 0.02, 0.02), (0.03, 0.8, 0.8))
    return canvas.texture


def _building(size: Size, rng: np.random.Generator) -> list[Mesh]:
    x = size[0] / 2
    y = size[1] / 2
    height = size[2]
    wall = pick(rng, _FACADES)
    inset = min(0.2, x / 2, y / 2)
    split = min(_GROUND_FLOOR, height / 2)
    stone = plain(shaded(_PAVING, 1.25))
    eaves = height - min(0.6, height / 4)
    x0, y0 = x - inset / 8, y - inset
    return [
        *block((-x0, -y0, 0), (x0, y0, split), _ground_floor(wall, rng), (2 * _BAY, split)),
        *block((-x0, -y0, split), (x0, y0, eaves), _storey(wall, rng), (2 * _BAY, _STOREY)),
        *block((-x, inset / 2 - y, split * 0.97), (x, y - inset / 2, split * 1.02), stone),
        *block((-x, -y, eaves), (x, y, height), stone),
    ]


def _storey(wall: Paint, rng: np.random.Generator) -> Array:
    canvas = Canvas((0, 2 * _BAY), (0, _STOREY), 0.035, wall)
    canvas.mottle(rng, (0.025, 0.2, 0.07), (0.02, 0.5, 2.0))
    half = rng.uniform(0.5, 0.75)
    shutters = pick(rng, _SHOPFRONTS) if rng.random() < 0.3 else None
    for x in (_BAY / 2, 3 * _BAY / 2):
        if shutters:
            canvas.rectangle((x - half - 0.45, x + half + 0.45), (0.75, 2.5), shutters)
        _window(canvas, rng, (x - half, x + half), (0.75, 2.5), WHITE)
    return canvas.texture


def _ground_floor(wall: Paint, rng: np.random.Generator) -> Array:
    canvas = Canvas((0, 2 * _BAY), (0, _GROUND_FLOOR), 0.03, shaded(wall, 0.92))
    trim = pick(rng, _SHOPFRONTS)
    for z in np.arange(0.6, _GROUND_FLOOR, 0.4):
        canvas.line([(0, z), (2 * _BAY, z)], shaded(wall, 0.8))
    canvas.rectangle((0, 2 * _BAY), (0, 0.55), shaded(_PAVING, 0.75))
    if rng.random() < 0.45:
        canvas.rectangle((0.25, 2 * _BAY - 0.25), (0, 3.4), trim)
        _window(canvas, rng, (0.5, 3.6), (0.7, 2.75), shaded(trim, 1.3))
    else:
        _window(canvas, rng, (0.9, 2.5), (1.2, 2.9), WHITE)
    canvas.rectangle((3.9, 5.1), (0, 2.8), shaded(wall, 1.1))
    canvas.rectangle((4.0, 5.0), (0.15, 2.7), shaded(trim, 0.8))
    canvas.rectangle((4.18, 4.82), (1.2, 2.5), (30, 36, 40, PANE))
    canvas.mottle(rng, (0.02, 0.1, 0.06), (0.025, 0.6, 1.5))
    return canvas.texture


def _window(
    canvas: Canvas,
    rng: np.random.Generator,
    x: tuple[float, float],
    z: tuple[float, float],
    frame: Paint,
) -> None:
    canvas.rectangle((x[0] - 0.12, x[1] + 0.12), (z[0] - 0.2, z[0]), shaded(_PAVING, 0.6))
    canvas.rectangle((x[0] - 0.09, x[1] + 0.09), (z[0] - 0.12, z[1] + 0.09), frame)
    canvas.rectangle(x, z, (36, 44, 52, PANE))
    canvas.rectangle(x, (z[1] - rng.uniform(0.1, 0.8), z[1]), (112, 112, 108, PANE))
    canvas.rectangle(x, (z[1] - 0.08, z[1]), PLASTIC)
    canvas.line([(sum(x) / 2, z[0]), (sum(x) / 2, z[1])], frame, 0.04)
    canvas.line([(x[0], z[1] - 0.5), (x[1], z[1] - 0.5)], frame, 0.04)


def _wall(size: Size, rng: np.random.Generator) -> list[Mesh]:
    canvas = Canvas((0, 1), (0, 0.64), 0.01, shaded(_PAVING, 0.95))
    brick = pick(rng, _FACADES[2:4])
    for course in range(8):
        for x in np.arange(-0.125 * (course % 2), 1, 0.25):
            level = 0.08 * course
            shade = shaded(brick, rng.uniform(0.8, 1.1))
            canvas.rectangle((x + 0.01, x + 0.24), (level + 0.01, level + 0.07), shade)
    return block(
        (-size[0] / 2, -size[1] / 2, 0),
        (size[0] / 2, size[1] / 2, size[2]),
        canvas.texture,
        (1, 0.64),
    )


def _pole(size: Size, rng: np.random.Generator) -> list[Mesh]:
    radii = np.outer((1, 1, 1, 0.01), size[:2]) / 2
    path = [(0, 0, share * size[2]) for share in (0, 0.5, 0.999, 1)]
    return [tube(path, radii, plain(shaded(_IRON, rng.uniform(1, 2))), 12)]


def _lamp(size: Size, rng: np.random.Generator) -> list[Mesh]:
    height = size[2]
    iron = plain(shaded(_IRON, rng.uniform(1, 1.4)))
    path = [
        (0, 0, 0),
        (0, 0, 1),
        (0, 0, height - 0.8),
        (0, 0.3, height - 0.3),
        (0, 1.4, height - 0.1),
    ]
    stem = tube(path, np.array([1, 0.8, 0.5, 0.45, 0.4]) * size[0] / 2, iron)
    return [stem, ellipsoid((0, 1.7, height - 0.1), (0.16, 0.42, 0.09), iron)]


def _tree(size: Size, rng: np.random.Generator) -> list[Mesh]:
    """A trunk that forks into clumps of leaves, all above the traffic."""
    height = size[2]
    clumps = 14
    leaves = 110
    bark = Canvas((0, 1), (0, 1), 1 / 32, (92, 78, 62, MATTE))
    bark.mottle(rng, (0.15, 0.06, 0.1))
    fork = np.array([0, 0, 0.5 * height])
    centres = _directions(rng, (clumps,)) * rng.uniform(0.6, 1, (clumps, 1)) * (0.2, 0.2, 0.14) + (
        0,
        0,
        0.75,
    )
    meshes = [
        tube([np.zeros(3), fork / 8, fork], np.array([1, 0.8, 0.6]) * size[0] / 2, bark.texture)
    ]
    meshes += [
        tube([0.9 * fork, centre * height], (size[0] / 5, 0.02), bark.texture, 4)
        for centre in centres[:6]
    ]
    spots = centres[:, None] + _directions(rng, (clumps, leaves)) * rng.uniform(
        0.04, 0.1, (clumps, leaves, 1)
    )
    corners = (spots.reshape(-1, 1, 3) + 0.032 * _directions(rng, (clumps * leaves, 3))) * height
    green = pick(rng, _LEAVES, LEAF)
    shades = np.array([[shaded(green, factor) for factor in np.linspace(0.7, 1.25, 8)]], np.uint8)
    return [*meshes, facets(corners, shades, rng.random((len(corners), 1, 2)).repeat(3, axis=1))]


def _directions(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    points = rng.normal(size=(*shape, 3))
    return points / np.linalg.norm(points, axis=-1, keepdims=True)


BUILDERS: dict[str, Callable[[Size, np.random.Generator], list[Mesh]]] = {
    "building": _building,
    "wall": _wall,
    "pole": _pole,
    "lamp": _lamp,
    "tree": _tree,
}
