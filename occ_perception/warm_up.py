"""Made-up frames that take the pipeline through all of its compiled code."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from occ_perception.data.detections import Detections
from occ_perception.data.frames import Frame, Scan, View
from occ_perception.geometry.camera import Camera

BLOCK_DISTANCE = 10.0
_PERIOD_NS = 100_000_000


def block_frame() -> Frame:
    """A block on flat ground, detected as a car."""
    ground = np.mgrid[2:30, -10:10, -1.6:-1.5].reshape(3, -1)
    block = np.mgrid[0:1, -0.9:0.9:0.1, -1.4:-0.1:0.1].reshape(3, -1)
    block[0] = BLOCK_DISTANCE
    car = Detections(np.array([[275, 240, 365, 320]]), np.ones(1), ("car",))
    view = View(Camera(640, 480, 500.0, 500.0, 320.0, 240.0), detections=car)
    return Frame((view,), (Scan(np.hstack([ground, block]).T),), odom_from_output=np.eye(4))


def warm_up_frames(with_depth: bool) -> Iterator[Frame]:
    """The block is followed for three frames, and lost in a fourth."""
    frame = block_frame()
    seen = replace(frame.views[0], depth=np.full((48, 64), BLOCK_DISTANCE) if with_depth else None)
    lost = replace(seen, detections=Detections())
    for step, view in enumerate((seen, seen, seen, lost)):
        yield replace(frame, views=(view,), stamp_ns=step * _PERIOD_NS)
