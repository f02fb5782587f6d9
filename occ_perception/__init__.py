"""Tracked amodal 3D boxes with occlusion scores, from camera and LiDAR."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from occ_perception.config import Settings
    from occ_perception.data.detections import Detections
    from occ_perception.data.frames import Frame, Scan, View
    from occ_perception.data.objects import Object
    from occ_perception.data.proposals import Proposal
    from occ_perception.geometry.camera import Camera
    from occ_perception.messages.objects import read_objects
    from occ_perception.pipeline import Pipeline
    from occ_perception.result import Result
    from occ_perception.support.errors import InputError

__version__ = "0.1.0"
__all__ = [
    "Camera",
    "Detections",
    "Frame",
    "InputError",
    "Object",
    "Pipeline",
    "Proposal",
    "Result",
    "Scan",
    "Settings",
    "View",
    "read_objects",
]

_MODULES = ("support.errors", "config", "data.frames", "messages.objects", "pipeline")


def __getattr__(name: str) -> Any:
    """Import on first use, so that a launch file can read settings under a Python that has only
    PyYAML."""
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
