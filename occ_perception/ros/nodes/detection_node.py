"""image → detections_2d, and masks if a model gives them."""

from typing import cast

from occ_perception.data.detections import Detections
from occ_perception.data.published import detections_out
from occ_perception.inputs.optical_flow import Follower, Picture
from occ_perception.messages.images import image_message
from occ_perception.messages.objects import detections_message
from occ_perception.models.networks import Networks
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.parts.cameras import RigListener
from occ_perception.ros.parts.inference import NetworkRunner, UprightPicture
from occ_perception.ros.parts.outputs import Publishers
from occ_perception.support.errors import InputError


class DetectionNode(BaseNode):
    """While the detector is slower than a camera, it follows the last boxes through the images."""

    def __init__(self) -> None:
        super().__init__("detection_node")
        self._runner = NetworkRunner(RigListener(self, needs_info=False), self)
        self._networks = Networks(self.settings, roles=["detector", "masks"])
        self._detector = self._networks.detector
        self._networks.load()
        has_masks = "masks" in self._networks.roles or self._detector.has_masks
        self._outputs = Publishers(self, "detect", without=() if has_masks else ("masks",))
        self.health.facts |= self._detector.identity
        self.health.counts["followed"] = 0
        self._followers = {name: Follower() for name in self.settings.cameras}
        for name in self.settings.cameras:
            self._runner.watch(name)

    def infer(self, picture: Picture) -> Detections:
        """Boxes, and masks if a model gives them."""
        self._detector.min_score = self.settings.min_detection_score
        return self._networks.detect(picture.image)

    def is_prepared(self, height: int, width: int) -> bool:
        """Whether the networks have their engines."""
        return self._networks.are_prepared(height, width)

    def arrived(self, camera: str, picture: Picture, overrun: bool) -> None:
        """Answer by optical flow those pictures that the detector will miss."""
        if not self.settings.follow_boxes:
            return
        self._followers[camera].add(picture)
        if not overrun:
            return
        try:
            for later, found in self._followers[camera].catch_up():
                is_new = self._publish(camera, cast(UprightPicture, later), found)
                self.health.counts["followed"] += is_new
        except InputError:
            # Otherwise the bad image would be met again with each new one.
            self._followers[camera] = Follower()
            raise

    def finished(self, camera: str, picture: UprightPicture, result: Detections) -> None:
        """Publish the boxes, and follow them from here."""
        self.health.facts |= self._detector.identity
        self._publish(camera, picture, result)
        self._followers[camera].anchor(picture, result)

    def _publish(self, camera: str, picture: UprightPicture, found: Detections) -> bool:
        if not self._runner.answers(camera, picture):
            return False
        head = picture.message.header
        found = detections_out(picture.optics, found)
        if found.masks is not None:
            self._outputs.of("masks", camera).publish(image_message(head, found.masks))
        self._outputs.of("detections_2d", camera).publish(detections_message(head, found))
        return True


main = DetectionNode.main

if __name__ == "__main__":
    main()
