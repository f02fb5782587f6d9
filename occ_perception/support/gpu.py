"""What this machine has of NVIDIA's, found out without importing any of it."""

import ctypes

from occ_perception.support.optional import is_installed


def has_nvidia_gpu() -> bool:
    """Whether the CUDA driver offers this process a device."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int(0)
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return False
    return count.value > 0


def tensorrt_module() -> str:
    """TensorRT proper where it is installed, as on a Jetson, and otherwise TensorRT-RTX."""
    return "tensorrt" if is_installed("tensorrt") else "tensorrt_rtx"
