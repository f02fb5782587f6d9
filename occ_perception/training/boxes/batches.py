"""Batches of examples, varied so that a few hundred objects are not learnt by heart."""

from dataclasses import replace

import cv2
import numpy as np

from occ_perception.models.boxes.inputs import CROP, CUES
from occ_perception.support.arrays import Array
from occ_perception.training.boxes.examples import PATCH, Examples

BATCH = 32
_SHIFT, _ZOOM, _TILT = 0.04, 0.08, 0.03
_BLURRED, _COVERED = 0.3, 0.3
"""The shares of crops that are made to look farther off, and that get a piece of another laid over
them."""
_CUE_NOISE = np.array([{"height": 0.03, "aspect": 0.1, "foot": 0.03}.get(name, 0) for name in CUES])
_CUT_SIDES = [CUES.index("cut_left"), CUES.index("cut_right")]


def batch_rows(count: int, seed: int, step: int) -> Array:
    """A step's examples. Each is used once before any is used again."""
    epochs, places = np.divmod(step * BATCH + np.arange(BATCH), count)
    orders = np.array(
        [np.random.default_rng([seed, 1, epoch]).permutation(count) for epoch in np.unique(epochs)]
    )
    return orders[epochs - epochs[0], places]


def varied(batch: Examples, random: np.random.Generator) -> Examples:
    """With crops in place of patches. About half are mirrored."""
    crops = np.array([_crop(patch, random) for patch in batch.patches])
    cues = batch.cues.copy()
    cues[:, : len(CUES)] += random.normal(0, _CUE_NOISE, (len(batch), len(CUES)))
    for row in np.flatnonzero(random.random(len(batch)) < _COVERED):
        size = random.integers(15, 45, 2)
        top, left = random.integers(CROP - size)
        height, width = size
        neighbour = batch.patches[row - 1, :height, :width]
        crops[row, top : top + height, left : left + width] = neighbour
    return mirrored(
        replace(batch, patches=crops, cues=cues), np.flatnonzero(random.random(len(batch)) < 0.5)
    )


def mirrored(batch: Examples, rows: Array) -> Examples:
    """With these rows as a mirror would show them."""
    batch = batch[np.arange(len(batch))]
    batch.patches[rows] = batch.patches[rows, :, ::-1]
    batch.heading[rows] *= -1
    batch.place[rows, 1] *= -1
    for column, sides in ((batch.overhangs, [0, 2]), (batch.cues, _CUT_SIDES)):
        column[rows[:, None], sides] = column[rows[:, None], sides[::-1]]
    return batch


def _crop(patch: Array, random: np.random.Generator) -> Array:
    """Hues stay much as they are, since red lamps tell a car's back from its front."""
    if random.random() < _BLURRED:
        scale = random.uniform(0.3, 0.7)
        patch = cv2.resize(
            patch, None, fx=scale * random.uniform(0.7, 1), fy=scale, interpolation=cv2.INTER_AREA
        )
        patch = cv2.resize(patch, PATCH[::-1])
    size = np.array(CROP[::-1])
    tilt = random.uniform(-_TILT, _TILT)
    warp = np.diag(1 + random.uniform(-_ZOOM, _ZOOM, 2)) + np.array([[0, tilt], [-tilt, 0]])
    middle = (size - 1) / 2 + random.uniform(-_SHIFT, _SHIFT, 2) * size
    shift = middle - warp @ (np.array(PATCH[::-1]) - 1) / 2
    crop = cv2.warpAffine(
        patch, np.column_stack([warp, shift]), CROP[::-1], borderMode=cv2.BORDER_REPLICATE
    )
    levels = np.linspace(0, 1, 256)[:, None, None] ** np.exp(random.uniform(-0.4, 0.3))
    tint = random.uniform(0.75, 1.25) * random.uniform(0.95, 1.05, 3)
    return cv2.LUT(crop, (255 * np.minimum(levels * tint, 1)).astype(np.uint8))
