"""One frame in, scored objects out."""

import logging
from dataclasses import replace
from functools import cached_property

from occ_perception.config import Settings
from occ_perception.frames import Frame, View
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.detector import Detector
from occ_perception.models.runtime import has_nvidia_gpu
from occ_perception.objects import Object
from occ_perception.occlusion.scorer import Scorer, best_views
from occ_perception.scene import Scene
from occ_perception.tracking.tracker import Tracker

_log = logging.getLogger(__name__)


def resolve_profile(settings: Settings) -> Settings:
    """The settings with `auto` replaced by the profile that suits this rig and machine."""
    if settings.profile == "auto":
        profile = "camera" if not settings.lidars else "fusion" if has_nvidia_gpu() else "lidar"
        return replace(settings, profile=profile)
    return settings


def uses_depth_network(settings: Settings) -> bool:
    """Whether resolved settings call for the depth network."""
    return settings.profile != "lidar" and settings.depth_model != "none"


class Pipeline:
    """Detects, fits, tracks and scores. Models load when a frame first needs them."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = resolve_profile(settings or Settings())
        self._tracker, self._scorer = Tracker(self.settings), Scorer(self.settings)
        _log.info("profile: %s", self.settings.profile)

    def __call__(self, frame: Frame) -> list[Object]:
        """The frame's objects, each as its best camera sees it. Frames of one drive must come in order."""
        views = tuple(self._complete(view) for view in frame.views)
        scans = () if self.settings.profile == "camera" else frame.scans
        scene = Scene.of(replace(frame, views=views, scans=scans), self.settings.max_range)
        return best_views(self._scorer(scene, self._tracker(scene)))

    @cached_property
    def detector(self) -> Detector:
        """The 2D detector."""
        return Detector(self.settings)

    @cached_property
    def depth_estimator(self) -> DepthEstimator:
        """The depth network."""
        return DepthEstimator(self.settings)

    @property
    def models(self) -> dict[str, dict[str, str]]:
        """The identities of the models that have run."""
        return {name: getattr(self, name).identity for name in ("detector", "depth_estimator") if name in vars(self)}

    def _complete(self, view: View) -> View:
        """Run the networks whose output the view does not bring."""
        if view.detections is None:
            if view.image is None:
                raise ValueError(f"view '{view.name}' needs an image or detections")
            view = replace(view, detections=self.detector(view.image))
        if view.depth is None and view.image is not None and uses_depth_network(self.settings):
            view = replace(view, depth=self.depth_estimator(view.image))
        return view
