"""The classes: for each, the whole shapes that it comes in and their usual sizes."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from occ_perception.config import Settings
from occ_perception.errors import InputError
from occ_perception.geometry.shapes import SHAPES, Shape
from occ_perception.support.files import user_path
from occ_perception.support.optional import require

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Variant:
    """One build of a class."""

    shape: Shape
    size: Triple
    """Length, width and height in metres."""
    spread: Triple
    """Their standard deviations, as shares."""
    share: float = 1.0


@dataclass(frozen=True)
class ObjectClass:
    """What is known of a class before any of it is seen."""

    label: str
    variants: tuple[Variant, ...]
    vehicle: bool = False
    """A closed body with flat sides that drives along its length, unlike a person or a bicycle."""
    top_speed: float = 8.0


# Car sizes lie midway between European and American fleets; `amodal.priors` learns which one it is looking at.
_HATCHBACK = Variant(SHAPES["hatchback"], (3.95, 1.72, 1.56), (0.07, 0.05, 0.045), 0.45)
_SALOON = Variant(SHAPES["saloon"], (4.5, 1.77, 1.54), (0.055, 0.05, 0.04), 0.35)
_SUV = Variant(SHAPES["suv"], (4.5, 1.86, 1.8), (0.07, 0.05, 0.05), 0.15)
_VAN = Variant(SHAPES["van"], (5.2, 2.0, 2.2), (0.13, 0.07, 0.11), 0.05)
_TRUCK = Variant(SHAPES["truck"], (8.5, 2.5, 3.2), (0.3, 0.09, 0.14))
_ADULT = Variant(SHAPES["person"], (0.8, 0.65, 1.73), (0.18, 0.14, 0.06), 0.9)
_CHILD = Variant(SHAPES["person"], (0.55, 0.48, 1.25), (0.2, 0.16, 0.16), 0.06)
_SEATED = Variant(SHAPES["person"], (0.85, 0.6, 1.27), (0.2, 0.14, 0.09), 0.04)
_ANYTHING = Variant(SHAPES["box"], (1.5, 1.0, 1.3), (0.8, 0.6, 0.5))

_CLASSES = {
    "car": ObjectClass("car", (_HATCHBACK, _SALOON, _SUV, _VAN), True, 40.0),
    "truck": ObjectClass("truck", (_TRUCK, replace(_VAN, share=0.5), replace(_SUV, share=0.2)), True, 30.0),
    "bus": ObjectClass("bus", (Variant(SHAPES["bus"], (11.5, 2.6, 3.2), (0.2, 0.06, 0.1)), _VAN), True, 30.0),
    "pedestrian": ObjectClass("pedestrian", (_ADULT, _CHILD, _SEATED), top_speed=4.0),
    "cyclist": ObjectClass("cyclist", (Variant(SHAPES["cyclist"], (1.76, 0.62, 1.73), (0.08, 0.16, 0.06)),), top_speed=10.0),
    "bicycle": ObjectClass("bicycle", (Variant(SHAPES["cyclist"], (1.72, 0.55, 1.1), (0.08, 0.16, 0.1)),)),
    "motorcycle": ObjectClass(
        "motorcycle", (Variant(SHAPES["motorcycle"], (2.1, 0.8, 1.45), (0.12, 0.16, 0.16)),), False, 40.0
    ),
    "dog": ObjectClass("dog", (Variant(SHAPES["box"], (0.8, 0.3, 0.55), (0.35, 0.35, 0.35)),)),
    # Given boxes may name a finer kind, or one that the detector lacks.
    "van": ObjectClass("car", (_VAN, replace(_SUV, share=0.02)), True, 40.0),
    "person_sitting": ObjectClass("pedestrian", (_SEATED,), top_speed=4.0),
    "tram": ObjectClass("tram", (Variant(SHAPES["bus"], (16.0, 2.5, 3.5), (0.4, 0.08, 0.08)),), True, 25.0),
}


class Catalogue:
    """The built-in classes and the user's own. Any other name is a box of almost any size."""

    def __init__(self, settings: Settings) -> None:
        self._classes = dict(_CLASSES)
        for name, text in settings.pairs("custom_classes").items():
            name = name.lower()
            self._classes[name] = replace(self[name], label=name, variants=(_custom_variant(name, text),))

    def __getitem__(self, name: str) -> ObjectClass:
        return self._classes.get(name) or ObjectClass(name, (_ANYTHING,))


def _custom_variant(name: str, text: str) -> Variant:
    spread = (0.15, 0.15, 0.15)
    if Path(text).suffix.lower() in (".obj", ".ply", ".stl", ".gltf", ".glb"):
        return Variant(*_mesh_shape(user_path(text)), spread)
    try:
        length, width, height = map(float, text.replace("x", " ").replace(", ", " ").split())
    except ValueError:
        length = width = height = np.nan
    if not all(0.05 <= side <= 100 for side in (length, width, height)):
        raise InputError(
            f"class '{name}' is given as '{text}'; write its length, width and height in metres, as '0.9 0.6 1.0'"
        )
    return Variant(_CLASSES[name].variants[0].shape if name in _CLASSES else SHAPES["box"], (length, width, height), spread)


def _mesh_shape(path: Path) -> tuple[Shape, Triple]:
    """The shape and size of a mesh in metres: x forward and z up, or z forward and y up for glTF as its standard says."""
    require("meshes", "a class with a mesh", "trimesh")
    import trimesh

    try:
        mesh = trimesh.load_mesh(path)
        points = np.vstack([mesh.vertices, trimesh.sample.sample_surface(mesh, 4000, seed=0)[0]])
    except (OSError, ValueError, IndexError, KeyError) as error:
        raise InputError(f"cannot read the mesh {path}: {error}; check the file") from error
    points = points[:, [2, 0, 1]] if path.suffix.lower() in (".gltf", ".glb") else points
    size = np.ptp(points, axis=0)
    if not 0.05 <= size.min() <= size.max() <= 100:
        raise InputError(f"the mesh {path} measures {np.round(size, 3)}; save it in metres")
    return Shape.around((points - points.min(axis=0)) / size - 0.5), (float(size[0]), float(size[1]), float(size[2]))
