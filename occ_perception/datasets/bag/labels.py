"""The ground truth in a bag."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from occ_perception.config import BASE_LINK, Settings
from occ_perception.datasets.bag.frames import Bag
from occ_perception.datasets.bag.objects import choose_topic, read_topic
from occ_perception.datasets.bag.reader import BagReader
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.labels import Labels
from occ_perception.geometry.transforms import TransformTree
from occ_perception.messages.calibration import read_transforms
from occ_perception.messages.labels import TRUTH_2D, TRUTH_3D
from occ_perception.messages.types import TF, Message, stamp_of
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_FIXED_FRAMES = ("odom", "map", "world")


def read_bag_labels(path: Path, topic: str | None = None) -> Labels | None:
    """Truth that is given in a fixed frame is moved to `base_link`, so that distances are from the
    rig."""
    bag = BagReader(path)
    topic = choose_topic(bag, [TRUTH_3D], topic, "--truth-topic")
    if topic is None:
        return None
    given, table, _ = read_topic(bag, topic, TRUTH_2D)
    transforms = _Transforms(bag)
    frames = list(given)
    moves = np.tile(np.eye(4), (len(given), 1, 1))
    for i, key in enumerate(given):
        target = key._replace(frame_id=BASE_LINK)
        if key.frame_id in _FIXED_FRAMES and (move := transforms.between(target, key)) is not None:
            frames[i], moves[i] = target, move
    opener = cache(lambda: Bag(path, Settings(cameras=table.cameras or Settings.cameras)))
    table = replace(table.moved(moves), score=np.ones(len(table)))
    return Labels(frames, table, lambda index, key: transforms.between(frames[index], key), opener)


class _Transforms:
    """A bag's TF at any time. It is read only if two keys differ."""

    def __init__(self, bag: BagReader) -> None:
        self._bag = bag
        self._second: int | None = None
        self._tree = TransformTree()

    def between(self, target: FrameKey, source: FrameKey) -> Array | None:
        """From one frame at its stamp to another at its own, through a fixed frame if the rig has
        moved in between."""
        if target[2:] == source[2:]:
            return np.eye(4)
        now, then = target.stamp_ns or 0, source.stamp_ns or 0
        tree = self._around(now // 10**9)
        for fixed in _FIXED_FRAMES:
            there = tree.lookup(fixed, source.frame_id, then)
            back = tree.lookup(target.frame_id, fixed, now)
            if there is not None and back is not None:
                return back @ there
        return tree.lookup(target.frame_id, source.frame_id, now)

    def _around(self, second: int) -> TransformTree:
        if second != self._second:
            self._second = second
            for message in (
                m for near in range(second - 1, second + 2) for m in self._moving.get(near, ())
            ):
                self._add(message, static=False)
        return self._tree

    def _add(self, message: Message, static: bool) -> None:
        with suppress(InputError):  # its valid transforms are still taken
            read_transforms(message, self._tree, static)

    @cached_property
    def _moving(self) -> dict[int, list[Message]]:
        """The /tf messages of each second. The static ones go into the tree."""
        seconds = defaultdict(list)
        for topic, _, message in self._bag.read(
            [t for t in self._bag.topics(TF) if t.endswith(("/tf", "/tf_static"))]
        ):
            if topic.endswith("static"):
                self._add(message, static=True)
            elif message.transforms:
                seconds[stamp_of(message.transforms[0]) // 10**9].append(message)
        return seconds
