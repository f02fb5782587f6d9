"""image → detections_2d, and masks if there is a mask model."""

from functools import partial

from occ_perception.config import sensor_topic
from occ_perception.messages.calibration import read_camera_info
from occ_perception.messages.images import image_message, read_image
from occ_perception.messages.objects import detections_message
from occ_perception.messages.types import CAMERA_INFO, DETECTIONS_2D, IMAGE, Message
from occ_perception.models.detector import Detector
from occ_perception.models.segmenter import Segmenter
from occ_perception.ros.stage import Stage


class DetectionNode(Stage):
    """Takes each camera's newest image, so that latency stays bounded under overload."""

    def __init__(self) -> None:
        super().__init__("detection_node")
        self._outputs = self.camera_outputs("detections_2d", DETECTIONS_2D)
        self._masks = {} if self.settings.mask_model == "none" else self.camera_outputs("masks", IMAGE)
        self._segmenter = Segmenter(self.settings) if self._masks else None
        self._detector = Detector(self.settings)
        self.health.facts |= self._detector.identity
        self._infos: dict[str, Message] = {}
        cameras = self.settings.cameras
        for name in cameras:
            self.listen(sensor_topic(name, cameras, "image"), IMAGE, partial(self._detect, name), depth=1)
            self.listen(
                sensor_topic(name, cameras, "camera_info"), CAMERA_INFO, partial(self._infos.__setitem__, name), False
            )

    def _detect(self, camera: str, message: Message) -> None:
        image = read_image(message)
        if camera in self._infos:  # no later node sees the image, so only this one can tell
            read_camera_info(self._infos[camera])[0].check_size(image)
        with self.processing(), self.failing_on_bad_input():
            found = self._detector(image)
            if self._segmenter is not None and (masks := self._segmenter(image, found).masks) is not None:
                self._masks[camera].publish(image_message(message.header, masks))
            self._outputs[camera].publish(detections_message(message.header, found))


main = DetectionNode.main

if __name__ == "__main__":
    main()
