"""What people would run without this package."""

from collections.abc import Sequence
from itertools import cycle, islice

import cv2
import numpy as np

from occ_perception.config import Settings
from occ_perception.experiments.benchmark.timing import Row, timed
from occ_perception.models.hub import fetch
from occ_perception.support.arrays import Array
from occ_perception.support.optional import require

STOCK = "stock transformers detection"
PAPER = "the two-cue paper's recipe"
PERCENTILE = "a numpy.percentile loop"
_STOCK_RUNS, _PAPER_RUNS = 9, 3
_PAPER_SIDE, _PATCH = 518, 14


def percentile_loop(depth: Array, boxes: Array) -> list[float]:
    """The near depth in each box."""
    windows = (
        depth[top : bottom + 1, left : right + 1]
        for left, top, right, bottom in boxes.astype(int).clip(0)
    )
    return [
        np.percentile(window[np.isfinite(window) & (window > 0)], 5)
        for window in windows
        if window.size
    ]


def stock(images: Sequence[Array], with_depth: bool) -> list[Row]:
    """The `transformers` pipeline on the default detector; the paper adds eager Depth Anything
    Small and percentiles."""
    require("export", "the baselines", "torch", "transformers")
    import torch
    import transformers
    from PIL import Image

    from occ_perception.models.export.loading import quiet

    with quiet():
        detect = transformers.pipeline(
            "object-detection", model=str(fetch(Settings().detector_model))
        )
    if not with_depth:
        return [
            Row(STOCK, timed(detect, map(Image.fromarray, islice(cycle(images), _STOCK_RUNS + 1))))
        ]
    # Its time does not depend on its weights, so none are downloaded.
    config = transformers.DepthAnythingConfig(depth_estimation_type="metric", max_depth=80)
    network = transformers.DepthAnythingForDepthEstimation(config).eval().to(detect.device)

    @torch.no_grad()
    def recipe(image: Array) -> None:
        rows, columns = image.shape[:2]
        zoom = _PAPER_SIDE / min(rows, columns)
        size = [round(side * zoom / _PATCH) * _PATCH for side in (columns, rows)]
        pixels = (
            torch.tensor(cv2.resize(image, size), device=detect.device).permute(2, 0, 1)[None] / 255
        )
        depth = cv2.resize(network(pixels).predicted_depth[0].cpu().numpy(), image.shape[1::-1])
        boxes = [list(found["box"].values()) for found in detect(Image.fromarray(image))]
        percentile_loop(depth, np.array(boxes))

    return [Row(PAPER, timed(recipe, islice(cycle(images), _PAPER_RUNS + 1)))]
