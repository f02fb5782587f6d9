"""A few frames of a bag, without decoding the rest."""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress

from occ_perception.config import Settings, sensor_topic
from occ_perception.data.frames import Frame
from occ_perception.datasets.bag.frames import Bag
from occ_perception.datasets.keys import SAME_MOMENT_NS, FrameKey
from occ_perception.inputs.assembler import Assembler
from occ_perception.inputs.sync import Bundle
from occ_perception.messages.calibration import read_transforms
from occ_perception.messages.types import stamp_of
from occ_perception.support.errors import InputError

_log = logging.getLogger(__name__)
_WAIT_NS = 400_000_000
"""A frame is complete once a sensor has gone this far past it."""


def bag_frames_at(bag: Bag, keys: Sequence[FrameKey]) -> Iterator[tuple[int, Frame]]:
    """For each key's place, a frame of the messages nearest to its stamp, if there is an image
    among them."""
    places = sorted(range(len(keys)), key=lambda place: keys[place].stamp_ns or 0)
    stamps = [keys[place].stamp_ns or 0 for place in places]
    assembler = Assembler(
        Settings(cameras=bag.cameras, lidars=bag.lidars),
        "image",
        lambda fault, _: _log.debug(fault),
    )
    streams = {
        sensor_topic(name, bag.lidars if kind == "points" else bag.cameras, kind): (kind, name)
        for kind, name in bag.topics
    }
    bundles: dict[int, Bundle] = {}

    def complete(before: float) -> Iterator[tuple[int, Frame]]:
        for i in [i for i in bundles if stamps[i] < before]:
            if (bundle := bundles.pop(i)).of("image") and (frame := assembler(bundle)) is not None:
                yield places[i], frame

    if not keys:
        return
    for topic, message in bag.messages():
        if topic in ("/tf", "/tf_static"):
            if topic == "/tf_static" and message.transforms:
                # A new calibration is not for the frames before it.
                yield from complete(stamp_of(message.transforms[0]) - _WAIT_NS)
            with suppress(InputError):
                read_transforms(message, assembler.tree, topic == "/tf_static")
            continue
        stamp = stamp_of(message)
        stream = streams[topic.removesuffix("/compressed")]
        yield from complete(stamp - _WAIT_NS)
        if stream[0] == "camera_info":
            assembler.cameras.add(stream[1], message)
            continue
        if stamp - _WAIT_NS > stamps[-1]:
            return
        for i in range(
            bisect_left(stamps, stamp - SAME_MOMENT_NS), bisect_left(stamps, stamp + SAME_MOMENT_NS)
        ):
            chosen = bundles.setdefault(i, Bundle(stamps[i])).messages
            chosen[stream] = min(
                chosen.get(stream, message), message, key=lambda m: abs(stamp_of(m) - stamps[i])
            )
    yield from complete(float("inf"))
