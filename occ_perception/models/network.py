"""A checkpoint on a runtime, for images of any size."""

import threading
from abc import ABC, abstractmethod

import numpy as np

from occ_perception.arrays import Array
from occ_perception.config import Settings
from occ_perception.errors import InputError
from occ_perception.models.hub import Checkpoint
from occ_perception.models.recipe import Recipe, Size, resize
from occ_perception.models.runtime import Engine, choose_runtime


class Network(ABC):
    """Holds one engine for each shape in use. Threads may share it."""

    def __init__(self, task: str, checkpoint: Checkpoint, settings: Settings) -> None:
        self._task = task
        self._checkpoint = checkpoint
        self._runtime = choose_runtime(settings)
        self._precision = self._runtime.fastest_precision(task) if settings.precision == "auto" else settings.precision
        self._engines: dict[Recipe, Engine] = {}
        self._lock = threading.RLock()

    @property
    def identity(self) -> dict[str, str]:
        """Which weights run, and how."""
        return {
            "name": self._checkpoint.name,
            "revision": self._checkpoint.revision,
            "runtime": self._runtime.name,
            "precision": self._precision,
        }

    def recipe(self, height: int, width: int) -> Recipe:
        """The engine for such images. A GPU resizes inside the graph; on a CPU, similar sizes share an engine."""
        if min(height, width) < 1:
            raise InputError(f"the image is {width}x{height} pixels; give one that is not empty")
        size = self._network_size((height, width))
        input_size = (int(height), int(width)) if self._runtime.on_gpu else size
        return Recipe(self._task, str(self._checkpoint.folder), self._checkpoint.revision, input_size, size, self._precision)

    def prepare(self, height: int, width: int) -> None:
        """Build or load the engine for this image size now, and not on the first such image."""
        recipe = self.recipe(height, width)
        with self._lock:
            if recipe not in self._engines:
                self._engines[recipe] = self._runtime.load(recipe)

    @abstractmethod
    def _network_size(self, image_size: Size) -> Size:
        """The size at which the network sees such an image."""

    def _infer(self, image: Array) -> list[Array]:
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
            raise InputError(f"the image is {image.dtype} of shape {image.shape}; give RGB uint8, height x width x 3")
        recipe = self.recipe(*image.shape[:2])
        pixels = np.ascontiguousarray(resize(image, recipe.input_size))
        with self._lock:
            self.prepare(*image.shape[:2])
            return self._engines[recipe](pixels)
