"""A stranger's robot beside some of the nodes, over real DDS. They share this process, which saves
their start-up."""

import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from occ_perception.messages.types import DIAGNOSTICS, deserialize, serialize
from occ_perception.ros.graph import write_parameters
from occ_perception.ros.parts.topics import message_class


class Robot:
    """Plain rclpy publishers and subscriptions, in a participant of their own."""

    def __init__(self, nodes=(), name="driver"):
        self.nodes = list(nodes)
        self.context = rclpy.Context()
        self.context.init([])
        self.node = Node(name, context=self.context)
        self._executor = SingleThreadedExecutor(context=self.context)
        self._executor.add_node(self.node)
        self.publishers = {}
        self.statuses = defaultdict(list)
        self.listen(
            "/diagnostics",
            DIAGNOSTICS,
            lambda m: self.statuses[m.status[0].name.rpartition("/")[2]].append(m.status[0]),
        )

    def close(self):
        self.node.destroy_node()
        self.context.shutdown()

    def advertise(self, topic, kind, reliable=True, latched=False):
        qos = QoSProfile(
            depth=1 if latched else 30,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self.publishers[topic] = self.node.create_publisher(message_class(kind), topic, qos)

    def connect(self, messages, best_effort=(), latched=("/tf_static",)):
        """Advertise these topics, and give the nodes time to follow."""
        for topic, message in messages.items():
            self.advertise(topic, message.__msgtype__, topic not in best_effort, topic in latched)
        inputs = [
            source
            for node in self.nodes
            for source in node._inputs
            if source.name.strip("/") in {t.strip("/") for t in messages}
        ]
        assert self.until(lambda: all(source.published for source in inputs))
        self.until(lambda: False, 0.6)

    def publish(self, messages):
        """Messages by topic. Bytes go as they are, and None is left out."""
        for topic, message in messages.items():
            if message is not None:
                self.publishers[topic].publish(
                    message if isinstance(message, bytes) else serialize(message)
                )

    def listen(self, topic, kind, callback=None):
        heard = []
        take = callback or heard.append
        self.node.create_subscription(
            message_class(kind), topic, lambda data: take(deserialize(data, kind)), 100, raw=True
        )
        return heard

    def until(self, done, seconds=20.0):
        """Whether it came true in time."""
        deadline = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline:
            for node in self.nodes:
                node.step(0)
            self._executor.spin_once(min(max(deadline - time.monotonic(), 0), 0.02))
        return bool(done())

    def says(self, node):
        return self.statuses[node][-1].message if self.statuses[node] else ""

    def value(self, node, key):
        return next(item.value for item in self.statuses[node][-1].values if item.key == key)


@contextmanager
def robot_with(settings, *classes, ros_args=()):
    with tempfile.TemporaryDirectory() as folder:
        write_parameters(file := Path(folder, "settings.yaml"), settings)
        rclpy.init(
            args=["--ros-args", "--params-file", str(file), *ros_args],
            signal_handler_options=SignalHandlerOptions.NO,
        )
    robot = Robot()
    try:
        robot.nodes += [node() for node in classes]
        yield robot
    finally:
        for node in robot.nodes:
            node.destroy_node()
        robot.close()
        rclpy.shutdown()


def at(frame, seconds):
    stamp = round(seconds * 1e9)
    views, scans = (
        tuple(replace(part, stamp_ns=stamp) for part in parts)
        for parts in (frame.views, frame.scans)
    )
    return replace(frame, views=views, scans=scans, stamp_ns=stamp)


def feed(robot, make, done, seconds=5.0):
    """Publish `make(stamp)` at 10 Hz, until something is `done`. Says whether that was in time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        robot.publish(make(time.monotonic()))
        if robot.until(done, 0.1):
            return True
    return False
