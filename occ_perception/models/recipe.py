"""What an engine is made from, and the size at which its network sees an image."""

import math
from dataclasses import dataclass

import cv2

from occ_perception.support.arrays import Array

Size = tuple[int, int]
"""Height and width, in pixels."""
PROMPTS = 32
"""The boxes that a mask engine takes at once: exactly so many on a GPU, and at most so many on a
CPU."""


@dataclass(frozen=True)
class Recipe:
    """One network at one shape and precision. It takes an RGB uint8 image of `input_size`."""

    task: str
    """'detection', 'yolo', 'depth', 'features', 'masks' (also takes boxes) or 'boxes' (takes crops
    and their cues)."""
    source: str
    """The checkpoint's folder, or an ONNX file."""
    revision: str
    input_size: Size
    network_size: Size
    precision: str
    on_gpu: bool = False

    def __str__(self) -> str:
        return f"{self.task}-{self.input_size[1]}x{self.input_size[0]}-{self.precision}"


def fit_size(image_size: Size, pixels: int, multiple: int) -> Size:
    """The size nearest in aspect to the image's that has about this many pixels, and never more."""
    cells = max(1, pixels // multiple**2)
    short = max(1, round(math.sqrt(cells * min(image_size) / max(image_size))))
    long = min(cells // short, round(short * max(image_size) / min(image_size)))
    rows, columns = (short, long) if image_size[0] <= image_size[1] else (long, short)
    return rows * multiple, columns * multiple


def letterbox(image_size: Size, network_size: Size) -> tuple[Size, Size]:
    """The size of an image that keeps its aspect in the middle of the network's, and the rows and
    columns before it."""
    scale = min(network_size[0] / image_size[0], network_size[1] / image_size[1])
    height, width = (max(1, round(side * scale)) for side in image_size)
    return (height, width), ((network_size[0] - height) // 2, (network_size[1] - width) // 2)


def pooling(source: Size, target: Size) -> int:
    """Resizing is bilinear to this many times the target, then a box average, so that no pixel is
    skipped."""
    return math.ceil(min(source[0] / target[0], source[1] / target[1]) / 2)


def resize(image: Array, size: Size) -> Array:
    """The resizing that a GPU does inside the graph."""
    if image.shape[:2] == size:
        return image
    factor = pooling((image.shape[0], image.shape[1]), size)
    image = cv2.resize(image, (size[1] * factor, size[0] * factor), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA) if factor > 1 else image
