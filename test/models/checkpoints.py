"""Small random-weight checkpoints of real architectures, the same on every call."""

import json
from pathlib import Path

import torch
import transformers

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def tiny_depth_checkpoint(folder, kind="metric", **extra):
    """Depth Anything, giving about 5 to 20 m that vary with the image."""
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=1,
        image_size=518,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8, 8, 8, 8],
        fusion_hidden_size=8,
        head_hidden_size=8,
        depth_estimation_type=kind,
        max_depth=25,
        **extra,
    )
    model = _random(transformers.DepthAnythingForDepthEstimation, config)
    model.head.conv3.weight.data *= 0.3
    return _save(folder, model, {"image_processor_type": "DPTImageProcessor", **_IMAGENET})


def tiny_sigmoid_detector_checkpoint(folder):
    """RT-DETR: a sigmoid head, a fixed input size and no normalisation."""
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8,
        hidden_sizes=[8, 16, 24, 32],
        depths=[1, 1, 1, 1],
        layer_type="basic",
        out_indices=[2, 3, 4],
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[16, 24, 32],
        decoder_in_channels=[32, 32, 32],
        encoder_hidden_dim=32,
        d_model=32,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        decoder_layers=2,
        num_queries=12,
        id2label={0: "person", 1: "Forklift", 2: "dog", 3: "kite"},
    )
    model = _random(transformers.RTDetrForObjectDetection, config)
    options = {
        "image_processor_type": "RTDetrImageProcessor",
        "do_normalize": False,
        "size": {"height": 96, "width": 128},
    }
    return _save(folder, model, options)


def tiny_segmentation_checkpoint(folder, family):
    """DETR with its mask head, which has boxes, or Mask2Former, which has none."""
    stages = {
        "embedding_size": 8,
        "hidden_sizes": [16, 16, 32, 32],
        "depths": [1, 1, 1, 1],
        "layer_type": "basic",
    }
    shared = {
        "backbone_config": transformers.ResNetConfig(**stages, out_indices=[1, 2, 3, 4]),
        "encoder_layers": 1,
        "decoder_layers": 2,
        "num_queries": 12,
        "id2label": {0: "person", 1: "dog", 2: "kite"},
    }
    if family == "detr":
        config = transformers.DetrConfig(
            **shared, backbone=None, d_model=128, encoder_ffn_dim=32, decoder_ffn_dim=32
        )
        model = _random(transformers.DetrForSegmentation, config)
        processor = "DetrImageProcessor"
    else:
        sizes = (
            "feature_size",
            "mask_feature_size",
            "hidden_dim",
            "encoder_feedforward_dim",
            "dim_feedforward",
        )
        config = transformers.Mask2FormerConfig(
            **shared, **dict.fromkeys(sizes, 32), num_attention_heads=2
        )
        model = _random(transformers.Mask2FormerForUniversalSegmentation, config)
        processor = "Mask2FormerImageProcessor"
    return _save(
        folder,
        model,
        {"image_processor_type": processor, "size": {"height": 96, "width": 128}, **_IMAGENET},
    )


def sam_checkpoint(folder, side=1024):
    """SAM 2.1 tiny; at a smaller side, with a smaller backbone too."""
    small = {
        "hidden_size": 16,
        "embed_dim_per_stage": [16, 32, 64, 128],
        "blocks_per_stage": [1, 2, 2, 2],
    }
    vision = {
        "backbone_config": transformers.Sam2HieraDetConfig(
            image_size=[side, side], global_attention_blocks=[4], **small
        ),
        "backbone_channel_list": small["embed_dim_per_stage"][::-1],
        "backbone_feature_sizes": [[side // stride] * 2 for stride in (4, 8, 16)],
    }
    config = transformers.Sam2Config(
        vision_config=transformers.Sam2VisionConfig(**({} if side == 1024 else vision)),
        prompt_encoder_config={"image_size": side},
    )
    return _save(
        folder,
        _random(transformers.Sam2Model, config),
        {"size": {"height": side, "width": side}, **_IMAGENET},
    )


def detr_checkpoint(folder):
    """DETR on a ResNet-50, at full size."""
    labels = dict(enumerate(["car", "person", *map(str, range(89))]))
    config = transformers.DetrConfig(
        backbone_config=transformers.ResNetConfig(out_indices=[4]), backbone=None, id2label=labels
    )
    return _save(folder, _random(transformers.DetrForObjectDetection, config), _IMAGENET)


def depth_checkpoint(folder):
    """Depth Anything Small, at full size."""
    config = transformers.DepthAnythingConfig(depth_estimation_type="metric", max_depth=80)
    model = _random(transformers.DepthAnythingForDepthEstimation, config)
    model.head.conv3.weight.data *= 0.1
    return _save(folder, model, _IMAGENET)


def _random(architecture, config):
    """The default initialisation is so small that the output would not depend on the image."""
    torch.manual_seed(0)  # some normalisation layers start from random weights
    model = architecture(config)
    generator = torch.Generator().manual_seed(0)
    for name, weight in sorted(model.named_parameters()):
        if weight.ndim > 1:
            weight.data.normal_(0, weight[0].numel() ** -0.5, generator=generator)
        elif name.endswith("bias"):
            weight.data.zero_()
    return model


def _save(folder, model, preprocessor):
    model.save_pretrained(folder)
    Path(folder, "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return Path(folder)
