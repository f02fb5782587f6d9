"""Replay a drive through the live nodes, and make a video of what they publish."""

import argparse
from pathlib import Path

from occ_perception.cli import options

_SEED, _FRAMES = 1, 80


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "input", type=Path, nargs="?", metavar="INPUT", help="a bag or KITTI drive (default: a simulated one)"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder to create (default: the next free out/demo-N)")
    options.add_settings(parser)
    options.add_topics(parser)


def main(args: argparse.Namespace) -> None:
    """Write demo.mp4, beside the simulated bag if there is one."""
    from itertools import count

    from occ_perception.datasets.staging import new_folder
    from occ_perception.models.failures import require
    from occ_perception.ros.graph import require_ros

    require_ros()
    require("demo", "the video", "imageio_ffmpeg")
    from occ_perception.ros.demo import film

    settings = options.read_settings(args)
    out = args.out or next(path for n in count(1) if not (path := Path("out", f"demo-{n}")).exists())
    with new_folder(out) as folder:
        folder.mkdir()
        if args.input is None:
            from occ_perception.simulation import Rig, street, write_drive

            write_drive(folder / "drive", street(_SEED, _FRAMES / Rig.rate), Rig(), _FRAMES)
        frames, objects = film(*options.open_input(args.input or folder / "drive", args, settings), folder / "demo.mp4")
    print(f"The nodes published {objects} objects in {frames} scored_3d messages. Video: {out / 'demo.mp4'}")
