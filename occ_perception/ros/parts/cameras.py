"""The cameras' calibration and mounting, as a node hears of them."""

from functools import partial

from occ_perception.config import sensor_topic
from occ_perception.geometry.transforms import TransformTree
from occ_perception.inputs.cameras import Cameras
from occ_perception.messages.calibration import read_transforms
from occ_perception.messages.types import CAMERA_INFO, TF
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.parts.camera_topics import Rectification, transform_topics
from occ_perception.ros.parts.topics import Subscription

_TRANSFORM_QUEUE = 200


class RigListener:
    """Make it before anything slow, since camera info and static transforms may come only once."""

    def __init__(self, node: BaseNode, needs_info: bool = True) -> None:
        self.node = node
        self.tree = TransformTree()
        self.cameras = Cameras(self.tree, Rectification(node, node.settings))
        self.follow_transforms("tf_static")
        self.infos: dict[str, Subscription] = {}
        for name in node.settings.cameras:
            topic = sensor_topic(name, node.settings.cameras, "camera_info")
            take = partial(self.cameras.add, name)
            self.infos[name] = node.listen(topic, CAMERA_INFO, take, needs_info)

    def follow_transforms(self, name: str) -> None:
        """Add `tf` or `tf_static` to the tree."""
        for topic in transform_topics(self.node, name):
            take = partial(read_transforms, tree=self.tree, static=name == "tf_static")
            self.node.listen(topic, TF, take, needed=False, depth=_TRANSFORM_QUEUE)
