"""Play a recording to the nodes on sim time, no faster than a given rate."""

import logging
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from occ_perception.config import Settings
from occ_perception.datasets.recording import Recording
from occ_perception.messages.types import CLOCK, DETECTIONS_3D, Message, new, stamp_of
from occ_perception.pipeline import Pipeline
from occ_perception.ros.graph import environment
from occ_perception.ros.parts.topics import Publisher
from occ_perception.ros.processes import NodeProcesses
from occ_perception.ros.tools.player import LOCK_STEP_TIMEOUT, Player, playing
from occ_perception.support.children import start_child
from occ_perception.support.errors import InputError

_log = logging.getLogger(__name__)
_SIM_TIME = ("-p", "use_sim_time:=true")
_LONGEST_PAUSE = 2.0
_JUMP = 1.0
"""A stamp so many seconds behind the clock starts a new timeline.

A nearer one is just another sensor's.
"""


def replay(
    recording: Recording,
    settings: Settings,
    rate: float,
    record: Path | None,
    layout: Path | None,
    ros_args: Sequence[str],
) -> int:
    """Start the nodes, play to them, and count the frames answered.

    With a `layout`, wait until RViz is closed.
    """
    if (first := next(iter(recording), None)) is None:
        raise InputError("the recording has no usable frame; fix the cause that is printed above")
    settings = settings.updated({"sync_timeout": max(settings.sync_timeout, LOCK_STEP_TIMEOUT)})
    Pipeline(settings).warm_up()  # once here, and not in two nodes at the same time
    processes = NodeProcesses(settings, [*_SIM_TIME, *ros_args], record=record)
    answers = list[int]()
    with _rviz(layout, first.frame_id), playing(settings, processes) as player:
        player.listen("scored_3d", DETECTIONS_3D, lambda message: answers.append(stamp_of(message)))
        player.play(recording.messages, ["scored_3d"], Pace(player, rate))
    return len(answers)


class Pace:
    """Holds each message until its stamp is due, and publishes /clock.

    Time lost to slow nodes is not made up.
    """

    def __init__(self, player: Player, rate: float) -> None:
        self._player = player
        self._rate = rate
        self._clock = Publisher(player.node, "/clock", CLOCK)
        self._stamp: int | None = None
        self._due = 0.0

    def __call__(self, message: Message) -> None:
        if not hasattr(message, "data"):
            # Transforms and camera info may carry any stamp, so images and clouds keep time.
            return
        step = -_JUMP if self._stamp is None else (stamp_of(message) - self._stamp) / 1e9
        if not -_JUMP < step <= 0:
            self._stamp = stamp_of(message)
            now = time.monotonic()
            self._due = max(self._due + min(max(step, 0), _LONGEST_PAUSE) / self._rate, now)
            self._player.spin_until(lambda: False, self._due - now)
            self._clock.publish(new(CLOCK, clock=message.header.stamp))


@contextmanager
def _rviz(layout: Path | None, fixed_frame: str) -> Iterator[None]:
    if layout is None or shutil.which("rviz2") is None:
        if layout is not None:
            _log.warning("rviz2 is not installed, so the replay goes on without it")
        yield
        return
    command = ["rviz2", "-d", str(layout), "-f", fixed_frame, "--ros-args", *_SIM_TIME]
    with start_child(command, env={**os.environ, **environment()}) as window:
        try:
            yield
            _log.info("the replay has ended; close RViz, or press Ctrl-C")
            with suppress(KeyboardInterrupt):
                window.wait()
        finally:
            window.terminate()
