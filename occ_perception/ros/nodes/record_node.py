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
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.messages import types
from occ_perception.messages.calibration import as_rectified
from occ_perception.messages.outputs import OUTPUTS
from occ_perception.messages.types import Message
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.graph import RECORDER, write_parameters
from occ_perception.ros.parts import tuning
from occ_perception.ros.parts.camera_topics import Rectification, transform_topics
from occ_perception.support.errors import InputError
from occ_perception.support.files import user_path
from occ_perception.support.stopping import STOP_SIGNALS

_QUEUE, _IMAGE_QUEUE = 200, 30
_RESERVE_BYTES = 500_000_000
_QUIET_SECONDS, _LONGEST_DRAIN = 0.3, 2.0
_CONTEXT = {
    "/tf": types.TF,
    "/tf_static": types.TF,
    "/diagnostics": types.DIAGNOSTICS,
    tuning.TOPIC: types.TEXT,
}


class RecordNode(BaseNode):
    """Its first argument is the bag.

    Topics are stored under the nodes' own names, however they were remapped.
    """

    def __init__(self) -> None:
        super().__init__(RECORDER)
        if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
            raise InputError(
                f"{RECORDER} has nowhere to write; give the bag's folder as its first argument"
            )
        self._path = user_path(sys.argv[1]).resolve()
        self._bag = ExitStack()
        self._first_settings = self.settings
        self._early: deque[tuple[str, Message]] = deque(maxlen=_QUEUE)
        self._heard = 0.0
        self._stopping = float("inf")
        self._open = True
        self._is_rectified = Rectification(self, self.settings)
        cameras = self.settings.cameras
        self._info_topics = {sensor_topic(name, cameras, "camera_info"): name for name in cameras}
        for topic, kind in self._topics().items():
            depth = _IMAGE_QUEUE if kind in (types.IMAGE, types.CLOUD) else _QUEUE
            for source in transform_topics(self, topic[1:]) if kind == types.TF else [topic]:
                self.listen(
                    source,
                    kind,
                    partial(self._take, topic),
                    needed=False,
                    depth=depth,
                    wanted=self._is_open,
                )
        for stop in STOP_SIGNALS:  # an exception in the middle of a write would tear the file
            if signal.getsignal(stop) is not signal.SIG_IGN:
                signal.signal(stop, self._stop)
        self._volume = self._path if self._path.is_dir() else self._path.parent
        self._write = self._bag.enter_context(write_bag(self._path, keep_unfinished=True))
        self.on_tick(self._watch)
        self.get_logger().info(f"recording to {self._path}")

    def spin(self) -> NoReturn:
        try:
            super().spin()
        finally:
            self._close()

    def _watch(self) -> None:
        now = time.monotonic()
        is_drained = now - self._heard > _QUIET_SECONDS or now - self._stopping > _LONGEST_DRAIN
        if now > self._stopping and is_drained:
            raise KeyboardInterrupt
        if self._open and shutil.disk_usage(self._volume).free < _RESERVE_BYTES:
            self._close()
        if not self._open:
            self.health.report(
                f"recording to {self._path} has stopped because the disk is nearly full; "
                "free some space",
                WARN,
            )

    def _topics(self) -> dict[str, str]:
        settings = self.settings
        of_cameras = {"image": types.IMAGE, "camera_info": types.CAMERA_INFO}
        if settings.depth_model == "none":
            of_cameras["depth"] = types.IMAGE
        topics = dict(_CONTEXT)
        for name in settings.lidars:
            topics[sensor_topic(name, settings.lidars, "points")] = types.CLOUD
        for name in settings.cameras:
            for topic, kind in of_cameras.items():
                topics[sensor_topic(name, settings.cameras, topic)] = kind
        for output in OUTPUTS:
            if output.recorded:
                topics |= dict.fromkeys(output.topics(settings), output.kind)
        return topics

    def _take(self, topic: str, message: Message) -> None:
        """Messages wait while sim time has not begun, or the bag would seem to start in 1970."""
        self._heard, now = time.monotonic(), self.get_clock().now().nanoseconds
        if topic in self._info_topics and self._is_rectified(self._info_topics[topic]):
            # The bag does not keep the topic's name, which said that the image is rectified.
            message = as_rectified(message)
        self._early.append((types.topic_as_sent(topic, message), message))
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
