"""The weights of the cost, and how hard the search works."""

from typing import NamedTuple

from occ_perception.fitted import FITTED
from occ_perception.scene.range_sources import RangeSource


class Weights(NamedTuple):
    """For one kind of object and one source of range. Lengths are in metres."""

    size: float
    """Lambda, the strength of the size prior."""
    thinnest: float
    """No box is narrower than this."""

    points: float
    """The most that all points together can gain: neighbouring returns share their errors."""
    half_points: float
    """The number of points that gains half of that."""
    voxel: float
    """Points are thinned to one in a cube of this side."""
    noise: float
    """How far a real surface lies from the shape's."""
    noise_per_metre: float
    inset: float
    """How far the skin lies inside the box, which also holds mirrors and bumpers."""
    inside: float
    """What a point gains inside the shape, as behind a window."""

    rays: float
    """The most that all rays through the shape can cost."""
    half_rays: float
    shrink: float
    """Rays may graze the shape this deep."""
    through_lower: float
    """What a ray costs through the lower part: a car's body, or between legs and spokes."""
    through_upper: float

    edge: float
    """The error of an image box's edge, as a share of the box's size."""
    edge_floor: float
    """A further error, as a share of the image's size."""
    sideways: float
    """The left and right edges are so many times less sure: arms and legs swing."""
    overhang: float
    """The share of an edge's cost that remains on a side where something hides the object."""

    ground: float
    """How far an object's foot may be from the ground."""
    foreground: float
    """For standing wholly behind things that no object has claimed."""
    overhead: float
    """For standing in something taller."""
    heading: float
    """What a vehicle pays for standing askew."""
    heading_spread: float
    along_rig: float
    """The share of `heading` that it pays when in line with the rig alone."""
    across_rig: float
    row_length: float
    """The distance over which vehicles share a heading."""
    overlap: float
    """For reaching a metre into another vehicle."""

    temperature: float
    """Of the Metropolis chain."""
    hypothesis_temperature: float
    """The one at which separate answers are weighed against each other."""


def weights_for(
    source: RangeSource, is_vehicle: bool, is_trusted: bool, strength: float
) -> Weights:
    """`strength` is the `size_prior_strength` setting."""
    values = {**FITTED.cost, **(FITTED.trusted_boxes if is_trusted else {}), **source.cost}
    values["size"] *= strength
    if not is_vehicle:
        values |= FITTED.open_bodies
        values["noise"] *= values.pop("noise_factor")
    return Weights(**{name: float(value) for name, value in values.items()})


class Effort(NamedTuple):
    """Many starting poses are tried on a few returns, and the best are refined on more."""

    headings: int
    first_moves: int
    survivors: int
    second_moves: int
    final_moves: int
    samples: int
    coarse_returns: int
    fine_returns: int


THOROUGH = Effort(
    headings=12,
    first_moves=10,
    survivors=8,
    second_moves=50,
    final_moves=60,
    samples=1000,
    coarse_returns=48,
    fine_returns=192,
)
PLAIN = Effort(
    headings=8,
    first_moves=8,
    survivors=6,
    second_moves=45,
    final_moves=45,
    samples=600,
    coarse_returns=32,
    fine_returns=96,
)
LIGHT = Effort(
    headings=4,
    first_moves=4,
    survivors=2,
    second_moves=25,
    final_moves=25,
    samples=280,
    coarse_returns=32,
    fine_returns=64,
)
"""For an object that a track already describes, a doubtful one, or one too small for more."""
