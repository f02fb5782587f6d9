"""Tracked amodal 3D boxes with occlusion scores, from camera and LiDAR."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from occ_perception.config import Settings
    from occ_perception.detections import Detections
    from occ_perception.errors import InputError
    from occ_perception.frames import Frame, Scan, View
    from occ_perception.geometry.camera import Camera
    from occ_perception.messages.objects import read_objects
    from occ_perception.objects import Object
    from occ_perception.pipeline import Pipeline

__version__ = "0.1.0"
__all__ = ["Camera", "Detections", "Frame", "InputError", "Object", "Pipeline", "Scan", "Settings", "View", "read_objects"]

_MODULES = ("errors", "config", "frames", "messages.objects", "pipeline")


def __getattr__(name: str) -> Any:
    """Import on first use, so that a launch file can read settings under a Python that has only PyYAML."""
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
