"""Runs networks on an NVIDIA GPU with TensorRT 10.3 to 11.x, or TensorRT-RTX."""

import logging
import weakref
import zlib
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from occ_perception.models.recipe import Recipe
from occ_perception.models.runtimes.builder import cached_engine, cached_reference
from occ_perception.models.runtimes.cuda import Buffer, Device, Stream
from occ_perception.models.runtimes.engine import Engine, EngineError
from occ_perception.models.runtimes.reference import Reference
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.files import cache_folder, read_checked, write_checked
from occ_perception.support.gpu import has_nvidia_gpu, tensorrt_module

_log = logging.getLogger(__name__)
trt: Any = import_module(tensorrt_module())

_OLDEST = (10, 3)
_IS_RTX = trt.__name__ == "tensorrt_rtx"


class _Logger(trt.ILogger):
    """Sends TensorRT's messages to our log, and keeps the last error, since a failed call only
    returns None."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.last_error = "no reason given"

    def log(self, severity: Any, message: str) -> None:
        _log.debug("%s", message)
        if int(severity) <= int(trt.ILogger.Severity.ERROR):
            self.last_error = " ".join(message.split())


_LOGGER = _Logger()


class TensorRtRuntime:
    """FP16, with resizing and normalisation on the GPU."""

    name = "tensorrt"
    on_gpu = True

    def __init__(self) -> None:
        if not _IS_RTX and tuple(int(part) for part in trt.__version__.split(".")[:2]) < _OLDEST:
            raise InputError(
                f"TensorRT {trt.__version__} is too old; "
                "install 10.3 or later, or set 'runtime' to torch"
            )
        try:
            self._device = Device()
            self._device.activate()
            self._runtime = trt.Runtime(_LOGGER)
        except (
            RuntimeError,
            TypeError,
        ) as error:  # The bindings raise TypeError when a constructor gets no object.
            raise InputError(
                "TensorRT cannot start "
                f"({_LOGGER.last_error if isinstance(error, TypeError) else error}); "
                "install the build that matches the NVIDIA driver, or choose another 'runtime'"
            ) from error
        if (
            _IS_RTX
            and f"SM{self._device.compute_capability}" not in trt.ComputeCapability.__members__
        ):
            raise InputError(
                f"TensorRT-RTX does not support the {self._device.description}; "
                "run: pip install tensorrt"
            )

    def fastest_precision(self, int8: bool) -> str:
        return "fp16"

    def load(self, recipe: Recipe) -> Engine:
        target = {trt.__name__: trt.__version__, "gpu": self._device.description}
        return cached_engine(self.name, recipe, target, self._deserialize)

    def reference(self, recipe: Recipe) -> Reference | None:
        return cached_reference(recipe)

    def _deserialize(self, content: bytes) -> Engine | None:
        self._device.activate()
        engine = self._runtime.deserialize_cuda_engine(content)
        if engine is None:
            _log.warning("TensorRT refused an engine: %s", _LOGGER.last_error)
            return None
        kernels = cache_folder() / f"{zlib.crc32(content):08x}.kernels"
        return _Execution(self._device, self._runtime, engine, kernels)


class _Kernels:
    """TensorRT-RTX compiles kernels when an engine first runs.

    Keeping them spares the next start that.
    """

    def __init__(self, engine: Any, path: Path) -> None:
        self.config = engine.create_runtime_config()
        self._path = path
        self._kernels = self.config.create_runtime_cache()
        stored = read_checked(path)
        self._is_stored = stored is not None and self._kernels.deserialize(stored)
        self.config.set_runtime_cache(self._kernels)

    def save(self) -> None:
        if not self._is_stored:
            with suppress(OSError):  # a filled cache may be read-only
                write_checked(self._path, bytes(self._kernels.serialize()))


class _Execution:
    """One engine with its buffers and stream.

    A call replays upload, network and download as one CUDA graph.
    """

    def __init__(self, device: Device, runtime: Any, engine: Any, kernel_file: Path) -> None:
        self._device = device
        kernels = _Kernels(engine, kernel_file) if _IS_RTX else None
        self._context = engine.create_execution_context(*([kernels.config] if kernels else []))
        self._owners = (kernels, engine, runtime)  # These must outlive the context.
        if self._context is None:
            raise EngineError(
                f"TensorRT cannot run the engine ({_LOGGER.last_error}); free some GPU memory"
            )
        resources = ExitStack()
        # At exit the driver frees everything itself, while another thread may still be running the
        # engine.
        weakref.finalize(self, resources.close).atexit = False
        self._stream = Stream(resources)
        self._inputs: list[Buffer] = []
        self._outputs: list[Buffer] = []
        for name in sorted(map(engine.get_tensor_name, range(engine.num_io_tensors))):
            buffer = Buffer(
                tuple(engine.get_tensor_shape(name)),
                trt.nptype(engine.get_tensor_dtype(name)),
                resources,
            )
            self._context.set_tensor_address(name, int(buffer.device))
            if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
                self._inputs.append(buffer)
            else:
                self._outputs.append(buffer)
        # The first run does set-up work that cannot be captured.
        self._enqueue()
        self._stream.wait()
        if kernels is not None:
            kernels.save()
        capturable = not _IS_RTX or self._context.is_stream_capturable(int(self._stream.handle))
        self._replay = self._stream.capture(self._enqueue) if capturable else self._enqueue

    def __call__(self, *inputs: Array) -> list[Array]:
        self._device.activate()
        for buffer, values in zip(self._inputs, inputs, strict=True):
            np.copyto(buffer.array, values)
        self._replay()
        self._stream.wait()
        return [output.array.copy() for output in self._outputs]

    def _enqueue(self) -> None:
        for buffer in self._inputs:
            buffer.upload(self._stream)
        if not self._context.execute_async_v3(int(self._stream.handle)):
            raise RuntimeError(f"TensorRT could not run the engine: {_LOGGER.last_error}")
        for output in self._outputs:
            output.download(self._stream)


def parse_onnx(builder: Any, path: Path) -> tuple[Any, Any]:
    """The network, and the parser that holds its weights.

    It is strongly typed: the graph alone sets precision.
    """
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _LOGGER)
    if not parser.parse_from_file(str(path)):
        raise RuntimeError(parser.get_error(0).desc())
    return network, parser


def compile_onnx(path: Path, recipe: Recipe) -> bytes:
    """The serialised engine."""
    builder = trt.Builder(_LOGGER)
    network, _parser = parse_onnx(builder, path)
    config = builder.create_builder_config()
    if recipe.precision == "fp32":
        config.clear_flag(trt.BuilderFlag.TF32)
    if _IS_RTX:
        # Without it, a stream cannot be captured.
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
        if has_nvidia_gpu():  # The default list of GPUs leaves out Turing.
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise RuntimeError(_LOGGER.last_error)
    return bytes(engine)
