"""One proposal's box in one frame."""

from dataclasses import dataclass

from occ_perception.amodal.confidence import FitFeatures
from occ_perception.amodal.search import Checks
from occ_perception.data.classes import ObjectClass
from occ_perception.data.proposals import Proposal
from occ_perception.scene.range_sources import RangeSource
from occ_perception.support.arrays import Array

NO_CAMERA = ""
_WELL_SEEN_POINTS = 60
_WELL_SEEN_AGREEMENT = 0.55
_WELL_SEEN_EXISTENCE = 0.9


@dataclass(frozen=True, eq=False)
class Fit:
    """Its box is in the output frame."""

    proposal: Proposal
    kind: ObjectClass
    box: Array
    covariance: Array
    """7x7, in the order of `box`."""
    source: RangeSource
    range_source: str
    """As it is reported."""
    existence: float
    """The probability that there is such an object."""
    score: float
    """The same, lowered for a box that is likely to be off."""
    certain: bool
    """A trusted proposal or a confidently detected person, which no poor fit may drop."""
    checks: Checks
    features: FitFeatures
    points: Array
    """A sample of its returns."""

    @property
    def camera(self) -> str:
        """The one that detected it, or NO_CAMERA."""
        return NO_CAMERA if self.proposal.image_box is None else self.proposal.image_box.camera

    @property
    def row(self) -> int:
        """In that camera's detections, or -1."""
        return -1 if self.proposal.image_box is None else self.proposal.image_box.row

    @property
    def has_sharp_returns(self) -> bool:
        """Whether it holds returns that show its shape."""
        return self.source.shows_shape and self.checks.points > 0

    @property
    def is_well_seen_car(self) -> bool:
        """Whether the size prior may learn from it."""
        return (
            self.kind.label == "car"
            and self.source.shows_shape
            and self.checks.points > _WELL_SEEN_POINTS
            and self.checks.agreement > _WELL_SEEN_AGREEMENT
            and self.existence > _WELL_SEEN_EXISTENCE
        )
