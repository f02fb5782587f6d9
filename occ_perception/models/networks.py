"""The one way to run the networks that the settings call for."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal

from occ_perception.config import Settings
from occ_perception.data.detections import Detections
from occ_perception.data.frames import Frame, View
from occ_perception.models.boxes.estimator import BoxEstimator
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.detector import Detector
from occ_perception.models.network import Network
from occ_perception.models.output_cache import OutputCache
from occ_perception.models.segmenter import Segmenter
from occ_perception.profiles import uses_depth_network
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

Role = Literal["detector", "depth", "masks", "boxes"]
KINDS: dict[Role, type[Network]] = {
    "detector": Detector,
    "depth": DepthEstimator,
    "masks": Segmenter,
    "boxes": BoxEstimator,
}
MODEL_SETTINGS: dict[Role, str] = {
    "detector": "detector_model",
    "depth": "depth_model",
    "masks": "mask_model",
    "boxes": "box_model",
}


class Networks:
    """Fills in what a frame's views do not bring. Each network loads when it is first needed.

    A node runs only some of the `roles`, since other nodes publish the rest.
    """

    def __init__(
        self, settings: Settings, roles: Collection[Role] = KINDS, cache: OutputCache | None = None
    ) -> None:
        self.settings = settings
        self.roles = [role for role in roles if _is_wanted(role, settings)]
        self._cache = cache
        self._loaded: dict[Role, Any] = {}

    def __call__(self, frame: Frame) -> Frame:
        scans = () if self.settings.profile == "camera" else frame.scans
        return replace(frame, views=tuple(map(self.complete, frame.views)), scans=scans)

    def complete(self, view: View) -> View:
        """One view, with its detections and whatever else the roles give."""
        if (image := view.image) is None:
            if view.detections is None:
                raise InputError(f"the view '{view.name}' is empty; give it an image or detections")
            return view
        view.camera.check_size(image)
        if view.depth is None and "depth" in self.roles:
            view = replace(view, depth=self.depth_estimator(image), depth_from="network")
        view = replace(view, detections=self.detect(image, view.detections))
        if not view.estimates and "boxes" in self.roles:
            view = self.box_estimator(view)
        return view

    def detect(self, image: Array, given: Detections | None = None) -> Detections:
        """The image's detections, unless they are given, with masks if there is a model for
        them."""
        found = self.detector(image) if given is None else given
        if found.masks is None and "masks" in self.roles:
            found = self.segmenter(image, found)
        return found

    def load(self) -> list[Network]:
        """Open the checkpoint of each role now, so that a bad one is refused at once."""
        return [self[role] for role in self.roles]

    @property
    def detector(self) -> Detector:
        """The 2D detector."""
        return self["detector"]

    @property
    def depth_estimator(self) -> DepthEstimator:
        """The depth network."""
        try:
            return self["depth"]
        except InputError as error:
            raise InputError(
                f"{error}, or set 'depth_model' to none to take range from class sizes"
            ) from error

    @property
    def segmenter(self) -> Segmenter:
        """The mask model."""
        return self["masks"]

    @property
    def box_estimator(self) -> BoxEstimator:
        """The box model."""
        return self["boxes"]

    @property
    def identities(self) -> dict[str, dict[str, str]]:
        """Of the networks that have been loaded, by role."""
        return {role: self._loaded[role].identity for role in KINDS if role in self._loaded}

    def are_prepared(self, height: int, width: int) -> bool:
        """Whether each network that has been loaded, and at least one has, has its engine for such
        images."""
        loaded = list(self._loaded.values())
        return bool(loaded) and all(network.is_prepared(height, width) for network in loaded)

    def __getitem__(self, role: Role) -> Any:
        if role not in self._loaded:
            network = KINDS[role](self.settings)
            network.cache = self._cache
            self._loaded[role] = network
        return self._loaded[role]


def _is_wanted(role: Role, settings: Settings) -> bool:
    if role == "depth":
        return uses_depth_network(settings)
    return getattr(settings, MODEL_SETTINGS[role]) != "none"
