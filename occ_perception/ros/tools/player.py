"""Replay a recording to the live nodes in lock step, so that no frame is lost however slow the
machine is."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from occ_perception.checks.faults import ERROR
from occ_perception.config import Settings, sensor_topic
from occ_perception.messages.types import (
    DETECTIONS_2D,
    DIAGNOSTICS,
    IMAGE,
    TF,
    Message,
    deserialize,
    new,
    stamp_of,
)
from occ_perception.profiles import resolve_profile, uses_depth_network
from occ_perception.ros.parts.topics import QUEUE, Publisher, Subscription
from occ_perception.ros.processes import NodeProcesses
from occ_perception.support.errors import InputError

LOCK_STEP_TIMEOUT = 10.0
"""A `sync_timeout` that a slow machine does not reach."""
_LEAD_NS = 250_000_000
"""How far the player may run ahead of the results, which wait for later clouds and transforms."""
_MOST_PENDING = QUEUE - 5
_SETTLING_REPORTS = 2
_PRELUDE = 20_000
"""The most messages in which to look for each sensor's first."""


class Player:
    """Publishes under the nodes' own topic names, and holds each image back until those before it
    have been answered."""

    def __init__(self, node: Node, settings: Settings, processes: NodeProcesses) -> None:
        self.node = node
        self._settings = resolve_profile(settings)
        self._processes = processes
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._inputs: list[Subscription] = []
        self._outputs: dict[str, Publisher] = {}
        self._answered: dict[str, int] = {}
        self._reports: Counter[str] = Counter()
        self._error = ""
        self.listen("/diagnostics", DIAGNOSTICS, self._note_status)

    def listen(
        self, topic: str, kind: str, callback: Callable[[Message], None] = lambda _: None
    ) -> None:
        """Call back with each message on a topic."""

        def take(data: bytes, actual_kind: str) -> None:
            message = deserialize(data, actual_kind)
            self._answered[topic] = stamp_of(message) if hasattr(message, "header") else 0
            callback(message)

        self._inputs.append(Subscription(self.node, topic, kind, take))

    def play(
        self,
        messages: Callable[[], Iterable[tuple[str, Message]]],
        results: Sequence[str],
        pace: Callable[[Message], None] = lambda _: None,
    ) -> None:
        """Publish everything, each message when `pace` returns.

        `results` are topics being listened to, that answer each of the first camera's frames.
        """
        cameras = self._settings.cameras
        networks = {"detections_2d": DETECTIONS_2D}
        networks |= {"depth": IMAGE} if uses_depth_network(self._settings) else {}
        answers = {
            sensor_topic(name, cameras, "image"): [sensor_topic(name, cameras, t) for t in networks]
            for name in cameras
        }
        for topics in answers.values():
            for topic, kind in zip(topics, networks.values(), strict=True):
                self.listen(topic, kind)
        self.connect(self._firsts(messages()))
        sent: dict[str, int] = {}
        pending: deque[int] = deque()
        clouds = dict.fromkeys(self._cloud_topics(), 0)
        for topic, message in messages():
            if (image := topic.removesuffix("/compressed")) in answers:
                stamp = stamp_of(message)
                self._await(answers[image], sent.get(image))
                # A recorder may have written the clouds late.
                decided = min([stamp, *clouds.values()]) - _LEAD_NS
                while pending and (
                    not decided < pending[0] <= stamp or len(pending) >= _MOST_PENDING
                ):
                    self._await(results, pending.popleft())
                sent[image] = stamp
                pending.extend([stamp] if image == next(iter(answers)) else [])
            elif topic in clouds:
                clouds[topic] = stamp_of(message)
            pace(message)
            self.publish(topic, message)
        for image, stamp in sent.items():
            self._await(answers[image], stamp)
        self._await(results, pending[-1] if pending else None)

    def connect(self, samples: Iterable[tuple[str, Message]]) -> None:
        """Advertise these topics, and wait until every node is ready and has had time to find
        them."""
        for topic, message in samples:
            self._output(topic, message)
        for reports in (1, _SETTLING_REPORTS + 1):
            self._reports.clear()
            self.spin_until(partial(self._all_have_reported, reports))

    def _all_have_reported(self, times: int) -> bool:
        return all(self._reports[node] >= times for node in self._processes.nodes)

    def publish(self, topic: str, message: Message) -> None:
        """Send one message."""
        self._output(topic, message).publish(message)

    def spin_until(self, done: Callable[[], bool], seconds: float = float("inf")) -> bool:
        """Whether it came true in time."""
        deadline = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline:
            self._processes.check()
            for subscription in (s for s in self._inputs if not s.published):
                subscription.poll()
            self._executor.spin_once(min(max(deadline - time.monotonic(), 0), 0.05))
        return done()

    def _firsts(self, messages: Iterable[tuple[str, Message]]) -> Iterator[tuple[str, Message]]:
        """Messages until every topic that the nodes need has had one, and two frames more for any
        other."""
        settings = self._settings
        unseen = set(self._cloud_topics())
        unseen |= {
            sensor_topic(name, settings.cameras, kind)
            for name in settings.cameras
            for kind in ("image", "camera_info")
        }
        yield from ((topic, new(TF)) for topic in ("/tf", "/tf_static"))
        frames = 0
        for topic, message in islice(messages, _PRELUDE):
            yield topic, message
            unseen.discard(topic := topic.removesuffix("/compressed"))
            frames += not unseen and topic.endswith("image")
            if frames > 2 * len(settings.cameras):
                return

    def _cloud_topics(self) -> list[str]:
        lidars = self._settings.lidars
        return [
            sensor_topic(name, lidars, "points")
            for name in lidars
            if self._settings.profile != "camera"
        ]

    def _await(self, topics: Sequence[str], stamp: int | None) -> None:
        """A network may first have to build its engine; after that, a frame that gets no answer is
        given up."""
        if stamp is None:
            return
        least = stamp - round(self._settings.max_skew * 1e9) * (len(self._settings.cameras) > 1)
        for topic in topics:
            building = topic not in self._answered and topic.endswith(("detections_2d", "depth"))
            seconds = float("inf") if building else 2 * self._settings.sync_timeout + 5
            self.spin_until(
                partial(self._has_answered, topic, least if topic.endswith("3d") else stamp),
                seconds,
            )

    def _has_answered(self, topic: str, stamp: int) -> bool:
        if self._error and topic not in self._answered:
            raise InputError(self._error)
        return self._answered.get(topic, -1) >= stamp

    def _output(self, topic: str, message: Message) -> Publisher:
        if topic not in self._outputs:
            self._outputs[topic] = Publisher(
                self.node, topic, message.__msgtype__, 10 * QUEUE if "/tf" in topic else QUEUE
            )
        return self._outputs[topic]

    def _note_status(self, message: Message) -> None:
        for status in message.status:
            self._reports[status.name.rpartition("/")[2]] += 1
            if status.level == ERROR and status.name.endswith(("detection_node", "depth_node")):
                # These are awaited without end.
                self._error = status.message


@contextmanager
def playing(settings: Settings, processes: NodeProcesses) -> Iterator[Player]:
    """Start the nodes, and give a player for them."""
    context = rclpy.Context()
    with processes:
        context.init([])
        node = Node("player", context=context)
        try:
            yield Player(node, settings, processes)
        finally:
            node.destroy_node()
            context.shutdown()
