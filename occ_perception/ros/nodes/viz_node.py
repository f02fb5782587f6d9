"""scored_3d → markers; with scored_2d and image → overlay and overlay/compressed."""

from functools import partial

from occ_perception.data.published import objects_in
from occ_perception.drawing.overlay import OVERLAY_QUALITY, draw_overlay
from occ_perception.inputs.sync import FUSED, Bundle, Streams
from occ_perception.messages.images import image_message, jpeg_message
from occ_perception.messages.markers import markers_message
from occ_perception.messages.objects import read_objects
from occ_perception.messages.types import DETECTIONS_3D, Message, frame_of, header
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.parts.cameras import RigListener
from occ_perception.ros.parts.frames import FrameListener
from occ_perception.ros.parts.outputs import Publishers

_SCORED = ("scored_3d", FUSED)
_OVERLAYS = ("overlay", "overlay/compressed")


class VizNode(BaseNode):
    """Subscribes and draws only while somebody listens."""

    def __init__(self) -> None:
        super().__init__("viz_node")
        rig = RigListener(self, needs_info=False)
        self._outputs = Publishers(self, "draw")
        self.listen(
            "scored_3d", DETECTIONS_3D, self._mark, wanted=self._outputs.of("markers").wanted
        )
        images = [("image", name) for name in self.settings.cameras]
        streams = Streams("scored_2d", exact=[_SCORED, *images])
        self._frames = FrameListener(rig, streams, self._draw, self._is_any_watched)

    def _is_watched(self, camera: str) -> bool:
        return any(self._outputs.of(topic, camera).wanted() for topic in _OVERLAYS)

    def _is_any_watched(self) -> bool:
        return any(map(self._is_watched, self.settings.cameras))

    def _mark(self, message: Message) -> None:
        self._outputs.of("markers").publish(markers_message(message.header, read_objects(message)))

    def _draw(self, bundle: Bundle) -> None:
        scored = bundle.messages.get(_SCORED)
        if scored is None or (frame := self._frames.assemble(bundle, frame_of(scored))) is None:
            return
        boxes = {item.track: item.box for item in read_objects(scored)}
        for view in frame.views:
            if view.image is None or not self._is_watched(view.name):
                continue
            with self.processing():
                published = read_objects(bundle.messages["scored_2d", view.name])
                picture = draw_overlay(view, objects_in(view.optics, published), boxes)
                head = header(view.stamp_ns, view.frame_id)
                raw, compressed = (self._outputs.of(topic, view.name) for topic in _OVERLAYS)
                raw.offer(partial(image_message, head, picture))
                compressed.offer(partial(jpeg_message, head, picture, OVERLAY_QUALITY))


main = VizNode.main

if __name__ == "__main__":
    main()
