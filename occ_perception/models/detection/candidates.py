"""What any detector's head proposes, and the choice of detections among it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from occ_perception.config import Settings
from occ_perception.data.detections import Detections
from occ_perception.geometry.boxes import area_2d
from occ_perception.models.detection.labels import VEHICLES, class_names, duplicate_owners, tidy
from occ_perception.models.detection.masks import Mask, paint
from occ_perception.models.recipe import Size
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_CAR_SHARE = 0.1
"""A truck with this share of its probability on 'car' is taken for a van."""


@dataclass(frozen=True)
class Candidates:
    """A row for each query or anchor."""

    boxes: Array
    """Image boxes."""
    probabilities: Array
    """A column for each of the model's labels."""
    exclusive: bool = False
    """Whether labels exclude each other, so that their probabilities add."""
    mask_of: Callable[[int], Mask] | None = None


class Chooser:
    """Turns a model's labels into our classes, and gives each thing on the road one detection."""

    def __init__(
        self, name: str, id2label: dict[Any, Any], settings: Settings, temperature: float = 1.0
    ) -> None:
        """Log odds are divided by the `temperature`."""
        self._temperature = temperature
        names = class_names(settings)
        labels = {int(index): str(label).lower() for index, label in id2label.items()}
        self._columns: dict[str, list[int]] = {}
        for index, label in labels.items():
            if label in names:
                self._columns.setdefault(names[label], []).append(index)
        if not self._columns:
            raise InputError(
                f"no label of '{name}' is a known class; "
                "map its labels with the 'class_map' setting, "
                f"such as '{next(iter(labels.values()), 'label')}=car'"
            )
        self._classes = sorted(self._columns)
        self._is_vehicle = np.isin(self._classes, VEHICLES)

    def __call__(self, candidates: Candidates, min_score: float, image_size: Size) -> Detections:
        join: Any = np.sum if candidates.exclusive else np.max
        by_class = np.column_stack(
            [join(candidates.probabilities[:, self._columns[c]], axis=1) for c in self._classes]
        )
        as_vehicle = join(by_class * self._is_vehicle, axis=1)
        best = np.where(self._is_vehicle, as_vehicle[:, None], by_class).max(axis=1)
        yes, no = np.clip([best, 1 - best], 0, 1) ** (1 / self._temperature)
        scores = yes / (yes + no)
        boxes = np.clip(candidates.boxes, 0, np.tile(image_size[::-1], 2))
        rows = np.flatnonzero((scores >= min_score) & (area_2d(boxes) > 0))
        classes = tuple(
            self._name(by_class[row], is_vehicle=as_vehicle[row] >= best[row]) for row in rows
        )
        found = Detections(boxes[rows], scores[rows], classes)
        if (mask_of := candidates.mask_of) is not None:
            distinct = np.unique(duplicate_owners(found))
            found = replace(
                found,
                masks=paint(found.boxes, distinct, lambda row: mask_of(rows[row]), image_size),
            )
        return tidy(found)

    def _name(self, probabilities: Array, is_vehicle: bool) -> str:
        candidates = dict(
            zip(self._classes, probabilities * (self._is_vehicle == is_vehicle), strict=True)
        )
        best = max(candidates, key=lambda name: candidates[name])
        is_also_car = candidates.get("car", 0) > _CAR_SHARE * sum(candidates.values())
        return "car" if best == "truck" and is_also_car else best
