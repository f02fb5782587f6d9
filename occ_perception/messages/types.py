"""Build and serialise messages. Nodes publish and take the same bytes that a bag stores."""

import struct
from functools import cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from occ_perception.support.errors import InputError
from occ_perception.support.limits import MAX_DETECTIONS, check_detections

Message = Any
"""A message of rosbags or of rclpy: their fields have the same names."""

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
CLOUD = "sensor_msgs/msg/PointCloud2"
TF = "tf2_msgs/msg/TFMessage"
DETECTIONS_2D = "vision_msgs/msg/Detection2DArray"
DETECTIONS_3D = "vision_msgs/msg/Detection3DArray"
MARKERS = "visualization_msgs/msg/MarkerArray"
DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
TEXT = "std_msgs/msg/String"
CLOCK = "rosgraph_msgs/msg/Clock"

DECODING_ERRORS = (SerdeError, struct.error, LookupError, OverflowError, ValueError, AssertionError)
"""What rosbags raises on malformed bytes, from release to release."""

_MOST_TRACKS = 10 * MAX_DETECTIONS
"""Our own messages hold several cameras' objects, and hidden ones.

A longer list would take seconds to decode.
"""

# The layout of vision_msgs 4, which Humble and later ship and rosbags does not.
VISION_MSGS = {
    "Point2D": "float64 x; float64 y",
    "Pose2D": "Point2D position; float64 theta",
    "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
    "BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
    "ObjectHypothesis": "string class_id; float64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis; "
    "geometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header; ObjectHypothesisWithPose[] results; "
    "BoundingBox2D bbox; "
    "string id",
    "Detection3D": "std_msgs/Header header; ObjectHypothesisWithPose[] results; "
    "BoundingBox3D bbox; "
    "string id",
    "Detection2DArray": "std_msgs/Header header; Detection2D[] detections",
    "Detection3DArray": "std_msgs/Header header; Detection3D[] detections",
}


@cache
def typestore() -> Typestore:
    """Every message type that the package reads or writes."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, layout in VISION_MSGS.items():
        store.register(get_types_from_msg(layout.replace("; ", "\n"), f"vision_msgs/msg/{name}"))
    return store


def new(kind: str, **values: Any) -> Message:
    """A message of type `package/msg/Name`.

    Fields left out share one default, so never change it in place.
    """
    return typestore().types[kind](**{**_defaults(kind), **values})


def serialize(message: Message) -> bytes:
    """The message as CDR."""
    return bytes(typestore().serialize_cdr(message, message.__msgtype__))


def deserialize(data: bytes, kind: str) -> Message:
    """A message from CDR. Its arrays are views of `data`."""
    try:
        if kind in (DETECTIONS_2D, DETECTIONS_3D) and (count := _length(data)) > _MOST_TRACKS:
            check_detections(count)
        return typestore().deserialize_cdr(data, kind)
    except DECODING_ERRORS as error:
        raise InputError(
            f"a {kind} message is malformed; check that its publisher uses the same definition"
        ) from error


def from_ros1(message: Message, kind: str) -> Message:
    """A ROS 1 sensor or transform message as its ROS 2 twin, whose headers have no count and whose
    names are lower case."""
    values = {}
    for name in _defaults(kind):
        value = getattr(message, name if hasattr(message, name) else name.upper())
        if isinstance(value, list):
            value = [from_ros1(item, item.__msgtype__) for item in value]
        if hasattr(value, "__msgtype__"):
            values[name] = from_ros1(value, value.__msgtype__)
        else:
            values[name] = value
    return new(kind, **values)


def header(stamp_ns: int, frame_id: str) -> Message:
    """A std_msgs/Header."""
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return new(
        "std_msgs/msg/Header",
        stamp=new("builtin_interfaces/msg/Time", sec=seconds, nanosec=nanoseconds),
        frame_id=frame_id,
    )


def stamp_of(message: Message) -> int:
    """The header's stamp, in nanoseconds."""
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def frame_of(message: Message) -> str:
    """The header's frame, as TF spells it."""
    return message.header.frame_id.lstrip("/")


def _length(data: bytes) -> int:
    """Of the list that follows the header in CDR."""
    number = "<I" if data[1] else ">I"
    (letters,) = struct.unpack_from(number, data, 12)
    return struct.unpack_from(number, data, 16 + -(-letters // 4) * 4)[0]


@cache
def _defaults(kind: str) -> dict[str, Any]:
    values = {name: _default(*description) for name, description in typestore().fielddefs[kind][1]}
    return values | {"w": 1.0} if kind == "geometry_msgs/msg/Quaternion" else values


def _default(node: Nodetype, details: Any) -> Any:
    if node == Nodetype.NAME:
        return new(details)
    if node == Nodetype.BASE:
        return "" if details[0] == "string" else np.dtype(details[0]).type(0).item()
    (item_node, item), length = details
    if item_node != Nodetype.BASE or item[0] == "string":
        return []
    return np.zeros(length if node == Nodetype.ARRAY else 0, item[0])


def topic_as_sent(topic: str, message: Message) -> str:
    """A compressed image goes under `/compressed`, by ROS's convention."""
    return f"{topic}/compressed" if message.__msgtype__ == COMPRESSED_IMAGE else topic
