"""The objects on a bag's vision_msgs topics: recorded outputs, or ground truth."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from occ_perception.datasets.bag.reader import BagReader
from occ_perception.datasets.keys import FrameKey, find_frames
from occ_perception.datasets.table import DONT_CARE, Table
from occ_perception.messages.labels import read_facts
from occ_perception.messages.objects import read_detections, read_objects
from occ_perception.messages.types import DETECTIONS_2D, DETECTIONS_3D, frame_of, stamp_of
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_Row = dict[str, Any]


def choose_topic(
    bag: BagReader, endings: Sequence[str], named: str | None, option: str
) -> str | None:
    """The Detection3DArray topic that was named, or else the one with the first of these endings
    that any has."""
    candidates = bag.topics(DETECTIONS_3D)
    if named is not None:
        if (topic := "/" + named.strip("/")) not in candidates:
            raise InputError(
                f"{bag.path} has no Detection3DArray topic '{named}'; "
                f"choose from: {', '.join(candidates) or 'none'}"
            )
        return topic
    for ending in endings:
        if len(found := [topic for topic in candidates if topic.endswith("/" + ending)]) > 1:
            raise InputError(
                f"{bag.path} has several candidates for {option}; name one of: {', '.join(found)}"
            )
        if found:
            return found[0]
    return None


def read_topic(
    bag: BagReader, topic: str, amodal: str, detected: str = ""
) -> tuple[list[FrameKey], Table, Array]:
    """A 3D topic's frames and objects, and the seconds at which each frame was recorded.

    Image boxes come from the 2D topics under the same namespace that end in `amodal` and
    `detected`.
    """
    parent = topic.removesuffix("/" + topic.rpartition("/")[2])
    namespace = parent.removesuffix("/" + amodal.rpartition("/")[0]) + "/"
    flat = {}
    for name, ending in product(bag.topics(DETECTIONS_2D), filter(None, (amodal, detected))):
        if name.startswith(namespace) and name.endswith("/" + ending):
            flat[name] = ending, name.removeprefix(namespace).removesuffix(ending).strip("/")
    frames: dict[int, tuple[FrameKey, float, list[_Row]]] = {}
    views: dict[str, dict[int, Any]] = defaultdict(dict)
    for name, seconds, message in bag.read([topic, *flat]):
        stamp = stamp_of(message)
        if name == topic:
            pairs = zip(read_objects(message), read_facts(message), strict=True)
            # A covariance would keep the message's bytes in memory.
            rows = [vars(item) | facts | {"covariance": None} for item, facts in pairs]
            key = FrameKey(stamp_ns=stamp, frame_id=frame_of(message))
            frames.setdefault(stamp, (key, seconds, rows))
        elif flat[name][0] == amodal:
            views[name].setdefault(
                stamp,
                [(item.track, item.label, item.amodal_box2d) for item in read_objects(message)],
            )
        else:
            views[name].setdefault(stamp, read_detections(message, {}).boxes)
    ordered = [frames[stamp] for stamp in sorted(frames)]
    keys = [key for key, _, _ in ordered]
    objects = [rows for _, _, rows in ordered]
    for name, messages in views.items():
        places = find_frames([FrameKey(stamp_ns=stamp) for stamp in messages], keys)
        ending, camera = flat[name]
        add = _add_amodal if ending == amodal else _add_detected
        for place, content in zip(places, messages.values(), strict=True):
            if place >= 0:
                add(objects[place], camera, content)
    numbered = []
    for number, rows in enumerate(objects):
        numbered += [row | {"frame": number, "label": row["label"].lower()} for row in rows]
    table = Table.from_rows(numbered)
    return keys, table, np.array([seconds for _, seconds, _ in ordered])


def _seen_by(rows: list[_Row], camera: str) -> list[_Row]:
    return [row for row in rows if not camera or row.get("camera") == camera]


def _add_amodal(rows: list[_Row], camera: str, content: list[tuple[str, str, Array]]) -> None:
    boxes = {track: box for track, _, box in content if track}
    for row in _seen_by(rows, camera):
        row["amodal_box2d"] = boxes.get(row["track"])
    rows += [
        {"label": label, "camera": camera, "amodal_box2d": box}
        for _, label, box in content
        if label == DONT_CARE
    ]


def _add_detected(rows: list[_Row], camera: str, boxes: Array) -> None:
    for row in _seen_by(rows, camera):
        index = row["detections"].get(row["camera"], len(boxes))
        row["box2d"] = boxes[index] if index < len(boxes) else None
