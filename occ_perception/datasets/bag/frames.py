"""A bag as frames, put together as the nodes would."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from occ_perception.checks.faults import WARN, Tally
from occ_perception.checks.timing import zero_stamps
from occ_perception.config import BASE_LINK, Settings, is_rectified, sensor_topic
from occ_perception.data.frames import Frame
from occ_perception.datasets.bag.calibration import Calibration, Link
from occ_perception.datasets.bag.topics import Topics, choose_topics
from occ_perception.datasets.clip import Clip, ClipReader
from occ_perception.geometry.transforms import TransformTree
from occ_perception.inputs.assembler import Assembler
from occ_perception.inputs.sync import FUSED, Bundle, Stream, Synchroniser
from occ_perception.messages.calibration import as_rectified, read_transforms, tf_message
from occ_perception.messages.sweeps import delayed
from occ_perception.messages.types import (
    TF,
    Message,
    frame_of,
    header,
    stamp_of,
    topic_as_sent,
)
from occ_perception.support.errors import InputError

_log = logging.getLogger(__name__)
_LOOK_AHEAD = 0.5
"""Seconds. A recorder may write an image before the first transforms, which a node has by the time
it has detected."""
_HOPELESS = 100
"""A fault in each of so many first frames, or in all, ends the run."""
_TREE_MESSAGES = 200
_MATCHED = ("image", "points", "depth")
_TF, _TF_STATIC = ("/tf", FUSED), ("/tf_static", FUSED)

_Entry = tuple[Stream, float, Message]
"""With the seconds at which it was recorded."""


class Bag:
    """The frames of a bag, or of a clip of it, with any calibration applied."""

    def __init__(
        self,
        path: Path,
        settings: Settings,
        topics: Topics | None = None,
        calibration: Calibration | None = None,
        clip: Clip | None = None,
    ) -> None:
        calibration = calibration or Calibration()
        self._reader = ClipReader(path, clip or Clip())
        self.topics = choose_topics(self._reader, topics or Topics(), settings, calibration)
        self.cameras = tuple(name for kind, name in self.topics if kind == "image")
        self.lidars = tuple(name for kind, name in self.topics if kind == "points")
        self._settings = replace(settings, cameras=self.cameras, lidars=self.lidars)
        self._sources: dict[str, list[Stream]] = {}
        for stream, topic in self.topics.items():
            self._sources.setdefault(topic, []).append(stream)
        for stream in (_TF, _TF_STATIC):
            self._sources |= {
                topic: [stream] for topic in self._reader.topics(TF) if topic.endswith(stream[0])
            }
        self._infos = calibration.infos(self.cameras)
        self._tally = Tally()
        self._rectified = {
            name for name in self.cameras if is_rectified(settings, self.topics["image", name])
        }
        self._offsets = calibration.offsets((*self.cameras, *self.lidars))
        self._links = self._fit_in(calibration) if calibration.links else []
        _log.info("topics: %s", ", ".join(self.topics.values()))

    def __len__(self) -> int:
        """For a clip, an estimate."""
        count = max(self._reader.counts[self.topics["image", name]] for name in self.cameras)
        clip, length = self._reader.clip, self._reader.length
        if clip == Clip():
            return count
        seconds = min(clip.duration, length - clip.start)
        return max(round(count * seconds / max(length, 1e-9)), 0)

    def __iter__(self) -> Iterator[Frame]:
        for count, frame in enumerate(self.attempts(), 1):
            if frame is not None:
                yield frame
            if count == _HOPELESS:
                self._tally.refuse_lasting()
        self._tally.refuse_lasting()
        for fault in self._tally.summary():
            _log.warning("%s", fault)

    def rate(self, topic: str) -> float:
        """Messages a second, over the whole bag."""
        return (self._reader.counts[topic] - 1) / max(self._reader.length, 1e-3)

    @property
    def faults(self) -> list[str]:
        """What is wrong with the bag, and with the frames that were last read."""
        skipped = [
            f"{count} malformed messages on {topic} were skipped; check its publisher"
            for topic, count in self._reader.malformed.items()
        ]
        return [*self._reader.faults, *skipped, *self._tally.summary()]

    def attempts(self) -> Iterator[Frame | None]:
        """For each image, or round of images, its frame if it has a usable camera.

        No fault ends this.
        """
        self._tally = tally = Tally()
        assembler = Assembler(self._settings, "image", tally.report)
        for bundle in self._bundles(assembler):
            frame = assembler(bundle)
            tally.next_frame()
            yield None if frame is None else replace(frame, name=f"{tally.frames - 1:06d}")

    def messages(self) -> Iterator[tuple[str, Message]]:
        """The sensors' messages and the transforms, under the names that the nodes subscribe to."""
        for (kind, sensor), _, message in self._stream():
            sensors = self.lidars if kind == "points" else self.cameras
            name = kind if sensor == FUSED else sensor_topic(sensor, sensors, kind)
            yield topic_as_sent(name, message), message

    def _bundles(self, assembler: Assembler) -> Iterator[Bundle]:
        sync = Synchroniser(
            self._settings,
            "image",
            [stream for stream in self.topics if stream[0] in ("points", "depth")],
        )
        for stream, now, message in self._stream():
            yield from sync.pop(now, assembler.placed, _LOOK_AHEAD)
            if stream in (_TF, _TF_STATIC):
                try:
                    read_transforms(message, assembler.tree, stream == _TF_STATIC)
                except InputError as error:
                    self._tally.report(str(error), WARN)
            elif stream[0] == "camera_info":
                assembler.cameras.add(stream[1], message)
            else:
                sync.push(stream, message, now)
        yield from sync.pop(math.inf)

    def _stream(self) -> Iterator[_Entry]:
        """The clip's messages, as the calibration corrects them."""
        placed = {child for _, child, _ in self._links}
        if self._links:
            yield _TF_STATIC, 0.0, tf_message(0, self._links)
        for stream, now, message in chain(self._sent_once(), self._recorded()):
            kind, sensor = stream
            if kind in _MATCHED and stamp_of(message) == 0 and now > 0:
                self._tally.report(
                    f"{zero_stamps(self.topics[stream])}. The times of recording stand in", WARN
                )
                message = replace(message, header=header(round(now * 1e9), message.header.frame_id))
            if sensor in self._offsets:
                message = delayed(message, self._offsets[sensor])
            elif placed and sensor == FUSED:
                kept = [
                    item
                    for item in message.transforms
                    if item.child_frame_id.lstrip("/") not in placed
                ]
                message = replace(message, transforms=kept)
            if kind == "image" and sensor in self._infos:
                yield (
                    ("camera_info", sensor),
                    now,
                    self._described(sensor, replace(self._infos[sensor], header=message.header)),
                )
            yield (
                stream,
                now,
                self._described(sensor, message) if kind == "camera_info" else message,
            )

    def _described(self, camera: str, info: Message) -> Message:
        """Camera info that fits the images as they are, since their topic's name is not passed
        on."""
        return as_rectified(info) if camera in self._rectified else info

    def _sent_once(self) -> Iterator[_Entry]:
        """These may lie before the clip, or have been recorded late.

        What held at the clip's start comes last.
        """
        static = list(
            self._reader.read(
                [topic for topic, streams in self._sources.items() if _TF_STATIC in streams]
            )
        )
        start = self._reader.origin + self._reader.clip.start
        late = [entry for entry in static if entry[1] > start]
        early = [entry for entry in static if entry[1] <= start]
        for _, now, message in (*reversed(late), *early):
            yield _TF_STATIC, now, message
        for stream, topic in self.topics.items():
            if stream[0] == "camera_info":
                yield stream, start, self._reader.first(topic)

    def _recorded(self) -> Iterator[_Entry]:
        clip = self._reader.clip
        images = 0
        for topic, now, message in self._reader.read_clip(self._sources):
            for stream in self._sources[topic]:
                if stream[0] != "image" or clip.holds(now - self._reader.origin):
                    images += stream[0] == "image"
                    yield stream, now, message
        if not images:
            raise clip.refusal(self._reader.length)

    def _fit_in(self, calibration: Calibration) -> list[Link]:
        """The calibration's links, turned to suit the bag's own tree."""
        tree = TransformTree()
        moving = [topic for topic, streams in self._sources.items() if _TF in streams]
        for _, _, message in chain(
            self._sent_once(), islice(self._reader.read_clip(moving), _TREE_MESSAGES)
        ):
            if message.__msgtype__ == TF:
                with suppress(InputError):  # reported with the frames
                    read_transforms(message, tree, static=True)
        sensors = {
            frame_of(self._reader.first(t))
            for (kind, _), t in self.topics.items()
            if kind in ("image", "points")
        }
        return calibration.links_for(
            tree, sensors, (BASE_LINK, self._settings.output_frame, self._settings.ground_frame)
        )
