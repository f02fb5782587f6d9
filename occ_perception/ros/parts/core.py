"""The pipeline inside a node, where other nodes have already run the detector and the depth
network."""

from occ_perception.checks.faults import WARN
from occ_perception.data.frames import Frame
from occ_perception.inputs.deskew import compile_deskew
from occ_perception.inputs.sync import Stream
from occ_perception.models.boxes.inputs import CROP
from occ_perception.models.networks import Networks
from occ_perception.pipeline import Pipeline
from occ_perception.result import Result
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.parts.outputs import Publishers


class LivePipeline:
    """It is compiled before the first frame, follows tuning, and explains its fits on debug
    topics."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._debug_topics = Publishers(node, "fit")
        self.pipeline = Pipeline(node.settings, Networks(node.settings, roles=["boxes"]))
        self.pipeline.warm_up()
        compile_deskew()
        node.on_tuning(self.pipeline.retune)
        has_box_model = bool(self.pipeline.networks.roles)
        self.images: list[Stream] = [
            ("image", name) for name in node.settings.cameras if has_box_model
        ]
        """The further streams that a box model needs."""

    def load_box_model(self) -> None:
        """With its engine, if the settings name one."""
        if self.images:
            estimator = self.pipeline.networks.box_estimator
            estimator.prepare(*CROP)
            self._node.health.facts |= estimator.identity

    def process(self, frame: Frame, scored: bool) -> Result:
        """`Pipeline.process`."""
        with self._node.failing_on_bad_input():
            self.load_box_model()
        for view in frame.views:
            if self.images and view.image is None:
                fault = "box_model got no image with the detections' stamp; publish it"
                self._node.health.report(f"camera '{view.name}': {fault}", WARN)
        return self.pipeline.process(frame, scored)

    def explain(self, result: Result) -> None:
        """Publish the debug topics."""
        self._debug_topics.publish(result)
