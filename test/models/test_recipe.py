import numpy as np
import pytest

from occ_perception.models.recipe import fit_size, resize

PIXELS = 320 * 1056


@pytest.mark.parametrize(
    "image", [(1, 1), (375, 1242), (1242, 375), (480, 640), (2160, 3840), (1, 9000), (9000, 1)]
)
@pytest.mark.parametrize("multiple", [14, 32])
def test_a_network_size_fills_its_budget_and_keeps_the_aspect(image, multiple):
    height, width = fit_size(image, PIXELS, multiple)
    assert height % multiple == width % multiple == 0
    assert 0.85 * PIXELS <= height * width <= PIXELS
    if min(height, width) > multiple:
        assert width / height == pytest.approx(image[1] / image[0], rel=0.1)


@pytest.mark.parametrize("column", range(8))
def test_shrinking_skips_no_pixel(column):
    image = np.zeros((64, 64, 3), np.uint8)
    image[:, column] = 255
    assert resize(image, (8, 8))[0, 0, 0] == pytest.approx(255 / 8, abs=1)
