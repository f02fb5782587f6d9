"""A checkpoint on a runtime, for images of any size. No engine runs on real input unchecked."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from occ_perception.config import Settings
from occ_perception.models.hub import Checkpoint
from occ_perception.models.output_cache import OutputCache
from occ_perception.models.recipe import Recipe, Size, letterbox, resize
from occ_perception.models.runtimes.choice import usable_runtimes
from occ_perception.models.runtimes.engine import Engine, EngineError, Runtime
from occ_perception.models.runtimes.reference import relative_error
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line

_log = logging.getLogger(__name__)


class Network(ABC):
    """Holds one engine for each shape in use. Threads may share it.

    An engine that cannot run, or gives wrong results, is passed over for one in FP32, and then for
    the next runtime's.
    """

    checkpoint: Checkpoint
    cache: OutputCache | None = None
    """If set, the network runs only on inputs whose outputs are not in it."""
    _task: str
    _keeps_accuracy_in_int8 = False
    _tolerance = 0.04
    """The largest `_error` of a sound engine."""

    def __init__(self, settings: Settings, runtime: Runtime | None = None) -> None:
        """A subclass first sets its checkpoint and its task."""
        runtimes = iter([runtime]) if runtime else usable_runtimes(settings, self.checkpoint.onnx)
        self._choices = self._with_precisions(runtimes, settings.precision)
        self._runtime, self._precision = next(self._choices)
        self._engines: dict[Recipe, Engine] = {}
        self._lock = threading.RLock()

    @property
    def identity(self) -> dict[str, str]:
        """Which weights run, and how."""
        return {
            "name": self.checkpoint.name,
            "revision": self.checkpoint.revision,
            "runtime": self._runtime.name,
            "precision": self._precision,
        }

    def recipe(self, height: int, width: int) -> Recipe:
        """The engine for such images.

        A GPU resizes inside the graph; on a CPU, similar sizes share an engine.
        """
        if min(height, width) < 1:
            raise InputError(f"the image is {width}x{height} pixels; give one that is not empty")
        image_size = (int(height), int(width))
        network_size = self._network_size(image_size)
        if self._runtime.on_gpu:
            input_size = image_size
        elif self._task == "yolo":
            input_size, _ = letterbox(image_size, network_size)
        else:
            input_size = network_size
        return self._recipe(input_size, network_size)

    def is_prepared(self, height: int, width: int) -> bool:
        """Whether the engine for this image size is loaded."""
        return self.recipe(height, width) in self._engines

    def prepare(self, height: int, width: int) -> None:
        """Build or load the engine for this image size now, and not on the first such image."""
        with self._lock:
            faults: list[str] = []
            while (recipe := self.recipe(height, width)) not in self._engines:
                try:
                    self._engines[recipe] = self._checked_engine(recipe)
                except InputError as error:
                    if not (faults or isinstance(error, EngineError)):
                        # The model or the cache is at fault, which no other engine would cure.
                        raise
                    faults.append(f"{self._runtime.name} in {self._precision}: {error}")
                    self._fall_back(faults)

    @staticmethod
    def check(image: Array) -> None:
        """Refuse an array that is no image."""
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
            raise InputError(
                f"the image is {image.dtype} of shape {image.shape}; "
                "give RGB uint8, height x width x 3"
            )

    @abstractmethod
    def _network_size(self, image_size: Size) -> Size:
        """The size at which the network sees such an image."""

    def _error(self, outputs: list[Array], expected: list[Array], recipe: Recipe) -> float:
        """How far an engine's outputs are from the reference's."""
        return max(map(relative_error, outputs, expected))

    def _recipe(self, input_size: Size, network_size: Size) -> Recipe:
        return Recipe(
            task=self._task,
            source=str(self.checkpoint.path),
            revision=self.checkpoint.revision,
            input_size=input_size,
            network_size=network_size,
            precision=self._precision,
            on_gpu=self._runtime.on_gpu,
        )

    def _infer(self, image: Array, *others: Array) -> list[Array]:
        self.check(image)
        height, width = image.shape[:2]

        def facts() -> tuple[object, ...]:
            return self.identity, self.recipe(height, width), image.shape

        def run() -> list[Array]:
            recipe = self.recipe(height, width)
            pixels = np.ascontiguousarray(resize(image, recipe.input_size))
            return self._engines[recipe](pixels, *others)

        with self._lock:
            if self.cache is not None and not self.is_prepared(height, width):
                stored = self.cache.recall(facts(), (image, *others))
                if stored is not None:
                    return stored
            self.prepare(height, width)  # which may change the facts
            if self.cache is None:
                return run()
            return self.cache.remember(facts(), (image, *others), run)

    def _with_precisions(
        self, runtimes: Iterator[Runtime], wanted: str
    ) -> Iterator[tuple[Runtime, str]]:
        for runtime in runtimes:
            fastest = runtime.fastest_precision(self._keeps_accuracy_in_int8)
            if wanted == "auto" and fastest != "fp32":
                yield runtime, fastest
            yield runtime, "fp32"

    def _checked_engine(self, recipe: Recipe) -> Engine:
        try:
            engine = self._runtime.load(recipe)
            if (reference := self._runtime.reference(recipe)) is None:
                return engine
            outputs = engine(*reference.inputs)
        except RuntimeError as error:  # as CUDA, PyTorch and OpenVINO all report a failure
            raise EngineError(f"the engine cannot run ({first_line(error)})") from error
        if [output.shape for output in outputs] != [output.shape for output in reference.outputs]:
            raise EngineError("the engine's outputs have the wrong shapes")
        if not all(np.isfinite(output).all() for output in outputs):
            raise EngineError("the engine's results are not finite")
        deviation = self._error(outputs, reference.outputs, recipe)
        _log.debug("%s on %s is %.4f from its reference", recipe, self._runtime.name, deviation)
        if not deviation <= self._tolerance:
            raise EngineError(
                f"the engine's results are wrong, by {deviation:.0%} on the reference image"
            )
        return engine

    def _fall_back(self, faults: list[str]) -> None:
        choice = next(self._choices, None)
        if choice is None:
            raise InputError(
                f"no engine for '{self.checkpoint.name}' can be used [{' | '.join(faults)}]; "
                "update the runtime, or install another and set 'runtime' to auto"
            )
        self._runtime, self._precision = choice
        self._engines.clear()
        _log.warning(
            "not using '%s' on %s; trying %s in %s",
            self.checkpoint.name,
            faults[-1],
            self._runtime.name,
            self._precision,
        )
