"""From a network's mask logits to one image of instance numbers."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from occ_perception.geometry.columns import BOTTOM, BOTTOM_RIGHT, TOP_LEFT
from occ_perception.models.recipe import Size
from occ_perception.support.arrays import Array

PATCH_CELLS, PATCH_SPAN = 64, 1.2
"""A graph gives each mask as a square grid of logits, over so many times its box."""

Mask = tuple[Array, Array, Array]
"""Logits, the image box that they are stretched over, and the image box that the mask is cut to."""


def corners_of(boxes: Array, image_size: Size, span: float = 1.0) -> Array:
    """Image boxes, from centres and sizes as shares of the image."""
    centres = boxes[..., TOP_LEFT]
    halves = boxes[..., BOTTOM_RIGHT] * span / 2
    shares = np.concatenate([centres - halves, centres + halves], axis=-1)
    return shares * np.tile(image_size[::-1], 2)


def patch_mask(patch: Array, box: Array, image_size: Size) -> Mask:
    """The mask of one of a graph's patches."""
    window = corners_of(box, image_size, PATCH_SPAN)
    return patch, window, window


def paint(
    boxes: Array, rows: Iterable[int], mask_of: Callable[[int], Mask], image_size: Size
) -> Array:
    """Each pixel's row + 1.

    Where masks overlap, the nearer object, which stands lower in the image, owns it.
    """
    numbers = np.zeros(image_size, np.uint16)
    for row in sorted(rows, key=lambda row: boxes[row, BOTTOM]):
        logits, extent, window = mask_of(row)
        left, top, right, bottom = (
            np.clip(np.round(window), 0, np.tile(image_size[::-1], 2)).astype(int).tolist()
        )
        if right > left and bottom > top:
            scale = logits.shape[::-1] / (extent[2:] - extent[:2])
            shift = (np.array([left, top]) + 0.5 - extent[TOP_LEFT]) * scale - 0.5
            warp = np.column_stack([np.diag(scale), shift])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            values = cv2.warpAffine(
                logits,
                warp,
                (right - left, bottom - top),
                flags=flags,
                borderMode=cv2.BORDER_REPLICATE,
            )
            numbers[top:bottom, left:right][values > 0] = row + 1
    return numbers
