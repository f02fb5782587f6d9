"""visualization_msgs/MarkerArray."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from occ_perception.data.objects import Object
from occ_perception.data.published import has_sound_box
from occ_perception.drawing.style import caption, colour
from occ_perception.geometry.boxes import EDGES, corners
from occ_perception.geometry.columns import HEIGHT, SIZE, Z
from occ_perception.messages.calibration import vector
from occ_perception.messages.objects import box_pose
from occ_perception.messages.types import MARKERS, Message, new

_MARKER = "visualization_msgs/msg/Marker"
_ARROW = 0
_CUBE = 1
_LINES = 5
_TEXT = 9
_DELETE_ALL = 3
_LIFETIME_SECONDS = 1
_TEXT_HEIGHT, _SPACE_WIDTH = 0.5, 0.15
_LINE_WIDTH = 0.06
_ARROW_SHAPE = np.array([0.12, 0.35, 0.0])
"""The diameters of the shaft and of the head; RViz then chooses the head's length."""


def markers_message(header: Message, objects: Iterable[Object]) -> Message:
    """The markers of each object.

    Earlier ones are deleted first, and these expire if no more follow.
    """
    markers = [new(_MARKER, header=header, action=_DELETE_ALL)]
    lifetime = new("builtin_interfaces/msg/Duration", sec=_LIFETIME_SECONDS)
    for item in filter(has_sound_box, objects):
        number = zlib.crc32(item.track.encode()) >> 1
        markers += _parts(item, partial(new, _MARKER, header=header, id=number, lifetime=lifetime))
    return new(MARKERS, markers=markers)


def _parts(item: Object, marker: Callable[..., Message]) -> Iterator[Message]:
    """A solid box, or an outline while no camera detects it; a caption; and an arrow to where it
    will be in a second."""
    assert item.box is not None
    red, green, blue = (channel / 255 for channel in colour(item))
    fill, ink = (
        new("std_msgs/msg/ColorRGBA", r=red, g=green, b=blue, a=alpha) for alpha in (0.45, 1.0)
    )
    text = caption(item)
    top = item.box + np.eye(7)[2] * item.box[HEIGHT] / 2
    if item.time_since_seen:
        text += f"\nunseen for {item.time_since_seen:.1f} s"
        ends = [vector("Point", corner) for corner in corners(item.box)[np.ravel(EDGES)]]
        yield marker(
            ns="hidden",
            type=_LINES,
            points=ends,
            scale=new("geometry_msgs/msg/Vector3", x=_LINE_WIDTH),
            color=ink,
        )
    else:
        yield marker(
            ns="boxes",
            type=_CUBE,
            pose=box_pose(item.box),
            scale=vector("Vector3", item.box[SIZE]),
            color=fill,
        )
    letters = new("geometry_msgs/msg/Vector3", x=_SPACE_WIDTH, z=_TEXT_HEIGHT)
    above = top.copy()
    above[Z] += _TEXT_HEIGHT * len(text.splitlines())
    yield marker(
        ns="captions", type=_TEXT, pose=box_pose(above), scale=letters, color=ink, text=text
    )
    if item.moving and item.velocity is not None:
        ends = [vector("Point", top), vector("Point", top[:3] + item.velocity)]
        yield marker(
            ns="velocities",
            type=_ARROW,
            points=ends,
            scale=vector("Vector3", _ARROW_SHAPE),
            color=ink,
        )
