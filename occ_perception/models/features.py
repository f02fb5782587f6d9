"""Image features from a DINOv2 checkpoint."""

import math

import numpy as np

from occ_perception.config import Settings
from occ_perception.models.hub import Checkpoint
from occ_perception.models.network import Network
from occ_perception.models.recipe import Size, resize
from occ_perception.models.runtimes.engine import Runtime
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

SIDE = 168
"""Every picture is stretched to a square of so many pixels."""


class Features(Network):
    """Call it with an RGB uint8 picture, for a unit vector of the whole and a square grid of them
    for its patches."""

    _tolerance = 0.08

    def __init__(self, name: str, settings: Settings, runtime: Runtime | None = None) -> None:
        self.checkpoint = Checkpoint.open(name)
        self._task = "features"
        architecture = self.checkpoint.architecture
        if not (architecture.startswith("Dinov2") and architecture.endswith("Model")):
            raise InputError(
                f"'{name}' is a {self.checkpoint.architecture}; "
                "give a DINOv2 model, as facebook/dinov2-small"
            )
        super().__init__(settings, runtime)

    def __call__(self, picture: Array) -> tuple[Array, Array]:
        tokens = self._infer(resize(picture, (SIDE, SIDE)))[0]
        tokens, cells = (
            tokens / np.linalg.norm(tokens, axis=1, keepdims=True),
            math.isqrt(len(tokens) - 1),
        )
        return tokens[0], tokens[-(cells**2) :].reshape(cells, cells, -1)

    def _network_size(self, image_size: Size) -> Size:
        return SIDE, SIDE
