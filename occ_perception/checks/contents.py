"""Messages of a type, or with contents, that look right to their owner and cannot be used."""

import re
from collections.abc import Iterator

import numpy as np

from occ_perception.data.detections import Detections
from occ_perception.messages.images import VIDEO_FIX

_PACKETS = re.compile(
    r"velodyne\w*/msg/VelodyneScan|(ouster|pandar|hesai|r?slidar|robosense|nebula)\w*/msg/\w*(Packet|Scan|Udp)"
)
_LIVOX = re.compile(r"livox\w*/msg/CustomMsg")
_VIDEO = re.compile(r"/msg/(FFMPEGPacket|CompressedVideo|H26[45]\w*)$|^theora_image_transport/")


def unreadable_lidar(topic: str, kind: str) -> str | None:
    """For a LiDAR's topic that is not a cloud."""
    if _PACKETS.match(kind):
        return (
            f"{topic} holds raw LiDAR packets ({kind}); "
            "run its driver to turn them into PointCloud2, and use or record that"
        )
    if _LIVOX.match(kind):
        return (
            f"{topic} holds Livox's own points ({kind}); "
            "set the driver's xfer_format to 0, which gives PointCloud2"
        )
    return None


def unreadable_camera(topic: str, kind: str) -> str | None:
    """For a camera's topic that is not an image."""
    if _VIDEO.search(kind):
        return f"{topic} is H.264 or other video ({kind}), which is not decoded here; {VIDEO_FIX}"
    return None


def detection_faults(found: Detections) -> Iterator[str]:
    """What a user's own detector may have got wrong."""
    if any(name.isdecimal() for name in found.classes):
        yield (
            "the detections' classes are numbers, so no shape can be chosen; "
            "name them in the 'class_map' setting, for "
            "COCO's 80 classes as [0=pedestrian, 1=bicycle, 2=car, 3=motorcycle, 5=bus, 7=truck, "
            "16=dog]"
        )
    if np.isnan(found.boxes).any():
        yield "some detections have no area, or are not finite, and are skipped; fix the detector"
    elif len(found) and found.boxes.max() <= 1:
        yield "the detections' boxes are shares of the image; publish them in pixels"
