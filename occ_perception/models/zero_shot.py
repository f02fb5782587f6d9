"""Finds classes by name, with a zero-shot `transformers` detector such as OWLv2 or Grounding DINO.
It runs in PyTorch."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from occ_perception.data.detections import Detections
from occ_perception.geometry.boxes import area_2d
from occ_perception.models.detection.labels import tidy
from occ_perception.models.detection.masks import corners_of
from occ_perception.models.hub import TOKENIZER_FILES, Checkpoint, fetch
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line, require

_MOST = 100


class ZeroShotDetector:
    """Call it with an RGB uint8 image."""

    def __init__(self, name: str, classes: Sequence[str], min_score: float) -> None:
        require("export", "--classes", "torch", "transformers")
        import torch
        import transformers

        from occ_perception.models.export.loading import load_model, quiet

        fetch(name, TOKENIZER_FILES)
        self.checkpoint = Checkpoint.open(name)
        self._classes = list(classes)
        self._min_score = min_score
        families = ("owlvit", "owlv2", "grounding-dino", "mm-grounding-dino")
        if self.checkpoint.config.get("model_type") not in families:
            raise InputError(
                f"'{name}' is a {self.checkpoint.architecture}; "
                "give an OWL or a Grounding DINO checkpoint"
            )
        try:
            with quiet():
                self._processor = transformers.AutoProcessor.from_pretrained(
                    self.checkpoint.path, local_files_only=True, trust_remote_code=False
                )
        except Exception as error:  # A damaged tokenizer raises whatever its first reader does.
            raise InputError(
                f"cannot load the processor of '{name}' ({first_line(error)}); restore its files"
            ) from error
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = load_model("detection", str(self.checkpoint.path)).to(self._device)
        self.identity = {
            "name": name,
            "revision": self.checkpoint.revision,
            "runtime": "torch",
            "precision": "fp32",
        }

    def __call__(self, image: Array) -> Detections:
        family = self.checkpoint.config["model_type"]
        phrases = [name.replace("_", " ") for name in self._classes]
        text: str | list[list[str]]
        if "owl" in family:
            text = [[f"a photo of a {phrase}" for phrase in phrases]]
        else:
            text = " . ".join(phrases) + " ."
        outputs = self._model(
            **self._processor(images=image, text=text, return_tensors="pt").to(self._device)
        )
        scores = outputs.logits[0].sigmoid().cpu().numpy()
        boxes = outputs.pred_boxes[0].cpu().numpy()
        if "owl" not in family:
            # A score for each token: the start, and then each phrase and its full stop.
            lengths = [len(self._processor.tokenizer.tokenize(phrase)) + 1 for phrase in phrases]
            stops = accumulate(lengths)
            scores = np.column_stack(
                [scores[:, b - n + 1 : b].max(axis=1) for b, n in zip(stops, lengths, strict=True)]
            )
        height, width = image.shape[:2]
        padded = (max(height, width),) * 2 if family == "owlv2" else (height, width)
        boxes = corners_of(boxes, padded).clip(0, (width, height) * 2)
        best = scores.max(axis=1)
        ranked = np.argsort(-best)[:_MOST]
        rows = [row for row in ranked if best[row] >= self._min_score and area_2d(boxes[row]) > 0]
        classes = tuple(self._classes[scores[row].argmax()] for row in rows)
        return tidy(Detections(boxes[rows], best[rows], classes))
