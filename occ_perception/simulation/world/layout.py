"""Fill a street from a seed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from occ_perception.simulation.checks import check_number, check_numbers
from occ_perception.simulation.rig import Rig
from occ_perception.simulation.world.collisions import actor_path, rig_path, touches
from occ_perception.simulation.world.scene import CARS, SIZES, Actor, Road, Scene, Size

LONGEST_DRIVE = 3600
"""In seconds."""
_BEHIND, _AHEAD = 60.0, 170.0
"""How far the street reaches beyond the two ends of the drive."""
_CAR_SHARES = (0.34, 0.32, 0.24, 0.1)
_MEAN_CAR = np.average([SIZES[kind] for kind in CARS], axis=0, weights=_CAR_SHARES)
_SIZE_SPREAD = (0.04, 0.02, 0.025)
_PARKING_SLACK = 0.55
_RIGHT, _LEFT = -1, 1


def street(
    seed: int,
    duration: float = 10.0,
    car_size: Size | None = None,
    car_yaw: float | None = None,
    speed: float = Rig.speed,
) -> Scene:
    """A street long enough for a drive of `duration` seconds at `speed`, in which no two things
    ever touch.

    `car_size` is the fleet's mean length, width and height, and `car_yaw` the angle of parked cars
    to the road.
    """
    check_number("seed", seed, 0, whole=True)
    check_number("duration", duration, 0, LONGEST_DRIVE)
    check_numbers("car_size", _MEAN_CAR if car_size is None else car_size, 3, 1, 8)
    check_number("car_yaw", car_yaw or 0.0)
    taken = rig_path(Rig(speed=speed), duration)
    fleet = tuple(_MEAN_CAR if car_size is None else car_size)
    yaw = car_yaw or 0.0
    parked_depth = fleet[0] * abs(math.sin(yaw)) + fleet[1] * abs(math.cos(yaw))
    road = Road(1.1 * parked_depth + _PARKING_SLACK)
    rows = (
        _ParkingRow.frontage,
        _ParkingRow.furniture,
        _ParkingRow.parked,
        _ParkingRow.traffic,
        _ParkingRow.crossers,
        _ParkingRow.cyclists,
        _ParkingRow.walkers,
    )
    actors = []
    for number, fill in enumerate(rows):
        for side in (_RIGHT, _LEFT):
            row = _ParkingRow(
                np.random.default_rng([seed, number, side + 1]),
                side,
                road,
                duration,
                speed,
                fleet,
                yaw,
            )
            for actor in fill(row):
                path = actor_path(actor)
                if not touches(path, taken):
                    actors.append(actor)
                    taken = np.concatenate([taken, path])
    return Scene(actors, road, seed)


@dataclass(frozen=True)
class _ParkingRow:
    """Proposes actors along one side of the road.

    Those that would touch an earlier one are dropped.
    """

    rng: np.random.Generator
    side: int
    road: Road
    duration: float
    speed: float
    fleet: tuple[float, ...]
    parked_yaw: float

    def frontage(self) -> Iterator[Actor]:
        """Buildings, some of them set back behind a wall and a tree."""
        x = -_BEHIND
        line = self.road.kerb + Road.PAVEMENT
        while x < self._end():
            length = self.rng.uniform(10, 20)
            depth = 10.0
            storeys = self.rng.integers(2, 5)
            garden = 6.0 if self.rng.random() < 0.22 else 0.0
            yield self._actor(
                "building",
                x + length / 2,
                line + garden + depth / 2,
                (length, depth, 1.4 + 3.1 * storeys),
            )
            if garden:
                yield self._actor(
                    "wall", x + length / 2, line + 0.16, (length, 0.3, self.rng.uniform(1.0, 1.9))
                )
                yield self._actor("tree", x + length / 2, line + garden / 2)
            x += length + (0.12 if self.rng.random() < 0.8 else self.rng.uniform(3, 7))

    def furniture(self) -> Iterator[Actor]:
        """Trees, lamps and poles along the kerb."""
        for x in self._places(8, 13):
            kind = str(self.rng.choice(("tree", "lamp", "pole"), p=(0.5, 0.3, 0.2)))
            yield self._actor(
                kind, x, self.road.kerb + 0.5, (0.09, 0.09, 2.8) if kind == "pole" else None
            )

    def parked(self) -> Iterator[Actor]:
        """A row of vehicles, nose to tail, with a gap now and then."""
        x = -_BEHIND
        while x < self._end():
            kind, size = self._vehicle(trucks=0.0 if self.parked_yaw else 0.04, buses=0.0)
            yaw = self.parked_yaw + self.rng.normal(0, 0.015)
            cos, sin = math.cos(yaw), math.sin(yaw)
            along, across = np.abs([[cos, sin], [sin, cos]]) @ size[:2]
            actor = self._actor(
                kind, x + along / 2, self.road.kerb - across / 2 - self.rng.uniform(0.05, 0.2), size
            )
            yield replace(actor, yaw=actor.yaw + yaw)
            is_close = self.rng.random() < 0.72
            x += along + (self.rng.uniform(0.7, 2.2) if is_close else self.rng.uniform(4, 12))

    def traffic(self) -> Iterator[Actor]:
        """Oncoming vehicles, or leading ones that draw slowly away."""
        oncoming = self.side == _LEFT
        speed = self.rng.uniform(6, 10) if oncoming else self.speed + self.rng.uniform(0.2, 1.0)
        if oncoming:
            places = self._places(22, 55, speed)
        else:
            places = self.rng.uniform(16, 30) + np.array([0.0, 35.0])
        for x in places:
            if oncoming:
                kind, size = self._vehicle(trucks=0.12, buses=0.12)
            else:
                kind, size = self._vehicle(trucks=0.04, buses=0.04)
            yield self._actor(kind, x, Road.LANE / 2 + self.rng.uniform(-0.15, 0.15), size, speed)

    def crossers(self) -> Iterator[Actor]:
        """People who cross as the rig nears, or who step out between parked cars and wait."""
        for x in self._places(3, 8):
            start = self.road.kerb + self.rng.uniform(0.6, 1.2)
            if self.rng.random() < 0.6:
                end = -start
            else:
                end = Road.LANE + Road.CYCLE_LANE + self.rng.uniform(0.5, 1.0)
            pace = self.rng.uniform(1.1, 1.6)
            sets_off = max(x / max(self.speed, 1.0) - self.rng.uniform(4, 10), 0.0)
            if x > 0 and self.rng.random() < 0.6:
                yield replace(
                    self._person(x, start),
                    yaw=-self.side * math.pi / 2,
                    velocity=(0.0, -self.side * pace),
                    moves=(sets_off, sets_off + (start - end) / pace),
                )

    def cyclists(self) -> Iterator[Actor]:
        """Riders in the cycle lane."""
        speed = self.rng.uniform(3, 5)
        for x in self._places(25, 70, speed):
            length, width, height = np.multiply(SIZES["cyclist"], self.rng.uniform(0.95, 1.05))
            yield self._actor(
                "cyclist", x, Road.LANE + Road.CYCLE_LANE / 2, (length, width, height), speed
            )

    def walkers(self) -> Iterator[Actor]:
        """Two files of people on the pavement, one each way, and some who stand by the houses."""
        for offset, direction in ((2.0, 1), (2.9, -1)):
            pace = direction * self.rng.uniform(1.1, 1.5)
            for x in self._places(6, 45, abs(pace)):
                yield self._person(x, self.road.kerb + offset, pace)
        for x in self._places(15, 70):
            yield replace(
                self._person(x, self.road.kerb + 1.0), yaw=self.rng.uniform(-math.pi, math.pi)
            )

    def _end(self, closing_speed: float = 0.0) -> float:
        return (self.speed + closing_speed) * self.duration + _AHEAD

    def _places(self, least: float, most: float, closing_speed: float = 0.0) -> Iterator[float]:
        x = self.rng.uniform(0, most) - _BEHIND
        while x < self._end(closing_speed):
            yield x
            x += self.rng.uniform(least, most)

    def _vehicle(self, trucks: float, buses: float) -> tuple[str, Size]:
        shares = (*np.multiply(_CAR_SHARES, 1 - trucks - buses), trucks, buses)
        kind = str(self.rng.choice((*CARS, "truck", "bus"), p=shares))
        scale = 1 + np.clip(self.rng.normal(size=3), -2, 2) * _SIZE_SPREAD
        length, width, height = (
            scale * SIZES[kind] * (self.fleet / _MEAN_CAR if kind in CARS else 1)
        )
        return kind, (length, width, height)

    def _person(self, x: float, offset: float, speed: float = 0.0) -> Actor:
        if self.rng.random() < 0.1:
            stature = self.rng.uniform(1.1, 1.5)
        else:
            stature = self.rng.uniform(1.55, 1.92)
        length, width, height = np.multiply(SIZES["pedestrian"], stature / SIZES["pedestrian"][2])
        return self._actor("pedestrian", x, offset, (length, width, height), speed)

    def _actor(
        self, kind: str, x: float, offset: float, size: Size | None = None, speed: float = 0.0
    ) -> Actor:
        """An actor at `offset` from the centre line that faces the way this side drives, or back if
        `speed` is negative."""
        velocity = -self.side * speed
        yaw = 0.0 if (velocity or -self.side) > 0 else math.pi
        y = Road.CENTRE + self.side * offset
        return Actor(
            kind,
            float(x),
            float(y),
            yaw,
            size,
            (float(velocity), 0.0),
            look=int(self.rng.integers(2**31)),
        )
