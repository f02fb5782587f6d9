"""A run's results as the nodes' topics, for RViz or Foxglove."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from occ_perception.config import Settings, sensor_topic
from occ_perception.data.frames import Frame
from occ_perception.geometry.transforms import apply
from occ_perception.messages.calibration import camera_info_message, tf_message
from occ_perception.messages.clouds import cloud_message
from occ_perception.messages.outputs import OUTPUTS
from occ_perception.messages.types import Message, header
from occ_perception.result import Result

_PAUSE_NS = 100_000_000


class OutputBag:
    """Adds the transforms and the clouds, so that the bag can be looked at alone."""

    def __init__(self, write: Callable[[str, int, Message], None], settings: Settings) -> None:
        self._write = write
        self._settings = settings
        self._time_ns = -1
        self._shift_ns = 0

    def add(self, result: Result) -> None:
        """Write one frame. A sequence whose stamps start again is played after the one before."""
        stamp_ns = result.frame.stamp_ns
        if stamp_ns + self._shift_ns <= self._time_ns:
            self._shift_ns = self._time_ns + _PAUSE_NS - stamp_ns
        self._time_ns = stamp_ns + self._shift_ns
        for topic, message in (*self._inputs(result.frame), *self._outputs(result)):
            self._write(topic, self._time_ns, message)

    def _inputs(self, frame: Frame) -> Iterator[tuple[str, Message]]:
        links = [(frame.frame_id, view.frame_id, view.output_from_camera) for view in frame.views]
        if frame.odom_from_output is not None:
            links.append((self._settings.odom_frame, frame.frame_id, frame.odom_from_output))
        yield "/tf", tf_message(frame.stamp_ns, [link for link in links if link[0] != link[1]])
        if frame.scans:
            clouds = [apply(scan.output_from_lidar, scan.points[:, :3]) for scan in frame.scans]
            points = np.vstack(clouds)
            head = header(frame.stamp_ns, frame.frame_id)
            yield "points", cloud_message(head, points[np.isfinite(points).all(axis=1)])
        for view in frame.views:
            topic = sensor_topic(view.name, self._settings.cameras, "camera_info")
            yield topic, camera_info_message(header(view.stamp_ns, view.frame_id), view.camera)

    def _outputs(self, result: Result) -> Iterator[tuple[str, Message]]:
        # The bag's camera info and overlay are of the upright, rectified image, so its boxes are
        # too.
        upright_views = [replace(view, optics=None) for view in result.frame.views]
        for output in (row for row in OUTPUTS if row.in_run_bag):
            if not output.per_camera:
                yield output.topic, output.message(result)
                continue
            for view in upright_views:
                yield output.topic_for(view.name, self._settings), output.message(result, view)
