"""How the cost of a frame grows with pixels, points, cameras and objects, in the simulator."""

import cmath
import math
from dataclasses import replace

import numpy as np

from occ_perception.config import Settings
from occ_perception.data.detections import Detections
from occ_perception.data.frames import Frame
from occ_perception.experiments.benchmark.offline import core_stages
from occ_perception.experiments.benchmark.timing import Row, timed
from occ_perception.models.detector import Detector
from occ_perception.pipeline import Pipeline
from occ_perception.simulation import Actor, Rig, Scene, simulate

_FRAMES = 12
_KINDS = ("hatchback", "saloon", "suv", "pedestrian")
_SECTOR = math.tau / 6


def scaling(settings: Settings) -> list[Row]:
    """Each case's whole frame.

    The detector runs on every image, but the fit is given every object's true box.
    """
    Pipeline(settings).warm_up()
    rig = Rig(speed=2.0, camera_height=2.5, lidar_height=2.5)
    detector = Detector(settings)
    cases = {
        "usual": _crowd(16, rig),
        "large": _crowd(16, replace(rig, width=1920, height=1080, beams=128, columns=2300)),
        "six cameras": _crowd(
            16, replace(rig, cameras=tuple((f"camera_{i}", i * _SECTOR) for i in range(6)))
        ),
        "crowded": _crowd(121, rig),
    }
    rows = []
    for name, frames in cases.items():
        cameras = settings.updated(
            {"cameras": [view.name for view in frames[0].views], "lidars": ["lidar"]}
        )
        networks = timed(
            lambda frame: [detector(view.image) for view in frame.views if view.image is not None],
            frames,
        )
        core = np.sum([row.milliseconds for row in core_stages(frames, cameras)], axis=0)
        camera = frames[0].views[0].camera
        facts = {
            "images": f"{len(frames[0].views)} of {camera.width}x{camera.height}",
            "points": len(frames[0].scans[0].points),
            "detections": round(
                np.mean([sum(len(view.detections or ()) for view in f.views) for f in frames])
            ),
            "detector_ms": round(np.median(networks), 1),
            "core_ms": round(np.median(core), 1),
        }
        rows.append(Row(f"scaling: {name}", (core + networks).tolist(), facts=facts))
    return rows


def _crowd(count: int, rig: Rig) -> list[Frame]:
    """Ranks of parked cars and people before each camera, of which at most a hundred are
    detected."""
    files = round(math.sqrt(count))
    actors = []
    frames = []
    for _, yaw in rig.cameras:
        for i in range(count):
            rank, file = divmod(i, files)
            stagger = 0.5 * (rank % 2)
            place = cmath.rect(20 + 6.5 * rank, yaw + _SECTOR * ((file + stagger) / files - 0.45))
            actors.append(
                Actor(_KINDS[i % len(_KINDS)], place.real, place.imag, yaw=cmath.phase(place))
            )
    for frame, truth in simulate(Scene(actors), rig, _FRAMES):
        views = []
        for view in frame.views:
            seen = [item for item in truth if item.box2d is not None and item.camera == view.name]
            seen = seen[:100]
            boxes = np.array([item.box2d for item in seen])
            found = Detections(boxes, np.full(len(seen), 0.99), tuple(item.label for item in seen))
            views.append(replace(view, detections=found))
        frames.append(replace(frame, views=tuple(views)))
    return frames
