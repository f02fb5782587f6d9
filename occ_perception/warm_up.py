"""Compile the core, or load it from Numba's cache, before the first real frame needs it."""

import logging
import threading
from dataclasses import replace

import numpy as np

from occ_perception.config import Settings
from occ_perception.detections import Detections
from occ_perception.frames import Frame, Scan, View
from occ_perception.geometry.camera import Camera
from occ_perception.inputs.deskew import move_points
from occ_perception.occlusion.scorer import Scorer
from occ_perception.scene import Scene
from occ_perception.tracking.tracker import Tracker

_log = logging.getLogger(__name__)
_SLOW_SECONDS = 4.0
BLOCK_DISTANCE = 10.0


def block_frame() -> Frame:
    """A block on flat ground, detected as a car."""
    ground = np.mgrid[2:30, -10:10, -1.6:-1.5].reshape(3, -1)
    block = np.mgrid[BLOCK_DISTANCE : BLOCK_DISTANCE + 1, -0.9:0.9:0.1, -1.4:-0.1:0.1].reshape(3, -1)
    car = Detections(np.array([[275, 240, 365, 320]]), np.ones(1), ("car",))
    view = View(Camera(640, 480, 500.0, 500.0, 320.0, 240.0), detections=car)
    return Frame((view,), (Scan(np.hstack([ground, block]).T),), odom_from_output=np.eye(4))


def warm_up(settings: Settings) -> None:
    """Follow a block on flat ground for three frames, and lose it in a fourth."""
    notice = threading.Timer(
        _SLOW_SECONDS, _log.info, ["compiling the core for this machine, once; it takes a minute or two"]
    )
    notice.daemon = True
    notice.start()
    ego_box = np.reshape(settings.ego_limits(), (3, 2)) if settings.ego_box else None
    move_points(np.zeros((0, 3), np.float32), np.zeros(0), np.zeros((2, 4, 4)))
    settings = settings.updated({"min_existence": 0})
    tracker, scorer = Tracker(settings), Scorer(settings)
    frame = replace(block_frame(), ego_box=ego_box)
    depth = None if settings.profile == "lidar" else np.full((48, 64), 10.0)
    seen = replace(frame.views[0], depth=depth)
    for step, view in enumerate((seen, seen, seen, replace(seen, detections=Detections()))):
        scene = Scene.of(replace(frame, views=(view,), stamp_ns=step * 10**8), 100.0)
        scorer(scene, tracker(scene))
    notice.cancel()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    warm_up(Settings())
