"""A frame as the messages that a vehicle's drivers would have sent."""

from collections.abc import Iterator

from occ_perception.config import sensor_topic
from occ_perception.frames import Frame
from occ_perception.messages.calibration import camera_info_message, tf_message
from occ_perception.messages.clouds import cloud_message
from occ_perception.messages.images import image_message, jpeg_message
from occ_perception.messages.types import Message, header


def frame_messages(frame: Frame, first: bool, compressed: bool = False) -> Iterator[tuple[str, Message]]:
    """Topics and messages, transforms first. The `first` frame of a recording also gives the static ones."""
    if first:
        links = [(view.frame_id, view.output_from_camera) for view in frame.views]
        links += [(scan.frame_id, scan.output_from_lidar) for scan in frame.scans]
        yield (
            "/tf_static",
            tf_message(frame.stamp_ns, [(frame.frame_id, c, pose) for c, pose in links if c != frame.frame_id]),
        )
    if frame.odom_from_output is not None:
        yield "/tf", tf_message(frame.stamp_ns, [("odom", frame.frame_id, frame.odom_from_output)])
    lidars, cameras = [scan.name for scan in frame.scans], [view.name for view in frame.views]
    for scan in frame.scans:
        yield sensor_topic(scan.name, lidars, "points"), cloud_message(header(scan.stamp_ns, scan.frame_id), scan.points)
    for view in frame.views:
        assert view.image is not None
        head = header(view.stamp_ns, view.frame_id)
        yield sensor_topic(view.name, cameras, "camera_info"), camera_info_message(head, view.camera)
        topic, encode = ("image/compressed", jpeg_message) if compressed else ("image", image_message)
        yield sensor_topic(view.name, cameras, topic), encode(head, view.image)
