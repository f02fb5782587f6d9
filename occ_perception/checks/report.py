"""What `doctor` found, as text and as pictures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from occ_perception.checks.placement import in_image
from occ_perception.data.frames import Frame, View
from occ_perception.support.arrays import Array
from occ_perception.support.pictures import png_bytes

_NEAR, _FAR = 2.0, 60.0
_ROWS_PER_DOT = 350


@dataclass
class Findings:
    """The faults, and one frame to show the rig by."""

    faults: list[str] = field(default_factory=list)
    topics: dict[tuple[str, str], str] = field(default_factory=dict)
    nodes: list[str] = field(default_factory=list)
    frame: Frame | None = None

    def add(self, frame: Frame | None) -> None:
        """Keep the latest of the frames with the most sensors."""
        if frame is not None and (self.frame is None or _sensors(frame) >= _sensors(self.frame)):
            self.frame = frame

    def lines(self) -> Iterator[tuple[str, str]]:
        """Subjects, and what is known of each."""
        yield from (
            (f"{kind} of '{sensor}'", topic) for (kind, sensor), topic in self.topics.items()
        )
        if self.nodes:
            yield "running nodes", ", ".join(self.nodes)
        if (frame := self.frame) is None:
            return
        yield "output frame", frame.frame_id
        yield (
            "ego pose",
            "none, so there are no velocities" if frame.odom_from_output is None else "from TF",
        )
        for view in frame.views:
            yield f"camera '{view.name}'", _describe(view)
        for scan in frame.scans:
            seen = sum(
                len(in_image(view, scan.points, scan.output_from_lidar)[1]) for view in frame.views
            )
            skew = (scan.stamp_ns - frame.stamp_ns) / 1e6 if scan.stamp_ns else 0
            place = _place(scan.frame_id, scan.output_from_lidar)
            yield (
                f"LiDAR '{scan.name}'",
                f"{len(scan.points)} points, {seen} in an image; {skew:+.0f} ms from it; {place}",
            )

    def save_pictures(self, folder: Path) -> None:
        """For each camera, `<place>-<name>.png`: its upright, rectified image under the LiDAR's
        returns."""
        assert self.frame is not None
        folder.mkdir()
        for place, view in enumerate(self.frame.views, 1):
            name = "".join(letter if letter.isalnum() else "_" for letter in view.name)
            (folder / f"{place}-{name}.png").write_bytes(png_bytes(_with_returns(view, self.frame)))


def _sensors(frame: Frame) -> int:
    return len(frame.views) + len(frame.scans)


def _place(frame: str, pose: Array) -> str:
    return f"'{frame}' at ({', '.join(f'{round(value, 2) + 0.0:.2f}' for value in pose[:3, 3])}) m"


def _describe(view: View) -> str:
    camera = view.camera
    optics = view.optics
    ahead, left, up = view.output_from_camera[:3, 2]
    words = [
        f"{camera.width}x{camera.height}",
        f"{math.degrees(2 * math.atan(camera.width / 2 / camera.fx)):.0f} degrees wide",
    ]
    words += [
        "taken as rectified"
        if optics is None or optics.lens is None
        else "taken as raw, and rectified here"
    ]
    words += (
        [("on its side", "upside down")[optics.turns == 2]]
        if optics is not None and optics.turns
        else []
    )
    yaw = round(math.degrees(math.atan2(left, ahead)))
    pitch = round(math.degrees(math.atan2(-up, math.hypot(ahead, left))))
    return (
        f"{', '.join(words)}; {_place(view.frame_id, view.output_from_camera)}, "
        f"looking {yaw} degrees left and {pitch} down"
    )


def _with_returns(view: View, frame: Frame) -> Array:
    """BGR. Near returns are red, and are drawn over far ones, which are blue."""
    assert view.image is not None
    picture = cv2.cvtColor(view.image, cv2.COLOR_RGB2BGR)
    radius = round(view.camera.height / _ROWS_PER_DOT / 2)
    nearness = np.zeros(picture.shape[:2], np.uint8)
    for scan in frame.scans:
        pixels, depths = in_image(view, scan.points, scan.output_from_lidar)
        values = np.interp(np.log(depths), np.log((_NEAR, _FAR)), (255, 20)).astype(np.uint8)
        np.maximum.at(nearness, tuple(pixels.round().astype(int).T[::-1]), values)
    nearness = cv2.dilate(nearness, np.ones((radius + 1, radius + 1), np.uint8))
    return np.where(
        nearness[..., None] > 0, cv2.applyColorMap(nearness, cv2.COLORMAP_TURBO), picture
    )
