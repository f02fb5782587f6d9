"""Print the simulator's occlusion figures for docs/results.md: python tools/measure_simulator.py
CAR.gltf ..."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import trimesh

from occ_perception import Frame, Object, Pipeline, Settings
from occ_perception.geometry.boxes import iou_2d
from occ_perception.simulation import Rig, simulate, street
from occ_perception.support.arrays import Array

SEEDS = (301, 302, 303, 304)
FRAMES = 10
RATE = 0.6
RIGS = {
    "camera at 0.19 m, 16 beams": Rig(
        rate=RATE, camera_height=0.19, lidar_height=0.3, beams=16, elevations_deg=(-15, 15)
    ),
    "camera at 1.65 m, 64 beams": Rig(rate=RATE),
    "camera at 1.65 m, 16 beams": Rig(rate=RATE, beams=16, elevations_deg=(-15, 15)),
    "camera at 2.5 m with a 120° lens, 64 beams": Rig(
        rate=RATE, camera_height=2.5, lidar_height=2.6, fov_deg=120
    ),
}


def drives(
    rig: Rig, seeds: Sequence[int], meshes: Sequence[Array]
) -> Iterator[tuple[Frame, list[Object]]]:
    """Streets in which the cars take turns: their own body, and then each mesh."""
    bodies = [None, *meshes]
    for seed in seeds:
        scene = street(seed, FRAMES / RATE)
        actors = [
            replace(a, mesh=bodies[i % len(bodies)]) if a.label == "car" else a
            for i, a in enumerate(scene.actors)
        ]
        for frame, truth in simulate(replace(scene, actors=actors), rig, FRAMES):
            yield replace(frame, standalone=True), truth


def matches(frames: Iterable[tuple[Frame, list[Object]]]) -> Iterator[tuple[Object, Object]]:
    """Each true object that is 25 pixels tall and mostly in the image, with its result if it has
    one."""
    pipeline = Pipeline(Settings(profile="lidar"))
    for frame, truth in frames:
        found = [item for item in pipeline(frame) if item.visible_fraction is not None]
        for true in (item for item in truth if item.visible_fraction and item.truncation <= 0.5):
            if found and true.amodal_box2d[3] - true.amodal_box2d[1] >= 25:
                overlaps = iou_2d(
                    true.amodal_box2d[None], np.array([item.amodal_box2d for item in found])
                )[0]
                if overlaps.max() >= 0.5:
                    yield true, found.pop(overlaps.argmax())


def figures(pairs: Iterable[tuple[Object, Object]]) -> str:
    """The count; the mean error for all, for cars and for those under 90% visible; the balanced
    accuracy."""
    rows = [
        (
            t.visible_fraction,
            abs(o.visible_fraction - t.visible_fraction),
            t.label == "car",
            o.occlusion,
        )
        for t, o in pairs
    ]
    true, error, car, score = np.array(rows).T
    balanced = (np.mean(score[true < 0.9] >= 0.5) + np.mean(score[true > 0.98] < 0.5)) / 2
    return (
        f"{len(true)} | {error.mean():.3f} | {error[car > 0].mean():.3f} | "
        f"{error[true < 0.9].mean():.3f} | {balanced:.2f}"
    )


def read_mesh(path: str) -> Array:
    """From glTF's axes to ours."""
    return trimesh.load_mesh(path).triangles[..., [2, 0, 1]]


if __name__ == "__main__":
    meshes = [read_mesh(path) for path in sys.argv[1:]]
    for name, rig in RIGS.items():
        print(f"| {name} | {figures(matches(drives(rig, SEEDS, meshes)))} |")
