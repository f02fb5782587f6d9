"""A frame as the messages that a vehicle's drivers would have sent."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from occ_perception.config import sensor_topic
from occ_perception.data.frames import Frame
from occ_perception.messages.calibration import camera_info_message, tf_message
from occ_perception.messages.clouds import cloud_message
from occ_perception.messages.images import image_message, jpeg_message
from occ_perception.messages.types import COMPRESSED_IMAGE, Message, header, new


def frame_messages(
    frame: Frame, first: bool, compressed: bool = False, files: Sequence[Path] = ()
) -> Iterator[tuple[str, Message]]:
    """Topics and messages, transforms first.

    The `first` frame of a recording also gives the static ones.

    With a JPEG or PNG file for each view, those are sent as they are.
    """
    if first:
        links = [(view.frame_id, view.output_from_camera) for view in frame.views]
        links += [(scan.frame_id, scan.output_from_lidar) for scan in frame.scans]
        yield (
            "/tf_static",
            tf_message(
                frame.stamp_ns,
                [(frame.frame_id, c, pose) for c, pose in links if c != frame.frame_id],
            ),
        )
    if frame.odom_from_output is not None:
        yield "/tf", tf_message(frame.stamp_ns, [("odom", frame.frame_id, frame.odom_from_output)])
    lidars = [scan.name for scan in frame.scans]
    cameras = [view.name for view in frame.views]
    for scan in frame.scans:
        yield (
            sensor_topic(scan.name, lidars, "points"),
            cloud_message(header(scan.stamp_ns, scan.frame_id), scan.points),
        )
    for index, view in enumerate(frame.views):
        assert view.image is not None
        head = header(view.stamp_ns, view.frame_id)
        yield (
            sensor_topic(view.name, cameras, "camera_info"),
            camera_info_message(head, view.camera),
        )
        topic = sensor_topic(
            view.name, cameras, "image/compressed" if compressed or files else "image"
        )
        if files:
            yield topic, _file_message(head, files[index])
        else:
            yield topic, (jpeg_message if compressed else image_message)(head, view.image)


def _file_message(head: Message, path: Path) -> Message:
    data = path.read_bytes()
    codec = "png" if data.startswith(b"\x89PNG") else "jpeg"
    return new(
        COMPRESSED_IMAGE,
        header=head,
        format=f"bgr8; {codec} compressed bgr8",
        data=np.frombuffer(data, np.uint8),
    )
