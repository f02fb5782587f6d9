"""detections_2d, points, depth, and boxes if there are any → scored_2d, scored_3d, obstacles."""

from occ_perception.checks.faults import WARN
from occ_perception.data.frames import Frame
from occ_perception.inputs.sync import FUSED, Bundle, Stream, Streams
from occ_perception.messages.objects import read_foreign_boxes, read_objects
from occ_perception.messages.types import Message, frame_of
from occ_perception.occlusion.health import DepthHealth
from occ_perception.result import Result
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.parts.cameras import RigListener
from occ_perception.ros.parts.core import LivePipeline
from occ_perception.ros.parts.frames import FrameListener, range_streams
from occ_perception.ros.parts.outputs import Publishers

_TRACKS = ("tracks", FUSED)
_FOREIGN = ("detections_3d", FUSED)


class ScoringNode(BaseNode):
    """Scores `box_node`'s tracks, or another 3D detector's boxes. With neither, it fits its own."""

    def __init__(self) -> None:
        super().__init__("scoring_node")
        rig = RigListener(self)
        self._outputs = Publishers(self, "score")
        self._core = LivePipeline(self)
        self._depth_health = DepthHealth()
        self.health.facts["two_cue_distance_correlation"] = "too few objects"
        masks = [("masks", name) for name in self.settings.cameras]
        streams = Streams(
            lead="detections_2d",
            nearest=[*range_streams(self.settings), _FOREIGN],
            exact=[_TRACKS, *masks, *self._core.images],
        )
        self._frames = FrameListener(rig, streams, self._process)
        subscriptions = self._frames.subscriptions
        for stream in (_FOREIGN, *self._core.images):
            subscriptions[stream].wanted = lambda: not subscriptions[_TRACKS].published

    def check_inputs(self) -> None:
        super().check_inputs()
        if (correlation := self._depth_health.correlation) is not None:
            self.health.facts["two_cue_distance_correlation"] = round(correlation, 2)
        if fault := self._depth_health.fault:
            self.health.report(fault, WARN)

    def _process(self, bundle: Bundle) -> None:
        source = self._source_of_boxes(bundle)
        self.health.facts["boxes"] = source[0] if source else "own"
        if source is not None and source not in bundle.messages:
            self.health.counts["dropped"] += 1  # an empty message would look like an empty road
            return
        output_frame = frame_of(bundle.messages[_TRACKS]) if source == _TRACKS else ""
        frame = self._frames.assemble(bundle, output_frame)
        if frame is None:
            return
        with self.processing():
            if source is None:
                result = self._core.process(frame, scored=True)
            else:
                result = self._score(frame, source, bundle.messages[source])
            self._outputs.publish(result)
            if source is None:
                self._core.explain(result)
            self._note_health(result)

    def _source_of_boxes(self, bundle: Bundle) -> Stream | None:
        subscriptions = self._frames.subscriptions
        source = next((each for each in (_TRACKS, _FOREIGN) if subscriptions[each].published), None)
        if source is None or source in bundle.messages or not self._frames.has_stopped(source):
            return source
        fault = "has stopped, so this node fits and tracks by itself; check its publisher"
        self.health.report(f"{subscriptions[source].name} {fault}", WARN)
        return None

    def _score(self, frame: Frame, source: Stream, boxes: Message) -> Result:
        pipeline = self._core.pipeline
        scene = pipeline.build_scene(frame)
        if source == _TRACKS:
            return pipeline.score(scene, read_objects(boxes))
        assembler = self._frames.assembler
        pose = assembler.place(boxes, frame.frame_id, frame.odom_from_output)
        objects = read_foreign_boxes(boxes, pose, assembler.class_names)
        return pipeline.score(scene, pipeline.scorer.link(scene, objects))

    def _note_health(self, result: Result) -> None:
        self._depth_health.add(result.objects)
        height = result.scene.sensor_height()
        source = "estimated" if result.frame.floor is None else "from TF"
        if height is None:
            self.health.facts["sensor_height"] = "unknown"
        else:
            self.health.facts["sensor_height"] = f"{height:.2f} m, {source}"


main = ScoringNode.main

if __name__ == "__main__":
    main()
