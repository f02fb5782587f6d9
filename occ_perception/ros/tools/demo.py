"""Record the live nodes, and film them: the first camera's overlay beside a bird's-eye view."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from occ_perception.config import Settings, sensor_topic
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.datasets.recording import Recording
from occ_perception.drawing.birds_eye import draw_birds_eye
from occ_perception.drawing.video import Video, width_for
from occ_perception.messages.images import read_image
from occ_perception.messages.objects import read_objects
from occ_perception.messages.outputs import BY_TOPIC
from occ_perception.messages.types import (
    DETECTIONS_3D,
    DIAGNOSTICS,
    IMAGE,
    Message,
    stamp_of,
)
from occ_perception.pipeline import Pipeline
from occ_perception.ros.graph import isolate, write_parameters
from occ_perception.ros.processes import NodeProcesses
from occ_perception.ros.tools.player import LOCK_STEP_TIMEOUT, playing
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_HEIGHT = 480
_RATE = 10
_LAST_MESSAGES = 0.5
"""Seconds for the last frame's other messages to arrive."""


def film(recording: Recording, settings: Settings, path: Path, bag: Path) -> tuple[int, int]:
    """Write the video, and a bag of the objects.

    Returns the numbers of `scored_3d` messages and of objects in them.
    """
    settings = settings.updated({"sync_timeout": max(settings.sync_timeout, LOCK_STEP_TIMEOUT)})
    Pipeline(settings).warm_up()  # once here, and not in two nodes at the same time
    isolate()
    overlay = sensor_topic(settings.cameras[0], settings.cameras, "overlay")
    kept = [BY_TOPIC[name] for name in ("scored_3d", "scored_2d", "detections_2d")]
    outputs = {topic: output.kind for output in kept for topic in output.topics(settings)}
    with (
        closing(_Film(recording, path)) as video,
        write_bag(bag) as write,
        playing(settings, NodeProcesses(settings)) as player,
    ):
        recorder = _Recorder(write)
        for topic, kind in (outputs | {"/diagnostics": DIAGNOSTICS}).items():
            player.listen(topic, kind, partial(recorder.add, topic))
        player.listen("scored_3d", DETECTIONS_3D, video.add_objects)
        player.listen(overlay, IMAGE, video.add_overlay)
        player.play(
            recording.messages,
            [
                "scored_3d",
                sensor_topic(settings.cameras[0], settings.cameras, "scored_2d"),
                overlay,
            ],
        )
        player.spin_until(lambda: False, _LAST_MESSAGES)
    write_parameters(bag / "settings.yaml", settings)
    if not path.exists():
        raise InputError("the nodes published no overlay; fix the cause that they printed above")
    return video.frames, video.objects


class _Recorder:
    """Writes on the recording's clock, since lock step has no real time.

    Diagnostics go with the latest frame.
    """

    def __init__(self, write: Callable[[str, int, Message], None]) -> None:
        self._write = write
        self._now = 0

    def add(self, topic: str, message: Message) -> None:
        self._now = self._now if topic == "/diagnostics" else stamp_of(message)
        if self._now:
            self._write(topic, self._now, message)


class _Film:
    """Pairs what the nodes publish with the recording's own clouds, and encodes as it goes."""

    def __init__(self, recording: Recording, path: Path) -> None:
        self._frames = iter(recording)
        self._scored: dict[int, Message] = {}
        self._overlays: dict[int, Message] = {}
        self._frame = next(self._frames, None)
        self._video = Video(path)
        self._width = 0
        self._progress = tqdm(desc="replaying", total=len(recording), unit="frame", disable=None)
        self.frames = self.objects = 0

    def add_objects(self, message: Message) -> None:
        self._scored[stamp_of(message)] = message
        self.frames, self.objects = self.frames + 1, self.objects + len(message.detections)
        self._draw()

    def add_overlay(self, message: Message) -> None:
        self._overlays[stamp_of(message)] = message
        self._draw()

    def close(self) -> None:
        self._progress.close()
        self._video.close()

    def _draw(self) -> None:
        while self._frame is not None and self._scored and self._overlays:
            scored = self._scored.get(self._frame.stamp_ns)
            overlay = self._overlays.get(self._frame.views[0].stamp_ns)
            if scored is not None and overlay is not None:
                self._encode(
                    read_image(overlay), draw_birds_eye(self._frame, read_objects(scored), _HEIGHT)
                )
            elif min(max(self._scored), max(self._overlays)) < self._frame.stamp_ns:
                return
            self._scored.pop(self._frame.stamp_ns, None)
            self._overlays.pop(self._frame.views[0].stamp_ns, None)
            self._frame = next(self._frames, None)
            self._progress.update()

    def _encode(self, overlay: Array, birds_eye: Array) -> None:
        height, width = overlay.shape[:2]
        self._width = self._width or width_for(width / height, _HEIGHT)
        camera = cv2.resize(overlay, (self._width, _HEIGHT))
        self._video.add(np.hstack([camera, birds_eye]), _RATE)
