"""The few CUDA driver calls that running an engine takes."""

import ctypes
import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from cuda.bindings import driver

from occ_perception.support.arrays import Array

_log = logging.getLogger(__name__)


def call(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    """The result of a driver function, which reports failure by a status."""
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None


class Device:
    """The first visible GPU, through the primary context that TensorRT and PyTorch also use."""

    def __init__(self) -> None:
        call(driver.cuInit, 0)
        device = call(driver.cuDeviceGet, 0)
        self._context = call(driver.cuDevicePrimaryCtxRetain, device)
        name = call(driver.cuDeviceGetName, 256, device).split(b"\0")[0].decode()
        attributes = driver.CUdevice_attribute
        major = call(
            driver.cuDeviceGetAttribute,
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            device,
        )
        minor = call(
            driver.cuDeviceGetAttribute,
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            device,
        )
        self.compute_capability = f"{major}{minor}"
        self.description = (
            f"{name}, SM {major}.{minor}, CUDA driver {call(driver.cuDriverGetVersion)}"
        )

    def activate(self) -> None:
        """Make it the calling thread's device."""
        call(driver.cuCtxSetCurrent, self._context)


class Stream:
    """A queue of GPU work that waits for no other. `resources` frees it and its graphs."""

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources
        self.handle = call(
            driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value
        )
        resources.callback(driver.cuStreamDestroy, self.handle)

    def wait(self) -> None:
        call(driver.cuStreamSynchronize, self.handle)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """A function that replays what `enqueue` queues: as one CUDA graph, or else `enqueue`
        itself.

        An engine whose shapes depend on its data, such as a YOLO with NMS, cannot be captured.
        """
        try:
            return self._as_graph(enqueue)
        except RuntimeError as error:
            _log.info("the engine runs without a CUDA graph: %s", error)
            return enqueue

    def _as_graph(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        # Thread-local, so that other threads may use the GPU meanwhile.
        call(
            driver.cuStreamBeginCapture,
            self.handle,
            driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
        )
        try:
            enqueue()
        finally:
            graph = call(driver.cuStreamEndCapture, self.handle)
        self._resources.callback(driver.cuGraphDestroy, graph)
        executable = call(driver.cuGraphInstantiate, graph, 0)
        self._resources.callback(driver.cuGraphExecDestroy, executable)
        return lambda: call(driver.cuGraphLaunch, executable, self.handle)


class Buffer:
    """A pinned host array and its twin on the device. `resources` frees both."""

    def __init__(self, shape: tuple[int, ...], dtype: type, resources: ExitStack) -> None:
        self._size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self._host = call(driver.cuMemAllocHost, self._size)
        resources.callback(driver.cuMemFreeHost, self._host)
        self.device = call(driver.cuMemAlloc, self._size)
        resources.callback(driver.cuMemFree, self.device)
        memory = (ctypes.c_byte * self._size).from_address(int(self._host))
        self.array: Array = np.frombuffer(memoryview(memory), dtype).reshape(shape)

    def upload(self, stream: Stream) -> None:
        call(driver.cuMemcpyHtoDAsync, self.device, self._host, self._size, stream.handle)

    def download(self, stream: Stream) -> None:
        call(driver.cuMemcpyDtoHAsync, self._host, self.device, self._size, stream.handle)
