"""Whole shapes. Each is two convex parts in a unit cube, which a box stretches to size.

The fit, the occlusion test and the simulator all use these. Coordinates run from -0.5 to 0.5: x
forward, y left, z up.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import HalfspaceIntersection

from occ_perception.fitted import FITTED
from occ_perception.support.arrays import Array

LOWER_PLANES = 11
"""The first so many rows of `Shape.planes` bound the lower part, and the rest the upper."""
PLANES = 17


@dataclass(frozen=True)
class Shape:
    """A body under a cabin, or legs under a torso.

    Heights are shares of the whole, up from the ground.
    """

    clearance: float
    """The height of the lower part's underside."""
    belt: float
    """The height at which the parts meet."""
    nose: float
    """The height of the lower part's front edge, from which it rises to the upper part."""
    lower_size: tuple[float, float]
    """The lower part's length and width."""
    corner: tuple[float, float]
    """How much length and width each upright edge of the lower part loses."""
    base: tuple[float, float, float]
    """The upper part's rear x, front x and width, where it starts."""
    roof: tuple[float, float, float]
    """The same at the top."""

    @cached_property
    def planes(self) -> Array:
        """Rows (a, b, c, d): a point is inside a part when a x + b y + c z <= d for all of that
        part's rows."""
        x, y = self.lower_size[0] / 2, self.lower_size[1] / 2
        belt = self.belt - 0.5
        nose = self.nose - 0.5
        floor = self.clearance - 0.5
        cut_x, cut_y = self.corner
        run = max(x - self.base[1], 1e-3)
        rows: list[tuple[float, ...]] = [(1, 0, 0, x), (-1, 0, 0, x), (0, 1, 0, y), (0, -1, 0, y)]
        rows += [(0, 0, 1, belt), (0, 0, -1, -floor)]
        rows += [(belt - nose, 0, run, (belt - nose) * x + run * nose)]
        corner_offset = cut_y * x + cut_x * (y - cut_y)
        rows += [(i * cut_y, j * cut_x, 0, corner_offset) for i in (1, -1) for j in (1, -1)]
        rise = 0.5 - belt
        for a, b, low, high in (
            (-1, 0, -self.base[0], -self.roof[0]),
            (1, 0, self.base[1], self.roof[1]),
            (0, 1, self.base[2] / 2, self.roof[2] / 2),
            (0, -1, self.base[2] / 2, self.roof[2] / 2),
        ):
            rows += [(a * rise, b * rise, low - high, rise * low + (low - high) * belt)]
        rows += [(0, 0, 1, 0.5), (0, 0, -1, -belt)]
        planes = np.array(rows, float)
        return planes / np.linalg.norm(planes[:, :3], axis=1, keepdims=True)

    @cached_property
    def vertices(self) -> tuple[Array, Array]:
        """The corners of the lower and of the upper part."""
        lower_centre = (0, 0, (self.clearance + self.nose) / 2 - 0.5)
        upper_centre = ((sum(self.base[:2]) + sum(self.roof[:2])) / 4, 0, self.belt / 2)
        halfspaces = self.planes * (1, 1, 1, -1)
        body = HalfspaceIntersection(halfspaces[:LOWER_PLANES], np.array(lower_centre, float))
        lower = body.intersections
        cabin = HalfspaceIntersection(halfspaces[LOWER_PLANES:], np.array(upper_centre, float))
        upper = cabin.intersections
        return lower, upper

    @cached_property
    def outline(self) -> Array:
        """Sixteen points whose image bounds are those of the whole object, wheels and feet
        included."""
        x, y = self.lower_size[0] / 2, self.lower_size[1] / 2
        plan = ((x, y - self.corner[1]), (x - self.corner[0], y))
        points = [(i * a, j * b, -0.5) for a, b in plan for i in (1, -1) for j in (1, -1)]
        for (rear, front, width), z in ((self.base, self.belt - 0.5), (self.roof, 0.5)):
            points += [(a, j * width / 2, z) for a in (rear, front) for j in (1, -1)]
        return np.array(points)

    @classmethod
    def around(cls, vertices: Array) -> "Shape":
        """The shape of this family that wraps a mesh, from points on its surface in the unit
        cube."""
        height = vertices[:, 2] + 0.5

        def extent(points: Array) -> tuple[float, float, float]:
            low = points[:, 0].min()
            high = points[:, 0].max()
            return (
                float(low),
                float(max(high, low + 0.05)),
                float(max(2 * np.abs(points[:, 1]).max(), 0.05)),
            )

        rear, front, width = extent(vertices[height <= 0.55])
        base = extent(vertices[height >= 0.65])
        roof = extent(vertices[height >= 0.9])
        return cls(0.0, 0.55, 0.55, (2 * max(-rear, front), width), (0.02, 0.02), base, roof)


def car_shapes() -> dict[str, Shape]:
    """The hatchback, the saloon, the SUV and the van, which were fitted to labels."""
    return {
        name: Shape(
            clearance=values["clearance"],
            belt=values["belt"],
            nose=values["nose"],
            lower_size=(1, 1),
            corner=(values["corner_length"], values["corner_width"]),
            base=(values["base_rear"], values["base_front"], values["base_width"]),
            roof=(values["roof_rear"], values["roof_front"], values["roof_width"]),
        )
        for name, values in FITTED.shapes.items()
    }


SHAPES = {
    **car_shapes(),
    "truck": Shape(0.13, 0.5, 0.5, (1, 1), (0.01, 0.04), (-0.5, 0.49, 1.0), (-0.5, 0.38, 0.98)),
    "bus": Shape(0.1, 0.42, 0.42, (1, 1), (0.01, 0.05), (-0.5, 0.5, 1.0), (-0.495, 0.48, 0.95)),
    "person": Shape(
        0.0, 0.48, 0.48, (0.66, 0.66), (0.16, 0.16), (-0.24, 0.24, 0.9), (-0.14, 0.16, 0.45)
    ),
    "cyclist": Shape(0.0, 0.55, 0.4, (1, 0.6), (0.3, 0.22), (-0.26, 0.12, 0.9), (-0.08, 0.1, 0.45)),
    "motorcycle": Shape(
        0.0, 0.58, 0.42, (1, 0.75), (0.25, 0.25), (-0.26, 0.26, 0.95), (-0.1, 0.1, 0.4)
    ),
    "box": Shape(0.0, 0.5, 0.5, (1, 1), (0.02, 0.02), (-0.5, 0.5, 1.0), (-0.5, 0.5, 1.0)),
}
