"""The classes: for each, the whole shapes that it comes in and their usual sizes."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from occ_perception.config import Settings
from occ_perception.geometry.shapes import SHAPES, Shape, car_shapes
from occ_perception.support.errors import InputError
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


_RELATIVES = (
    {"car", "truck", "bus"},
    {"pedestrian", "cyclist"},
    {"cyclist", "bicycle", "motorcycle"},
)
"""Classes that a detector mistakes for each other."""
_ANYTHING = Variant(SHAPES["box"], (1.5, 1.0, 1.3), (0.8, 0.6, 0.5))


def related(a: ObjectClass, b: ObjectClass) -> bool:
    """Whether one object could be detected as either."""
    return a.label == b.label or any(a.label in group and b.label in group for group in _RELATIVES)


def _built_in() -> dict[str, ObjectClass]:
    # Car sizes lie midway between European and American fleets. `amodal.priors` learns which it
    # sees.
    cars = car_shapes()
    hatchback = Variant(cars["hatchback"], (3.95, 1.72, 1.56), (0.07, 0.05, 0.045), 0.45)
    saloon = Variant(cars["saloon"], (4.5, 1.77, 1.54), (0.055, 0.05, 0.04), 0.35)
    suv = Variant(cars["suv"], (4.5, 1.86, 1.8), (0.07, 0.05, 0.05), 0.15)
    van = Variant(cars["van"], (5.2, 2.0, 2.2), (0.13, 0.07, 0.11), 0.05)
    truck = Variant(SHAPES["truck"], (8.5, 2.5, 3.2), (0.3, 0.09, 0.14))
    bus = Variant(SHAPES["bus"], (11.5, 2.6, 3.2), (0.2, 0.06, 0.1))
    tram = Variant(SHAPES["bus"], (16.0, 2.5, 3.5), (0.4, 0.08, 0.08))
    adult = Variant(SHAPES["person"], (0.8, 0.65, 1.73), (0.18, 0.14, 0.06), 0.9)
    child = Variant(SHAPES["person"], (0.55, 0.48, 1.25), (0.2, 0.16, 0.16), 0.06)
    seated = Variant(SHAPES["person"], (0.85, 0.6, 1.27), (0.2, 0.14, 0.09), 0.04)
    cyclist = Variant(SHAPES["cyclist"], (1.76, 0.62, 1.73), (0.08, 0.16, 0.06))
    bicycle = Variant(SHAPES["cyclist"], (1.72, 0.55, 1.1), (0.08, 0.16, 0.1))
    motorcycle = Variant(SHAPES["motorcycle"], (2.1, 0.8, 1.45), (0.12, 0.16, 0.16))
    dog = Variant(SHAPES["box"], (0.8, 0.3, 0.55), (0.35, 0.35, 0.35))
    trucks = (truck, replace(van, share=0.5), replace(suv, share=0.2))
    return {
        "car": ObjectClass("car", (hatchback, saloon, suv, van), vehicle=True, top_speed=40.0),
        "truck": ObjectClass("truck", trucks, vehicle=True, top_speed=30.0),
        "bus": ObjectClass("bus", (bus, van), vehicle=True, top_speed=30.0),
        "pedestrian": ObjectClass("pedestrian", (adult, child, seated), top_speed=4.0),
        "cyclist": ObjectClass("cyclist", (cyclist,), top_speed=10.0),
        "bicycle": ObjectClass("bicycle", (bicycle,)),
        "motorcycle": ObjectClass("motorcycle", (motorcycle,), top_speed=40.0),
        "dog": ObjectClass("dog", (dog,)),
        # Given boxes may name a finer kind, or one that the detector lacks.
        "van": ObjectClass("car", (van, replace(suv, share=0.02)), vehicle=True, top_speed=40.0),
        "person_sitting": ObjectClass("pedestrian", (seated,), top_speed=4.0),
        "tram": ObjectClass("tram", (tram,), vehicle=True, top_speed=25.0),
    }


class Catalogue:
    """The built-in classes and the user's own. Any other name is a box of almost any size."""

    def __init__(self, settings: Settings) -> None:
        self._classes = _built_in()
        for name, text in settings.pairs("custom_classes").items():
            name = name.lower()
            self._classes[name] = replace(
                self[name], label=name, variants=(_custom_variant(self[name], text),)
            )

    def __getitem__(self, name: str) -> ObjectClass:
        return self._classes.get(name) or ObjectClass(name, (_ANYTHING,))


def _custom_variant(kind: ObjectClass, text: str) -> Variant:
    """A size alone keeps the class's shape."""
    spread = (0.15, 0.15, 0.15)
    if Path(text).suffix.lower() in (".obj", ".ply", ".stl", ".gltf", ".glb"):
        return Variant(*_mesh_shape(user_path(text)), spread)
    try:
        length, width, height = map(float, text.replace("x", " ").replace(", ", " ").split())
    except ValueError:
        length = width = height = np.nan
    if not all(0.05 <= side <= 100 for side in (length, width, height)):
        raise InputError(
            f"class '{kind.label}' is given as '{text}'; "
            "write its length, width and height in metres, as '0.9 0.6 1.0'"
        )
    return Variant(kind.variants[0].shape, (length, width, height), spread)


def _mesh_shape(path: Path) -> tuple[Shape, Triple]:
    """The shape and size of a mesh in metres: x forward and z up, or z forward and y up for glTF as
    its standard says."""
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
    length, width, height = map(float, size)
    in_unit_box = (points - points.min(axis=0)) / size - 0.5
    return Shape.around(in_unit_box), (length, width, height)
