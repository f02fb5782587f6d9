"""What the pipeline reports."""

from dataclasses import dataclass, field

from occ_perception.arrays import Array

SCORES = ("occlusion", "visible_fraction", "truncation", "pixel_ratio", "two_cue")
"""The measures that scoring adds to a tracked box."""


@dataclass(frozen=True, eq=False)
class Object:
    """One tracked object. None means not measured. `docs/outputs.md` defines each value."""

    track: str
    label: str
    """The class."""
    score: float
    box: Array | None = None
    """Centre x, y, z, length, width, height and yaw, in the output frame."""
    covariance: Array | None = None
    """6x6, over x, y, z, roll, pitch and yaw."""
    range_source: str | None = None
    velocity: Array | None = None
    moving: bool | None = None
    time_since_seen: float | None = None
    detections: dict[str, int] = field(default_factory=dict)
    """For each camera that detected it in this frame, its row in that camera's detections."""

    camera: str | None = None
    """The view that the remaining values describe."""
    box2d: Array | None = None
    amodal_box2d: Array | None = None
    occlusion: float | None = None
    visible_fraction: float | None = None
    truncation: float | None = None
    pixel_ratio: float | None = None
    two_cue: float | None = None
    occluded_by: str | None = None
