"""Finds road users in an image, with a `transformers` checkpoint or a YOLO ONNX file."""

from dataclasses import replace

import numpy as np

from occ_perception.config import Settings
from occ_perception.data.detections import Detections
from occ_perception.fitted import logistic
from occ_perception.models.detection.agreement import disagreement
from occ_perception.models.detection.candidates import Candidates, Chooser
from occ_perception.models.detection.masks import corners_of, patch_mask
from occ_perception.models.detection.yolo import yolo_candidates
from occ_perception.models.hub import Checkpoint
from occ_perception.models.network import Network
from occ_perception.models.recipe import Recipe, Size, fit_size
from occ_perception.models.runtimes.engine import Runtime
from occ_perception.support.arrays import Array

_CPU_PIXELS = 320 * 1056
_GPU_PIXELS = 480 * 1600
_STRIDE = 32
_FEWEST_TRAINED_ROWS = 480
_LOST_CELLS = 0.5
_DETR_TEMPERATURE = 2.6
"""DETR gives a clear object 0.999 where other detectors give about 0.93.

The fit needs one scale for all.
"""
_DETECTION = "ForObjectDetection"
_MASKS_ONLY = ("MaskFormerForInstanceSegmentation", "ForUniversalSegmentation")


class Detector(Network):
    """Call it with an RGB uint8 image. A segmentation model's detections have masks."""

    _tolerance = 0.15

    def __init__(self, settings: Settings, runtime: Runtime | None = None) -> None:
        checkpoint = Checkpoint.open(settings.detector_model)
        checkpoint.require_task(
            "detector_model",
            _DETECTION,
            "ForSegmentation",
            "ForInstanceSegmentation",
            _MASKS_ONLY[1],
        )
        self.min_score = settings.min_detection_score
        self.has_masks = not checkpoint.architecture.endswith(_DETECTION)
        self._labels = checkpoint.config.get("id2label", {})
        self._family = checkpoint.config.get("model_type")
        self._choose = Chooser(
            checkpoint.name,
            self._labels,
            settings,
            _DETR_TEMPERATURE if self._family == "detr" else 1,
        )
        self.checkpoint = checkpoint
        self._task = "yolo" if self._family == "yolo" else "detection"
        self._is_detr = self._keeps_accuracy_in_int8 = self._family == "detr" and not self.has_masks
        super().__init__(settings, runtime)
        self._pixels = round(settings.detector_megapixels * 1e6)

    def __call__(self, image: Array) -> Detections:
        return self.decode(self._infer(image), (image.shape[0], image.shape[1]))

    def decode(self, outputs: list[Array], size: Size) -> Detections:
        """The detections in what the graph gave for an image of this size."""
        return self._choose(self._candidates(outputs, size), self.min_score, size)

    def _error(self, outputs: list[Array], expected: list[Array], recipe: Recipe) -> float:
        def of_labels(arrays: list[Array]) -> Candidates:
            candidates = self._candidates(arrays, recipe.input_size)
            return replace(
                candidates, probabilities=candidates.probabilities[:, : len(self._labels)]
            )

        return disagreement(of_labels(outputs), of_labels(expected))

    def _candidates(self, outputs: list[Array], size: Size) -> Candidates:
        if self._family == "yolo":
            return yolo_candidates(outputs, self.checkpoint.config, size, self._network_size(size))
        return self._queries(size, *outputs)

    def _queries(
        self, size: Size, logits: Array, boxes: Array, patches: Array | None = None
    ) -> Candidates:
        logits = logits.astype(np.float64)
        softmax = logits.shape[1] > len(self._labels)  # it has a further column, for 'no object'
        if softmax:
            probabilities = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        else:
            probabilities = logistic(logits)
        corners = corners_of(boxes + self._lost_top(size) * np.array([0, -0.5, 0, 1]), size)
        if patches is None:
            return Candidates(corners, probabilities, softmax)
        if self.checkpoint.architecture.endswith(_MASKS_ONLY):
            # These score a query by how sure its mask is, too.
            inside = patches > 0
            certainty = (logistic(patches) * inside).sum((1, 2)) / np.maximum(inside.sum((1, 2)), 1)
            probabilities *= certainty[:, None]
        return Candidates(
            corners, probabilities, softmax, lambda row: patch_mask(patches[row], boxes[row], size)
        )

    def _lost_top(self, image_size: Size) -> float:
        """The share of the image's height by which DETR cuts boxes short, on fewer rows than it was
        ever trained on."""
        rows = self._network_size(image_size)[0]
        return _LOST_CELLS * _STRIDE * max(1 / rows - 1 / _FEWEST_TRAINED_ROWS, 0) * self._is_detr

    def _network_size(self, image_size: Size) -> Size:
        trained = self.checkpoint.preprocessor.get("size")
        if isinstance(trained, dict) and trained.get("height") and trained.get("width"):
            return trained["height"], trained["width"]
        if isinstance(trained, dict) and trained.get("shortest_edge", 0) == trained.get(
            "longest_edge"
        ):
            return trained["shortest_edge"], trained["shortest_edge"]
        pixels = self._pixels or (_GPU_PIXELS if self._runtime.on_gpu else _CPU_PIXELS)
        return fit_size(image_size, pixels, _STRIDE)
