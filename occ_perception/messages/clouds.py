"""sensor_msgs/PointCloud2."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

import numpy as np

from occ_perception.data.objects import Object
from occ_perception.data.published import has_sound_box
from occ_perception.geometry.boxes import place
from occ_perception.geometry.columns import FOOTPRINT, XY
from occ_perception.messages.types import CLOUD, Message, new
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.limits import check_points

_NEAR_SPACING, _FAR_SPACING = 0.035, 0.1
"""Metres between an obstacle's points.

At any yaw, the first leaves none of Nav2's 5 cm cells empty.
"""
_COSTMAP_RANGE = 20.0
_CLEARING_RAYS, _CLEARING_RANGE = 4096, 100.0
_FLOAT32 = 7
_FLOATS = {_FLOAT32: "f4", 8: "f8"}
_NUMBERS = {5: "i4", 6: "u4", **_FLOATS}


def read_cloud(message: Message) -> Array:
    """N x 3 float32 points. Returns that are NaN or zero stay in."""
    if not message.height or not message.width:
        return np.zeros((0, 3), np.float32)
    check_points(message.height * message.width)
    points = np.empty((message.height, message.width, 3), np.float32)
    fields = {field.name.lower(): field for field in message.fields}
    for axis, name in enumerate("xyz"):
        if name not in fields or fields[name].datatype not in _FLOATS:
            raise InputError(
                f"the cloud has no floating-point field '{name}', only {', '.join(fields)}; "
                "publish x, y and z"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            points[..., axis] = _column(message, fields[name])
    return points.reshape(-1, 3)


def read_field(message: Message, names: Collection[str]) -> Array | None:
    """Height x width, sharing the message's bytes: the first 32- or 64-bit field with one of these
    names."""
    found = [
        field for field in message.fields if field.name in names and field.datatype in _NUMBERS
    ]
    return _column(message, found[0]) if found and message.height and message.width else None


def _column(message: Message, field: Message) -> Array:
    dtype = (">" if message.is_bigendian else "<") + _NUMBERS[field.datatype]
    check_points(message.height * message.width)
    if field.offset + np.dtype(dtype).itemsize > message.point_step:
        raise InputError(
            f"the cloud's field '{field.name}' lies outside its point_step; fix its driver"
        )
    # Filters that resize a cloud often leave its row_step as it was.
    packed = message.width * message.point_step
    strides = (
        packed if len(message.data) == message.height * packed else max(message.row_step, packed),
        message.point_step,
    )
    try:
        return np.ndarray(
            (message.height, message.width), dtype, message.data, field.offset, strides
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            "the cloud holds fewer bytes than its size says; fix its driver"
        ) from error


def cloud_message(header: Message, points: Array) -> Message:
    """Finite points with the columns x, y, z and, if there are more, intensity and seconds since
    the stamp."""
    names = ("x", "y", "z", "intensity", "time")[: points.shape[1]]
    fields = [
        new("sensor_msgs/msg/PointField", name=n, offset=4 * i, datatype=_FLOAT32, count=1)
        for i, n in enumerate(names)
    ]
    data = np.ascontiguousarray(points, "<f4").reshape(-1).view(np.uint8)
    layout = {
        "height": 1,
        "width": len(points),
        "point_step": 4 * len(names),
        "row_step": len(data),
    }
    return new(CLOUD, header=header, fields=fields, data=data, is_dense=True, **layout)


def obstacles_message(header: Message, objects: Iterable[Object]) -> Message:
    """Each object's whole footprint as a grid of points, at the height of its centre."""
    grids = [np.zeros((0, 3))]
    for box in (item.box for item in objects if item.box is not None and has_sound_box(item)):
        is_near = np.hypot(*box[XY]) - np.hypot(*box[FOOTPRINT]) / 2 < _COSTMAP_RANGE
        spacing = _NEAR_SPACING if is_near else _FAR_SPACING
        counts = np.ceil(box[FOOTPRINT] / spacing).astype(int) + 1
        along, across = (np.linspace(-0.5, 0.5, count) for count in counts)
        grids.append(
            place(np.stack(np.meshgrid(along, across, [0.0]), axis=-1).reshape(-1, 3), box)
        )
    return cloud_message(header, np.concatenate(grids))


def clearing_message(header: Message) -> Message:
    """A far ring of points.

    A costmap layer forgets a mark only where a ray passes, and rays to these pass everywhere.
    """
    return cloud_message(header, _ring())


@cache
def _ring() -> Array:
    angles = np.linspace(0, 2 * np.pi, _CLEARING_RAYS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
    return _CLEARING_RANGE * circle


def points_by_object_message(
    header: Message, objects: Sequence[Object], points: Sequence[Array]
) -> Message:
    """Each object's points.

    Their intensity is its track, or its place in the list if the track is no number.
    """
    numbers = [
        float(item.track) if item.track.isdecimal() else row for row, item in enumerate(objects)
    ]
    parts = [
        np.column_stack([part, np.full(len(part), number)])
        for part, number in zip(points, numbers, strict=True)
    ]
    return cloud_message(header, np.vstack([np.zeros((0, 4)), *parts]))
