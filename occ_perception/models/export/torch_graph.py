"""A checkpoint as one PyTorch module from a uint8 image to small arrays."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from occ_perception.geometry.columns import BOTTOM_RIGHT, TOP_LEFT
from occ_perception.models.boxes.inputs import CROP
from occ_perception.models.detection.masks import PATCH_CELLS, PATCH_SPAN
from occ_perception.models.hub import read_json
from occ_perception.models.recipe import PROMPTS, Recipe, pooling

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Graph(nn.Module):
    """Resizes, normalises and runs the model.

    Boxes, in and out, are centres and sizes as shares of the image.
    """

    def __init__(self, model: nn.Module, recipe: Recipe) -> None:
        super().__init__()
        self.model = model
        self.recipe = recipe
        options = read_json(Path(recipe.source, "preprocessor_config.json"))
        scale = options.get("rescale_factor", 1 / 255) if options.get("do_rescale", True) else 1.0
        mean = options.get("image_mean") or IMAGENET_MEAN
        std = options.get("image_std") or IMAGENET_STD
        if not options.get("do_normalize", True):
            mean, std = 0.0, 1.0
        self.register_buffer("mean", torch.tensor(mean).reshape(1, -1, 1, 1) / scale)
        self.register_buffer("gain", scale / torch.tensor(std).reshape(1, -1, 1, 1))
        self.eval()

    def example(self) -> dict[str, Tensor]:
        """Inputs of the right shapes, by name."""
        inputs = {"image": torch.zeros((*self.recipe.input_size, 3), dtype=torch.uint8)}
        if self.recipe.task == "masks":
            inputs["prompts"] = torch.full((PROMPTS if self.recipe.on_gpu else 2, 4), 0.5)
        if self.recipe.task == "boxes":
            inputs["measures"] = torch.zeros(
                self.recipe.input_size[0] // CROP[0], self.model.cue_count
            )
        return inputs

    def forward(self, image: Tensor, boxes: Tensor | None = None) -> tuple[Tensor, ...]:
        pixels = self._pixels(image).to(next(self.model.parameters()).dtype)
        if self.recipe.task == "boxes":
            return (self.model.stacked(pixels, boxes),)
        if boxes is not None:
            centres = boxes[:, TOP_LEFT]
            halves = boxes[:, BOTTOM_RIGHT] / 2
            side = self.recipe.network_size[0]
            prompts = torch.cat([centres - halves, centres + halves], 1)[None] * side
            answer = self.model(pixel_values=pixels, input_boxes=prompts, multimask_output=False)
            logits = answer.pred_masks
            return (_patches(logits[0, :, 0].float(), boxes),)
        outputs = self.model(pixel_values=pixels)
        if self.recipe.task == "features":
            return (outputs.last_hidden_state[0].float(),)
        if self.recipe.task == "depth":
            return (outputs.predicted_depth[0].float(),)
        return _queries(outputs)

    def _pixels(self, image: Tensor) -> Tensor:
        # TensorRT accepts uint8 only as the input of a cast, so that comes first.
        pixels = image.float()[None].permute(0, 3, 1, 2)
        height, width = self.recipe.network_size
        if self.recipe.input_size != self.recipe.network_size:
            factor = pooling(self.recipe.input_size, self.recipe.network_size)
            pixels = functional.interpolate(
                pixels, (height * factor, width * factor), mode="bilinear"
            )
            pixels = functional.avg_pool2d(pixels, factor) if factor > 1 else pixels
        return (pixels - self.mean) * self.gain


def _queries(outputs: Any) -> tuple[Tensor, ...]:
    """Each query's class logits and box, and its mask if it has one."""
    if "masks_queries_logits" in outputs:  # the MaskFormer family, which has no boxes
        masks = outputs.masks_queries_logits[0].float()
        boxes = _bounds(masks)
        return outputs.class_queries_logits[0].float(), boxes, _patches(masks, boxes)
    logits = outputs.logits[0].float()
    boxes = outputs.pred_boxes[0].float()
    if "pred_masks" in outputs:
        return (logits, boxes, _patches(outputs.pred_masks[0].float(), boxes))
    return (logits, boxes)


def _bounds(masks: Tensor) -> Tensor:
    """The box round each mask. An empty mask's has a negative size."""
    inside = (masks > 0).float()
    centres = []
    sizes = []
    for filled in (inside.amax(1), inside.amax(2)):
        cells = int(filled.shape[1])
        ends = torch.arange(1, cells + 1, device=masks.device) / cells
        first = 1 - (filled * ends.flip(0)).amax(1)
        last = (filled * ends).amax(1)
        centres.append((first + last) / 2)
        sizes.append(last - first)
    return torch.stack(centres + sizes, 1)


def _patches(masks: Tensor, boxes: Tensor) -> Tensor:
    """Each mask's logits on a small grid over its box, by bilinear sampling as two matrix
    products."""
    steps = (
        (torch.arange(PATCH_CELLS, device=masks.device) + 0.5) / PATCH_CELLS - 0.5
    ) * PATCH_SPAN

    def weights(axis: int) -> Tensor:
        cells = int(masks.shape[2 - axis])
        shares = boxes[:, axis, None] + boxes[:, axis + 2, None] * steps
        places = (shares * cells - 0.5).clamp(0, cells - 1)
        return (1 - (places[..., None] - torch.arange(cells, device=masks.device)).abs()).relu()

    return weights(1) @ masks @ weights(0).transpose(1, 2)
