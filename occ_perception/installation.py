"""Prove that an installation works, by running one frame through the pipeline.

`tools/install.py` ends with this. Its arguments are the extras that were installed.
"""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Collection
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from occ_perception.config import Settings
from occ_perception.data.frames import Frame
from occ_perception.geometry.columns import X
from occ_perception.models.export.street_images import reference_image
from occ_perception.models.runtimes.choice import require_tensorrt
from occ_perception.pipeline import Pipeline
from occ_perception.ros.graph import NODES
from occ_perception.support.errors import InputError
from occ_perception.support.gpu import has_nvidia_gpu
from occ_perception.support.optional import is_installed
from occ_perception.support.stopping import exit_status
from occ_perception.warm_up import BLOCK_DISTANCE, block_frame

_IMPORTS = {
    "openvino": ("occ_perception.models.runtimes.openvino_runtime", "nncf"),
    "meshes": ("trimesh",),
    "evaluation": ("occ_perception.evaluation.report.plots", "jinja2"),
    "annotation": ("occ_perception.annotation.jobs.batch", "kiss_icp.kiss_icp"),
    "demo": ("imageio_ffmpeg",),
}


def prove(extras: Collection[str]) -> None:
    """Raise whatever a node or a command would."""
    modules = ["occ_perception.datasets.recording"]
    modules += [module for extra in extras for module in _IMPORTS.get(extra, ())]
    if is_installed("rclpy") and is_installed("vision_msgs"):
        modules += [f"occ_perception.ros.nodes.{node}" for node in NODES]
    for module in modules:
        import_module(module)
    if "tensorrt" in extras:
        require_tensorrt()
        if has_nvidia_gpu():
            import_module("occ_perception.models.runtimes.tensorrt_runtime")
    if "export" in extras:
        _run_a_detector()
    objects = Pipeline(Settings(profile="lidar", min_existence=0))(block_frame())
    if not any(item.box is not None and 0 < item.box[X] - BLOCK_DISTANCE < 3 for item in objects):
        raise InputError(
            "the pipeline did not find the car in a frame made for it; check NumPy and Numba"
        )


def _run_a_detector() -> None:
    """A small DETR with random weights takes the real one's path, and needs no download."""
    import timm  # noqa: F401 - the default detector's backbone
    import torch
    import transformers

    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[4]
    )
    sizes = {
        "d_model": 32,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    }
    config = transformers.DetrConfig(
        backbone_config=backbone, backbone=None, id2label={0: "car"}, **sizes
    )
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory(prefix="occ_perception-") as folder:
        os.environ["OCC_PERCEPTION_CACHE"] = folder
        transformers.utils.logging.disable_progress_bar()
        transformers.DetrForObjectDetection(config).save_pretrained(folder)
        preprocessor = {"size": {"height": 96, "width": 128}}
        Path(folder, "preprocessor_config.json").write_text(json.dumps(preprocessor))
        (view,) = block_frame().views
        image = reference_image((view.camera.height, view.camera.width))
        pipeline = Pipeline(Settings(profile="lidar", detector_model=folder, precision="fp32"))
        pipeline(Frame((replace(view, image=image, detections=None),)))


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    sys.exit(exit_status(lambda: prove(sys.argv[1:])))
