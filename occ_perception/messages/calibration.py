"""sensor_msgs/CameraInfo and tf2_msgs/TFMessage."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from occ_perception.geometry.camera import Camera
from occ_perception.geometry.columns import Z
from occ_perception.geometry.optics import Lens, Optics
from occ_perception.geometry.transforms import TransformTree, rigid
from occ_perception.messages.types import CAMERA_INFO, TF, Message, frame_of, header, new, stamp_of
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.limits import check_pixels

_POLYNOMIALS = ("plumb_bob", "rational_polynomial", "radtan", "brown_conrady")
_FISHEYES = ("equidistant", "fisheye", "kannala_brandt")
_HUGE = 1e9


def split_projection(projection: Array, width: int, height: int) -> tuple[Camera, Array]:
    """The camera of a 3x4 projection matrix, and its pose in the matrix's frame: a stereo camera
    stands to one side."""
    fx, fy, cx, cy = (float(projection[index]) for index in ((0, 0), (1, 1), (0, 2), (1, 2)))
    if not (fx > 1 and fy > 1 and np.isfinite(projection).all()):
        # Drivers fill in zeros, or an identity matrix.
        raise InputError(
            "the camera has no focal length in pixels; "
            "calibrate it, and give its driver the calibration file"
        )
    camera = Camera(width, height, fx, fy, cx, cy)
    return camera, rigid(np.eye(3), -np.linalg.solve(camera.matrix, projection[:, 3]))


def read_camera_info(message: Message) -> tuple[Optics, Array]:
    """The optics of the raw image, and the rectified camera's pose in the message's frame."""
    intrinsics = _windowed(message, np.reshape(message.k, (3, 3)))
    projection = _windowed(message, _projection(message))
    roi = message.roi
    binning = np.maximum((message.binning_x, message.binning_y), 1)
    width, height = map(int, (roi.width or message.width, roi.height or message.height) // binning)
    rectified, pose = split_projection(projection, width, height)
    if not width or not height:
        raise InputError(
            "the camera info has no image size; "
            "calibrate the camera, or give its driver the calibration file"
        )
    check_pixels(width, height)
    model = message.distortion_model.lower()
    terms = np.trim_zeros(np.array(message.d, float), "b")
    rotation = np.reshape(message.r, (3, 3)) if np.any(message.r) else np.eye(3)
    fisheye = model in _FISHEYES
    if not (fisheye or len(terms)) and np.allclose(rotation, np.eye(3), atol=1e-6):
        return Optics(rectified), pose
    if len(terms) and model not in (*_FISHEYES, *_POLYNOMIALS):
        raise InputError(
            f"unknown distortion model '{message.distortion_model}'; "
            "calibrate as plumb_bob, rational_polynomial "
            "or equidistant, or publish rectified images and set 'image_geometry' to rectified"
        )
    count = 4 if fisheye else 14
    if len(terms) > count or not (abs(terms) < _HUGE).all() or not _is_rotation(rotation):
        raise InputError(
            f"the camera info's D or R does not suit a {model or 'pinhole'} lens; "
            "calibrate the camera again"
        )
    raw = split_projection(intrinsics @ np.eye(3, 4), width, height)[0]
    lens = Lens(
        raw,
        tuple(np.pad(terms, (0, count - len(terms))).tolist()),
        fisheye,
        tuple(rotation.ravel().tolist()),
    )
    return Optics(rectified, lens), pose


def as_rectified(message: Message) -> Message:
    """The camera info with nothing left to undo, which describes the rectified image under any
    topic name."""
    projection = _projection(message)
    return replace(
        message,
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=projection[:, :3].ravel(),
        r=np.eye(3).ravel(),
    )


def _projection(message: Message) -> Array:
    if np.any(message.p):
        return np.reshape(message.p, (3, 4))
    return np.column_stack([np.reshape(message.k, (3, 3)), np.zeros(3)])


def _windowed(message: Message, matrix: Array) -> Array:
    """A matrix of the whole sensor, for the region of interest and the binning."""
    matrix = np.where(abs(matrix) < _HUGE, matrix, np.nan)
    matrix[:2] -= np.outer((message.roi.x_offset, message.roi.y_offset), matrix[2])
    matrix[:2] /= np.maximum((message.binning_x, message.binning_y), 1)[:, None]
    return matrix


def _is_rotation(matrix: Array) -> bool:
    if not (abs(matrix) < 2).all():
        return False
    return bool(np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01) and matrix[Z, Z] > 0.5)


def camera_info_message(head: Message, camera: Camera) -> Message:
    """The camera info of an image with no distortion."""
    matrices = {
        "k": camera.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": (camera.matrix @ np.eye(3, 4)).ravel(),
    }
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
    """Add a TFMessage's transforms to the tree.

    An invalid one is refused after the others have been taken.
    """
    invalid = None
    for item in message.transforms:
        q, t = item.transform.rotation, item.transform.translation
        values = np.array([q.x, q.y, q.z, q.w, t.x, t.y, t.z])
        if (abs(values) < _HUGE).all() and abs(values[:4]).max() > 1 / _HUGE:
            pose = rigid(Rotation.from_quat(values[:4]).as_matrix(), values[4:])
            tree.add(frame_of(item), item.child_frame_id, pose, None if static else stamp_of(item))
        else:
            invalid = item.child_frame_id
    if invalid is not None:
        raise InputError(
            f"the transform to '{invalid}' is not finite, or its quaternion is zero; "
            "fix its publisher"
        )


def tf_message(stamp_ns: int, links: Iterable[tuple[str, str, Array]]) -> Message:
    """A TFMessage of (parent, child, parent_from_child) links."""
    transforms = []
    for parent, child, pose in links:
        rotation = new(
            "geometry_msgs/msg/Quaternion",
            **dict(zip("xyzw", Rotation.from_matrix(pose[:3, :3]).as_quat(), strict=True)),
        )
        transform = new(
            "geometry_msgs/msg/Transform",
            translation=vector("Vector3", pose[:3, 3]),
            rotation=rotation,
        )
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
