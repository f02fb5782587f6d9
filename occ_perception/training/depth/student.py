"""A Depth Anything model with a frozen backbone, whose features are worked out once."""

import json
from pathlib import Path

import torch
import transformers
from torch import nn

from occ_perception.models.depth import PATCH, TAUGHT_PIXELS, TEACHING_PIXELS
from occ_perception.models.export.loading import load_model, quiet
from occ_perception.models.export.torch_graph import IMAGENET_MEAN, IMAGENET_STD
from occ_perception.models.hub import Checkpoint
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.training.depth.examples import MAX_DEPTH

_TYPICAL_DEPTH = 15.0


class Student:
    """Starts from a Depth Anything checkpoint, or from a DINOv2 backbone and a small new head."""

    def __init__(self, checkpoint: Checkpoint, seed: int) -> None:
        torch.manual_seed(seed)
        kind = checkpoint.config.get("model_type")
        if kind not in ("dinov2", "depth_anything"):
            raise InputError(
                f"'{checkpoint.name}' is a {kind} model; "
                "give --from a Depth Anything or DINOv2 checkpoint"
            )
        self.knows_depth = checkpoint.config.get("depth_estimation_type") == "metric"
        if kind == "dinov2":
            self.model = _on_backbone(checkpoint.path)
        else:
            self.model = load_model("depth", str(checkpoint.path))
        if not self.knows_depth:  # a relative model's last layer gives inverse depth, in no unit
            self.model.config.update(
                {"depth_estimation_type": "metric", "max_depth": int(MAX_DEPTH)}
            )
            head = self.model.head
            head.activation2 = nn.Sigmoid()
            head.max_depth = MAX_DEPTH
            nn.init.normal_(head.conv3.weight, std=0.01)
            nn.init.constant_(
                head.conv3.bias, torch.logit(torch.tensor(_TYPICAL_DEPTH / MAX_DEPTH)).item()
            )
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model.to(self.device).eval()
        self.taught = nn.ModuleList([self.model.neck, self.model.head]).requires_grad_(True)

    @torch.no_grad()
    def features(self, image: Array) -> torch.Tensor:
        """Layers x rows x columns x channels, in half precision."""
        mean, deviation = torch.tensor(IMAGENET_MEAN), torch.tensor(IMAGENET_STD)
        pixels = (torch.tensor(image) / 255 - mean) / deviation
        layers = self.model.backbone(pixels.permute(2, 0, 1)[None].to(self.device)).feature_maps
        return torch.cat(layers)[:, 1:].unflatten(1, (image.shape[0] // PATCH, -1)).half().cpu()

    def __call__(self, features: torch.Tensor) -> torch.Tensor:
        """Depth images, from a batch of features."""
        rows, columns = features.shape[2:4]
        # The neck drops the first.
        tokens = nn.functional.pad(features.to(self.device).float().flatten(2, 3), (0, 0, 1, 0))
        return self.model.head(
            self.model.neck(list(tokens.unbind(1)), rows, columns), rows, columns
        )

    def save(self, folder: Path) -> None:
        """Write a standard checkpoint."""
        self.model.config.update({TAUGHT_PIXELS: TEACHING_PIXELS})
        with quiet():
            self.model.save_pretrained(folder)
        side = round(TEACHING_PIXELS**0.5)
        options = {
            "image_processor_type": "DPTImageProcessor",
            "image_mean": IMAGENET_MEAN,
            "image_std": IMAGENET_STD,
            "size": {"height": side, "width": side},
            "keep_aspect_ratio": True,
            "ensure_multiple_of": PATCH,
        }
        (folder / "preprocessor_config.json").write_text(json.dumps(options, indent=2))


def _on_backbone(folder: Path) -> nn.Module:
    with quiet():
        config = transformers.Dinov2Config.from_pretrained(folder, local_files_only=True)
        layers = [config.num_hidden_layers * quarter // 4 for quarter in range(1, 5)]
        backbone = transformers.Dinov2Backbone.from_pretrained(
            folder,
            out_indices=layers,
            reshape_hidden_states=False,
            local_files_only=True,
            use_safetensors=True,
        )
    head = {"neck_hidden_sizes": [24, 48, 96, 96], "fusion_hidden_size": 32, "head_hidden_size": 8}
    model = transformers.DepthAnythingForDepthEstimation(
        transformers.DepthAnythingConfig(
            backbone_config=backbone.config, reassemble_hidden_size=config.hidden_size, **head
        )
    )
    model.backbone = backbone
    for module in (*model.neck.modules(), *model.head.modules()):
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            # PyTorch's own scale; the library's is meant for fine-tuning, and learns slowly.
            module.reset_parameters()
    return model
