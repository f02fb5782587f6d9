"""Pictures of simulated streets for INT8 calibration, so that it needs no dataset."""

from pathlib import Path

import cv2
import numpy as np

from occ_perception.models.recipe import Size, resize
from occ_perception.support.arrays import Array


def reference_image(size: Size) -> Array:
    """The middle of one street.

    It is cut and not stretched, so that a detector is sure of what it sees.
    """
    image = _streets()[0]
    height, width = image.shape[:2]
    margin = max(width - round(height * size[1] / size[0]), 0) // 2
    return np.ascontiguousarray(resize(image[:, margin : width - margin], size))


def calibration_images(size: Size) -> list[Array]:
    """They must show road users: on abstract pictures the last layers stay quiet, and their ranges
    come out too small."""
    return [resize(image, size) for image in _streets()]


def _streets() -> list[Array]:
    files = sorted(Path(__file__).with_name("street_images").glob("*.jpg"))
    return [cv2.cvtColor(cv2.imread(str(file)), cv2.COLOR_BGR2RGB) for file in files]
