"""Download the models and build all that the nodes need, so that they start at once and with no
network."""

import argparse
import re
from pathlib import Path

from occ_perception.cli import options
from occ_perception.config import Settings
from occ_perception.support.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add(
        "--size",
        type=_size,
        nargs="+",
        action="extend",
        required=True,
        metavar="WxH",
        help="each camera's image size",
    )
    add(
        "--export",
        type=Path,
        metavar="DIR",
        help="instead, write ONNX graphs for a machine with no PyTorch to build from",
    )
    options.add_settings(parser)


def main(args: argparse.Namespace) -> None:
    """Build an engine for each model in use and each image size, or export their graphs."""
    (_build if args.export is None else _export)(
        options.with_named_depth(args, options.read_settings(args)), args
    )


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([1-9]\d*) *[xX\u00d7] *([1-9]\d*)", text.strip())):
        raise argparse.ArgumentTypeError(f"'{text}' is no image size such as 1920x1080")
    return int(sides[2]), int(sides[1])


def _build(settings: Settings, args: argparse.Namespace) -> None:
    from occ_perception.models.networks import Networks
    from occ_perception.pipeline import Pipeline
    from occ_perception.profiles import resolve_profile
    from occ_perception.support.files import cache_folder

    settings = resolve_profile(settings)
    for network in Networks(settings).load():
        for size in args.size:
            network.prepare(*size)
            print(
                "{name} ({revision}) is ready on {runtime}:".format(**network.identity),
                network.recipe(*size),
            )
    Pipeline(settings).warm_up()
    print(
        f"The {settings.profile} profile now starts with no network. "
        f"Engines are in {cache_folder()}"
    )


def _export(settings: Settings, args: argparse.Namespace) -> None:
    from occ_perception.models.export.onnx_files import Exporter
    from occ_perception.models.networks import KINDS, MODEL_SETTINGS, Networks
    from occ_perception.support.files import new_folder

    if settings.runtime == "torch":
        raise InputError(
            "PyTorch runs no exported graph; give --runtime tensorrt (the default) or openvino"
        )
    runtime = "tensorrt" if settings.runtime == "auto" else settings.runtime
    if settings.profile == "auto" and settings.lidars and runtime == "openvino":
        settings = settings.updated({"profile": "lidar"})  # as a machine with no GPU would choose
    networks = {MODEL_SETTINGS[role]: KINDS[role] for role in Networks(settings).roles}
    with new_folder(args.export) as folder:
        for setting, kind in networks.items():
            exporter = Exporter(runtime, folder / setting.removesuffix("_model"))
            network = kind(settings, exporter)
            for size in args.size:
                network.prepare(*size)
            exporter.describe(network.checkpoint)
    print(f"Copy {args.export} to the machine that runs {runtime}, and there set:")
    for setting in networks:
        print(f"  {setting}: {args.export / setting.removesuffix('_model')}")
