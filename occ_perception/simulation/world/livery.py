"""What is painted on a vehicle: windows, lights, grilles, plates and doors.

Measures are in metres.
"""

from dataclasses import dataclass

import numpy as np

from occ_perception.simulation.world.paint import (
    BLACK,
    GLASS,
    GLOSS,
    LIT,
    MATTE,
    PLASTIC,
    STEEL,
    WHITE,
    Canvas,
    Paint,
    circle,
    pick,
    shaded,
)
from occ_perception.simulation.world.scene import CARS, Size
from occ_perception.support.arrays import Array

_TEXEL = 0.0125
_CAR_COLOURS = (
    (232, 232, 230), (222, 224, 226), (168, 172, 178), (150, 154, 160), (92, 96, 102),
    (24, 25, 28), (44, 46, 52),
    (160, 24, 28), (112, 20, 30), (26, 54, 112), (52, 98, 164), (34, 70, 60), (176, 164, 140),
)  # fmt: skip
_FLEET_COLOURS = ((232, 232, 228), (190, 32, 30), (30, 84, 160), (228, 176, 30), (32, 122, 84))
_WINDOW: Paint = (34, 43, 47, GLASS)
_SEAT: Paint = (15, 18, 20, GLASS)
_DAYLIGHT: Paint = (68, 80, 84, GLASS)
_TRIM: Paint = (14, 14, 16, GLOSS)
_HEADLAMP: Paint = (214, 220, 226, LIT)
_TAIL_LAMP: Paint = (150, 14, 16, LIT)
_AMBER: Paint = (226, 136, 24, LIT)
_TYRE: Paint = (33, 33, 35, MATTE)
_PILLARS = {
    "hatchback": (0.42,),
    "saloon": (0.47,),
    "suv": (0.2, 0.52),
    "van": (0.28, 0.62),
    "truck": (),
}
"""Where side windows are divided, as shares of their length from the rear."""


@dataclass(frozen=True)
class Body:
    """The measures of a shell that its paintwork follows."""

    kind: str
    size: Size
    floor: float
    nose: float
    belt: float
    front_seam: Array
    """The left front edge, as points from floor to roof."""
    rear_seam: Array
    axles: tuple[float, ...]
    wheel_radius: float
    colour: Paint

    @property
    def glazing(self) -> Array:
        """Heights from the windows' sill to their top."""
        return self.belt + (self.size[2] - self.belt) * np.linspace(0.07, 0.82, 3)

    @staticmethod
    def pillar(seam: Array, heights: Array | float) -> Array:
        """The x and y of an edge at these heights."""
        return np.array([np.interp(heights, seam[:, 2], seam[:, axis]) for axis in (0, 1)])


def body_colour(kind: str, rng: np.random.Generator) -> Paint:
    """A likely paint."""
    return pick(rng, _CAR_COLOURS if kind in CARS else _FLEET_COLOURS, GLOSS)


def side(body: Body, rng: np.random.Generator) -> Canvas:
    """Both flanks, over x and z."""
    end = body.size[0] / 2
    heights = body.glazing
    canvas = _canvas(body, end)
    rear_x = body.pillar(body.rear_seam, heights)[0] + (
        rng.uniform(0.2, 0.32) if body.kind in CARS else 0.3
    )
    front_x = body.pillar(body.front_seam, heights)[0] - 0.11
    outline = np.column_stack([np.append(rear_x, front_x[::-1]), np.append(heights, heights[::-1])])
    canvas.polygon(outline, _WINDOW, 0.1)
    shares = np.array(_PILLARS.get(body.kind, np.arange(1, 8) / 8))
    posts = rear_x[0] + (front_x[0] - rear_x[0]) * shares
    for x in posts:
        canvas.rectangle(
            (x + 0.12, x + 0.45),
            (heights[0] + 0.12, heights[-1] - 0.05),
            shaded(_DAYLIGHT, 0.75),
            0.06,
        )
        canvas.rectangle((x - 0.05, x + 0.05), (heights[0], heights[-1]), _TRIM)
    canvas.line(outline[[0, -1]], STEEL if rng.random() < 0.4 else _TRIM, 0.02)
    if body.kind == "bus":
        canvas.rectangle(
            (-end, end), (body.belt - 0.3, body.belt - 0.1), pick(rng, _FLEET_COLOURS, GLOSS)
        )
        _lettering(canvas, rng, (-2.0, 1.0), body.floor + 0.35, 0.26, WHITE)
        for x in (end - 1.4, end - 0.85):
            canvas.rectangle((x, x + 0.5), (body.floor + 0.15, heights[-1]), _WINDOW)
    else:
        for x in (rear_x[0] + 0.2, *posts[-1:], front_x[0] + 0.02):
            canvas.line(
                [(x, heights[0]), (x + 0.03, body.nose), (x + 0.03, body.floor + 0.08)],
                shaded(body.colour, 0.4),
            )
        for x in (rear_x[0] + 0.2, *posts[-1:]):
            canvas.rectangle(
                (x + 0.12, x + 0.3), (body.belt - 0.14, body.belt - 0.11), shaded(body.colour, 0.45)
            )
        canvas.line(
            [(-end, body.floor + 0.22), (end, body.floor + 0.19)], shaded(body.colour, 0.72), 0.025
        )
    canvas.rectangle((-end, end), (0, body.floor + 0.05), PLASTIC)
    for x in body.axles:
        canvas.disc(x, body.wheel_radius, body.wheel_radius + 0.09, shaded(body.colour, 0.75))
        canvas.disc(x, body.wheel_radius, body.wheel_radius + 0.06, BLACK)
    if body.kind in CARS:
        low, high = _tail_lamp_heights(body)
        canvas.polygon(
            [(-end, low), (0.32 - end, low + 0.03), (0.45 - end, high), (-end, high)], _TAIL_LAMP
        )
        top = body.nose + 0.06
        canvas.polygon(
            [(end, top - 0.13), (end - 0.35, top - 0.09), (end - 0.52, top + 0.01), (end, top)],
            STEEL,
        )
    return canvas


def front(body: Body, rng: np.random.Generator) -> Canvas:
    """The nose, bonnet and windscreen, over y and z."""
    half = body.size[1] / 2
    canvas = _canvas(body, half)
    _screen(canvas, body, body.front_seam, 0.04)
    top = body.nose + 0.06 if body.kind in CARS else body.floor + 0.62
    grille = half * rng.uniform(0.36, 0.48)
    depth = rng.uniform(0.13, 0.22)
    outline = [
        (-grille, top - 0.03),
        (grille, top - 0.03),
        (0.85 * grille, top - depth),
        (-0.85 * grille, top - depth),
    ]
    canvas.polygon(outline, BLACK, 0.04)
    for z in np.arange(top - 0.04, top - depth, -0.045):
        canvas.line([(-0.85 * grille, z), (0.85 * grille, z)], shaded(STEEL, 0.6))
    canvas.disc(0, top - 0.09, 0.045, STEEL)
    canvas.rectangle(
        (-0.55 * half, 0.55 * half), (body.floor + 0.07, body.floor + 0.2), BLACK, 0.06
    )
    canvas.rectangle((-half, half), (0, body.floor + 0.03), PLASTIC)
    for way in (-1, 1):
        lamp = np.array(
            [
                (grille + 0.04, top - 0.13),
                (half, top - 0.13),
                (half, top + 0.02),
                (grille + 0.1, top - 0.02),
            ]
        )
        canvas.polygon(lamp * (way, 1), shaded(STEEL, 0.5), 0.03)
        for y in (grille + 0.17, grille + 0.3):
            canvas.disc(way * y, top - 0.07, (0.06, 0.04), _HEADLAMP)
        canvas.rectangle(
            (way * 0.64 * half, way * 0.86 * half),
            (body.floor + 0.09, body.floor + 0.19),
            BLACK,
            0.04,
        )
        canvas.disc(way * 0.75 * half, body.floor + 0.14, 0.03, STEEL)
        canvas.line(
            [(way * (grille + 0.08), top), (way * 0.8 * half, body.belt)], shaded(body.colour, 0.55)
        )
    _plate(canvas, rng, body.floor + 0.17)
    if body.kind == "bus":
        canvas.rectangle(
            (-0.8 * half, 0.8 * half), (body.glazing[-1] - 0.2, body.glazing[-1] + 0.12), BLACK
        )
        _lettering(canvas, rng, (-0.7 * half, 0.7 * half), body.glazing[-1] - 0.13, 0.18, _AMBER)
    return canvas


def rear(body: Body, rng: np.random.Generator) -> Canvas:
    """The tail and rear window, over y and z."""
    half = body.size[1] / 2
    low, high = _tail_lamp_heights(body)
    canvas = _canvas(body, half)
    bumper = body.floor + 0.3
    _screen(canvas, body, body.rear_seam, 0.08)
    seam = np.array([(-0.72, 0.2), (-0.68, -0.9), (-0.6, -1), (0.6, -1), (0.68, -0.9), (0.72, 0.2)])
    canvas.line(seam * (half, body.belt - bumper - 0.04) + (0, body.belt), shaded(body.colour, 0.4))
    canvas.line([(-half, bumper), (half, bumper)], shaded(body.colour, 0.55))
    canvas.rectangle((-half, half), (0, body.floor + rng.uniform(0.08, 0.2)), PLASTIC)
    inner = half * rng.uniform(0.42, 0.66)
    for way in (-1, 1):
        lamp = np.array(
            [(inner + 0.06, low), (half, low - 0.02), (half, high), (inner, high - 0.02)]
        )
        canvas.polygon(lamp * (way, 1), _TAIL_LAMP, 0.04)
        canvas.rectangle(
            (way * (inner + 0.08), way * (inner + 0.22)),
            (low + 0.03, low + 0.055),
            (200, 170, 160, GLOSS),
        )
        canvas.rectangle(
            (way * 0.62 * half, way * 0.8 * half),
            (body.floor + 0.15, body.floor + 0.17),
            _TAIL_LAMP,
        )
    canvas.rectangle((-0.14, 0.14), (body.glazing[-1], body.glazing[-1] + 0.015), _TAIL_LAMP)
    canvas.disc(0, high - 0.02, 0.04, STEEL)
    canvas.disc(0.55 * half, body.floor + 0.05, 0.035, STEEL)
    _plate(canvas, rng, low - 0.1 if rng.random() < 0.6 else body.floor + 0.16)
    return canvas


def wheel_face(rng: np.random.Generator) -> Array:
    """A tyre round a spoked rim."""
    canvas = Canvas((-1, 1), (-1, 1), 1 / 32, _TYRE)
    metal = shaded((*STEEL[:3], MATTE), rng.uniform(0.8, 1.15))
    canvas.disc(0, 0, 0.68, metal)
    canvas.disc(0, 0, 0.6, BLACK)
    spokes = int(rng.choice((5, 6, 7, 10)))
    for tip in circle(spokes):
        canvas.line([(0, 0), 0.6 * tip], metal, 0.8 / spokes)
    canvas.disc(0, 0, 0.2, metal)
    canvas.disc(0, 0, 0.07, PLASTIC)
    return canvas.texture


def cargo_box(rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """A truck's side, rear doors and rear bumper."""
    flank = Canvas((0, 5), (0, 2.2), 0.02, WHITE)
    doors = Canvas((0, 2.3), (0, 2.2), 0.02, WHITE)
    brand = pick(rng, _FLEET_COLOURS[1:])
    flank.rectangle((0, 5), (0.3, 0.5), brand)
    _lettering(flank, rng, (0.7, 4.3), 1.0, 0.55, brand)
    for x in (0.5, 0.95, 1.15, 1.35, 1.8):
        doors.line([(x, 0), (x, 2.2)], PLASTIC if x == 1.15 else shaded(STEEL, 0.7), 0.03)
    for canvas, width in ((flank, 5), (doors, 2.3)):
        canvas.line([(0, 0), (width, 0), (width, 2.2), (0, 2.2), (0, 0)], shaded(STEEL, 0.75), 0.14)
        canvas.mottle(rng, (0.025, 0.2, 1.0))
    bumper = Canvas((-1.1, 1.1), (0, 0.26), _TEXEL, PLASTIC)
    for way in (-1, 1):
        bumper.rectangle((way * 0.7, way * 0.95), (0.07, 0.2), _TAIL_LAMP)
        bumper.rectangle((way * 0.95, way * 1.05), (0.07, 0.2), _AMBER)
    _plate(bumper, rng, 0.07)
    return flank.texture, doors.texture, bumper.texture


def _canvas(body: Body, reach: float) -> Canvas:
    """Bare paint, with road dirt towards the ground."""
    texel = _TEXEL if body.kind in CARS else 2 * _TEXEL
    canvas = Canvas((-reach - 0.05, reach + 0.05), (0, body.size[2] + 0.05), texel, body.colour)
    canvas.scale_colour(np.minimum(np.linspace(1.5, 0.68, len(canvas.texture)), 1)[:, None])
    return canvas


def _tail_lamp_heights(body: Body) -> tuple[float, float]:
    return body.belt - 0.21, body.belt - 0.06


def _screen(canvas: Canvas, body: Body, seam: Array, frame: float) -> None:
    """A windscreen or a rear window, with a hint of the seats against the far one."""
    heights = body.glazing
    half = body.pillar(seam, heights)[1] - frame
    outline = np.column_stack([np.append(-half, half[::-1]), np.append(heights, heights[::-1])])
    canvas.polygon(outline, _WINDOW, 0.07)
    canvas.rectangle(
        (-0.72 * half[-1], 0.72 * half[-1]),
        (heights[0] + 0.12, heights[-1] - 0.06),
        _DAYLIGHT,
        0.06,
    )
    for y in (-0.34, 0.34):
        canvas.rectangle((y - 0.1, y + 0.1), (heights[0] + 0.1, heights[0] + 0.25), _SEAT, 0.05)
        canvas.rectangle((y - 0.22, y + 0.22), (heights[0], heights[0] + 0.13), _SEAT, 0.06)
    canvas.line(outline[[0, -1]], _TRIM, 0.025)


def _plate(canvas: Canvas, rng: np.random.Generator, z: float) -> None:
    canvas.rectangle((-0.275, 0.275), (z - 0.015, z + 0.125), PLASTIC)
    canvas.rectangle((-0.255, 0.255), (z, z + 0.11), WHITE)
    _lettering(canvas, rng, (-0.21, 0.23), z + 0.025, 0.06, BLACK)


def _lettering(
    canvas: Canvas,
    rng: np.random.Generator,
    span: tuple[float, float],
    z: float,
    height: float,
    paint: Paint,
) -> None:
    """Made-up glyphs, which read no worse in a mirror."""
    strokes = (
        np.array(
            [
                (0, 0),
                (0, 1),
                (0.55, 1),
                (0.55, 0.5),
                (0, 0.5),
                (0.55, 0.5),
                (0.55, 0),
                (0, 0),
                (0, 1),
            ]
        )
        * height
    )
    for x in np.arange(span[0], span[1] - 0.55 * height, height):
        start = rng.integers(4)
        canvas.line(
            strokes[start : start + rng.integers(4, 7)] + np.array([x, z]), paint, height / 6
        )
