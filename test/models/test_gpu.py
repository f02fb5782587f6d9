"""Each GPU backend against eager PyTorch in FP32, on the default architectures with random weights.

It needs no download, data or ROS:  pytest --noconftest -s test/models/test_gpu.py
"""

import timeit

import numpy as np
import pytest
import torch
from models.box_files import box_checkpoint
from models.checkpoints import depth_checkpoint, detr_checkpoint, sam_checkpoint

from occ_perception.config import Settings
from occ_perception.models.boxes.estimator import BoxEstimator
from occ_perception.models.boxes.inputs import CUES
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.detector import Detector
from occ_perception.models.export.street_images import calibration_images
from occ_perception.models.recipe import PROMPTS, resize
from occ_perception.models.segmenter import Segmenter
from occ_perception.support.gpu import tensorrt_module
from occ_perception.support.optional import is_installed

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="PyTorch has no NVIDIA GPU, so no GPU backend was run"
)

NETWORKS = {
    "detector_model": (Detector, detr_checkpoint),
    "depth_model": (DepthEstimator, depth_checkpoint),
    "mask_model": (Segmenter, sam_checkpoint),
    "box_model": (BoxEstimator, box_checkpoint),
}


@pytest.fixture(scope="module", params=NETWORKS)
def model(request, tmp_path_factory):
    kind, save = NETWORKS[request.param]
    return kind, {request.param: save(tmp_path_factory.mktemp(request.param))}


@pytest.mark.parametrize("runtime", ["tensorrt", "torch"])
def test_a_gpu_backend_agrees_with_pytorch_fp32(model, runtime, tmp_path, monkeypatch, capsys):
    if runtime == "tensorrt" and not is_installed(tensorrt_module()):
        pytest.skip("occ_perception[tensorrt] is not installed, so TensorRT was not run")
    monkeypatch.setenv("OCC_PERCEPTION_CACHE", str(tmp_path))
    kind, folder = model
    fast = kind(Settings(**folder, runtime=runtime))
    exact = kind(Settings(**folder, runtime="torch", precision="fp32"))
    assert fast.identity["precision"] == "fp16"
    boxes = [np.random.default_rng(0).uniform(0.2, 0.6, (PROMPTS, 4)).astype(np.float32)] * (
        kind is Segmenter
    )
    images = calibration_images((375, 1242))[:2]
    if kind is BoxEstimator:  # it takes crops as one tall image, and their cues
        images = [resize(image, fast.recipe().input_size) for image in images]
        boxes = [
            np.random.default_rng(0).normal(0, 0.3, (PROMPTS, len(CUES) + 1)).astype(np.float32)
        ]
    ours, true = ([network._infer(image, *boxes) for image in images] for network in (fast, exact))
    errors = []
    for first, second, true_first, true_second in zip(*ours, *true, strict=True):
        errors.append(
            np.linalg.norm([first - true_first, second - true_second])
            / np.linalg.norm([true_first, true_second])
        )
        assert np.linalg.norm(second - true_second) < np.linalg.norm(first - true_second), (
            "it reads new pixels"
        )
    times = [
        1e3
        * np.median(timeit.repeat(lambda n=n: n._infer(images[0], *boxes), number=1, repeat=100))
        for n in (fast, exact)
    ]
    with capsys.disabled():
        print(
            f"\n{kind.__name__} on {runtime}, {torch.cuda.get_device_name()}: {times[0]:.2f} ms; "
            f"eager FP32 {times[1]:.2f} ms, {times[1] / times[0]:.1f}x; "
            f"relative error {max(errors):.4f}"
        )
    assert max(errors) < 0.02
