"""image → detections_2d, and masks if a model gives them."""

from typing import cast

from occ_perception.detections import Detections
from occ_perception.errors import InputError
from occ_perception.messages.images import image_message
from occ_perception.messages.objects import detections_message
from occ_perception.messages.types import DETECTIONS_2D, IMAGE
from occ_perception.models.detector import Detector
from occ_perception.models.following import Follower, Picture
from occ_perception.models.segmenter import Segmenter
from occ_perception.published import detections_out
from occ_perception.ros.network_stage import NetworkStage, UprightPicture


class DetectionNode(NetworkStage):
    """While the detector is slower than a camera, it answers that camera's images by following the last boxes."""

    def __init__(self) -> None:
        super().__init__("detection_node")
        self._outputs = self.camera_outputs("detections_2d", DETECTIONS_2D)
        self._detector = Detector(self.settings)
        self._segmenter = None if self.settings.mask_model == "none" else Segmenter(self.settings)
        self._masks = self.camera_outputs("masks", IMAGE) if self._segmenter or self._detector.has_masks else {}
        self.health.facts |= self._detector.identity
        self.health.counts["followed"] = 0
        cameras = self.settings.cameras
        self._followers = {name: Follower() for name in cameras}
        for name in cameras:
            self.watch(name)

    def infer(self, picture: Picture) -> Detections:
        self._detector.min_score = self.settings.min_detection_score
        found = self._detector(picture.image)
        return found if self._segmenter is None else self._segmenter(picture.image, found)

    def is_prepared(self, height: int, width: int) -> bool:
        return (self._segmenter or self._detector).is_prepared(height, width)

    def arrived(self, camera: str, picture: Picture, overrun: bool) -> None:
        if self.settings.follow_boxes:
            self._followers[camera].add(picture)
            try:
                for later, found in self._followers[camera].catch_up() if overrun else ():
                    self.health.counts["followed"] += self._publish(camera, cast(UprightPicture, later), found)
            except InputError:
                self._followers[camera] = Follower()  # or the bad image would be met again with each new one
                raise

    def finished(self, camera: str, picture: UprightPicture, result: Detections) -> None:
        self.health.facts |= self._detector.identity
        self._publish(camera, picture, result)
        self._followers[camera].anchor(picture, result)

    def _publish(self, camera: str, picture: UprightPicture, found: Detections) -> bool:
        if is_new := self.answers(camera, picture):
            found = detections_out(picture.optics, found)
            if found.masks is not None:
                self._masks[camera].publish(image_message(picture.message.header, found.masks))
            self._outputs[camera].publish(detections_message(picture.message.header, found))
        return is_new


main = DetectionNode.main

if __name__ == "__main__":
    main()
