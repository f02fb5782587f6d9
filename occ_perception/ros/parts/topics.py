"""Publish and subscribe through the package's own codec, which is many times faster than rclpy's
message classes."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from occ_perception.messages.types import (
    CAMERA_INFO,
    CLOUD,
    COMPRESSED_IMAGE,
    IMAGE,
    Message,
    serialize,
)

QUEUE = 20

# `qos_event` is Humble's name for it.
_events = import_module(
    "rclpy.event_handler" if find_spec("rclpy.event_handler") else "rclpy.qos_event"
)
_Choice = tuple[str, str, bool, bool]
"""A topic, its type, and whether it is reliable and latched."""


def message_class(kind: str) -> Any:
    """rclpy's class for `package/msg/Name`."""
    package, _, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def _qos(depth: int, reliable: bool, latched: bool) -> QoSProfile:
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


class Publisher:
    """A reliable publisher, which every subscriber can match."""

    def __init__(
        self, node: Node, topic: str, kind: str, depth: int = 5, latched: bool = False
    ) -> None:
        qos = _qos(depth, True, latched or topic == "/tf_static")
        self._publisher = node.create_publisher(message_class(kind), topic, qos)

    def wanted(self) -> bool:
        """Whether anybody listens."""
        return self._publisher.get_subscription_count() > 0

    def offer(self, build: Callable[[], Message]) -> None:
        """Build and send a message, if anybody listens."""
        if self.wanted():
            self.publish(build())

    def publish(self, message: Message) -> None:
        """Send a message built with `messages.types.new`."""
        self._publisher.publish(serialize(message))


class Subscription:
    """A subscription that follows its publishers' QoS, and for an image their choice of raw or
    compressed.

    `callback` takes the bytes and their type. Call `poll` a few times a second.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        kind: str,
        callback: Callable[[bytes, str], None],
        depth: int = QUEUE,
        wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        self._node = node
        self._callback = callback
        self._depth = depth
        self.wanted = wanted
        self.name = node.resolve_topic_name(topic)
        self.kind = kind
        self._options = [(topic, kind)]
        if kind == IMAGE and topic.endswith(("image", "depth")):
            suffixes = ("", "/compressed", "/compressedDepth")[: 2 + topic.endswith("depth")]
            self._options += [
                (name + suffix, COMPRESSED_IMAGE)
                for suffix in suffixes
                for name in (topic, self.name)
            ]
        self._subscriptions: dict[_Choice, Any] = {}
        self.published = False
        self.total = 0
        self._received = 0
        self._lost = 0
        self._first = self._last = time.monotonic()
        self.period = 0.0
        """The seconds between the last two messages."""
        self.poll()

    @property
    def quiet_seconds(self) -> float:
        """Since the last message, or since there has been a publisher to listen to."""
        return time.monotonic() - self._last

    @property
    def rate(self) -> float:
        """Messages a second, from the first to the last."""
        return (self.total - 1) / max(self._last - self._first, 1e-3)

    def take_counts(self) -> tuple[int, int]:
        """The messages received, and those that DDS knows it lost, since the last call."""
        counts = (self._received, self._lost)
        self._received = 0
        self._lost = 0
        return counts

    def poll(self) -> None:
        """Subscribe, or subscribe anew, as the publishers require."""
        was_published = self.published
        choices = self._offered()
        self.published, wanted = bool(choices), self.wanted()
        if not wanted or (self.published and not was_published):
            self._last = time.monotonic()
        choices = (choices or set(self._subscriptions) or self._in_advance()) if wanted else set()
        for choice in self._subscriptions.keys() - choices:
            self._node.destroy_subscription(self._subscriptions.pop(choice))
        self._subscriptions |= {
            choice: self._subscribe(*choice) for choice in choices - self._subscriptions.keys()
        }

    def _in_advance(self) -> set[_Choice]:
        """Subscribing before there is a publisher catches what is sent only once.

        An image's type is not yet known.
        """
        topic, kind = self._options[0]
        first = {(topic, kind, True, topic.endswith("tf_static"))}
        if kind == IMAGE:
            return set()
        return first | {(topic, kind, False, False)} if self._comes_once() else first

    def _comes_once(self) -> bool:
        return self.kind == CAMERA_INFO or self._options[0][0].endswith("tf_static")

    def _offered(self) -> set[_Choice]:
        """One subscription that matches every publisher.

        Where a message may be the only one, one for each kind of them.
        """
        for topic, kind in self._options:
            offers = {
                (
                    p.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                    p.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
                )
                for p in self._node.get_publishers_info_by_topic(topic)
                if p.topic_type == kind
            }
            if offers:
                common = (
                    all(reliable for reliable, _ in offers),
                    all(latched for _, latched in offers),
                )
                chosen = offers if self._comes_once() else {common}
                return {(topic, kind, reliable, latched) for reliable, latched in chosen}
        return set()

    def _subscribe(self, topic: str, kind: str, reliable: bool, latched: bool) -> Any:
        def take(data: bytes) -> None:
            now = time.monotonic()
            self._first, self.period = (self._first, now - self._last) if self.total else (now, 0.0)
            self.total = self.total + 1
            self._received = self._received + 1
            self._last = now
            self._callback(data, kind)

        subscribe = partial(
            self._node.create_subscription,
            message_class(kind),
            topic,
            take,
            _qos(self._depth, reliable, latched),
            raw=True,
        )
        if self.kind in (IMAGE, CLOUD):
            with suppress(_events.UnsupportedEventTypeError):
                return subscribe(
                    event_callbacks=_events.SubscriptionEventCallbacks(
                        message_lost=self._lose, use_default_callbacks=False
                    )
                )
        return subscribe(
            event_callbacks=_events.SubscriptionEventCallbacks(use_default_callbacks=False)
        )

    def _lose(self, event: Any) -> None:
        # What was sent before joining is no loss.
        self._lost += event.total_count_change if self.total > 1 else 0
