"""A sensor's suggestion that there is an object, before any shape has been fitted to it."""

from dataclasses import dataclass, field

import numpy as np

from occ_perception.support.arrays import Array


@dataclass(frozen=True, eq=False)
class ImageBox:
    """One of a camera's detections."""

    camera: str
    row: int
    """In that camera's detections."""
    box: Array
    """Left, top, right and bottom, clipped to the image."""
    is_amodal: bool = False
    """Whether it covers the hidden parts too. A COCO detector's covers only what it sees."""


@dataclass(frozen=True, eq=False)
class Proposal:
    """It has an image box, a 3D guess, or both."""

    label: str
    score: float
    image_box: ImageBox | None = None
    guess: Array | None = None
    """A 3D box in the output frame, such as a track's prediction."""
    earlier_points: Array = field(default_factory=lambda: np.zeros((0, 3)))
    """N x 3, seen on the object in earlier frames."""
    is_trusted: bool = False
    """Whether it is taken as true: it is never dropped, keeps its class, and has exact edges."""

    def __post_init__(self) -> None:
        if self.image_box is None and self.guess is None:
            raise ValueError("a proposal needs an image box or a 3D guess")
