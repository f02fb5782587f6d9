"""Metric depth from one image, with a `transformers` depth checkpoint."""

import cv2

from occ_perception.config import Settings
from occ_perception.models.hub import Checkpoint
from occ_perception.models.network import Network
from occ_perception.models.recipe import Size, fit_size
from occ_perception.models.runtimes.engine import Runtime
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_CPU_PIXELS = 196 * 658
TEACHING_PIXELS = 252 * 840
_GPU_PIXELS = 378 * 1260
PATCH = 14
TAUGHT_PIXELS = "occ_perception_pixels"
"""The key in config.json of the one size that a model was taught at."""


class DepthEstimator(Network):
    """Call it with an RGB uint8 image, for float32 metres along the optical axis at each pixel."""

    def __init__(self, settings: Settings, runtime: Runtime | None = None) -> None:
        checkpoint = Checkpoint.open(settings.depth_model)
        checkpoint.require_task("depth_model", "ForDepthEstimation")
        if checkpoint.config.get("depth_estimation_type") != "metric":
            raise InputError(
                f"'{checkpoint.name}' gives relative depth, not metres; "
                "set 'depth_model' to a metric Depth Anything "
                "checkpoint, whose config.json has depth_estimation_type 'metric'"
            )
        self.checkpoint = checkpoint
        self._task = "depth"
        super().__init__(settings, runtime)

    def __call__(self, image: Array) -> Array:
        (depth,) = self._infer(image)
        return cv2.resize(depth, (image.shape[1], image.shape[0]), interpolation=cv2.INTER_LINEAR)

    def _network_size(self, image_size: Size) -> Size:
        pixels = self.checkpoint.config.get(
            TAUGHT_PIXELS, _GPU_PIXELS if self._runtime.on_gpu else _CPU_PIXELS
        )
        return fit_size(image_size, pixels, self.checkpoint.config.get("patch_size", PATCH))
