"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from occ_perception.config import Settings
from occ_perception.errors import InputError

if TYPE_CHECKING:
    from occ_perception.datasets.recording import Recording

_SHORTCUTS = {
    "profile": "auto, fusion, lidar or camera",
    "runtime": "auto, tensorrt, openvino or torch",
    "detector_model": "a Hugging Face name or a checkpoint folder",
    "depth_model": "a Hugging Face name, a checkpoint folder, or none",
    "mask_model": "a SAM 2 checkpoint, or none",
}


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Declare the options that `read_settings` reads."""
    group = parser.add_argument_group("settings")
    group.add_argument("--settings", type=Path, metavar="FILE", help="a YAML file, such as a copy of config/perception.yaml")
    group.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="one setting; may be repeated")
    for name, text in _SHORTCUTS.items():
        group.add_argument("--" + name.replace("_", "-"), metavar="NAME_OR_DIR" if "model" in name else "NAME", help=text)


def read_settings(args: argparse.Namespace) -> Settings:
    """The defaults, changed by the file and then by the other options."""
    settings = Settings() if args.settings is None else Settings.load(args.settings)
    changes: dict[str, Any] = {}
    for entry in args.set:
        name, equals, text = (part.strip() for part in entry.partition("="))
        try:
            changes[name] = text if isinstance(getattr(settings, name, ""), str) else yaml.safe_load(text)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise InputError(f"cannot read --set {entry}; write it as hold_time=3 or 'cameras=[front, left]'")
    return settings.updated(changes | {name: value for name in _SHORTCUTS if (value := getattr(args, name)) is not None})


def add_topics(parser: argparse.ArgumentParser) -> None:
    """Declare the options that choose among a bag's topics."""
    group = parser.add_argument_group("topics, for a bag that has several")
    for name in ("--image", "--camera-info", "--points"):
        group.add_argument(name, nargs="+", action="extend", metavar="TOPIC")


def open_input(path: Path, args: argparse.Namespace, settings: Settings) -> tuple["Recording", Settings]:
    """The recording, and the settings with its sensors."""
    from occ_perception.datasets.bag_topics import Topics
    from occ_perception.datasets.recording import open_recording

    recording = open_recording(path, settings, Topics(args.image or (), args.camera_info or (), args.points or ()))
    return recording, settings.updated({"cameras": recording.cameras, "lidars": recording.lidars if settings.lidars else ()})
