"""What stands and moves in a simulation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from occ_perception.simulation.checks import check_number, check_numbers
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

Size = tuple[float, float, float]

SIZES: dict[str, Size] = {
    "hatchback": (4.0, 1.74, 1.48),
    "saloon": (4.55, 1.8, 1.44),
    "suv": (4.5, 1.86, 1.68),
    "van": (4.8, 1.9, 1.9),
    "truck": (7.0, 2.35, 3.2),
    "bus": (11.5, 2.5, 3.1),
    "pedestrian": (1.0, 0.7, 1.75),
    "cyclist": (1.78, 0.62, 1.75),
    "wall": (6.0, 0.3, 2.0),
    "pole": (0.15, 0.15, 4.0),
    "building": (14.0, 10.0, 12.0),
    "lamp": (0.16, 0.16, 7.0),
    "tree": (0.32, 0.32, 7.5),
}
"""Every kind of actor, with its usual length, width and height.

For a lamp or a tree, the first two are its stem's.
"""
CARS = ("hatchback", "saloon", "suv", "van")
_LABELS = dict.fromkeys(CARS, "car") | {
    kind: kind for kind in ("truck", "bus", "pedestrian", "cyclist")
}


@dataclass(frozen=True)
class Actor:
    """One thing, placed by the middle of its footprint in `odom` at time 0."""

    kind: str
    x: float
    y: float
    yaw: float = 0.0
    size: Size | None = None
    """Length, width and height.

    A pedestrian takes only the height, as stature: its box follows its limbs.
    """
    velocity: tuple[float, float] = (0.0, 0.0)
    """In the axes of `odom`."""
    moves: tuple[float, float] = (0.0, math.inf)
    """The times at which it sets off and stops."""
    look: int = 0
    """The seed of its colours, clothes and profile."""
    seated: bool = False
    """For a pedestrian."""
    mesh: Array | None = field(default=None, compare=False)
    """N x 3 x 3 triangles (x forward, z up) to stretch to the size and draw in place of the kind's
    own body."""

    def __post_init__(self) -> None:
        if self.kind not in SIZES:
            raise InputError(
                f"there is no actor of kind {self.kind!r}; use one of: {', '.join(SIZES)}"
            )
        check_numbers("the actor's x, y and yaw", (self.x, self.y, self.yaw), 3)
        check_numbers("size", self.extent, 3, 0.01, 1000)
        check_numbers("velocity", self.velocity, 2)
        check_number("look", self.look, 0, whole=True)
        if (
            len(self.moves) != 2
            or not 0 <= self.moves[0] <= self.moves[1]
            or math.isinf(self.moves[0])
        ):
            raise InputError(
                f"moves is {self.moves!r}; give a start of 0 or more, and an end that is no earlier"
            )
        mesh = self.mesh
        if mesh is not None and not (
            np.shape(mesh)[1:] == (3, 3) and len(mesh) and np.isfinite(mesh).all()
        ):
            raise InputError(
                f"the mesh has shape {np.shape(mesh)}; give finite triangles as an N x 3 x 3 array"
            )

    @property
    def label(self) -> str | None:
        """The class, or None for scenery."""
        return _LABELS.get(self.kind)

    @property
    def extent(self) -> Size:
        """The given size, or else the kind's."""
        return SIZES[self.kind] if self.size is None else self.size

    def time_moved(self, time: float) -> float:
        """How long it has been moving."""
        return min(max(time, self.moves[0]), self.moves[1]) - self.moves[0]

    def position_at(self, time: float) -> tuple[float, float]:
        """Its x and y in `odom`."""
        moved = self.time_moved(time)
        return self.x + self.velocity[0] * moved, self.y + self.velocity[1] * moved

    def velocity_at(self, time: float) -> tuple[float, float]:
        """Its velocity in `odom`."""
        return self.velocity if self.moves[0] <= time < self.moves[1] else (0.0, 0.0)


@dataclass(frozen=True)
class Road:
    """An endless road along x: the rig's lane about y = 0, an oncoming one on its left, then cycle
    lanes and parking."""

    parking_width: float

    LANE = 3.2
    CYCLE_LANE = 1.1
    PAVEMENT = 4.2
    KERB_HEIGHT = 0.12
    CENTRE = LANE / 2

    @property
    def kerb(self) -> float:
        """The distance from the centre line to each kerb."""
        return self.LANE + self.CYCLE_LANE + self.parking_width

    def height_at(self, y: float) -> float:
        """The height of the ground."""
        if self.kerb <= abs(y - self.CENTRE) <= self.kerb + self.PAVEMENT:
            return self.KERB_HEIGHT
        return 0.0


@dataclass(frozen=True)
class Scene:
    """Actors on bare flat ground, or on a road. An actor's index is its track in the truth."""

    actors: Sequence[Actor] = ()
    road: Road | None = None
    """With a road, any actor that the rig would run into is left out of the drive."""
    seed: int = 0
    """For the sun, the clouds and the sensors' noise."""

    def __post_init__(self) -> None:
        check_number("seed", self.seed, 0, whole=True)
        object.__setattr__(self, "actors", tuple(self.actors))
