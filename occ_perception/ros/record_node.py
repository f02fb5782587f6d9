"""The sensors' topics, the transforms and the results → a bag, with the settings in its folder."""

import shutil
import signal
import sys
import time
from collections import deque
from contextlib import ExitStack
from functools import partial
from typing import NoReturn

from occ_perception.checks.faults import WARN
from occ_perception.config import sensor_topic
from occ_perception.datasets.bag_writer import write_bag
from occ_perception.errors import InputError
from occ_perception.messages import types
from occ_perception.messages.calibration import as_rectified
from occ_perception.messages.types import Message
from occ_perception.ros import tuning
from occ_perception.ros.camera_topics import Rectification, transform_topics
from occ_perception.ros.graph import RECORDER, write_parameters
from occ_perception.ros.stage import Stage
from occ_perception.support.files import user_path
from occ_perception.support.stopping import STOP_SIGNALS

_QUEUE, _IMAGE_QUEUE = 200, 30
_RESERVE_BYTES = 500_000_000
_QUIET_SECONDS, _LONGEST_DRAIN = 0.3, 2.0
_FUSED = {
    "/tf": types.TF,
    "/tf_static": types.TF,
    "/diagnostics": types.DIAGNOSTICS,
    tuning.TOPIC: types.TEXT,
    "detections_3d": types.DETECTIONS_3D,
    "scored_3d": types.DETECTIONS_3D,
    "obstacles": types.CLOUD,
    "markers": types.MARKERS,
}
_BY_CAMERA = {
    "image": types.IMAGE,
    "camera_info": types.CAMERA_INFO,
    "detections_2d": types.DETECTIONS_2D,
    "scored_2d": types.DETECTIONS_2D,
}


class RecordNode(Stage):
    """Its first argument is the bag. Topics are stored under the nodes' own names, however they were remapped."""

    def __init__(self) -> None:
        super().__init__(RECORDER)
        if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
            raise InputError(f"{RECORDER} has nowhere to write; give the bag's folder as its first argument")
        self._path, self._bag, self._first_settings = user_path(sys.argv[1]).resolve(), ExitStack(), self.settings
        self._early: deque[tuple[str, Message]] = deque(maxlen=_QUEUE)
        self._heard, self._stopping, self._open = 0.0, float("inf"), True
        self._is_rectified, cameras = Rectification(self, self.settings), self.settings.cameras
        self._info_topics = {sensor_topic(name, cameras, "camera_info"): name for name in cameras}
        for topic, kind in self._topics().items():
            depth = _IMAGE_QUEUE if kind in (types.IMAGE, types.CLOUD) else _QUEUE
            for source in transform_topics(self, topic[1:]) if kind == types.TF else [topic]:
                self.listen(source, kind, partial(self._take, topic), needed=False, depth=depth, wanted=self._is_open)
        for stop in STOP_SIGNALS:  # an exception in the middle of a write would tear the file
            if signal.getsignal(stop) is not signal.SIG_IGN:
                signal.signal(stop, self._stop)
        self._volume = self._path if self._path.is_dir() else self._path.parent
        self._write = self._bag.enter_context(write_bag(self._path, keep_unfinished=True))
        self.get_logger().info(f"recording to {self._path}")

    def spin(self) -> NoReturn:
        try:
            super().spin()
        finally:
            self._close()

    def tick(self) -> None:
        now = time.monotonic()
        if now > self._stopping and (now - self._heard > _QUIET_SECONDS or now - self._stopping > _LONGEST_DRAIN):
            raise KeyboardInterrupt
        if self._open and shutil.disk_usage(self._volume).free < _RESERVE_BYTES:
            self._close()
        if not self._open:
            self.health.report(
                f"recording to {self._path} has stopped because the disk is nearly full; free some space", WARN
            )

    def _topics(self) -> dict[str, str]:
        cameras, lidars = self.settings.cameras, self.settings.lidars
        by_camera = _BY_CAMERA | ({"depth": types.IMAGE} if self.settings.depth_model == "none" else {})
        topics = _FUSED | {sensor_topic(name, lidars, "points"): types.CLOUD for name in lidars}
        return topics | {sensor_topic(name, cameras, topic): kind for name in cameras for topic, kind in by_camera.items()}

    def _take(self, topic: str, message: Message) -> None:
        """Messages wait while sim time has not begun, or the bag would seem to start in 1970."""
        self._heard, now = time.monotonic(), self.get_clock().now().nanoseconds
        if topic in self._info_topics and self._is_rectified(self._info_topics[topic]):  # the name that said so is not kept
            message = as_rectified(message)
        self._early.append((topic + "/compressed" * (message.__msgtype__ == types.COMPRESSED_IMAGE), message))
        while now and self._open and self._early:
            name, waiting = self._early.popleft()
            self._write(name, now, waiting)
            self.health.counts["frames"] += name.endswith("scored_3d")

    def _is_open(self) -> bool:
        return self._open

    def _stop(self, *_: object) -> None:
        self._stopping = min(self._stopping, time.monotonic() + _QUIET_SECONDS)

    def _close(self) -> None:
        if self._open:
            self._open = False
            self._bag.close()
            write_parameters(self._path / "settings.yaml", self._first_settings)
            self.get_logger().info(f"wrote {self._path}")


main = RecordNode.main

if __name__ == "__main__":
    main()
