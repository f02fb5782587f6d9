"""Runs a node's networks on a thread of their own, so that it goes on listening and speaking."""

import atexit
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

from occ_perception.checks.faults import WARN
from occ_perception.checks.timing import zero_stamps
from occ_perception.config import sensor_topic
from occ_perception.geometry.optics import Optics
from occ_perception.inputs.optical_flow import Picture
from occ_perception.inputs.upright import turns_in_tf
from occ_perception.messages.images import read_image
from occ_perception.messages.types import IMAGE, Message, stamp_of
from occ_perception.ros.parts.cameras import RigListener
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_QUEUE = 5
_BUILDING_SECONDS = 3.0
_INFO_SECONDS = 0.3
_EXIT_SECONDS = 1.2


class UprightPicture(Picture):
    """Its `image` is the rectified, upright one, and `optics` then lead back to the published
    one."""

    def __init__(
        self, message: Message, number: int, optics_for: Callable[["UprightPicture"], Optics | None]
    ) -> None:
        super().__init__(message, number)
        self._optics_for = optics_for
        self.optics: Optics | None = None

    @cached_property
    def published(self) -> Array:
        return read_image(self.message)

    @cached_property
    def image(self) -> Array:
        optics = self._optics_for(self)
        self.optics = None if optics is None or optics.is_plain else optics
        return self.published if optics is None else optics.image_in(self.published)


class _Inference(NamedTuple):
    camera: str
    picture: UprightPicture
    size: tuple[int, int]
    started: float
    result: Future[Any]


class NetworkUser(Protocol):
    """What a node tells its `NetworkRunner`."""

    def infer(self, picture: Picture) -> Any:
        """Run the networks. This alone is called on their thread."""

    def is_prepared(self, height: int, width: int) -> bool:
        """Whether the networks have their engines for this image size."""

    def arrived(self, camera: str, picture: Picture, overrun: bool) -> None:
        """Take note of a picture. With `overrun`, the networks have not finished the one before."""

    def finished(self, camera: str, picture: UprightPicture, result: Any) -> None:
        """Publish what `infer` gave."""


class NetworkRunner:
    """The cameras take turns, each with its newest image. One with no answer counts as dropped."""

    def __init__(self, rig: RigListener, user: NetworkUser) -> None:
        self._rig = rig
        self._node = rig.node
        self._user = user
        self.essential = True
        """Whether a network that cannot be built ends the node."""
        self._waiting: dict[str, UprightPicture] = {}
        self._unsettled: dict[str, float] = {}
        self._job: _Inference | None = None
        self._jobs: SimpleQueue[_Inference] = SimpleQueue()
        self._received: Counter[str] = Counter()
        self._answered: Counter[str] = Counter()
        self._wake = self._node.create_guard_condition(self._finish)
        self._node.on_tick(self._tick)
        threading.Thread(target=self._work, daemon=True).start()
        # A runtime aborts if Python ends under it. A build, which takes longer, is only waiting for
        # a child process.
        atexit.register(lambda: self._job and wait([self._job.result], _EXIT_SECONDS))

    def watch(self, camera: str, wanted: Callable[[], bool] = lambda: True) -> None:
        """Subscribe to a camera's images."""
        topic = sensor_topic(camera, self._node.settings.cameras, "image")
        self._node.listen(topic, IMAGE, partial(self._take, camera), depth=_QUEUE, wanted=wanted)

    def answers(self, camera: str, picture: Picture) -> bool:
        """Count the picture as answered, unless it or a later one already is."""
        if (skipped := picture.number - self._answered[camera] - 1) < 0:
            return False
        self._answered[camera] = picture.number
        self._node.health.counts.update(frames=1, dropped=skipped)
        return True

    def _tick(self) -> None:
        self._start()
        if (job := self._job) and time.monotonic() - job.started > _BUILDING_SECONDS:
            height, width = job.size
            if not self._user.is_prepared(height, width):
                fix = (
                    "wait a few minutes, or next time run 'occ-perception build-engines --size "
                    f"{width}x{height}' first"
                )
                self._node.health.report(
                    f"building an engine, so there are no results yet; {fix}", WARN
                )

    def _take(self, camera: str, message: Message) -> None:
        if stamp_of(message) == 0:
            self._node.health.report(zero_stamps(f"camera '{camera}'"), WARN)
        self._received[camera] += 1
        overrun = camera in self._waiting or (self._job is not None and self._job.camera == camera)
        self._waiting[camera] = picture = UprightPicture(
            message, self._received[camera], partial(self._optics, camera)
        )
        self._start()
        self._user.arrived(camera, picture, overrun)

    def _start(self) -> None:
        for camera, picture in list(self._waiting.items()):
            if self._job is None and not self._awaits_info(camera, picture):
                with self._node.skipping_bad_input(f"camera '{camera}'"):
                    height, width = self._waiting.pop(camera).image.shape[:2]
                    self._job = _Inference(
                        camera, picture, (height, width), time.monotonic(), Future()
                    )
                    self._jobs.put(self._job)

    def _awaits_info(self, camera: str, picture: UprightPicture) -> bool:
        """The first image, or the first of a new size, may be just ahead of its camera info."""
        settled = not self._rig.infos[camera].published
        with suppress(InputError):
            if camera in self._rig.cameras:
                settled = True
                optics, _ = self._rig.cameras.optics(camera, picture.message, picture.published)
                rectified = optics.rectified
                settled = picture.published.shape[:2] == (rectified.height, rectified.width)
        if settled:
            self._unsettled.pop(camera, None)
            return False
        return (
            time.monotonic() - self._unsettled.setdefault(camera, time.monotonic()) < _INFO_SECONDS
        )

    def _optics(self, camera: str, picture: UprightPicture) -> Optics | None:
        """With no usable calibration the networks still run, on the image as it is."""
        published = picture.published
        try:
            optics = self._rig.cameras.optics(camera, picture.message, published)[0]
        except InputError as error:
            if camera in self._rig.cameras:
                self._node.health.report(f"camera '{camera}': {error}", WARN)
            return None
        turns = turns_in_tf(
            self._rig.tree, self._rig.cameras.frame(camera, picture.message), self._node.settings
        )
        return replace(optics, turns=turns) if turns else optics

    def _work(self) -> None:
        while True:
            job = self._jobs.get()
            try:
                job.result.set_result(self._user.infer(job.picture))
            except BaseException as error:  # it is raised again on the node's own thread
                job.result.set_exception(error)
            if self._node.context.ok():
                self._wake.trigger()

    def _finish(self) -> None:
        if (job := self._job) is None or not job.result.done():
            return
        self._job = None
        self._node.health.facts["milliseconds"] = round(1e3 * (time.monotonic() - job.started), 1)
        with self._node.skipping_bad_input():
            with self._node.failing_on_bad_input(self.essential):
                result = job.result.result()
            self._user.finished(job.camera, job.picture, result)
        self._start()
