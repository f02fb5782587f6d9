"""A bag as frames, put together as the nodes would."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from occ_perception.config import Settings, sensor_topic
from occ_perception.datasets.bag_reader import BagReader
from occ_perception.datasets.bag_topics import Topics, choose_topics
from occ_perception.errors import InputError
from occ_perception.frames import Frame
from occ_perception.inputs.assembler import Assembler
from occ_perception.inputs.sync import Bundle, Synchroniser
from occ_perception.messages.calibration import read_transforms
from occ_perception.messages.types import COMPRESSED_IMAGE, TF, Message

_log = logging.getLogger(__name__)
_LOOK_AHEAD = 0.5
"""Seconds. A recorder may write an image before the first transforms, which a node has by the time it has detected."""
_HOPELESS = 100
"""A fault in each of so many first frames, or in all, ends the run."""


class Bag:
    """The frames of a bag."""

    def __init__(self, path: Path, settings: Settings, topics: Topics | None = None) -> None:
        self._reader = BagReader(path)
        self.topics = choose_topics(self._reader, topics or Topics(), settings)
        self.cameras = tuple(name for kind, name in self.topics if kind == "image")
        self.lidars = tuple(name for kind, name in self.topics if kind == "points")
        self._settings = replace(settings, cameras=self.cameras, lidars=self.lidars)
        self._transforms = {
            t: t.endswith("/tf_static") for t in self._reader.topics(TF) if t.endswith(("/tf", "/tf_static"))
        }
        _log.info("topics: %s", ", ".join(self.topics.values()))

    def __len__(self) -> int:
        return max(self._reader.counts[self.topics["image", name]] for name in self.cameras)

    def __iter__(self) -> Iterator[Frame]:
        faults: Counter[str] = Counter()
        assembler, count = Assembler(self._settings, "image", lambda fault: faults.update([fault])), 0
        for count, bundle in enumerate(self._bundles(assembler), 1):
            if (frame := assembler(bundle)) is not None:
                yield replace(frame, name=f"{count - 1:06d}")
            if count == _HOPELESS:
                _refuse_lasting(faults, count)
        _refuse_lasting(faults, count)
        for fault, frames in faults.items():
            _log.warning("in %d of %d frames, %s", frames, count, fault)

    def messages(self) -> Iterator[tuple[str, Message]]:
        """The sensors' messages and the transforms, under the names that the nodes subscribe to."""
        names = {topic: ["/tf_static" if static else "/tf"] for topic, static in self._transforms.items()}
        for (kind, sensor), topic in self.topics.items():
            name = sensor_topic(sensor, self.lidars if kind == "points" else self.cameras, kind)
            names.setdefault(topic, []).append(name + "/compressed" * (self._reader.types[topic] == COMPRESSED_IMAGE))
        return ((name, message) for topic, _, message in self._reader.read(names) for name in names[topic])

    def _bundles(self, assembler: Assembler) -> Iterator[Bundle]:
        sync = Synchroniser(self._settings, "image", nearest=[("points", name) for name in self.lidars])
        # What is sent once may be recorded late.
        assembler.infos = {name: self._reader.first(self.topics["camera_info", name]) for name in self.cameras}
        for _, _, message in self._reader.read([topic for topic, static in self._transforms.items() if static]):
            read_transforms(message, assembler.tree, static=True)
        for topic, now, message in self._reader.read([*self._transforms, *self.topics.values()]):
            yield from sync.pop(now, assembler.placed, _LOOK_AHEAD)
            if topic in self._transforms:
                read_transforms(message, assembler.tree, self._transforms[topic])
            for kind, sensor in (stream for stream, source in self.topics.items() if source == topic):
                if kind == "camera_info":
                    assembler.infos[sensor] = message
                else:
                    sync.push((kind, sensor), message, now)
        yield from sync.pop(math.inf)


def _refuse_lasting(faults: Counter[str], frames: int) -> None:
    for fault, count in faults.most_common(1):
        if count >= frames:
            raise InputError(fault)
