"""image → depth."""

from occ_perception.inputs.optical_flow import Picture
from occ_perception.messages.images import image_message
from occ_perception.models.networks import Networks
from occ_perception.profiles import uses_depth_network
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.parts.cameras import RigListener
from occ_perception.ros.parts.inference import NetworkRunner, UprightPicture
from occ_perception.ros.parts.outputs import Publishers
from occ_perception.support.arrays import Array


class DepthNode(BaseNode):
    """Works only while somebody listens. With `depth_model` none, it leaves the topic to others."""

    def __init__(self) -> None:
        super().__init__("depth_node")
        self._runner = NetworkRunner(RigListener(self, needs_info=False), self)
        self._runner.essential = uses_depth_network(self.settings)
        self._networks = Networks(self.settings, roles=["depth"])
        if self.settings.depth_model == "none":
            return
        self._outputs = Publishers(self, "depth")
        if self._runner.essential:
            self.health.facts |= self._networks.depth_estimator.identity
        for name in self.settings.cameras:
            self._runner.watch(name, self._outputs.of("depth", name).wanted)

    def infer(self, picture: Picture) -> Array:
        """Metres at each pixel."""
        return self._networks.depth_estimator(picture.image)

    def is_prepared(self, height: int, width: int) -> bool:
        """Whether the network has its engine."""
        return self._networks.are_prepared(height, width)

    def arrived(self, camera: str, picture: Picture, overrun: bool) -> None:
        """An image that the network misses has no depth."""

    def finished(self, camera: str, picture: UprightPicture, result: Array) -> None:
        """Publish it in the pixels of the image that came."""
        if self._runner.essential:
            self.health.facts |= self._networks.depth_estimator.identity
        if self._runner.answers(camera, picture):
            depth = result if picture.optics is None else picture.optics.layer_out(result)
            self._outputs.of("depth", camera).publish(image_message(picture.message.header, depth))


main = DepthNode.main

if __name__ == "__main__":
    main()
