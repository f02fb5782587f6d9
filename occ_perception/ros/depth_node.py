"""image → depth."""

from functools import cached_property

from occ_perception.arrays import Array
from occ_perception.messages.images import image_message
from occ_perception.messages.types import IMAGE
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.following import Picture
from occ_perception.profiles import uses_depth_network
from occ_perception.ros.network_stage import NetworkStage, UprightPicture


class DepthNode(NetworkStage):
    """Works only while somebody listens. With `depth_model` none it leaves the topic to the user's own depth camera."""

    def __init__(self) -> None:
        super().__init__("depth_node")
        self._outputs = {} if self.settings.depth_model == "none" else self.camera_outputs("depth", IMAGE)
        self.essential = uses_depth_network(self.settings)
        if self.essential:
            self.health.facts |= self._estimator.identity
        for name, output in self._outputs.items():
            self.watch(name, output.wanted)

    @cached_property
    def _estimator(self) -> DepthEstimator:
        return DepthEstimator(self.settings)

    def infer(self, picture: Picture) -> Array:
        return self._estimator(picture.image)

    def is_prepared(self, height: int, width: int) -> bool:
        return "_estimator" in vars(self) and self._estimator.is_prepared(height, width)

    def finished(self, camera: str, picture: UprightPicture, result: Array) -> None:
        if self.essential:
            self.health.facts |= self._estimator.identity
        if self.answers(camera, picture):
            depth = result if picture.optics is None else picture.optics.layer_out(result)
            self._outputs[camera].publish(image_message(picture.message.header, depth))


main = DepthNode.main

if __name__ == "__main__":
    main()
