"""Ground truth as vision_msgs: the scored messages' layout, with a few more entries."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from occ_perception.config import sensor_topic
from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object
from occ_perception.data.published import has_sound_box
from occ_perception.messages.objects import objects_2d_message, objects_3d_message
from occ_perception.messages.types import Message, header, new

TRUTH_3D = "ground_truth/objects_3d"
TRUTH_2D = "ground_truth/objects_2d"
_NUMBERS = ("occlusion_level", "visibility", "lidar_points", "radar_points")
_TEXTS = ("kind", "attribute")


def truth_messages(
    frame: Frame, objects: Sequence[Object], facts: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[str, Message]]:
    """Topics and messages.

    `facts` holds, for each object, what only labels know. One with no 3D box is only in 2D.
    """
    solid = [
        (item, known) for item, known in zip(objects, facts, strict=True) if has_sound_box(item)
    ]
    message = objects_3d_message(
        header(frame.stamp_ns, frame.frame_id), (item for item, _ in solid)
    )
    for detection, (_, known) in zip(message.detections, solid, strict=True):
        entries = [(key, float(known[key])) for key in _NUMBERS if key in known]
        for name, score in entries + [
            (f"{key}={known[key]}", 1.0) for key in _TEXTS if key in known
        ]:
            hypothesis = new("vision_msgs/msg/ObjectHypothesis", class_id=name, score=score)
            detection.results.append(
                new("vision_msgs/msg/ObjectHypothesisWithPose", hypothesis=hypothesis)
            )
    yield TRUTH_3D, message
    cameras = [view.name for view in frame.views]
    for view in frame.views:
        seen = (item for item in objects if item.camera in (view.name, None))
        yield (
            sensor_topic(view.name, cameras, TRUTH_2D),
            objects_2d_message(header(view.stamp_ns, view.frame_id), seen),
        )


def read_facts(message: Message) -> list[dict[str, Any]]:
    """What only labels know, for each object that `read_objects` gives."""
    found = []
    for detection in (d for d in message.detections if len(d.results)):
        entries = [
            (*entry.hypothesis.class_id.partition("="), entry.hypothesis.score)
            for entry in detection.results[1:]
        ]
        found.append(
            {
                key: text if key in _TEXTS else score
                for key, _, text, score in entries
                if key in _NUMBERS + _TEXTS
            }
        )
    return found
