"""Runs networks on the CPU with OpenVINO."""

import io
import platform
from pathlib import Path
from typing import Any

from occ_perception.models.export.street_images import calibration_images
from occ_perception.models.recipe import Recipe
from occ_perception.models.runtimes.builder import cached_engine, cached_reference
from occ_perception.models.runtimes.engine import Engine
from occ_perception.models.runtimes.quiet_openvino import openvino
from occ_perception.models.runtimes.reference import Reference
from occ_perception.support.arrays import Array

_PRECISIONS = {"f32": "fp32", "f16": "fp16", "bf16": "bf16"}


class OpenVinoRuntime:
    """INT8 on x86-64, for networks that allow it; otherwise the narrowest float that the CPU has
    instructions for."""

    name = "openvino"
    on_gpu = False

    def __init__(self) -> None:
        self._core = openvino.Core()

    def fastest_precision(self, int8: bool) -> str:
        if int8 and platform.machine() == "x86_64":
            return "int8"
        hint = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT")
        return _PRECISIONS[hint.get_type_name()]

    def load(self, recipe: Recipe) -> Engine:
        target = {
            "openvino": openvino.get_version(),
            "cpu": " ".join([platform.machine(), *_cpu_features()]),
        }
        return cached_engine(
            self.name, recipe, target, lambda content: self._import(content, recipe)
        )

    def reference(self, recipe: Recipe) -> Reference | None:
        return cached_reference(recipe)

    def _import(self, content: bytes, recipe: Recipe) -> Engine | None:
        try:
            imported = self._core.import_model(io.BytesIO(content), "CPU", _options(recipe))
            request = imported.create_infer_request()
        except RuntimeError:
            return None

        def run(*inputs: Array) -> list[Array]:
            return list(request.infer(inputs).to_tuple())

        return run


def compile_onnx(path: Path, recipe: Recipe) -> bytes:
    """The compiled model, for this CPU."""
    core = openvino.Core()
    model = core.read_model(path)
    if recipe.precision == "int8":
        model = _quantize(model, recipe)
    stream = io.BytesIO()
    core.compile_model(model, "CPU", _options(recipe)).export_model(stream)
    return stream.getvalue()


def _quantize(model: Any, recipe: Recipe) -> Any:
    """Only the backbone, less its first layer.

    Rounding the transformer's sums gains no time, and makes boxes jitter.
    """
    import nncf

    steps = [
        step
        for step in model.get_ordered_ops()
        if step.get_type_name() not in ("Constant", "Result")
    ]
    first, *_, last = (
        index for index, step in enumerate(steps) if step.get_type_name() == "Convolution"
    )
    kept = nncf.IgnoredScope(
        names=[step.get_friendly_name() for step in (steps[first], *steps[last:])], validate=False
    )
    return nncf.quantize(
        model, nncf.Dataset(calibration_images(recipe.input_size)), ignored_scope=kept
    )


def _options(recipe: Recipe) -> dict[str, Any]:
    # Pinned threads of several nodes would all land on the same cores.
    options = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    return {**options, "INFERENCE_PRECISION_HINT": "f32"} if recipe.precision == "fp32" else options


def _cpu_features() -> list[str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next(
        (sorted(line.split()[2:]) for line in lines if line.startswith(("flags", "Features"))), []
    )
