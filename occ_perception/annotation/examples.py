"""Finds a new class from a few image crops, by comparing their features with those of LiDAR
clusters."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from occ_perception.annotation.shapes.clusters import candidates
from occ_perception.data.detections import Detections
from occ_perception.datasets.dataset import read_picture
from occ_perception.models.features import Features
from occ_perception.scene.camera_returns import CameraReturns
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_PICTURES = (".png", ".jpg", ".jpeg")


def class_name(text: str) -> str:
    """As classes are written in results."""
    return "_".join(text.lower().split())


def example_files(folder: Path) -> dict[str, list[Path]]:
    """The crops of each class: those in a subfolder have its name, and loose ones that of the
    folder itself."""
    found: dict[str, list[Path]] = {}
    for path in sorted([*folder.glob("*"), *folder.glob("*/*")]):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in _PICTURES and not is_hidden:
            found.setdefault(class_name(path.parent.name), []).append(path)
    if not found:
        raise InputError(
            f"{folder} holds no PNG or JPEG crop; "
            "put those of each class in a subfolder with its name"
        )
    return found


class ExampleFinder:
    """Call it with an image and its camera's returns."""

    def __init__(
        self, files: Mapping[str, list[Path]], features: Features, least_likeness: float
    ) -> None:
        self._features = features
        self._least = least_likeness
        self._names = [name for name, paths in files.items() for _ in paths]
        pictures = (read_picture(path) for paths in files.values() for path in paths)
        self._examples = np.array(
            [[self.describe(each), self.describe(each[:, ::-1])] for each in pictures]
        )

    def describe(self, picture: Array) -> Array:
        """A unit vector, of the whole and of its middle patches."""
        whole, grid = self._features(picture)
        weights = np.hanning(len(grid) + 2)[1:-1]
        middle = np.einsum("i,j,ijk->k", weights, weights, grid)
        return np.append(whole, middle / np.linalg.norm(middle)) / math.sqrt(2)

    def __call__(self, image: Array, seen: CameraReturns) -> Detections:
        boxes = candidates(seen)[0]
        crops = (
            image[top:bottom, left:right] for left, top, right, bottom in boxes.round().astype(int)
        )
        by_crop = [(self._examples @ self.describe(crop)).max(axis=1) for crop in crops]
        likeness = np.reshape(by_crop, (-1, len(self._names)))
        rows = np.flatnonzero(likeness.max(axis=1) >= self._least)
        classes = tuple(self._names[likeness[row].argmax()] for row in rows)
        return Detections(boxes[rows], likeness[rows].max(axis=1), classes)
