"""Start the nodes and play a bag or a dataset to them, on sim time and with no frame lost."""

import argparse
from contextlib import suppress
from pathlib import Path

from occ_perception.cli import options
from occ_perception.support.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="a bag, or a KITTI or nuScenes folder"
    )
    options.add_clip(parser)
    parser.add_argument(
        "--rate", type=float, default=1.0, help="the most times real time to play at (default 1)"
    )
    parser.add_argument(
        "--rviz",
        type=Path,
        metavar="FILE",
        help="start RViz with a layout, such as config/perception.rviz",
    )
    options.add_settings(parser)
    options.add_topics(parser)
    options.add_calibration(parser)
    options.add_graph(parser)


def main(args: argparse.Namespace) -> None:
    """Play to the end."""
    from occ_perception.ros.graph import recording_path, require_ros

    if not args.rate > 0:
        raise InputError(f"the rate is {args.rate:g}; give a number over 0")
    recording, settings = options.open_input(args.input, args, options.read_settings(args))
    if settings.profile == "auto":  # in the lidar profile, the model still serves the depth topic
        settings = options.with_named_depth(args, settings)
    if args.rviz is not None and not args.rviz.is_file():
        raise InputError(f"the RViz layout {args.rviz} does not exist; check the path")
    require_ros()
    from occ_perception.ros.tools.replay import replay

    # A usual way to end a replay, which launch would otherwise report as a crash.
    with suppress(KeyboardInterrupt):
        frames = replay(
            recording, settings, args.rate, recording_path(args.record), args.rviz, args.ros_args
        )
        print(f"Replayed {frames} frames of {args.input}")
