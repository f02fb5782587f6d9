from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import transformers
from models.checkpoints import tiny_depth_checkpoint
from models.support import refused

from occ_perception.config import Settings
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.recipe import resize
from occ_perception.models.runtimes.torch_runtime import TorchRuntime

pytestmark = pytest.mark.usefixtures("tiny_cache")


def estimator(folder, runtime):
    return DepthEstimator(Settings(depth_model=folder, runtime=runtime, precision="fp32"))


@pytest.mark.parametrize("runtime", ["openvino", "torch"])
def test_it_agrees_with_stock_transformers(depth_folder, street_image, runtime):
    network = estimator(depth_folder, runtime)
    image = cv2.resize(street_image, network.recipe(375, 1242).network_size[::-1])
    processor = transformers.AutoImageProcessor.from_pretrained(depth_folder)
    model = transformers.AutoModelForDepthEstimation.from_pretrained(depth_folder)
    with torch.no_grad():
        expected = (
            model(**processor(image, do_resize=False, return_tensors="pt"))
            .predicted_depth[0]
            .numpy()
        )
    assert expected.std() > 0.5
    np.testing.assert_allclose(network(image), expected, rtol=5e-3)


@pytest.mark.parametrize("size", [(1, 1), (37, 53), (640, 480), (8, 3000), (1080, 1920)])
def test_an_image_of_any_size_gets_metres_at_each_pixel(depth_folder, street_image, size):
    depth = estimator(depth_folder, "torch")(cv2.resize(street_image, size[::-1]))
    assert (depth.shape, depth.dtype) == (size, np.float32)
    assert 0 < depth.min() <= depth.max() < 25


@pytest.mark.parametrize("size", [(20, 30), (75, 130), (375, 1242)])
def test_resizing_inside_the_graph_equals_resizing_before_it(depth_folder, street_image, size):
    """A GPU does the former and a CPU the latter."""
    recipe = replace(estimator(depth_folder, "torch").recipe(*size), network_size=(56, 84))
    image = cv2.resize(street_image, size[::-1])
    (inside,) = TorchRuntime().load(replace(recipe, input_size=size))(image)
    (before,) = TorchRuntime().load(replace(recipe, input_size=(56, 84)))(resize(image, (56, 84)))
    assert np.abs(inside / before - 1).mean() < 0.005


def test_threads_share_one_engine(depth_folder, street_image):
    network = estimator(depth_folder, "openvino")
    images = [street_image, street_image[::-1], street_image[:, ::-1], 255 - street_image]
    with ThreadPoolExecutor(len(images)) as pool:
        depths = list(pool.map(network, images))
    assert not np.allclose(depths[0], depths[1])
    np.testing.assert_array_equal(depths, [network(image) for image in images])


def test_relative_depth_is_refused(tmp_path):
    with refused("relative depth, not metres"):
        estimator(tiny_depth_checkpoint(tmp_path, "relative"), "torch")
