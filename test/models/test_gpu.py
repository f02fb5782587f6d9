"""Each GPU backend against PyTorch in FP32. On a new GPU, run: pytest test/models/test_gpu.py"""

import numpy as np
import pytest
import torch
from models.support import assert_same_objects

from occ_perception.config import Settings
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.detector import Detector
from occ_perception.models.runtime import has_nvidia_gpu


@pytest.mark.skipif(not has_nvidia_gpu(), reason="there is no NVIDIA GPU, so no GPU backend was run")
@pytest.mark.parametrize("runtime", ["tensorrt", "torch"])
def test_a_gpu_backend_agrees_with_pytorch_fp32(runtime, depth_folder, street_image, tiny_cache):
    if not torch.cuda.is_available():
        pytest.skip("the reference sees images at the GPU's size only with a CUDA build of PyTorch")
    fast = Settings(depth_model=depth_folder, runtime=runtime)
    exact = Settings(depth_model=depth_folder, runtime="torch", precision="fp32")
    detector, true_detector, depth, true_depth = (kind(s) for kind in (Detector, DepthEstimator) for s in (fast, exact))
    assert detector.identity["precision"] == depth.identity["precision"] == "fp16"
    # The second image shows whether a replayed CUDA graph reads new pixels.
    for image in (street_image, street_image[:, ::-1]):
        assert_same_objects(detector(image), true_detector(image), iou=0.85)
        assert np.abs(depth(image) / true_depth(image) - 1).mean() < 0.01
