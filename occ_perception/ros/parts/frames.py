"""Gathers a node's input topics into frames."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from occ_perception.checks.faults import WARN
from occ_perception.checks.timing import zero_stamps
from occ_perception.config import Settings, sensor_topic
from occ_perception.data.frames import Frame
from occ_perception.inputs.assembler import Assembler
from occ_perception.inputs.sync import FUSED, Bundle, Stream, Streams, Synchroniser
from occ_perception.messages.calibration import tf_message
from occ_perception.messages.outputs import BY_TOPIC
from occ_perception.messages.types import CLOUD, IMAGE, TF, Message, stamp_of
from occ_perception.ros.parts.camera_topics import is_remapped
from occ_perception.ros.parts.cameras import RigListener
from occ_perception.ros.parts.topics import Publisher, Subscription

_KINDS = {"points": CLOUD, "image": IMAGE} | {name: row.kind for name, row in BY_TOPIC.items()}
_STOPPED_SECONDS = 1.0
_BACKLOG = 0.3
"""Waiting frames that would take more than this share of `sync_timeout` give way to the newest."""


def range_streams(settings: Settings) -> list[Stream]:
    """The clouds and the depth images that the profile uses."""
    clouds = [("points", name) for name in settings.lidars if settings.profile != "camera"]
    depths = [("depth", name) for name in settings.cameras if settings.profile != "lidar"]
    return clouds + depths


class FrameListener:
    """Subscribes to the streams while they are `wanted`, and calls `process` with each bundle."""

    def __init__(
        self,
        rig: RigListener,
        streams: Streams,
        process: Callable[[Bundle], None],
        wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        self._node = node = rig.node
        self._process = process
        self._sync = Synchroniser(node.settings, *streams)
        self._faults: list[tuple[str, int]] = []
        self._body_frames: Publisher | None = None
        self._seconds = deque([0.0], 3)
        self.publishes_frames = True
        """Whether body frames that had to be made up are added to TF."""
        self.assembler = Assembler(node.settings, streams.lead, self._note_fault, rig.cameras)
        self.subscriptions = {
            stream: self._subscribe(stream, wanted) for stream in self._sync.streams
        }
        rig.follow_transforms("tf")
        node.on_tick(self._process_waiting)

    def assemble(self, bundle: Bundle, output: str = "") -> Frame | None:
        """The bundle's frame, if a sensor that leads it can be used."""
        health = self._node.health
        known_links = self.assembler.upright.own_links
        skipped_before = self.assembler.skipped
        frame = self.assembler(bundle, output)
        if self.publishes_frames and self.assembler.upright.own_links is not known_links:
            self._publish_frames(bundle.stamp_ns)
        while self._faults:  # with a sensor left, the node carries on
            fault, level = self._faults.pop(0)
            health.report(fault, level if frame is None else WARN)
        health.counts["dropped"] += frame is None
        health.counts["skipped"] += self.assembler.skipped - skipped_before
        return frame

    def has_stopped(self, stream: Stream) -> bool:
        """Whether a stream has timed out, and is not merely late."""
        is_quiet = self.subscriptions[stream].quiet_seconds > _STOPPED_SECONDS
        return self._sync.is_silent(stream) and is_quiet

    def _subscribe(self, stream: Stream, wanted: Callable[[], bool]) -> Subscription:
        settings = self._node.settings
        kind, sensor = stream
        sensors = settings.lidars if kind == "points" else settings.cameras
        topic = kind if sensor == FUSED else sensor_topic(sensor, sensors, kind)
        needed = sensor != FUSED and kind != "masks"
        if kind == "depth" and settings.depth_model == "none":
            needed = is_remapped(self._node, topic)
        push = partial(self._push, stream)
        return self._node.listen(topic, _KINDS[kind], push, needed, wanted=wanted)

    def _push(self, stream: Stream, message: Message) -> None:
        if stamp_of(message) == 0:
            self._node.health.report(zero_stamps(self.subscriptions[stream].name), WARN)
        self._sync.push(stream, message, time.monotonic())

    def _process_waiting(self) -> None:
        node = self._node
        self._sync.absent = [
            stream
            for stream, subscription in self.subscriptions.items()
            if not (subscription.published and subscription.wanted())
        ]
        bundles = list(self._sync.pop(time.monotonic(), self.assembler.placed))
        backlog = len(bundles) * min(self._seconds)
        if len(bundles) > 1 and backlog > _BACKLOG * node.settings.sync_timeout:
            node.health.counts["dropped"] += len(bundles) - 1
            bundles = bundles[-1:]
        for bundle in bundles:
            started = time.monotonic()
            with node.skipping_bad_input():
                self._process(bundle)
            self._seconds.append(time.monotonic() - started)

    def _note_fault(self, fault: str, level: int) -> None:
        self._faults.append((fault, level))

    def _publish_frames(self, stamp_ns: int) -> None:
        self._body_frames = self._body_frames or Publisher(self._node, "/tf_static", TF, depth=1)
        self._body_frames.publish(tf_message(stamp_ns, self.assembler.upright.own_links))
