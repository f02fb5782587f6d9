"""Turn a KITTI or nuScenes folder into a ROS 2 bag, with camera info, TF and ground truth."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add(
        "input",
        type=Path,
        metavar="INPUT",
        help="a KITTI object, tracking or raw folder, or a nuScenes folder",
    )
    add(
        "--out",
        type=Path,
        required=True,
        metavar="BAG",
        help="the folder to create; several sequences get a bag each in it",
    )
    add(
        "--sequence",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="only these sequences, drives or scenes",
    )
    add("--storage", choices=("sqlite3", "mcap"), default="sqlite3",
        help="default %(default)s, which Humble plays without an extra plugin")  # fmt: skip


def main(args: argparse.Namespace) -> None:
    """Write the bags."""
    from occ_perception.datasets.convert import convert

    for path, frames in convert(args.input, args.out, args.sequence, args.storage).items():
        print(f"Wrote {frames} frames to {path}")
