"""detections_2d, points, depth, and image for a box model → detections_3d, tracks."""

from occ_perception.inputs.sync import Bundle, Streams
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.parts.cameras import RigListener
from occ_perception.ros.parts.core import LivePipeline
from occ_perception.ros.parts.frames import FrameListener, range_streams
from occ_perception.ros.parts.outputs import Publishers


class BoxNode(BaseNode):
    """Fits and tracks. `tracks` is `detections_3d` plus what the tracker knows of each object."""

    def __init__(self) -> None:
        super().__init__("box_node")
        rig = RigListener(self)
        self._outputs = Publishers(self, "track")
        self._core = LivePipeline(self)
        self._core.load_box_model()
        streams = Streams("detections_2d", range_streams(self.settings), exact=self._core.images)
        self._frames = FrameListener(rig, streams, self._process)

    def _process(self, bundle: Bundle) -> None:
        frame = self._frames.assemble(bundle)
        if frame is None:
            return
        with self.processing():
            result = self._core.process(frame, scored=False)
            self._outputs.publish(result)
            self._core.explain(result)


main = BoxNode.main

if __name__ == "__main__":
    main()
