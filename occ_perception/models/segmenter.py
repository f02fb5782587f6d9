"""Instance masks from SAM 2, prompted by the detections' boxes."""

from dataclasses import replace

import numpy as np

from occ_perception.config import Settings
from occ_perception.data.detections import Detections
from occ_perception.geometry.columns import BOTTOM_RIGHT, TOP_LEFT
from occ_perception.models.detection.masks import paint, patch_mask
from occ_perception.models.hub import Checkpoint
from occ_perception.models.network import Network
from occ_perception.models.recipe import PROMPTS, Recipe, Size
from occ_perception.models.runtimes.engine import Runtime
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError


class Segmenter(Network):
    """Call it with an RGB uint8 image and its detections, for the same detections with masks."""

    _tolerance = 0.1

    def __init__(self, settings: Settings, runtime: Runtime | None = None) -> None:
        checkpoint = Checkpoint.open(settings.mask_model)
        if not str(checkpoint.config.get("model_type")).startswith("sam2"):
            raise InputError(
                f"'{checkpoint.name}' is no SAM 2 model; "
                "set 'mask_model' to facebook/sam2.1-hiera-tiny"
            )
        self.checkpoint = checkpoint
        self._task = "masks"
        super().__init__(settings, runtime)

    def __call__(self, image: Array, found: Detections) -> Detections:
        size = (image.shape[0], image.shape[1])
        corners = found.boxes / np.tile(image.shape[1::-1], 2)
        centres = (corners[:, TOP_LEFT] + corners[:, BOTTOM_RIGHT]) / 2
        sizes = corners[:, BOTTOM_RIGHT] - corners[:, TOP_LEFT]
        boxes = np.hstack([centres, sizes]).astype(np.float32)
        patches: list[Array] = []
        for start in range(0, len(boxes), PROMPTS):
            batch = boxes[start : start + PROMPTS]
            patches.extend(
                self._infer(
                    image, np.resize(batch, (PROMPTS, 4)) if self._runtime.on_gpu else batch
                )[0]
            )
        masks = paint(
            found.boxes,
            range(len(found)),
            lambda row: patch_mask(patches[row], boxes[row], size),
            size,
        )
        return replace(found, masks=masks)

    def _error(self, outputs: list[Array], expected: list[Array], recipe: Recipe) -> float:
        """The share of the cells that are on the wrong side of the mask's edge."""
        return float(np.mean((outputs[0] > 0) != (expected[0] > 0)))

    def _network_size(self, image_size: Size) -> Size:
        size = self.checkpoint.preprocessor["size"]
        return size["height"], size["width"]
