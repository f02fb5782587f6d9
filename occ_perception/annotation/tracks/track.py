"""One object over a whole window."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from occ_perception.amodal.fit import Fit
from occ_perception.annotation.shapes.clusters import is_shapeless
from occ_perception.annotation.shapes.cost import MODES
from occ_perception.annotation.shapes.observation import Observation
from occ_perception.data.classes import ObjectClass
from occ_perception.geometry.columns import SIZE
from occ_perception.support.arrays import Array

_SOLID = 0.6


@dataclass(eq=False)
class WholeTrack:
    """Frames are places in the window.

    Arrays have a row for each frame of `span`, in that frame's output frame.
    """

    fits: dict[int, dict[str, Fit]]
    """The live fit of each of its detections, by frame and camera."""
    searched: Collection[int] | None = None
    """The frames in which its class was looked for, if not all."""
    name: str = ""
    span: range = range(0)
    boxes: Array = field(default_factory=lambda: np.zeros((0, 7)))
    poses_in_output: Array = field(default_factory=lambda: np.zeros((0, 4, 4)))
    """From the object's own frame, in which its box stands upright about the origin."""
    moving: bool = True
    velocities: Array = field(default_factory=lambda: np.zeros((0, 3)))
    deformation: Array = field(default_factory=lambda: np.zeros(MODES))
    covariance: Array = field(default_factory=lambda: np.eye(7))
    """Of the box in the object's own frame."""
    observations: dict[int, Observation] = field(default_factory=dict)
    sparse: bool = False
    """Whether it has too few returns for a fit of its own."""
    known_kind: ObjectClass | None = None
    """A class that overrules its detections."""
    doubts: set[str] = field(default_factory=set)

    @property
    def kind(self) -> ObjectClass:
        """By the vote of its detections.

        The tracker's own test for a rider passes in few frames, so it counts more.
        """
        if self.known_kind is not None:
            return self.known_kind
        votes = Counter[ObjectClass]()
        for fit in self.every_fit():
            votes[fit.kind] += (fit.existence + 0.01) * (2 if fit.kind.label == "cyclist" else 1)  # type: ignore[assignment]
        return votes.most_common(1)[0][0]

    @property
    def has_shape(self) -> bool:
        """Whether its class has a shape, or at least a size."""
        return not is_shapeless(self.kind)

    @property
    def size(self) -> Array:
        """Length, width and height."""
        return self.boxes[0, SIZE]

    @property
    def solid(self) -> bool:
        """Whether it is real enough to keep its returns from other tracks."""
        return max(fit.existence for fit in self.every_fit()) > _SOLID

    def every_fit(self) -> list[Fit]:
        """In the order of their frames."""
        return [fit for index in sorted(self.fits) for fit in self.fits[index].values()]

    def best_fits(self) -> tuple[Array, list[Fit]]:
        """The frames in which it was detected, and the best fit of each."""
        frames = sorted(self.fits)
        best = [max(self.fits[index].values(), key=lambda fit: fit.score) for index in frames]
        return np.array(frames), best

    def rows(self, index: int) -> dict[str, int]:
        """Its row in each camera's detections of a frame."""
        return {camera: fit.row for camera, fit in self.fits.get(index, {}).items()}

    def box(self, index: int) -> Array:
        """In one frame."""
        return self.boxes[index - self.span.start]

    def output_from_object(self, index: int) -> Array:
        """In one frame."""
        return self.poses_in_output[index - self.span.start]

    def absorb(self, other: "WholeTrack") -> None:
        """Take another track's detections. Of two in one image, the better stays."""
        for index, fits in other.fits.items():
            own = self.fits.setdefault(index, {})
            own |= {
                camera: fit
                for camera, fit in fits.items()
                if camera not in own or fit.score > own[camera].score
            }
