"""Watch a live system for a few seconds, with the nodes' own checks."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions

from occ_perception.checks.report import Findings
from occ_perception.config import BASE_LINK, Settings
from occ_perception.inputs.sync import Bundle, Streams
from occ_perception.messages.types import DIAGNOSTICS, Message
from occ_perception.ros.base_node import BaseNode
from occ_perception.ros.graph import write_parameters
from occ_perception.ros.parts.cameras import RigListener
from occ_perception.ros.parts.frames import FrameListener, range_streams
from occ_perception.ros.parts.health import HARDWARE
from occ_perception.ros.parts.parameters import refusing_bad_arguments

_PATIENCE_SECONDS = 20.0
_SETTLING_SECONDS = 1.5
"""The first frames may come before the transforms do."""


class Doctor(BaseNode):
    """Puts frames together from the sensors alone, and hears what any running nodes say."""

    def __init__(self) -> None:
        super().__init__("doctor")
        self.findings = Findings()
        self._statuses = dict[str, Message]()
        own_depth = self.settings.depth_model == "none"
        ranges = [each for each in range_streams(self.settings) if each[0] == "points" or own_depth]
        self._frames = FrameListener(RigListener(self), Streams("image", ranges), self._process)
        self._frames.publishes_frames = False  # a check leaves TF as it is
        self.listen("/diagnostics", DIAGNOSTICS, self._hear, needed=False)

    def examine(self, seconds: float) -> Findings:
        """Listen for so long."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.step()
        self.check_inputs()
        findings = self.findings
        findings.topics = {
            stream: f"{source.name}, {source.rate:.1f} Hz"
            for stream, source in self._frames.subscriptions.items()
            if source.total
        }
        findings.faults += self.health.standing()
        findings.nodes = sorted(self._statuses)
        for name, status in sorted(self._statuses.items()):
            findings.faults += [
                f"{name} reports: {fault}" for fault in status.message.split(" | ") if status.level
            ]
        return findings

    def has_placed_sensors(self) -> bool:
        """Whether a frame has come, with a cloud in it if any is published."""
        subscriptions = self._frames.subscriptions.items()
        has_lidar = any(kind == "points" and each.published for (kind, _), each in subscriptions)
        frame = self.findings.frame
        return frame is not None and (bool(frame.scans) or not has_lidar)

    def _process(self, bundle: Bundle) -> None:
        self.findings.add(self._frames.assemble(bundle))

    def _hear(self, message: Message) -> None:
        ours = (status for status in message.status if status.hardware_id == HARDWARE)
        self._statuses |= {
            status.name: status for status in ours if status.name != self.get_fully_qualified_name()
        }


def examine_live(settings: Settings, ros_args: Sequence[str], seconds: float) -> Findings:
    """Join the ROS domain, and leave it again."""
    with tempfile.TemporaryDirectory(prefix="occ_perception-") as folder:
        write_parameters(file := Path(folder, "settings.yaml"), settings)
        with _doctor(["--params-file", str(file), *ros_args]) as doctor:
            return doctor.examine(seconds)


def find_output_frame(ros_args: Sequence[str]) -> str:
    """The frame that nodes with these arguments give their results in.

    If no sensor speaks, the usual one.
    """
    with _doctor(ros_args) as doctor:
        if doctor.settings.output_frame:
            return doctor.settings.output_frame
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not doctor.has_placed_sensors() and time.monotonic() < deadline:
            doctor.step()
        frame = doctor.examine(_SETTLING_SECONDS).frame
        return BASE_LINK if frame is None else frame.frame_id


@contextmanager
def _doctor(ros_args: Sequence[str]) -> Iterator[Doctor]:
    with refusing_bad_arguments():
        rclpy.init(args=["--ros-args", *ros_args], signal_handler_options=SignalHandlerOptions.NO)
    try:
        doctor = Doctor()
        try:
            yield doctor
        finally:
            doctor.destroy_node()
    finally:
        rclpy.try_shutdown()
