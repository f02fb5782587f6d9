"""A checkpoint's PyTorch model."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import transformers
from torch import nn

from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line, require

_AUTOMATIC_CLASSES = {
    "ForObjectDetection": "AutoModelForObjectDetection",
    "ForDepthEstimation": "AutoModelForDepthEstimation",
    "ForUniversalSegmentation": "AutoModelForUniversalSegmentation",
    "Model": "AutoModel",
}


def load_model(task: str, folder: str, attention: str | None = None) -> nn.Module:
    """The FP32 model, from safetensors only, and with no code from the checkpoint."""
    if task == "boxes":
        require("export", "a box model", "timm")
        from occ_perception.models.boxes.network import load_box_network

        return load_box_network(Path(folder))
    try:
        with quiet():
            # The image model's configuration, and not the video model's.
            reader = transformers.Sam2Config if task == "masks" else transformers.AutoConfig
            config = reader.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
            # The checkpoint holds its backbone's weights; older `transformers` would download them
            # all the same.
            config.use_pretrained_backbone = False
            model, report = _model_class(task, config).from_pretrained(
                folder,
                config=config,
                local_files_only=True,
                use_safetensors=True,
                trust_remote_code=False,
                attn_implementation=attention,
                output_loading_info=True,
            )
    except ImportError as error:
        raise InputError(
            f"cannot load {folder} ({first_line(error)}); run: pip install 'occ_perception[export]'"
        ) from error
    except Exception as error:  # A damaged checkpoint raises whatever its first reader does.
        raise InputError(
            f"cannot load {folder} ({first_line(error)}); restore its files or update transformers"
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{folder} lacks {len(missing)} weights, such as {missing[0]}; "
            "give a complete checkpoint"
        )
    _use_standard_batch_norm(model)
    return model.float().eval().requires_grad_(False)


def _model_class(task: str, config: Any) -> Any:
    """Some published checkpoints misspell their class's name. Then the model's type tells."""
    if task == "masks":
        return transformers.Sam2Model
    (architecture, *_) = config.architectures
    automatic = [
        name for ending, name in _AUTOMATIC_CLASSES.items() if architecture.endswith(ending)
    ]
    return getattr(transformers, architecture, None) or getattr(transformers, automatic[0])


def _use_standard_batch_norm(model: nn.Module) -> None:
    """The exporter folds `BatchNorm2d` into the convolution before it, but not the DETR family's
    own frozen kind."""
    for name, module in list(model.named_modules()):
        if type(module).__name__.endswith("FrozenBatchNorm2d"):
            standard = nn.BatchNorm2d(len(module.weight))
            standard.load_state_dict(module.state_dict(), strict=False)
            parent, _, child = name.rpartition(".")
            setattr(model.get_submodule(parent), child, standard)


@contextmanager
def quiet() -> Iterator[None]:
    output = transformers.utils.logging
    verbosity = output.get_verbosity()
    had_bars = output.is_progress_bar_enabled()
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
