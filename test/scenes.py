"""Simulated frames whose 2D boxes come from the truth, so that the geometry is tested apart from
the detector."""

import json
from dataclasses import replace

import numpy as np
from shapely import Polygon

from occ_perception import Detections, Pipeline, Settings
from occ_perception.geometry.boxes import corners
from occ_perception.simulation import Rig, Scene, simulate

RIG = Rig(width=620, height=240, columns=1200, speed=0.0)
LIDAR = Settings(profile="lidar")


def drive(actors, frames=1, least_visible=0.15, **rig):
    """Frames with a detection for the visible part of each object, and the truth."""
    scene = actors if isinstance(actors, Scene) else Scene(actors)
    for frame, truth in simulate(scene, replace(RIG, **rig), frames):
        views = []
        for view in frame.views:
            seen = [
                o
                for o in truth
                if o.camera == view.name
                and o.box2d is not None
                and o.visible_fraction > least_visible
            ]
            found = Detections(
                [o.box2d for o in seen], np.full(len(seen), 0.99), [o.label for o in seen]
            )
            views.append(replace(view, detections=found))
        yield replace(frame, views=tuple(views)), truth


def perceive(actors, frames=1, settings=LIDAR, **rig):
    """Each frame's objects and truth."""
    pipeline = Pipeline(settings)
    return [(pipeline(frame), truth) for frame, truth in drive(actors, frames, **rig)]


def nearest(objects, true):
    return min(objects, key=lambda item: np.linalg.norm(item.box[:2] - true.box[:2]))


def iou_3d(a, b):
    rise = min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2)
    shared = Polygon(corners(a)[:4, :2]).intersection(Polygon(corners(b)[:4, :2])).area * max(
        rise, 0
    )
    return shared / (a[3:6].prod() + b[3:6].prod() - shared)


def rows_of(folder):
    return [json.loads(line) for line in (folder / "objects.jsonl").read_text().splitlines()]
