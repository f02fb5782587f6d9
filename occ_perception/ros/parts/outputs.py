"""A node's publishers, from the table of outputs."""

from functools import partial
from typing import TYPE_CHECKING

from occ_perception.messages.outputs import BY_TOPIC, OUTPUTS, Step
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.parts.topics import Publisher

if TYPE_CHECKING:
    from occ_perception.result import Result


class Publishers:
    """Those of one step. A message is built only while somebody listens."""

    def __init__(self, node: BaseNode, step: Step, without: tuple[str, ...] = ()) -> None:
        self._settings = node.settings
        self._outputs = [row for row in OUTPUTS if row.step == step and row.topic not in without]
        self._publishers = {
            topic: Publisher(node, topic, output.kind)
            for output in self._outputs
            for topic in output.topics(node.settings)
        }

    def of(self, topic: str, camera: str = "") -> Publisher:
        """One of them."""
        return self._publishers[BY_TOPIC[topic].topic_for(camera, self._settings)]

    def publish(self, result: "Result") -> None:
        """Send all that the step has to say of a frame."""
        for output in self._outputs:
            if not output.per_camera:
                self.of(output.topic).offer(partial(output.message, result))
                continue
            for view in result.frame.views:
                self.of(output.topic, view.name).offer(partial(output.message, result, view))
