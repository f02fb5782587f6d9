"""Options that several commands share."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from occ_perception.config import Settings, with_own_depth
from occ_perception.support.errors import InputError
from occ_perception.support.yaml_text import parse_yaml

if TYPE_CHECKING:
    from occ_perception.datasets.recording import Recording

_SHORTCUTS = {
    "profile": "auto, fusion, lidar or camera",
    "runtime": "auto, tensorrt, openvino or torch",
    "detector_model": "a Hugging Face name or a checkpoint folder",
    "depth_model": "a Hugging Face name, a checkpoint folder, or none",
    "mask_model": "a SAM 2 checkpoint, or none",
    "box_model": "a folder from 'train boxes', for camera-only boxes, or none",
}


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Declare the options that `read_settings` reads."""
    group = parser.add_argument_group("settings")
    group.add_argument(
        "--settings",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a YAML file, such as a copy of config/perception.yaml; "
        "a later one overrides an earlier one",
    )
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="one setting; may be repeated",
    )
    for name, text in _SHORTCUTS.items():
        group.add_argument(
            "--" + name.replace("_", "-"),
            metavar="NAME_OR_DIR" if "model" in name else "NAME",
            help=text,
        )


def read_settings(args: argparse.Namespace) -> Settings:
    """The defaults, changed by the files and then by the other options."""
    named = named_settings(args)
    settings = Settings.load(*args.settings).updated(named)
    check_models(*(named.get(name) for name in _SHORTCUTS if name.endswith("_model")))
    if getattr(args, "points", None) and (settings.profile == "camera" or not settings.lidars):
        raise InputError(
            "--points has no use with the camera alone; "
            "leave it out, or change 'profile' and 'lidars'"
        )
    if getattr(args, "detections", None):
        refuse_settings(
            args,
            "with --detections, which replaces the detector",
            "detector_model",
            "detector_megapixels",
        )
        if named.get("full_extent_boxes") is False:
            raise InputError(
                "the boxes of --detections always cover the whole object; "
                "leave out full_extent_boxes"
            )
    if getattr(args, "depth", None):
        refuse_settings(args, "with --depth, which replaces the depth network", "depth_model")
        return with_own_depth(settings)
    return settings


def named_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Those that the command line itself gives.

    A file may serve many commands, so it can hold more than one needs.
    """
    named: dict[str, Any] = {}
    for entry in getattr(args, "set", ()):
        name, equals, text = (part.strip() for part in entry.partition("="))
        try:
            named[name] = text if isinstance(getattr(Settings, name, ""), str) else parse_yaml(text)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise InputError(
                f"cannot read --set {entry[:80]}; "
                "write it as hold_time=3 or 'cameras=[front, left]'"
            )
    return named | {
        name: value for name in _SHORTCUTS if (value := getattr(args, name, None)) is not None
    }


def refuse_settings(args: argparse.Namespace, why: str, *names: str) -> None:
    """Refuse these settings on the command line, unless they turn something off."""
    named = named_settings(args)
    for name in names:
        if named.get(name, "none") != "none":
            raise InputError(
                f"{flag(name) if name in _SHORTCUTS else name} has no use {why}; leave it out"
            )


def refuse_options(args: argparse.Namespace, why: str, *names: str) -> None:
    """Refuse these options, if they were given."""
    for name in names:
        if getattr(args, name) not in (None, "", []):
            raise InputError(f"{flag(name)} has no use {why}; leave it out")


def flag(name: str) -> str:
    """An option as it is typed."""
    return "--" + name.replace("_", "-")


def check_models(*names: str | None) -> None:
    """Refuse a model that cannot exist, now: one that is loaded only on need may never be looked
    for."""
    for name in names:
        if name not in (None, "none"):
            from occ_perception.models.hub import check_name

            check_name(str(name))


def with_named_depth(args: argparse.Namespace, settings: Settings) -> Settings:
    """The settings for a user who has named a depth model, and so wants it used."""
    if settings.profile == "lidar":
        refuse_settings(args, "with the lidar profile", "depth_model")
    is_named = named_settings(args).get("depth_model", "none") != "none"
    if is_named and settings.profile == "auto" and settings.lidars:
        return settings.updated({"profile": "fusion"})
    return settings


def add_topics(parser: argparse.ArgumentParser) -> None:
    """Declare the options that choose among a bag's topics."""
    group = parser.add_argument_group("topics, for a bag that has several")
    for name in ("--image", "--camera-info", "--points", "--depth"):
        group.add_argument(name, nargs="+", action="extend", metavar="TOPIC")


def add_calibration(parser: argparse.ArgumentParser) -> None:
    """Declare the option that corrects a bag."""
    parser.add_argument(
        "--calibration",
        type=Path,
        action="append",
        metavar="FILE",
        help="intrinsics, extrinsics or time offsets that a bag lacks or has wrong; "
        "may be repeated",
    )


def add_graph(parser: argparse.ArgumentParser) -> None:
    """Declare the options of a command that starts the nodes."""
    parser.add_argument(
        "--record",
        nargs="?",
        const="true",
        default="",
        metavar="BAG",
        help="record the inputs and results to a new bag",
    )
    parser.add_argument(
        "--ros-args", nargs=argparse.REMAINDER, default=[], help="the rest goes to every node"
    )


def add_clip(parser: argparse.ArgumentParser) -> None:
    """Declare the options that choose a stretch of the input."""
    parser.add_argument(
        "--start",
        dest="skip",
        type=float,
        default=0.0,
        metavar="SECONDS",
        help="skip so much of the input",
    )
    parser.add_argument(
        "--duration", type=float, default=math.inf, metavar="SECONDS", help="stop after so much"
    )


def open_input(
    path: Path, args: argparse.Namespace, settings: Settings
) -> tuple["Recording", Settings]:
    """The recording, and the settings with its sensors."""
    from occ_perception.datasets.bag.calibration import Calibration
    from occ_perception.datasets.bag.frames import Bag
    from occ_perception.datasets.bag.reader import bag_files
    from occ_perception.datasets.bag.topics import Topics
    from occ_perception.datasets.clip import Clip
    from occ_perception.datasets.recording import existing, open_recording

    topics = Topics(
        args.image or (),
        args.camera_info or (),
        args.points or (),
        getattr(args, "depth", None) or (),
    )
    files = getattr(args, "calibration", None)
    clip = Clip(args.skip, args.duration) if "skip" in args else Clip()
    recording: Recording
    if (files or clip != Clip()) and bag_files(path := existing(path)):
        recording = Bag(path, settings, topics, Calibration.load(files or ()), clip)
    else:
        recording = open_recording(path, settings, topics)
        if files:
            raise InputError(
                f"{path} is a dataset, with calibration files of its own; leave out --calibration"
            )
        if clip != Clip() and not isinstance(recording, Bag):
            recording = clip.of_dataset(recording)
    settings = settings.updated(
        {"cameras": recording.cameras, "lidars": recording.lidars if settings.lidars else ()}
    )
    return recording, settings.updated(
        {"profile": "camera"}
    ) if topics.depth and not settings.lidars else settings


def open_labelled(path: Path, args: argparse.Namespace, cameras: tuple[str, ...]) -> "Recording":
    """The recording that some labels or results are of, with the camera names that those use."""
    names_fit = cameras and len(args.image or cameras) == len(cameras)
    return open_input(path, args, Settings(cameras=cameras) if names_fit else Settings())[0]


def open_for_results(
    path: Path, args: argparse.Namespace, settings: Settings
) -> tuple["Recording", Settings]:
    """The same for a command that writes results, with the boxes of its --detections."""
    from occ_perception.datasets.kitti.folder import KittiFolder

    recording, settings = open_input(path, args, settings)
    if isinstance(recording, KittiFolder) and settings.output_frame not in ("", "velodyne"):
        raise InputError(
            f"a KITTI folder has no frame '{settings.output_frame}'; leave 'output_frame' empty"
        )
    settings = with_named_depth(args, settings)
    if args.detections is None:
        return recording, settings
    if not isinstance(recording, KittiFolder):
        raise InputError(
            "--detections names its files by image, as KITTI does; use it with a KITTI folder"
        )
    return recording.with_boxes(args.detections), settings.updated({"full_extent_boxes": True})
