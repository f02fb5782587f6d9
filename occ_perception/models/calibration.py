"""Generated images for INT8 calibration, so that it needs no dataset."""

import cv2
import numpy as np

from occ_perception.arrays import Array
from occ_perception.models.recipe import Size

_IMAGES = 12
_SHAPES = 2500


def calibration_images(size: Size) -> list[Array]:
    """Dead-leaves pictures: piles of shapes at every scale, whose edges and contrast resemble a photograph's."""
    # Unlike a Generator's, this stream is the same in every NumPy release.
    random = np.random.RandomState(0)
    return [_dead_leaves(size, random) for _ in range(_IMAGES)]


def _dead_leaves(size: Size, random: np.random.RandomState) -> Array:
    image = np.full((*size, 3), 128, np.uint8)
    saturation = random.uniform(5, 50)
    for radius in np.sort(np.minimum(4 / random.uniform(0, 1, _SHAPES) ** 0.7, 150))[::-1]:
        x, y = random.randint(size[1]), random.randint(size[0])
        colour = np.clip(random.uniform(0, 255) + random.normal(0, saturation, 3), 0, 255).tolist()
        if random.uniform() < 0.5:
            cv2.circle(image, (x, y), int(radius), colour, -1)
        else:
            dx, dy = (radius * random.uniform(0.2, 1.5, 2)).astype(int).tolist()
            cv2.rectangle(image, (x - dx, y - dy), (x + dx, y + dy), colour, -1)
    return cv2.GaussianBlur(image, (0, 0), random.uniform(0.3, 1.0))
