"""sensor_msgs/CameraInfo and tf2_msgs/TFMessage."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.transform import Rotation

from occ_perception.arrays import Array
from occ_perception.errors import InputError
from occ_perception.geometry.camera import Camera
from occ_perception.geometry.transforms import TransformTree, rigid
from occ_perception.messages.types import CAMERA_INFO, TF, Message, frame_of, header, new, stamp_of


def split_projection(projection: Array, width: int, height: int) -> tuple[Camera, Array]:
    """The camera of a 3x4 projection matrix, and its pose in the matrix's frame: a stereo camera stands to one side."""
    fx, fy, cx, cy = (float(projection[index]) for index in ((0, 0), (1, 1), (0, 2), (1, 2)))
    if not (fx > 0 and fy > 0 and np.isfinite(projection).all()):
        raise InputError("the camera has no focal length; calibrate it")
    camera = Camera(width, height, fx, fy, cx, cy)
    return camera, rigid(np.eye(3), -np.linalg.solve(camera.matrix, projection[:, 3]))


def read_camera_info(message: Message) -> tuple[Camera, Array]:
    """The camera of the rectified image, and its pose in the message's frame."""
    projection = np.array(message.p, float).reshape(3, 4)
    if not projection.any():
        projection[:, :3] = np.reshape(message.k, (3, 3))
    roi, binning = message.roi, np.maximum((message.binning_x, message.binning_y), 1)
    projection[:2] -= np.outer((roi.x_offset, roi.y_offset), projection[2])
    projection[:2] /= binning[:, None]
    width, height = (roi.width or message.width, roi.height or message.height) // binning
    return split_projection(projection, int(width), int(height))


def camera_info_message(head: Message, camera: Camera) -> Message:
    """The camera info of an image with no distortion."""
    matrices = {"k": camera.matrix.ravel(), "r": np.eye(3).ravel(), "p": (camera.matrix @ np.eye(3, 4)).ravel()}
    return new(
        CAMERA_INFO,
        header=head,
        width=camera.width,
        height=camera.height,
        distortion_model="plumb_bob",
        d=np.zeros(5),
        **matrices,
    )


def read_transforms(message: Message, tree: TransformTree, static: bool) -> None:
    """Add a TFMessage's valid transforms to the tree."""
    for item in message.transforms:
        q, t = item.transform.rotation, item.transform.translation
        values = np.array([q.x, q.y, q.z, q.w, t.x, t.y, t.z])
        if np.isfinite(values).all() and values[:4].any():
            pose = rigid(Rotation.from_quat(values[:4]).as_matrix(), values[4:])
            tree.add(frame_of(item), item.child_frame_id, pose, None if static else stamp_of(item))


def tf_message(stamp_ns: int, links: Iterable[tuple[str, str, Array]]) -> Message:
    """A TFMessage of (parent, child, parent_from_child) links."""
    transforms = []
    for parent, child, pose in links:
        rotation = new(
            "geometry_msgs/msg/Quaternion", **dict(zip("xyzw", Rotation.from_matrix(pose[:3, :3]).as_quat(), strict=True))
        )
        transform = new("geometry_msgs/msg/Transform", translation=vector("Vector3", pose[:3, 3]), rotation=rotation)
        transforms.append(
            new(
                "geometry_msgs/msg/TransformStamped",
                header=header(stamp_ns, parent),
                child_frame_id=child,
                transform=transform,
            )
        )
    return new(TF, transforms=transforms)


def vector(kind: str, xyz: Array) -> Message:
    """A geometry_msgs `Point` or `Vector3`."""
    return new(f"geometry_msgs/msg/{kind}", x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]))
