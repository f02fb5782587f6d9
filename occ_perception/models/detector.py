"""Finds road users in an image with a `transformers` detection checkpoint."""

import numpy as np

from occ_perception.arrays import Array
from occ_perception.config import Settings
from occ_perception.detections import Detections
from occ_perception.errors import InputError
from occ_perception.geometry.boxes import area_2d
from occ_perception.models.hub import Checkpoint
from occ_perception.models.labels import VEHICLES, class_names, tidy
from occ_perception.models.network import Network
from occ_perception.models.recipe import Size, fit_size

_CPU_PIXELS = 320 * 1056
_GPU_PIXELS = 416 * 1376
_STRIDE = 32
_FEWEST_TRAINED_ROWS = 480
_LOST_CELLS = 0.5
_CAR_SHARE = 0.1
"""A truck with this share of its probability on 'car' is taken for a van."""


class Detector(Network):
    """Call it with an RGB uint8 image."""

    def __init__(self, settings: Settings) -> None:
        checkpoint = Checkpoint.open(settings.detector_model)
        checkpoint.require_task("ForObjectDetection", "detector_model")
        self._decoder = Decoder(checkpoint, settings)
        super().__init__("detection", checkpoint, settings)

    def __call__(self, image: Array) -> Detections:
        logits, boxes = self._infer(image)
        size = image.shape[0], image.shape[1]
        return tidy(self._decoder(logits[0], boxes[0] + self._lost_top(size) * np.array([0, -0.5, 0, 1]), size))

    def _lost_top(self, image_size: Size) -> float:
        """The share of the image's height by which DETR cuts boxes short, on fewer rows than it was ever trained on."""
        if self._checkpoint.config.get("model_type") != "detr":
            return 0.0
        return _LOST_CELLS * _STRIDE * max(1 / self._network_size(image_size)[0] - 1 / _FEWEST_TRAINED_ROWS, 0)

    def _network_size(self, image_size: Size) -> Size:
        trained = self._checkpoint.preprocessor.get("size")
        if isinstance(trained, dict) and trained.get("height") and trained.get("width"):
            return trained["height"], trained["width"]
        return fit_size(image_size, _GPU_PIXELS if self._runtime.on_gpu else _CPU_PIXELS, _STRIDE)


class Decoder:
    """From a DETR-like head's queries to detections of our classes, at most one a query."""

    def __init__(self, checkpoint: Checkpoint, settings: Settings) -> None:
        names = class_names(settings)
        labels = {int(index): str(label).lower() for index, label in checkpoint.config.get("id2label", {}).items()}
        self._classes = sorted({names[label] for label in labels.values() if label in names})
        if not self._classes:
            raise InputError(
                f"no label of '{checkpoint.name}' is a known class; map its labels with the 'class_map' setting, "
                f"such as '{next(iter(labels.values()), 'label')}=car'"
            )
        self._membership = np.array(
            [[names.get(labels.get(i, "")) == name for name in self._classes] for i in range(len(labels))]
        )
        self._is_vehicle = np.isin(self._classes, VEHICLES)
        self._min_score = settings.min_detection_score

    def __call__(self, logits: Array, boxes: Array, image_size: Size) -> Detections:
        """`logits` are queries x labels; `boxes` are centres and sizes, as fractions of the image."""
        logits = logits.astype(np.float64)
        # A softmax head has a further column, for 'no object'. Its labels exclude each other, so their probabilities add.
        if logits.shape[1] > len(self._membership):
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            by_class = np.einsum("ql,lc->qc", odds[:, :-1] / odds.sum(axis=1, keepdims=True), self._membership)
            as_vehicle = by_class[:, self._is_vehicle].sum(axis=1)
        else:
            by_class = (np.exp(-np.logaddexp(0, -logits))[:, :, None] * self._membership).max(axis=1)
            as_vehicle = by_class[:, self._is_vehicle].max(axis=1, initial=0)
        scores = np.where(self._is_vehicle, as_vehicle[:, None], by_class).max(axis=1)
        extent = np.tile(image_size[::-1], 2)
        corners = np.clip(np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2]), 0, 1) * extent
        rows = np.flatnonzero((scores >= self._min_score) & (area_2d(corners) > 0))
        classes = tuple(self._name(by_class[row], is_vehicle=as_vehicle[row] >= scores[row]) for row in rows)
        return Detections(corners[rows], np.minimum(scores[rows], 1), classes)

    def _name(self, probabilities: Array, is_vehicle: bool) -> str:
        candidates = dict(zip(self._classes, probabilities * (self._is_vehicle == is_vehicle), strict=True))
        best = max(candidates, key=lambda name: candidates[name])
        return "car" if best == "truck" and candidates.get("car", 0) > _CAR_SHARE * sum(candidates.values()) else best
