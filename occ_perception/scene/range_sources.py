"""Where ranges come from.

Each source has its own errors, which the fit and the scores allow for.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from occ_perception.fitted import FITTED, LogisticModel


@dataclass(frozen=True)
class RangeSource:
    """A noise model, whose numbers are in the fitted constants."""

    name: str
    reported_as: str
    """The `range_source` of an object that it measured."""
    occlusion_family: str
    """Which of the occlusion models suits it."""
    shows_shape: bool
    """Whether its returns are sharp enough to tell an object's size and class, or to deny it."""

    @property
    def cost(self) -> Mapping[str, float]:
        """Its part of the fit's weights."""
        return FITTED.range_sources[self.name]["cost"]

    @property
    def relative_error(self) -> float:
        """The share of its range by which a return may be off."""
        return FITTED.range_sources[self.name]["relative_error"]

    def occlusion_model(self, is_vehicle: bool) -> LogisticModel:
        """For the objects that it measures."""
        return FITTED.occlusion[self.occlusion_model_name(is_vehicle)]

    def occlusion_model_name(self, is_vehicle: bool) -> str:
        """That model's name among the fitted constants."""
        return f"{self.occlusion_family}, {'vehicles' if is_vehicle else 'people'}"


LIDAR = RangeSource("lidar", "lidar", "lidar", shows_shape=True)
DEPTH_CAMERA = RangeSource("depth_camera", "depth", "depth", shows_shape=False)
DEPTH_NETWORK = RangeSource("depth_network", "depth", "depth", shows_shape=False)
"""Its depth is blurred at edges, and its errors are large and the same over a whole object."""
NO_RANGE = RangeSource("lidar", "prior", "no range", shows_shape=False)
"""A view with no return at all: only class sizes and the ground tell how far things are."""

DEPTH_SOURCES = {"camera": DEPTH_CAMERA, "network": DEPTH_NETWORK}
"""By `View.depth_from`."""
