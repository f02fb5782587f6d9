"""3D boxes from one image and its detections, with a model from `train boxes`."""

from dataclasses import replace

import numpy as np

from occ_perception.config import Settings
from occ_perception.data.classes import Catalogue
from occ_perception.data.frames import View
from occ_perception.geometry.columns import YAW
from occ_perception.models.boxes import spec as box_spec
from occ_perception.models.boxes.inputs import CROP, Windows, cut_out
from occ_perception.models.boxes.solver import Solver
from occ_perception.models.boxes.spec import BIN_ANGLES, BoxSpec
from occ_perception.models.hub import Checkpoint
from occ_perception.models.network import Network
from occ_perception.models.recipe import PROMPTS, Recipe, Size
from occ_perception.models.runtimes.engine import Runtime
from occ_perception.support.arrays import Array

_CPU_BATCH = 4


class BoxEstimator(Network):
    """Call it with a view that has an image and detections, for the same view with `estimates`."""

    def __init__(self, settings: Settings, runtime: Runtime | None = None) -> None:
        self.checkpoint = Checkpoint.open(settings.box_model)
        self._task = "boxes"
        self._spec = BoxSpec.read(self.checkpoint.name, self.checkpoint.config)
        self._full_extent = settings.full_extent_boxes
        self._catalogue = Catalogue(settings)
        super().__init__(settings, runtime)

    def __call__(self, view: View) -> View:
        if view.image is None or view.detections is None:
            return view
        found = view.detections
        names = list(self._spec.sizes)
        classes = [name if name in names else self._catalogue[name].label for name in found.classes]
        rows = [
            row
            for row, name in enumerate(classes)
            if name in names and not np.isnan(found.boxes[row]).any()
        ]
        if not rows:
            return view
        windows = Windows(view, found.boxes[rows], self._full_extent)
        image = np.ascontiguousarray(view.image)
        self.check(image)
        crops = np.array([cut_out(image, box) for box in windows.pixels])
        numbers = np.array([names.index(classes[row]) for row in rows])
        outputs = self._run(crops, windows.cues(numbers, len(names)))
        boxes, covariances = self._decode(outputs, windows, [classes[row] for row in rows])
        pairs = zip(rows, zip(boxes, covariances, strict=True), strict=True)
        return replace(
            view, estimates={row: pair for row, pair in pairs if np.isfinite(pair[1]).all()}
        )

    def recipe(self, height: int = 0, width: int = 0) -> Recipe:
        """The one engine, which takes a batch of crops as one tall image."""
        size = self._network_size(CROP)
        return self._recipe(size, size)

    def _network_size(self, image_size: Size) -> Size:
        return (PROMPTS if self._runtime.on_gpu else _CPU_BATCH) * CROP[0], CROP[1]

    def _run(self, crops: Array, cues: Array) -> Array:
        self.prepare(*CROP)  # which settles the runtime, and so the size of a batch
        batch = self._network_size(CROP)[0] // CROP[0]
        batches = np.resize(np.arange(len(crops)), (-(-len(crops) // batch), batch))
        outputs = [
            self._infer(crops[rows].reshape(-1, CROP[1], 3), cues[rows])[0] for rows in batches
        ]
        return np.vstack(outputs)[: len(crops)].astype(float)

    def _decode(self, outputs: Array, windows: Windows, classes: list[str]) -> tuple[Array, Array]:
        usual = np.array([self._spec.sizes[name] for name in classes])
        sizes = usual * np.exp(outputs[:, box_spec.SIZE].clip(-1, 1))
        # A vehicle's full-extent box is drawn round its 3D box.
        is_vehicle = np.array([[self._catalogue[name].vehicle] for name in classes])
        exact = ~windows.cut & is_vehicle & self._full_extent
        if self._spec.model == "yolo3d":
            yaws = windows.bearing + _heading(outputs)
            overhangs = outputs[:, box_spec.OVERHANGS].clip(*box_spec.OVERHANG_LIMITS)
            solver = Solver(windows, sizes, yaws, overhangs, exact, self._spec.ground)
            boxes = solver.solve()
        else:
            yaws = windows.bearing + np.arctan2(*outputs[:, box_spec.HEADING].T[::-1])
            boxes = np.column_stack(
                [windows.centres(outputs[:, box_spec.PLACE].clip(-2, 2), usual), sizes, yaws]
            )
            solver = Solver(
                windows,
                sizes,
                yaws,
                windows.overhangs(boxes),
                np.zeros_like(exact),
                self._spec.ground,
            )
        covariances = solver.covariances(boxes)
        boxes[:, YAW] = np.angle(np.exp(1j * boxes[:, YAW]))
        return boxes, covariances


def _heading(outputs: Array) -> Array:
    """MultiBin: the likeliest bin's angle, and its turn from there."""
    best = outputs[:, box_spec.CONFIDENCES].argmax(axis=1)
    cos, sin = (
        outputs[:, box_spec.TURNS].reshape(len(outputs), -1, 2)[np.arange(len(outputs)), best].T
    )
    return BIN_ANGLES[best] + np.arctan2(sin, cos)
