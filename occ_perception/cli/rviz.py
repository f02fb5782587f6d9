"""Start RViz in the frame that the live nodes give their results in."""

import argparse
import logging
import os
import shutil
from pathlib import Path

from occ_perception.support.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("layout", type=Path, metavar="FILE", help="such as config/perception.rviz")
    parser.add_argument(
        "--ros-args",
        nargs=argparse.REMAINDER,
        default=[],
        help="the rest is the nodes' settings and remappings",
    )


def main(args: argparse.Namespace) -> None:
    """Watch the sensors until the frame is known, and then become RViz."""
    from occ_perception.datasets.recording import existing
    from occ_perception.ros.graph import require_ros

    require_ros()
    if shutil.which("rviz2") is None:
        raise InputError("rviz2 is not installed; install it, or leave out rviz:=true")
    layout = existing(args.layout)
    from occ_perception.ros.tools.doctor import find_output_frame

    logging.disable(logging.ERROR)  # the nodes report the same faults
    frame = find_output_frame(args.ros_args)
    os.execvp("rviz2", ["rviz2", "-d", str(layout), "-f", frame, "--ros-args", *args.ros_args])
