"""Which of a bag's topics are the cameras and the LiDARs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from occ_perception.checks.contents import unreadable_camera, unreadable_lidar
from occ_perception.config import Settings, camera_info_beside, sensor_topic
from occ_perception.datasets.bag.calibration import Calibration
from occ_perception.datasets.bag.reader import BagReader
from occ_perception.inputs.sync import Stream
from occ_perception.messages.images import is_depth
from occ_perception.messages.outputs import is_own_output
from occ_perception.messages.types import CAMERA_INFO, CLOUD, COMPRESSED_IMAGE, IMAGE, frame_of
from occ_perception.profiles import resolve_profile
from occ_perception.support.errors import InputError


@dataclass(frozen=True)
class Topics:
    """The topics that the user named. Where none is named, the bag must leave no doubt."""

    image: Sequence[str] = ()
    camera_info: Sequence[str] = ()
    points: Sequence[str] = ()
    depth: Sequence[str] = ()


def choose_topics(
    bag: BagReader, named: Topics, settings: Settings, calibration: Calibration
) -> dict[Stream, str]:
    """Each camera's `image`, its `camera_info` unless the calibration has one, any `depth`, and
    each LiDAR's `points`."""
    images = _named(bag, named.image, IMAGE, COMPRESSED_IMAGE)
    images = images or _only(_pictures(bag), settings.cameras, "--image")
    if not images:
        _refuse_unreadable(bag, unreadable_camera)
        raise InputError(
            f"the bag has no camera image, only: {_listing(bag)}; "
            "record an Image or CompressedImage topic"
        )
    infos = _named(bag, named.camera_info, CAMERA_INFO)
    if infos and len(infos) != len(images):
        raise InputError(
            f"there are {len(images)} image topics and {len(infos)} for camera info; "
            "give one for each image"
        )
    clouds = _named(bag, named.points, CLOUD)
    if not clouds and settings.lidars and settings.profile != "camera":
        clouds = _only(
            [topic for topic in bag.topics(CLOUD) if not is_own_output(topic)],
            settings.lidars,
            "--points",
        )
        if not clouds:
            _refuse_unreadable(bag, unreadable_lidar, ", or set the profile to camera")
    depths = _named(bag, named.depth, IMAGE, COMPRESSED_IMAGE)
    if depths and len(depths) != len(images):
        raise InputError(
            f"there are {len(images)} image topics and {len(depths)} for depth; "
            "give one for each image"
        )
    check_sensor_count("cameras", settings.cameras, images)
    if settings.profile != "camera":
        check_sensor_count("lidars", settings.lidars, clouds)
    chosen = {
        ("points", name): topic
        for name, topic in zip(_names(clouds, settings.lidars), clouds, strict=True)
    }
    cameras = _names(images, settings.cameras)
    calibrated = calibration.infos(cameras)
    own_depth = settings.depth_model == "none" and (
        not clouds or resolve_profile(settings).profile != "lidar"
    )
    for place, (name, image) in enumerate(zip(cameras, images, strict=True)):
        chosen["image", name] = image
        if name not in calibrated:
            chosen["camera_info", name] = infos[place] if infos else _camera_info(bag, image)
        if depths or own_depth:
            usual = "/" + sensor_topic(name, cameras, "depth")
            for topic in depths[place : place + 1] or _depth(bag, image, usual):
                chosen["depth", name] = topic
    return chosen


def check_sensor_count(setting: str, names: Sequence[str], found: Sequence[str]) -> None:
    """Refuse a recording that has not the several sensors that a setting names."""
    if len(names) > 1 and len(names) != len(found):
        raise InputError(
            f"'{setting}' names {len(names)} sensors, {', '.join(names)}, "
            f"but the input gives {len(found)}: "
            f"{', '.join(found) or 'none'}; name as many as there are"
        )


def _refuse_unreadable(
    bag: BagReader, fault_of: Callable[[str, str], str | None], other_fix: str = ""
) -> None:
    for topic, kind in sorted(bag.types.items()):
        if fault := fault_of(topic, kind):
            raise InputError(fault + other_fix)


def _depth(bag: BagReader, image: str, usual: str) -> list[str]:
    """The topic with the nodes' own name, or else the one depth topic in the image's frame."""
    if usual in bag.topics(IMAGE):
        return [usual]
    frame = frame_of(bag.first(image))
    topics = bag.topics(IMAGE, COMPRESSED_IMAGE)
    aligned = [
        topic
        for topic in topics
        if is_depth(first := bag.first(topic)) and frame_of(first) == frame
    ]
    return _only(
        [topic for topic in aligned if topic.rpartition("/")[0] not in aligned], (), "--depth"
    )


def _named(bag: BagReader, names: Sequence[str], *kinds: str) -> list[str]:
    candidates = bag.topics(*kinds)
    topics = []
    for name in names:
        spellings = [
            "/" + name.strip("/") + suffix for suffix in ("", "/compressed", "/compressedDepth")
        ]
        topics += [topic for topic in spellings if topic in candidates][:1]
        if not topics or topics[-1] not in spellings:
            if fault := (unreadable_lidar if CLOUD in kinds else unreadable_camera)(
                spellings[0], bag.types.get(spellings[0], "")
            ):
                raise InputError(fault)
            raise InputError(
                f"the bag has no {kinds[0]} topic '{name}'; "
                f"choose from: {', '.join(candidates) or 'none'}"
            )
    return topics


def _only(candidates: list[str], names: Sequence[str], option: str) -> list[str]:
    """The one candidate, or the one under each name in the settings."""
    if len(candidates) < 2:
        return candidates
    by_name = [[topic for topic in candidates if f"/{name}/" in topic] for name in names]
    if len(names) < 2 or any(len(topics) != 1 for topics in by_name):
        raise InputError(
            f"the bag has several candidates for {option}; "
            f"name one or more of: {', '.join(candidates)}"
        )
    return [topics[0] for topics in by_name]


def _pictures(bag: BagReader) -> list[str]:
    """Image topics, less depth images, our own outputs, and compressed copies."""
    topics = bag.topics(IMAGE, COMPRESSED_IMAGE)
    pictures = []
    for topic in topics:
        base = topic.removesuffix("/compressed")
        if not is_own_output(base) and (base == topic or base not in topics):
            pictures += [] if is_depth(bag.first(topic)) else [topic]
    return pictures


def _camera_info(bag: BagReader, image: str) -> str:
    """The topic beside the image's, or else the one in the image's frame."""
    candidates = bag.topics(CAMERA_INFO)
    beside = camera_info_beside(image)
    if beside in candidates:
        return beside
    if not candidates:
        raise InputError(
            f"the bag has no CameraInfo for {image}; "
            "record it, or give the intrinsics with --calibration"
        )
    frame = frame_of(bag.first(image))
    matching = [topic for topic in candidates if frame_of(bag.first(topic)) == frame]
    if len(matching) != 1:
        raise InputError(
            f"cannot tell the camera info of {image}; "
            f"give --camera-info one of: {', '.join(candidates)}"
        )
    return matching[0]


def _names(topics: list[str], configured: Sequence[str]) -> list[str]:
    """The settings' names if there are as many, or else the parts in which the topics differ."""
    if len(set(topics)) < len(topics):
        raise InputError(f"a topic is named twice in: {', '.join(topics)}; name each once")
    if len(topics) == len(configured):
        return list(configured)
    parts = [topic.strip("/").split("/") for topic in topics]
    start = _common_words(parts)
    end = _common_words([words[::-1] for words in parts])
    names = ["_".join(part[start : len(part) - end] or part) for part in parts]
    return [re.sub(r"^(?=[^A-Za-z])", "sensor_", re.sub(r"\W", "_", name)) for name in names]


def _common_words(names: list[list[str]]) -> int:
    """With how many they all begin."""
    is_common = [len(set(words)) == 1 for words in zip(*names, strict=False)]
    return [*is_common, False].index(False)


def _listing(bag: BagReader) -> str:
    return ", ".join(f"{topic} ({kind})" for topic, kind in sorted(bag.types.items())) or "nothing"
