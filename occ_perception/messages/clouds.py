"""sensor_msgs/PointCloud2."""

from collections.abc import Iterable

import numpy as np

from occ_perception.arrays import Array
from occ_perception.errors import InputError
from occ_perception.geometry.boxes import place
from occ_perception.messages.types import CLOUD, Message, new
from occ_perception.objects import Object

_OBSTACLE_SPACING = 0.1
_FLOAT32 = 7
_FLOATS = {_FLOAT32: "f4", 8: "f8"}


def read_cloud(message: Message) -> Array:
    """N x 3 float32 points. Returns that are NaN or zero stay in."""
    points = np.empty((message.height, message.width, 3), np.float32)
    fields = {field.name: field for field in message.fields}
    for axis, name in enumerate("xyz" if points.size else ""):
        if name not in fields or fields[name].datatype not in _FLOATS:
            raise InputError(f"the cloud has no floating-point field '{name}', only {', '.join(fields)}; publish x, y and z")
        dtype = (">" if message.is_bigendian else "<") + _FLOATS[fields[name].datatype]
        strides = (max(message.row_step, message.width * message.point_step), message.point_step)
        try:
            points[..., axis] = np.ndarray(points.shape[:2], dtype, message.data, fields[name].offset, strides)
        except (TypeError, ValueError) as error:
            raise InputError("the cloud holds fewer bytes than its size says; fix its driver") from error
    return points.reshape(-1, 3)


def cloud_message(header: Message, points: Array) -> Message:
    """Finite points with the columns x, y, z and, if there is a fourth, intensity."""
    names = ("x", "y", "z", "intensity")[: points.shape[1]]
    fields = [
        new("sensor_msgs/msg/PointField", name=n, offset=4 * i, datatype=_FLOAT32, count=1) for i, n in enumerate(names)
    ]
    data = np.ascontiguousarray(points, "<f4").reshape(-1).view(np.uint8)
    layout = {"height": 1, "width": len(points), "point_step": 4 * len(names), "row_step": len(data)}
    return new(CLOUD, header=header, fields=fields, data=data, is_dense=True, **layout)


def obstacles_message(header: Message, objects: Iterable[Object]) -> Message:
    """Each object's whole footprint as a grid of points, at the height of its centre."""
    grids = [np.zeros((0, 3))]
    for box in (item.box for item in objects if item.box is not None):
        along, across = (np.linspace(-0.5, 0.5, int(np.ceil(side / _OBSTACLE_SPACING)) + 1) for side in box[3:5])
        grids.append(place(np.stack(np.meshgrid(along, across, [0.0]), axis=-1).reshape(-1, 3), box))
    return cloud_message(header, np.concatenate(grids))
