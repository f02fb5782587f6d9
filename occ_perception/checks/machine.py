"""What this machine can run networks with."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

import cv2
import numpy as np

from occ_perception.support.gpu import has_nvidia_gpu, tensorrt_module
from occ_perception.support.optional import is_installed


def machine_lines() -> Iterator[tuple[str, str]]:
    """Subjects, and what is known of each. No runtime is imported."""
    yield (
        "Python",
        f"{platform.python_version()} on {platform.machine()}, NumPy {np.__version__}, "
        f"OpenCV {cv2.__version__}",
    )
    yield "NVIDIA GPU", "found" if has_nvidia_gpu() else "none"
    for name, extra, modules in (
        ("tensorrt", "tensorrt", (tensorrt_module(), "cuda.bindings")),
        ("openvino", "openvino", ("openvino",)),
        ("torch", "export", ("torch", "transformers")),
    ):
        if not all(map(is_installed, modules)):
            from_apt = modules[0] == "tensorrt_rtx" and platform.machine() == "aarch64"
            source = "apt's python3-libnvinfer and " if from_apt else ""
            yield f"runtime {name}", f"not installed; it comes with {source}the '{extra}' extra"
        else:
            lacks_gpu = name == "tensorrt" and not has_nvidia_gpu()
            remark = ", but it needs an NVIDIA GPU" if lacks_gpu else ""
            yield f"runtime {name}", _version(modules[0]) + remark


def _version(module: str) -> str:
    for name in (module, f"{module}-cu13", f"{module}-cu12"):
        with suppress(metadata.PackageNotFoundError):
            return f"{name} {metadata.version(name)}"
    return "installed"
