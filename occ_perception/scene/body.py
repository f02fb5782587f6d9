"""The robot's own body, which is neither an object nor an occluder."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from occ_perception.config import Settings
from occ_perception.data.frames import Frame, View
from occ_perception.geometry.columns import BORDER, BOTTOM, CENTRE, LEFT, RIGHT, TOP, Z
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.files import user_path

_MOSTLY = 0.6
_PROBE = 0.08
"""How far outside an image box to look for the body, as a share of the box's height."""


class RobotBody:
    """Puts the `ego_box` and `ignore_masks` settings on frames."""

    def __init__(self, settings: Settings) -> None:
        limits = settings.ego_limits()
        self._files = settings.pairs("ignore_masks")
        if unknown := [name for name in self._files if name not in settings.cameras]:
            raise InputError(
                f"'ignore_masks' names the camera '{unknown[0]}'; "
                f"use one of: {', '.join(settings.cameras)}"
            )
        self._box = np.reshape(limits, (3, 2)) if limits else None
        self._masks = {name: _read_mask(user_path(file)) for name, file in self._files.items()}

    def mark(self, frame: Frame) -> Frame:
        """The frame with its `ego_box`, and each view with its `ignored` pixels."""
        frame = frame if self._box is None else replace(frame, ego_box=self._box)
        return replace(frame, views=tuple(map(self._mark, frame.views))) if self._masks else frame

    def _mark(self, view: View) -> View:
        if (mask := self._masks.get(view.name)) is None:
            return view
        camera = view.camera if view.optics is None else view.optics.rectified
        if mask.shape != (camera.height, camera.width):
            raise InputError(
                f"the ignore mask {self._files[view.name]} is {mask.shape[1]}x{mask.shape[0]}; "
                f"draw it at the image's size, {camera.width}x{camera.height}"
            )
        if view.optics is None:
            return replace(view, ignored=mask)
        return replace(view, ignored=view.optics.layer_in(mask.view(np.uint8)).view(bool))


def on_body(view: View, boxes: Array) -> Array:
    """Which image boxes lie mostly on the view's ignored pixels."""
    if view.ignored is None:
        return np.zeros(len(boxes), bool)
    pixels = np.nan_to_num(boxes).round().clip(0).astype(int)
    windows = (
        view.ignored[top : bottom + 1, left : right + 1] for left, top, right, bottom in pixels
    )
    return np.array([window.sum() > _MOSTLY * window.size for window in windows], bool)


def body_beside(view: View, box: Array) -> Array:
    """Image boxes that stand in for the body, where it cuts this one off at the left, the right or
    the bottom."""
    left, top, right, bottom = box
    probe, reach = _PROBE * (bottom - top) + 2, bottom - top + 5

    def sides(width: float) -> Array:
        return np.array(
            [
                (left - width, top, left, bottom),
                (right, top, right + width, bottom),
                (left, bottom - 1, right, bottom + width),
            ]
        )

    return sides(reach)[on_body(view, sides(probe))]


def in_ego_box(frame: Frame, box: Array) -> bool:
    """Whether a 3D box is centred in the robot's body."""
    if frame.ego_box is None:
        return False
    least, greatest = frame.ego_box.T
    return bool(((least < box[CENTRE]) & (box[CENTRE] < greatest)).all())


def _read_mask(path: Path) -> Array:
    """White is the body. On a transparent layer, whatever was painted is."""
    if not path.is_file():
        raise InputError(f"the ignore mask {path} does not exist; check the path")
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if len(data) else None
    if image is None:
        raise InputError(f"cannot decode the ignore mask {path}; save it as a PNG")
    image = np.atleast_3d(image)
    is_transparent = image.shape[2] == 4 and not image[..., 3].all()
    layer = image[..., 3] if is_transparent else image[..., :3].max(axis=2)
    mask = layer > layer.max() / 2
    if mask.mean() > _MOSTLY:
        raise InputError(
            f"the ignore mask {path} covers {mask.mean():.0%} of the image; "
            "make the body white, the rest black"
        )
    return mask


def is_shaped_like_bonnet(view: View, box2d: Array) -> bool:
    """Whether an image box spans the foot of the image, and stays under the horizon."""
    camera = view.camera
    spans_width = box2d[LEFT] < BORDER and box2d[RIGHT] > camera.width - 1 - BORDER
    if not spans_width or box2d[BOTTOM] < camera.height - 1 - BORDER:
        return False
    top_ray = np.array([0, (box2d[TOP] - camera.cy) / camera.fy, 1])
    return bool(view.output_from_camera[Z, :3] @ top_ray < 0)
