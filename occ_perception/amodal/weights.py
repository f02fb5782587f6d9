"""The constants of the fit. `docs/methods.md` says how they were chosen."""

from typing import NamedTuple


class Weights(NamedTuple):
    """The constants of the cost, for a detector's boxes and LiDAR. Lengths are in metres."""

    size: float = 0.8
    """Lambda, the strength of the size prior."""
    points: float = 50.0
    """The most that all points together can gain: neighbouring returns share their errors."""
    half_points: float = 22.0
    """The number of points that gains half of that."""
    noise: float = 0.073
    """How far a real surface lies from the shape's."""
    noise_per_metre: float = 0.0009
    inset: float = 0.07
    """How far a vehicle's skin lies inside its box, which also holds mirrors and bumpers."""
    inside: float = 0.16
    """What a point gains inside a vehicle, where windows let rays in."""
    rays: float = 150.0
    half_rays: float = 135.0
    shrink: float = 0.035
    """Rays may graze the shape this deep."""
    glass: float = 0.33
    """What a ray through the upper part of a vehicle costs, against one through its body."""
    edge: float = 0.044
    """The error of an image box's edge, as a share of its size."""
    edge_floor: float = 0.0045
    """A further error, as a share of the image's size until the fitter turns it into pixels."""
    overhang: float = 0.1
    """The share of that cost which remains on a side where something hides the object."""
    screened: float = 5.0
    """For standing wholly behind unclaimed things."""
    roofed: float = 14.0
    """For standing in something taller."""
    ground: float = 0.04
    heading: float = 4.2
    """What a vehicle pays for standing askew."""
    heading_spread: float = 0.25
    along_rig: float = 0.16
    across_rig: float = 0.55
    """The shares of `heading` that it pays when in line with the rig alone."""
    row_length: float = 25.0
    """The distance over which vehicles share a heading."""
    overlap: float = 8.0
    voxel: float = 0.1
    temperature: float = 0.4
    rivalry: float = 1.7
    """The temperature at which separate answers are weighed against each other."""


GIVEN_BOXES = {"edge": 0.013, "edge_floor": 0.0006, "screened": 2.0}
"""Full-extent boxes are drawn, or come from a detector trained for the rig."""
DEPTH_IMAGE = {"points": 4.0, "rays": 6.0, "noise": 0.15, "noise_per_metre": 0.05, "ground": 0.6, "temperature": 0.6}
DEPTH_IMAGE |= {"heading": 2.5, "roofed": 0.0, "screened": 0.0}
"""A network's depth is blurred at edges, and its errors are large and the same over a whole object."""


class Effort(NamedTuple):
    """How hard the search works."""

    headings: int
    first_moves: int
    survivors: int
    second_moves: int
    final_moves: int
    samples: int
    coarse_returns: int
    fine_returns: int


THOROUGH = Effort(12, 10, 8, 50, 60, 1000, 48, 112)
PLAIN = Effort(8, 8, 6, 45, 45, 600, 32, 96)
LIGHT = Effort(4, 4, 2, 25, 25, 280, 32, 64)
"""For an object that a track already describes, a doubtful detection, or one that is too small for more to help."""
