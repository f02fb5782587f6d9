"""The table of output topics. The nodes, the recorder and `run --bag` all work from it.

To add a topic, write the function that builds its message from a `Result`, and add a row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from occ_perception.config import Settings, sensor_topic
from occ_perception.data.frames import View
from occ_perception.data.published import detections_out, objects_out
from occ_perception.drawing.overlay import OVERLAY_QUALITY, draw_overlay
from occ_perception.messages import types
from occ_perception.messages.clouds import (
    clearing_message,
    cloud_message,
    obstacles_message,
    points_by_object_message,
)
from occ_perception.messages.images import jpeg_message
from occ_perception.messages.markers import markers_message
from occ_perception.messages.objects import (
    detections_message,
    objects_2d_message,
    objects_3d_message,
    rejected_message,
)
from occ_perception.messages.types import Message, header

if TYPE_CHECKING:
    from occ_perception.result import Result

Step = Literal["detect", "depth", "fit", "track", "score", "draw"]


@dataclass(frozen=True)
class Output:
    """One topic, or one for each camera."""

    topic: str
    kind: str
    step: Step
    """The node that does this step publishes it."""
    build: Callable[..., Message] | None = None
    """From a header and a result, and for a camera's topic also its view."""
    per_camera: bool = False
    recorded: bool = False
    """Whether `record:=` keeps it."""
    in_run_bag: bool = False

    def topic_for(self, camera: str, settings: Settings) -> str:
        """A camera's topic moves under its name when there are several."""
        return sensor_topic(camera, settings.cameras, self.topic) if self.per_camera else self.topic

    def topics(self, settings: Settings) -> list[str]:
        """All of its names."""
        return list(dict.fromkeys(self.topic_for(camera, settings) for camera in settings.cameras))

    def message(self, result: "Result", view: View | None = None) -> Message:
        """Of the frame, or of one of its views."""
        assert self.build is not None
        if view is None:
            return self.build(header(result.frame.stamp_ns, result.frame.frame_id), result)
        return self.build(header(view.stamp_ns, view.frame_id), result, view)


def _objects(head: Message, result: "Result") -> Message:
    return objects_3d_message(head, result.objects)


def _plain_boxes(head: Message, result: "Result") -> Message:
    return objects_3d_message(head, result.objects, measures=False)


def _obstacles(head: Message, result: "Result") -> Message:
    return obstacles_message(head, result.objects)


def _clearing(head: Message, result: "Result") -> Message:
    return clearing_message(head)


def _markers(head: Message, result: "Result") -> Message:
    return markers_message(head, result.objects)


def _ground_points(head: Message, result: "Result") -> Message:
    return cloud_message(head, result.scene.ground_points())


def _object_points(head: Message, result: "Result") -> Message:
    boxes = [item.box for item in result.objects if item.box is not None]
    return points_by_object_message(head, result.objects, result.scene.points_in(boxes))


def _occluding_points(head: Message, result: "Result") -> Message:
    return points_by_object_message(head, result.objects, result.occluding_points())


def _detections(head: Message, result: "Result", view: View) -> Message:
    assert view.detections is not None
    return detections_message(head, detections_out(view.optics, view.detections))


def _rejected(head: Message, result: "Result", view: View) -> Message:
    assert view.detections is not None
    published = detections_out(view.optics, view.detections)
    return rejected_message(head, published, result.rejections(view))


def _objects_2d(head: Message, result: "Result", view: View) -> Message:
    return objects_2d_message(head, objects_out(view.optics, result.by_camera[view.name]))


def _overlay(head: Message, result: "Result", view: View) -> Message:
    boxes = {item.track: item.box for item in result.objects}
    picture = draw_overlay(view, result.by_camera[view.name], boxes)
    return jpeg_message(head, picture, OVERLAY_QUALITY)


_KEPT = {"recorded": True, "in_run_bag": True}

OUTPUTS = (
    Output("detections_2d", types.DETECTIONS_2D, "detect", _detections, per_camera=True, **_KEPT),
    Output("masks", types.IMAGE, "detect", per_camera=True),
    Output("depth", types.IMAGE, "depth", per_camera=True),
    Output("debug/ground_points", types.CLOUD, "fit", _ground_points),
    Output("debug/object_points", types.CLOUD, "fit", _object_points),
    Output("debug/rejected", types.DETECTIONS_2D, "fit", _rejected, per_camera=True),
    Output("tracks", types.DETECTIONS_3D, "track", _objects),
    Output("detections_3d", types.DETECTIONS_3D, "track", _plain_boxes, **_KEPT),
    Output("scored_3d", types.DETECTIONS_3D, "score", _objects, **_KEPT),
    Output("scored_2d", types.DETECTIONS_2D, "score", _objects_2d, per_camera=True, **_KEPT),
    Output("obstacles", types.CLOUD, "score", _obstacles, **_KEPT),
    Output("obstacles/clearing", types.CLOUD, "score", _clearing),
    Output("debug/occluding_points", types.CLOUD, "score", _occluding_points),
    Output("markers", types.MARKERS, "draw", _markers, **_KEPT),
    Output("overlay", types.IMAGE, "draw", per_camera=True),
    Output(
        "overlay/compressed",
        types.COMPRESSED_IMAGE,
        "draw",
        _overlay,
        per_camera=True,
        in_run_bag=True,
    ),
)
BY_TOPIC = {output.topic: output for output in OUTPUTS}
_STEPS_OTHERS_MAY_DO = ("detections_2d", "detections_3d")


def is_own_output(topic: str) -> bool:
    """Whether only the nodes would publish a topic of this name, so that it is no input."""
    own = (name for name in BY_TOPIC if name not in _STEPS_OTHERS_MAY_DO)
    return any(f"/{topic}".endswith(f"/{name}") for name in own)
