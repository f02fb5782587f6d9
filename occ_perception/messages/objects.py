"""vision_msgs detections. `results[0]` is the class, and each further entry names a measure."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeGuard

import numpy as np

from occ_perception.data.detections import Detections
from occ_perception.data.objects import SCORES, Object
from occ_perception.data.published import has_area, has_sound_box
from occ_perception.geometry.columns import (
    BOTTOM,
    BOTTOM_RIGHT,
    LEFT,
    RIGHT,
    SIZE,
    TOP,
    TOP_LEFT,
    YAW,
)
from occ_perception.geometry.transforms import apply
from occ_perception.messages.calibration import vector
from occ_perception.messages.types import DETECTIONS_2D, DETECTIONS_3D, Message, new
from occ_perception.support.arrays import Array
from occ_perception.support.limits import check_detections

_NUMBERS = (*SCORES, "moving", "time_since_seen")
_TEXTS = ("range_source", "occluded_by", "camera")
_FARTHEST, _LARGEST, _SMALLEST = 1e6, 100.0, 1e-3
"""A coordinate or a size beyond these is a fault of its publisher's."""


def read_objects(message: Message) -> list[Object]:
    """The objects of a `scored_3d`, `scored_2d` or `detections_3d` message.

    What it does not hold is None.
    """
    objects = []
    for detection in (d for d in message.detections if len(d.results)):
        best = detection.results[0]
        values = dict[str, Any](detections={})
        if hasattr(detection.bbox, "size"):
            values["box"] = _read_box_3d(detection.bbox, np.eye(4))
            if np.any(best.pose.covariance):
                values["covariance"] = np.reshape(best.pose.covariance, (6, 6))
            else:
                values["covariance"] = None
        else:
            values["amodal_box2d"] = _read_box(detection.bbox)
        for entry in detection.results[1:]:
            key, _, text = entry.hypothesis.class_id.partition("=")
            number = entry.hypothesis.score
            if key in _NUMBERS:
                values[key] = bool(number) if key == "moving" else number
            elif key in _TEXTS:
                values[key] = text
            elif key == "velocity":
                values[key] = np.array([getattr(entry.pose.pose.position, axis) for axis in "xyz"])
            elif key == "detection":
                values["detections"][text] = int(number)
        objects.append(
            Object(detection.id, best.hypothesis.class_id, best.hypothesis.score, **values)
        )
    return objects


def read_foreign_boxes(
    message: Message, output_from_source: Array, class_names: Mapping[str, str]
) -> list[Object]:
    """Any 3D detector's boxes, upright in the output frame.

    One with no id is named by its place in the message.
    """
    check_detections(len(message.detections))
    objects = []
    for row, detection in enumerate(message.detections):
        box = _read_box_3d(detection.bbox, output_from_source)
        if (
            len(detection.results)
            and (abs(box) < _FARTHEST).all()
            and _SMALLEST < box[SIZE].min() <= box[SIZE].max() < _LARGEST
        ):
            objects.append(
                Object(detection.id or str(row), *_best_class(detection, class_names), box)
            )
    return objects


def objects_3d_message(
    header: Message, objects: Iterable[Object], measures: bool = True
) -> Message:
    """A Detection3DArray; without `measures`, it holds class hypotheses only."""
    detections = []
    for item in filter(has_sound_box, objects):
        assert item.box is not None
        centre = box_pose(item.box)
        covariance = {"covariance": item.covariance.ravel()} if _is_finite(item.covariance) else {}
        results = [
            _entry(item.label, item.score, pose=centre, **covariance),
            *(_measures(item) if measures else ()),
        ]
        bbox = new(
            "vision_msgs/msg/BoundingBox3D", center=centre, size=vector("Vector3", item.box[SIZE])
        )
        detections.append(
            new(
                "vision_msgs/msg/Detection3D",
                header=header,
                results=results,
                bbox=bbox,
                id=item.track,
            )
        )
    return new(DETECTIONS_3D, header=header, detections=detections)


def box_pose(box: Array) -> Message:
    """The geometry_msgs/Pose of a box's centre."""
    turn = new("geometry_msgs/msg/Quaternion", z=np.sin(box[YAW] / 2), w=np.cos(box[YAW] / 2))
    return new("geometry_msgs/msg/Pose", position=vector("Point", box), orientation=turn)


def objects_2d_message(header: Message, objects: Iterable[Object]) -> Message:
    """A Detection2DArray of the amodal boxes of those objects that lie in the image."""
    detections = []
    for item in objects:
        box = item.amodal_box2d
        if box is not None and has_area(box) and math.isfinite(item.score):
            results = [_entry(item.label, item.score), *_measures(item)]
            detections.append(_detection_2d(header, box, results, item.track))
    return new(DETECTIONS_2D, header=header, detections=detections)


def detections_message(header: Message, found: Detections) -> Message:
    """A Detection2DArray of a detector's boxes."""
    rows = zip(found.boxes.astype(float), found.classes, found.scores, strict=True)
    return new(
        DETECTIONS_2D,
        header=header,
        detections=[_detection_2d(header, b, [_entry(c, s)], "") for b, c, s in rows],
    )


def rejected_message(header: Message, found: Detections, reasons: Mapping[int, str]) -> Message:
    """A Detection2DArray of some of a detector's boxes, each with its row as its id and a `reason=`
    entry."""
    detections = []
    for row, reason in sorted(
        entry for entry in reasons.items() if has_area(found.boxes[entry[0]])
    ):
        results = [_entry(found.classes[row], found.scores[row]), _entry(f"reason={reason}", 1.0)]
        detections.append(_detection_2d(header, found.boxes[row].astype(float), results, str(row)))
    return new(DETECTIONS_2D, header=header, detections=detections)


def read_detections(message: Message, class_names: Mapping[str, str]) -> Detections:
    """Any detector's boxes, each with its best hypothesis, renamed where `class_names` has the
    label.

    One with no hypothesis keeps its row, which its mask refers to, with a score of 0. One with no
    area is NaN.
    """
    check_detections(len(message.detections))
    best = [
        _best_class(d, class_names) if len(d.results) else ("", 0.0) for d in message.detections
    ]
    boxes = np.reshape([_read_box(d.bbox) for d in message.detections], (-1, 4))
    boxes[
        ~(
            (abs(boxes) < _FARTHEST).all(axis=1)
            & (boxes[:, BOTTOM_RIGHT] > boxes[:, TOP_LEFT]).all(axis=1)
        )
    ] = np.nan
    scores = np.array([score for _, score in best])
    return Detections(boxes, scores, tuple(name for name, _ in best))


def _best_class(detection: Message, class_names: Mapping[str, str]) -> tuple[str, float]:
    best = max(
        (entry.hypothesis for entry in detection.results), key=lambda hypothesis: hypothesis.score
    )
    label = best.class_id.strip().lower()
    number = label.removesuffix(".0")
    if number.isdecimal():  # of a numbered detector's classes, only the mapped ones count
        label = number if number in class_names or not any(map(str.isdecimal, class_names)) else ""
    return class_names.get(label, label), best.score if 0 <= best.score < _FARTHEST else 0.0


def _is_finite(values: Array | None) -> TypeGuard[Array]:
    return values is not None and math.isfinite(values.sum())


def _read_box_3d(bbox: Message, target_from_source: Array) -> Array:
    centre = bbox.center.position
    q = bbox.center.orientation
    size = bbox.size
    forward = (
        q.w * q.w + q.x * q.x - q.y * q.y - q.z * q.z,
        2 * (q.w * q.z + q.x * q.y),
        2 * (q.x * q.z - q.w * q.y),
    )
    heading = target_from_source[:2, :3] @ forward
    place = apply(target_from_source, np.array([centre.x, centre.y, centre.z]))
    return np.array([*place, size.x, size.y, size.z, np.arctan2(heading[1], heading[0])])


def _read_box(bbox: Message) -> Array:
    x = bbox.center.position.x
    y = bbox.center.position.y
    across = bbox.size_x / 2
    down = bbox.size_y / 2
    return np.array([x - across, y - down, x + across, y + down])


def _detection_2d(header: Message, box: Array, results: list[Message], track: str) -> Message:
    x, y = (box[TOP_LEFT] + box[BOTTOM_RIGHT]) / 2
    position = new("vision_msgs/msg/Point2D", x=x, y=y)
    centre = new("vision_msgs/msg/Pose2D", position=position)
    bbox = new(
        "vision_msgs/msg/BoundingBox2D",
        center=centre,
        size_x=box[RIGHT] - box[LEFT],
        size_y=box[BOTTOM] - box[TOP],
    )
    return new("vision_msgs/msg/Detection2D", header=header, results=results, bbox=bbox, id=track)


def _entry(name: str, score: float, **pose: Any) -> Message:
    hypothesis = new("vision_msgs/msg/ObjectHypothesis", class_id=name, score=float(score))
    placed = {"pose": new("geometry_msgs/msg/PoseWithCovariance", **pose)} if pose else {}
    return new("vision_msgs/msg/ObjectHypothesisWithPose", hypothesis=hypothesis, **placed)


def _measures(item: Object) -> list[Message]:
    numbers = {key: getattr(item, key) for key in _NUMBERS}
    entries = [_entry(key, n) for key, n in numbers.items() if n is not None and math.isfinite(n)]
    entries += [
        _entry(f"{key}={text}", 1.0) for key in _TEXTS if (text := getattr(item, key)) is not None
    ]
    entries += [_entry(f"detection={camera}", row) for camera, row in item.detections.items()]
    if _is_finite(item.velocity):
        pose = new("geometry_msgs/msg/Pose", position=vector("Point", item.velocity))
        entries.append(_entry("velocity", float(np.linalg.norm(item.velocity)), pose=pose))
    return entries
