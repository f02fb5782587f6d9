"""image → depth."""

from functools import cached_property, partial

from occ_perception.config import sensor_topic
from occ_perception.messages.images import image_message, read_image
from occ_perception.messages.types import IMAGE, Message
from occ_perception.models.depth import DepthEstimator
from occ_perception.profiles import uses_depth_network
from occ_perception.ros.stage import Stage


class DepthNode(Stage):
    """Works only while somebody listens. With `depth_model` none it leaves the topic to the user's own depth camera."""

    def __init__(self) -> None:
        super().__init__("depth_node")
        self._outputs = {} if self.settings.depth_model == "none" else self.camera_outputs("depth", IMAGE)
        if uses_depth_network(self.settings):
            self.health.facts |= self._estimator.identity
        for name, output in self._outputs.items():
            topic = sensor_topic(name, self.settings.cameras, "image")
            self.listen(topic, IMAGE, partial(self._estimate, name), depth=1, wanted=output.wanted)

    @cached_property
    def _estimator(self) -> DepthEstimator:
        return DepthEstimator(self.settings)

    def _estimate(self, camera: str, message: Message) -> None:
        image = read_image(message)
        with self.processing(), self.failing_on_bad_input(uses_depth_network(self.settings)):
            self._outputs[camera].publish(image_message(message.header, self._estimator(image)))


main = DepthNode.main

if __name__ == "__main__":
    main()
