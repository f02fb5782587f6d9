"""Which of the stages run.

The defaults are those that measure best; `occ-perception ablate` tries the others.
"""

from dataclasses import dataclass

CORRESPONDENCES = ("none", "icp", "dense")


@dataclass(frozen=True)
class Method:
    """Lambda is the `size_prior_strength` setting."""

    shapes: bool = True
    """If not, a box is only as large as its points."""
    motion: bool = True
    """If not, each frame is aligned alone."""
    correspondence: str = "none"
    """What aligns a built-in asset before the refinement: nothing, closest points, or dense image
    matches."""
    refine: bool = True
    """Whether geometry has the last word."""
    cross_view: bool = True
    """If not, each camera keeps its own tracks and boxes."""
