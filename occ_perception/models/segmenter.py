"""Instance masks from SAM 2, prompted by the detections' boxes. It runs in PyTorch, on a GPU if there is one."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from occ_perception.arrays import Array
from occ_perception.config import Settings
from occ_perception.detections import Detections
from occ_perception.errors import InputError
from occ_perception.models.failures import require
from occ_perception.models.hub import Checkpoint

_PROMPTS_AT_ONCE = 8
_BEYOND_BOX = 0.1


class Segmenter:
    """Call it with an RGB uint8 image and its detections, for the same detections with masks."""

    def __init__(self, settings: Settings) -> None:
        require("export", "the mask model", "torch", "transformers")
        import torch

        from occ_perception.models.graph import load_model

        checkpoint = Checkpoint.open(settings.mask_model)
        if not str(checkpoint.config.get("model_type")).startswith("sam2"):
            raise InputError(f"'{checkpoint.name}' is no SAM 2 model; set 'mask_model' to facebook/sam2.1-hiera-tiny")
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model, self._options = load_model("masks", str(checkpoint.folder)).to(self._device), checkpoint.preprocessor
        self.identity = {"name": checkpoint.name, "revision": checkpoint.revision, "runtime": "torch", "precision": "fp32"}

    def __call__(self, image: Array, found: Detections) -> Detections:
        masks = np.zeros(image.shape[:2], np.uint16)
        # Where masks overlap the nearer object, which stands lower in the image, is painted last.
        order = np.argsort(found.boxes[:, 3], kind="stable")
        for row, logits in zip(order, self._logits(image, found.boxes[order]), strict=True):
            margin = _BEYOND_BOX * (found.boxes[row, 2:] - found.boxes[row, :2])
            left, top, right, bottom = np.maximum(found.boxes[row] + np.concatenate([-margin, margin + 2]), 0).astype(int)
            inside = cv2.resize(logits, masks.shape[::-1])[top:bottom, left:right] > 0
            masks[top:bottom, left:right][inside] = row + 1
        return replace(found, masks=masks)

    def _logits(self, image: Array, boxes: Array) -> list[Array]:
        import torch

        if not len(boxes):
            return []
        size = self._options["size"]["width"], self._options["size"]["height"]
        pixels = (cv2.resize(image, size) / 255 - self._options["image_mean"]) / self._options["image_std"]
        prompts = boxes * np.tile(np.divide(size, image.shape[1::-1]), 2)

        def tensor(array: Array) -> Any:
            return torch.tensor(array[None], dtype=torch.float32, device=self._device)

        with torch.no_grad():
            embeddings = self._model.get_image_embeddings(tensor(pixels.transpose(2, 0, 1)))
            batches = [
                self._model(image_embeddings=embeddings, input_boxes=batch, multimask_output=False).pred_masks[0, :, 0]
                for batch in tensor(prompts).split(_PROMPTS_AT_ONCE, dim=1)
            ]
        return list(torch.cat(batches).cpu().numpy())
