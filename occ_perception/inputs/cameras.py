"""Each camera's calibration over time."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from occ_perception.geometry.columns import X, Z
from occ_perception.geometry.optics import Optics
from occ_perception.geometry.transforms import TransformTree, tilt
from occ_perception.messages.calibration import as_rectified, read_camera_info
from occ_perception.messages.types import Message, frame_of, stamp_of
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_log = logging.getLogger(__name__)
_KEPT = 4
_SAME_MOMENT_NS = 15_000_000
_PARALLEL, _SAME_BASELINE = 0.06, 0.1


@dataclass
class _KnownCamera:
    message: Message
    key: tuple[object, ...]
    read: dict[bool, tuple[Optics, Array]] = field(default_factory=dict)


class Cameras:
    """Camera info counts from its stamp on, so that a change of size does not reach back to images
    still under way."""

    def __init__(
        self, tree: TransformTree, is_rectified: Callable[[str], bool] = lambda _: False
    ) -> None:
        """`is_rectified` is asked only of a camera that has something to undo."""
        self.tree = tree
        self._is_rectified = is_rectified
        self._entries: dict[str, deque[_KnownCamera]] = defaultdict(lambda: deque(maxlen=_KEPT))
        self._siblings: dict[str, tuple[object, bool]] = {}

    def __contains__(self, name: str) -> bool:
        return bool(self._entries[name])

    def add(self, name: str, message: Message) -> None:
        """Take a camera info message."""
        roi = message.roi
        entries = self._entries[name]
        numbers = np.concatenate([message.k, message.r, message.p, message.d]).tobytes()
        window = (
            roi.x_offset,
            roi.y_offset,
            roi.width,
            roi.height,
            message.binning_x,
            message.binning_y,
        )
        key = (
            numbers,
            window,
            message.width,
            message.height,
            message.distortion_model,
            frame_of(message),
        )
        if not entries or entries[-1].key != key:
            entries.append(_KnownCamera(message, key))

    def frame(self, name: str, message: Message) -> str:
        """The frame of a camera's message, or else of its camera info: some detectors copy only the
        stamp."""
        if frame_of(message) or name not in self:
            return frame_of(message)
        return frame_of(self._entries[name][-1].message)

    def optics(
        self, name: str, message: Message, image: Array | None = None
    ) -> tuple[Optics, Array]:
        """What holds for this message: the optics, not yet turned, and the rectified camera's pose
        in its frame."""
        if name not in self:
            raise InputError(
                "no camera_info has come; publish it with each image or latched, or remap its topic"
            )
        newest_first = list(reversed(self._entries[name]))
        due = stamp_of(message) + _SAME_MOMENT_NS
        first, *others = sorted(newest_first, key=lambda entry: stamp_of(entry.message) > due)
        optics, pose = self._read(name, first)
        if image is not None and image.shape[1::-1] != (
            optics.rectified.width,
            optics.rectified.height,
        ):
            for entry in others:  # its stamps may be on another clock
                if (
                    image.shape[1::-1] == (entry.message.width, entry.message.height)
                    and stamp_of(entry.message) > due
                ):
                    optics, pose = self._read(name, entry)
        if pose[:3, 3].any() and self._has_own_frame(self.frame(name, message), pose[:3, 3]):
            return optics, np.eye(4)
        return optics, pose

    def _read(self, name: str, entry: _KnownCamera) -> tuple[Optics, Array]:
        plain = entry.read.get(False)
        rectified = (plain is None or plain[0].lens is not None) and self._is_rectified(name)
        if rectified not in entry.read:
            entry.read[rectified] = read_camera_info(
                as_rectified(entry.message) if rectified else entry.message
            )
            if entry.read[rectified][0].lens is not None:
                _log.info(
                    "camera '%s': undoing its %s lens; "
                    "if its images are rectified, set 'image_geometry' to rectified",
                    name,
                    entry.message.distortion_model,
                )
        return entry.read[rectified]

    def _has_own_frame(self, frame: str, offset: Array) -> bool:
        """Whether TF already holds a stereo camera's baseline, which P would then add a second
        time.

        ROS's convention gives both cameras the left one's frame, but many drivers give each its
        own.
        """
        frames = self.tree.frames()
        key = len(frames), offset.tobytes()
        if self._siblings.get(frame, (None,))[0] != key:
            poses = (self.tree.lookup(frame, other, 0) for other in frames)
            found = any(_is_left_camera(pose, offset) for pose in poses if pose is not None)
            self._siblings[frame] = key, found
        return self._siblings[frame][1]


def _is_left_camera(pose: Array, offset: Array) -> bool:
    """Whether a frame is parallel to the camera's, and one baseline away from it."""
    axes = np.eye(3)
    turn = tilt(pose[:3, X], axes[X]) + tilt(pose[:3, Z], axes[Z])
    miss = np.linalg.norm(pose[:3, 3] + offset)
    return bool(turn < _PARALLEL and miss < _SAME_BASELINE * np.linalg.norm(offset))
