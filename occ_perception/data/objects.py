"""What the pipeline reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from occ_perception.support.arrays import Array

SCORES = ("occlusion", "visible_fraction", "truncation", "pixel_ratio", "two_cue")
"""The measures that scoring adds to a tracked box."""
OCCLUDED = 0.5
"""The `occlusion` from which an object is called occluded."""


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


def best_views(by_camera: Mapping[str, Sequence[Object]]) -> list[Object]:
    """Each object as the camera that shows most of it sees it, preferring one that detected it."""

    def merit(item: Object) -> tuple[bool, bool, float]:
        shown = (item.visible_fraction or 0) * (1 - (item.truncation or 0))
        return item.box2d is not None, item.amodal_box2d is not None, shown

    return [max(views, key=merit) for views in zip(*by_camera.values(), strict=True)]
