"""The choice of a runtime."""

import logging
import platform
from collections.abc import Iterator

from occ_perception.config import Settings
from occ_perception.models.runtimes.engine import Runtime
from occ_perception.support.errors import InputError
from occ_perception.support.gpu import has_nvidia_gpu, tensorrt_module
from occ_perception.support.optional import first_line, is_installed, require

_log = logging.getLogger(__name__)


def require_tensorrt() -> None:
    """Refuse to go on without it. For ARM there is none on PyPI."""
    if platform.machine() == "aarch64" and not is_installed(tensorrt_module()):
        raise InputError(
            "TensorRT's Python bindings are not installed; on a Jetson with JetPack 6.1 or later, "
            "run: sudo apt install python3-libnvinfer"
        )
    require("tensorrt", "the TensorRT runtime", tensorrt_module(), "cuda.bindings")


def choose_runtime(settings: Settings, onnx: bool = False) -> Runtime:
    """The first of `usable_runtimes`."""
    return next(usable_runtimes(settings, onnx))


def usable_runtimes(settings: Settings, onnx: bool = False) -> Iterator[Runtime]:
    """The runtime that the settings name, or else each that starts here, the fastest first.

    It gives at least one. PyTorch runs no `onnx` graph.
    """
    if settings.runtime != "auto":
        if settings.runtime == "torch" and onnx:
            raise InputError(
                "PyTorch cannot run an ONNX file or an exported folder; set 'runtime' to auto"
            )
        yield _announced(_open(settings.runtime), "the 'runtime' setting asks for it")
        return
    has_gpu = has_nvidia_gpu()
    refusals: list[str] = []
    found = False
    for name in _fastest_first(has_gpu, has_torch=not onnx and is_installed("torch")):
        try:
            runtime = _open(name)
        except InputError as error:
            refusals.append(str(error))
            continue
        reasons = ["there is an NVIDIA GPU" if has_gpu else "there is no NVIDIA GPU", *refusals]
        degraded = found or (has_gpu and name != "tensorrt")
        found = True
        yield _announced(
            runtime, ", and ".join(reasons), logging.WARNING if degraded else logging.INFO
        )
    if not found:
        raise InputError(refusals[0])


def _fastest_first(has_gpu: bool, has_torch: bool) -> Iterator[str]:
    if has_gpu:
        yield "tensorrt"
    if has_gpu and has_torch and _torch_has_cuda():
        yield from ("torch", "openvino")
    else:
        yield from ("openvino", "torch") if has_torch else ("openvino",)


def _torch_has_cuda() -> bool:
    import torch

    return bool(torch.cuda.is_available())


def _announced(runtime: Runtime, reason: str, level: int = logging.INFO) -> Runtime:
    _log.log(
        level, "using %s on the %s: %s", runtime.name, "GPU" if runtime.on_gpu else "CPU", reason
    )
    return runtime


def _open(name: str) -> Runtime:
    if name == "tensorrt":
        if not has_nvidia_gpu():
            raise InputError(
                "TensorRT needs an NVIDIA GPU and its driver, and none was found; "
                "set 'runtime' to auto"
            )
        require_tensorrt()
        try:
            from occ_perception.models.runtimes.tensorrt_runtime import TensorRtRuntime
        except (ImportError, OSError) as error:
            raise InputError(
                f"TensorRT does not load ({first_line(error)}); reinstall it, or change 'runtime'"
            ) from error
        return TensorRtRuntime()
    if name == "openvino":
        require("openvino", "the OpenVINO runtime", "openvino")
        from occ_perception.models.runtimes.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime()
    require("export", "the PyTorch runtime", "torch", "transformers")
    from occ_perception.models.runtimes.torch_runtime import TorchRuntime

    return TorchRuntime()
