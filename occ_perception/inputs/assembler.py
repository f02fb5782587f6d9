"""Decode a bundle's messages and place each sensor in the output frame."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from occ_perception.checks import timing
from occ_perception.checks.contents import detection_faults
from occ_perception.checks.faults import ERROR, WARN, Report
from occ_perception.checks.placement import Overlap, check_depth, check_optical
from occ_perception.config import BASE_LINK, Settings
from occ_perception.data.detections import Detections
from occ_perception.data.frames import Frame, Scan, View
from occ_perception.data.published import detections_in
from occ_perception.geometry.optics import Optics, quarter_turns
from occ_perception.geometry.transforms import TransformTree, from_euler, inverse
from occ_perception.inputs.cameras import Cameras
from occ_perception.inputs.deskew import deskew
from occ_perception.inputs.origins import LidarOrigins
from occ_perception.inputs.sync import Bundle
from occ_perception.inputs.upright import Upright
from occ_perception.messages.clouds import read_cloud
from occ_perception.messages.images import read_depth, read_image, read_masks
from occ_perception.messages.objects import read_detections
from occ_perception.messages.sweeps import read_point_times
from occ_perception.messages.types import Message, frame_of, stamp_of
from occ_perception.models.detection.labels import class_names
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError


class Assembler:
    """Holds what outlives a frame: transforms and camera info.

    A sensor that cannot be used is left out, and reported.
    """

    def __init__(
        self, settings: Settings, lead: str, report: Report, cameras: Cameras | None = None
    ) -> None:
        self._settings = settings
        self._lead = lead
        self._picture = "image" if lead == "points" else lead
        """The kind of message that a camera must have to give a view."""
        self._report = report
        self.class_names = class_names(settings)
        self.cameras = cameras or Cameras(TransformTree())
        self.tree = self.cameras.tree
        self.upright = Upright(self.tree, settings, report)
        self._origins = LidarOrigins(self.tree, settings, report)
        self.skipped = 0
        """The messages that could not be used."""
        self._overlap = Overlap()
        self._last_stamp = 0

    def placed(self, bundle: Bundle) -> bool:
        """Whether all that places this bundle's sensors has come."""
        leads = bundle.of(self._picture)
        clouds = bundle.of("points").values()
        if any(name not in self.cameras for name in leads):
            return False
        frames = [*(self.cameras.frame(*lead) for lead in leads.items()), *map(frame_of, clouds)]
        anchor = frames[0]
        newest = max(map(self._end_of, (*leads.values(), *clouds)))
        frames += [
            f for f in (self._settings.odom_frame, BASE_LINK) if self.tree.connects(f, anchor)
        ]
        return all(
            self.tree.connects(f, anchor) and self.tree.known_until(f, anchor) >= newest
            for f in frames
        )

    def __call__(self, bundle: Bundle, output: str = "") -> Frame | None:
        """The frame, in `output` if that is given; None if no sensor that leads it can be used."""
        pictures = bundle.of(self._picture)
        optical = next(filter(None, (self.cameras.frame(*each) for each in pictures.items())), "")
        clouds = bundle.of("points")
        unplaced = {}
        for name, message in clouds.items():
            with self._leaving_out(f"LiDAR '{name}'"):
                unplaced[name] = self._scan(name, message, optical)
        natural = self.upright.output_frame(optical, unplaced)
        output = output or natural
        pose = self._ego_pose(output, bundle.stamp_ns)

        views = []
        for name in pictures:
            with self._leaving_out(f"camera '{name}'"):
                views.append(self._view(name, bundle, output, pose))
        scans = []
        for name, scan in unplaced.items():
            with self._leaving_out(f"LiDAR '{name}'"):
                mount = self.place(clouds[name], output, pose, scan.frame_id)
                scans.append(replace(scan, output_from_lidar=mount @ scan.output_from_lidar))

        self._check_timing(bundle)
        for fault in self._overlap.faults(views, scans):
            self._report(fault, ERROR)
        if not (scans if self._lead == "points" else views):
            return None
        footing = self.tree.lookup(output, self._settings.ground_frame, bundle.stamp_ns)
        floor = None if footing is None else float(footing[2, 3])
        return Frame(tuple(views), tuple(scans), bundle.stamp_ns, output, pose, floor=floor)

    def place(
        self, message: Message, output: str, odom_from_output: Array | None, source: str = ""
    ) -> Array:
        """From a message's frame at its own stamp to the output frame at this pose, so that the
        rig's motion cancels."""
        source = source or frame_of(message)
        stamp = stamp_of(message)
        mount = self.tree.lookup(output, source, stamp)
        if mount is None:
            raise InputError(timing.missing_transform(self.tree, source, output, stamp))
        then = self.tree.lookup(self._settings.odom_frame, output, stamp)
        if then is None or odom_from_output is None or np.array_equal(then, odom_from_output):
            return mount
        return inverse(odom_from_output) @ then @ mount

    def _scan(self, name: str, cloud: Message, optical: str) -> Scan:
        """Its points are as the sensor saw them, and its pose is in its own `frame_id`."""
        frame, stamp = frame_of(cloud), stamp_of(cloud)
        points = read_cloud(cloud)
        if self._settings.deskew:
            deskew(points, cloud, self.tree, self._settings.odom_frame)
        origin = self._origins.find(name, frame, optical, stamp)
        points = self._origins.moved_to(origin, points, frame, stamp)
        return Scan(points, from_euler(0, 0, 0, origin.offset), name, origin.frame, stamp)

    def _ego_pose(self, output: str, stamp_ns: int) -> Array | None:
        odom = self._settings.odom_frame
        pose = self.tree.lookup(odom, output, stamp_ns)
        if pose is None and self.tree.connects(odom, output):
            fault = timing.missing_transform(self.tree, output, odom, stamp_ns)
            self._report(f"no ego pose: {fault}", WARN)
        return pose

    @contextmanager
    def _leaving_out(self, sensor: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.skipped += 1
            self._report(f"{sensor}: {error}", ERROR)

    def _check_timing(self, bundle: Bundle) -> None:
        sensed = (
            "points",
            "detections_3d",
            self._lead,
            *(["depth"] if self._settings.depth_model == "none" else []),
        )
        for stream in (stream for stream in bundle.missing if stream not in bundle.starting):
            # Our own nodes' outputs can only be late.
            if stream[0] in sensed and (
                fault := timing.missing_input(*stream, bundle.gaps.get(stream))
            ):
                self._report(fault, ERROR)
        if bundle.stamp_ns == self._last_stamp != 0:
            self._report(timing.stuck_stamps(), WARN)
        self._last_stamp = bundle.stamp_ns

    def _end_of(self, message: Message) -> int:
        """The last moment that a message measured."""
        with suppress(InputError):  # reported when the cloud is read
            if (
                self._settings.deskew
                and hasattr(message, "fields")
                and (sweep := read_point_times(message))
            ):
                return stamp_of(message) + round(max(sweep.last, 0) * 1e9)
        return stamp_of(message)

    def _view(self, name: str, bundle: Bundle, output: str, odom_from_output: Array | None) -> View:
        parts = {
            kind: message for (kind, sensor), message in bundle.messages.items() if sensor == name
        }
        lead = parts[self._picture]
        image = read_image(parts["image"]) if "image" in parts else None
        frame = self.cameras.frame(name, lead)
        optics, optical_from_camera = self.cameras.optics(name, lead, image)
        pose = self.place(lead, output, odom_from_output, frame) @ optical_from_camera
        check_optical(self.tree, frame, output, pose[2, :3])
        if turns := quarter_turns(pose[2, :3]):
            optics = replace(optics, turns=turns)
            pose = pose @ optics.optical_from_upright
            self.upright.announce(frame, turns)
        undone = None if optics.is_plain else optics
        return View(
            optics.camera,
            pose,
            None if image is None else optics.image_in(image),
            detections_in(undone, self._detections(name, parts))
            if "detections_2d" in parts
            else None,
            self._depth(name, parts["depth"], frame, optics) if "depth" in parts else None,
            name,
            frame,
            stamp_of(lead),
            optics=undone,
            depth_from="camera" if self._settings.depth_model == "none" else "network",
        )

    def _detections(self, name: str, parts: Mapping[str, Message]) -> Detections:
        found = read_detections(parts["detections_2d"], self.class_names)
        for fault in detection_faults(found):
            self._report(f"camera '{name}': {fault}", WARN)
        with self._leaving_out(f"camera '{name}'"):
            return replace(found, masks=read_masks(parts["masks"])) if "masks" in parts else found
        return found

    def _depth(self, name: str, message: Message, frame: str, optics: Optics) -> Array | None:
        with self._leaving_out(f"camera '{name}'"):
            depth = read_depth(message)
            if self._settings.depth_model == "none":
                check_depth(
                    depth,
                    optics.rectified,
                    self.tree.lookup(frame, frame_of(message), stamp_of(message)),
                )
            return optics.layer_in(depth)
        return None
