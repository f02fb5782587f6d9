"""A box model's config.json, and the layout of its network's output."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from occ_perception.support.errors import InputError

FORMAT_VERSION = 1
MODELS = ("yolo3d", "resnet18")
_ARCHITECTURE = "ResNet18ForBoxRegression"

BINS = 4
BIN_ANGLES = np.arange(BINS) * 2 * np.pi / BINS
"""Headings are measured from the line of sight, so that one heading always looks the same."""
SIZE = slice(0, 3)
"""Both models: the log length, width and height, less the class's."""
OVERHANGS, CONFIDENCES, TURNS = slice(3, 7), slice(7, 7 + BINS), slice(7 + BINS, 7 + 3 * BINS)
"""YOLO3D: `Windows.overhangs`; each bin's logit; the cosine and sine of the heading from each bin's
angle."""
OVERHANG_LIMITS = -0.3, 3.0
PLACE, HEADING = slice(3, 6), slice(6, 8)
"""The plain regressor: `Windows.places`; the heading's cosine and sine."""


@dataclass(frozen=True)
class BoxSpec:
    """All that a box model is, besides its weights."""

    model: str
    sizes: dict[str, list[float]]
    """The usual length, width and height of each class that it knows."""
    ground: float
    """The usual z of an object's foot, from the camera."""

    def config(self) -> dict[str, Any]:
        """The content of config.json."""
        return {"architectures": [_ARCHITECTURE], "format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def read(cls, name: str, config: Mapping[str, Any]) -> "BoxSpec":
        """From config.json's content."""
        if config.get("architectures") != [_ARCHITECTURE]:
            raise InputError(
                f"'{name}' is no box model; set 'box_model' to a folder that 'train boxes' wrote"
            )
        if config.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"'{name}' was trained by another release; update this package, or train it again"
            )
        try:
            sizes = np.array(list(config["sizes"].values()), float).reshape(-1, 3)
            by_class = dict(zip(config["sizes"], sizes.tolist(), strict=True))
            spec = cls(config["model"], by_class, float(config["ground"]))
            sound = (
                spec.model in MODELS
                and len(sizes)
                and sizes.min() > 0
                and np.isfinite(sizes + spec.ground).all()
            )
        except (KeyError, AttributeError, TypeError, ValueError):
            sound = False
        if not sound:
            raise InputError(f"the config.json of '{name}' is damaged; restore the file")
        return spec
