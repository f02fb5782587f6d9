"""visualization_msgs/MarkerArray."""

import zlib
from collections.abc import Iterable

import numpy as np

from occ_perception.drawing.style import caption, colour
from occ_perception.messages.calibration import vector
from occ_perception.messages.objects import box_pose
from occ_perception.messages.types import MARKERS, Message, new
from occ_perception.objects import Object

_MARKER = "visualization_msgs/msg/Marker"
_CUBE, _TEXT, _DELETE_ALL = 1, 9, 3
_LIFETIME_SECONDS = 1
_TEXT_HEIGHT = 0.5


def markers_message(header: Message, objects: Iterable[Object]) -> Message:
    """A box and a caption for each object. Earlier markers are deleted first, and these expire if no more follow."""
    markers = [new(_MARKER, header=header, action=_DELETE_ALL)]
    lifetime = new("builtin_interfaces/msg/Duration", sec=_LIFETIME_SECONDS)
    for item in objects:
        assert item.box is not None
        shared = {"header": header, "id": zlib.crc32(item.track.encode()) >> 1, "lifetime": lifetime}
        red, green, blue = (channel / 255 for channel in colour(item))
        fill, ink = (new("std_msgs/msg/ColorRGBA", r=red, g=green, b=blue, a=alpha) for alpha in (0.45, 1.0))
        above = item.box + np.eye(7)[2] * (item.box[5] / 2 + _TEXT_HEIGHT)
        size, letters = vector("Vector3", item.box[3:6]), new("geometry_msgs/msg/Vector3", z=_TEXT_HEIGHT)
        markers += [
            new(_MARKER, ns="boxes", type=_CUBE, pose=box_pose(item.box), scale=size, color=fill, **shared),
            new(
                _MARKER,
                ns="captions",
                type=_TEXT,
                pose=box_pose(above),
                scale=letters,
                color=ink,
                text=caption(item),
                **shared,
            ),
        ]
    return new(MARKERS, markers=markers)
