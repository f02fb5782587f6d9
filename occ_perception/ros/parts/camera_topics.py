"""What the ROS graph says about a camera's topics."""

import time

from rclpy.node import Node

from occ_perception.config import Settings, camera_info_beside, is_rectified, sensor_topic
from occ_perception.messages.types import COMPRESSED_IMAGE, IMAGE

_REMEMBERED_SECONDS = 2.0


class Rectification:
    """Whether a camera's images are rectified, by the name of their topic.

    A node that was not told that topic asks which one the publisher of its detections subscribes
    to.
    """

    def __init__(self, node: Node, settings: Settings) -> None:
        self._node = node
        self._settings = settings
        self._known: dict[str, tuple[float, bool]] = {}

    def __call__(self, camera: str) -> bool:
        asked, answer = self._known.get(
            camera, (-_REMEMBERED_SECONDS, is_rectified(self._settings, ""))
        )
        now = time.monotonic()
        if now - asked >= _REMEMBERED_SECONDS and (topics := self._image_topics(camera)):
            answer = all(is_rectified(self._settings, topic) for topic in topics)
            self._known[camera] = now, answer
        return answer

    def _image_topics(self, camera: str) -> list[str]:
        node = self._node
        image, info, found = (
            sensor_topic(camera, self._settings.cameras, t)
            for t in ("image", "camera_info", "detections_2d")
        )
        for topic in (image, f"{image}/compressed"):
            if is_remapped(node, topic):
                return [node.resolve_topic_name(topic)]
        watched = []
        for detector in node.get_publishers_info_by_topic(found):
            try:
                subscribed = node.get_subscriber_names_and_types_by_node(
                    detector.node_name, detector.node_namespace
                )
            except RuntimeError:  # it has not been discovered yet, or has just gone
                continue
            watched += [
                topic for topic, kinds in subscribed if {IMAGE, COMPRESSED_IMAGE} & set(kinds)
            ]
        own_info = node.resolve_topic_name(info)
        return [topic for topic in watched if camera_info_beside(topic) == own_info] or watched


def is_remapped(node: Node, topic: str) -> bool:
    """Whether the user has given the topic another name."""
    return node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)


def transform_topics(node: Node, name: str) -> list[str]:
    """`/tf` or `/tf_static`, and in a namespace the robot's own too, where Nav2's launch files put
    it."""
    return list({node.resolve_topic_name(topic): topic for topic in (name, f"/{name}")}.values())
