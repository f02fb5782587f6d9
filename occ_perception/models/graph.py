"""A checkpoint as one PyTorch module from a uint8 image to arrays, and its export to ONNX."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import transformers
from torch import nn
from torch.nn import functional

from occ_perception.errors import InputError
from occ_perception.models.failures import first_line
from occ_perception.models.hub import read_json
from occ_perception.models.recipe import Recipe, pooling

_OUTPUTS = {"detection": ("logits", "pred_boxes"), "depth": ("predicted_depth",)}
_LOADERS = {"detection": "AutoModelForObjectDetection", "depth": "AutoModelForDepthEstimation", "masks": "Sam2Model"}
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_OPSET = 17  # The first with LayerNormalization, which must be one node to be kept in FP32.


class Graph(nn.Module):
    """Resizes, normalises and runs the model."""

    def __init__(self, model: nn.Module, recipe: Recipe) -> None:
        super().__init__()
        self.model = model
        self.recipe = recipe
        options = read_json(Path(recipe.folder, "preprocessor_config.json"))
        scale = options.get("rescale_factor", 1 / 255) if options.get("do_rescale", True) else 1.0
        mean, std = options.get("image_mean") or IMAGENET_MEAN, options.get("image_std") or IMAGENET_STD
        if not options.get("do_normalize", True):
            mean, std = 0.0, 1.0
        self.register_buffer("mean", torch.tensor(mean).reshape(1, -1, 1, 1) / scale)
        self.register_buffer("gain", scale / torch.tensor(std).reshape(1, -1, 1, 1))
        self.eval()

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # TensorRT accepts uint8 only as the input of a cast, so that comes first.
        pixels = image.float()[None].permute(0, 3, 1, 2)
        height, width = self.recipe.network_size
        if self.recipe.input_size != self.recipe.network_size:
            factor = pooling(self.recipe.input_size, self.recipe.network_size)
            pixels = functional.interpolate(pixels, (height * factor, width * factor), mode="bilinear")
            pixels = functional.avg_pool2d(pixels, factor) if factor > 1 else pixels
        outputs = self.model(pixel_values=(pixels - self.mean) * self.gain)
        return tuple(outputs[name].float() for name in _OUTPUTS[self.recipe.task])


def load_model(task: str, folder: str) -> nn.Module:
    """The FP32 model, from safetensors only, and with no code from the checkpoint."""
    try:
        with quiet():
            reader = transformers.Sam2Config if task == "masks" else transformers.AutoConfig  # not the video model's
            config = reader.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
            # The checkpoint holds its backbone's weights; older `transformers` would download them all the same.
            config.use_pretrained_backbone = False
            model, report = getattr(transformers, _LOADERS[task]).from_pretrained(
                folder,
                config=config,
                local_files_only=True,
                use_safetensors=True,
                trust_remote_code=False,
                attn_implementation="sdpa" if task == "masks" else "eager",
                output_loading_info=True,
            )
    except ImportError as error:
        raise InputError(f"cannot load {folder} ({first_line(error)}); run: pip install 'occ_perception[export]'") from error
    except Exception as error:  # A damaged checkpoint raises whatever its first reader does.
        raise InputError(f"cannot load {folder} ({first_line(error)}); restore its files or update transformers") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{folder} lacks {len(missing)} weights, such as {missing[0]}; give a complete checkpoint")
    _use_standard_batch_norm(model)
    return model.float().eval().requires_grad_(False)


def export_onnx(recipe: Recipe, path: Path) -> None:
    """Write the FP32 graph. Its shape is fixed, so a runtime folds all that does not depend on the pixels."""
    graph = Graph(load_model(recipe.task, recipe.folder), recipe)
    image = torch.zeros((*recipe.input_size, 3), dtype=torch.uint8)
    with quiet(), torch.no_grad():
        torch.onnx.export(
            graph,
            (image,),
            str(path),
            input_names=["image"],
            output_names=list(_OUTPUTS[recipe.task]),
            opset_version=_OPSET,
            dynamo=False,
        )


def _use_standard_batch_norm(model: nn.Module) -> None:
    """The exporter folds `BatchNorm2d` into the convolution before it, but not the DETR family's own frozen kind."""
    for name, module in list(model.named_modules()):
        if type(module).__name__.endswith("FrozenBatchNorm2d"):
            standard = nn.BatchNorm2d(len(module.weight))
            standard.load_state_dict(module.state_dict(), strict=False)
            parent, _, child = name.rpartition(".")
            setattr(model.get_submodule(parent), child, standard)


@contextmanager
def quiet() -> Iterator[None]:
    output = transformers.utils.logging
    verbosity, had_bars = output.get_verbosity(), output.is_progress_bar_enabled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        output.set_verbosity_error()
        output.disable_progress_bar()
        try:
            yield
        finally:
            output.set_verbosity(verbosity)
            if had_bars:
                output.enable_progress_bar()
