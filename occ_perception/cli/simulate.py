"""Write a bag of a simulated street, with exact boxes and visible fractions."""

import argparse
import math
from pathlib import Path

from occ_perception.support.errors import InputError

# Options that set the field of `Rig` with the same name; one left out keeps the rig's default.
_RIG_OPTIONS = {
    "width": (int, "PIXELS", "image width (default 1242)"),
    "height": (int, "PIXELS", "image height (default 375)"),
    "camera_height": (float, "METRES", "camera height above the road (default 1.65)"),
    "beams": (int, "N", "LiDAR beams, 0 for no LiDAR (default 64)"),
    "lidar_height": (float, "METRES", "LiDAR height above the road (default 1.73)"),
    "speed": (float, "M/S", "the rig's speed (default 6)"),
    "rate": (float, "HZ", "frames a second (default 10)"),
}
# The rig takes these in radians, and would refuse them in radians too.
_DEGREE_LIMITS = {"camera_pitch": 85, "yaw_rate": 180}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="BAG", help="the bag folder to create")
    add("--seed", type=int, default=0, help="which street (default 0)")
    add("--frames", type=int, default=100, help="how many frames (default 100)")
    for name, (kind, unit, text) in _RIG_OPTIONS.items():
        add("--" + name.replace("_", "-"), type=kind, metavar=unit, help=text)
    add(
        "--fov",
        type=float,
        dest="fov_deg",
        metavar="DEGREES",
        help="horizontal field of view (default 80)",
    )
    add("--camera-pitch", type=float, metavar="DEGREES", help="positive looks down (default 0)")
    add("--yaw-rate", type=float, metavar="DEGREES/S", help="positive turns left (default 0)")
    add(
        "--cameras",
        nargs="+",
        action="extend",
        metavar="NAME=DEGREES",
        help="each camera's name and yaw (default camera=0)",
    )
    add("--elevations", type=float, nargs=2, dest="elevations_deg", metavar=("LOW", "HIGH"),
        help="the lowest and highest beam in degrees (default -25 3)")  # fmt: skip
    add(
        "--car-size",
        type=float,
        nargs=3,
        metavar=("L", "W", "H"),
        help="the fleet's mean size in metres",
    )
    add(
        "--car-yaw",
        type=_radians,
        metavar="DEGREES",
        help="the angle of parked cars to the road (default 0)",
    )


def main(args: argparse.Namespace) -> None:
    """Simulate the drive and write its bag."""
    from occ_perception.simulation import Rig, street, write_drive
    from occ_perception.simulation.checks import check_number
    from occ_perception.simulation.world.layout import LONGEST_DRIVE

    names = (*_RIG_OPTIONS, "fov_deg", "elevations_deg")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    for name, limit in _DEGREE_LIMITS.items():
        if (degrees := getattr(args, name)) is not None:
            check_number("--" + name.replace("_", "-"), degrees, -limit, limit)
            given[name] = math.radians(degrees)
    if args.cameras:
        given["cameras"] = tuple(_camera(entry) for entry in args.cameras)
    if args.beams == 0 and given.keys() & {"lidar_height", "elevations_deg"}:
        raise InputError(
            "--lidar-height and --elevations have no use with --beams 0; leave them out"
        )
    rig = Rig(**given)
    check_number("frames", args.frames, 1, whole=True)
    duration = args.frames / rig.rate
    if duration > LONGEST_DRIVE:
        raise InputError(
            f"{args.frames} frames at {rig.rate:g} Hz last over {LONGEST_DRIVE} s; lower --frames"
        )
    write_drive(
        args.out,
        street(args.seed, duration, args.car_size, args.car_yaw, rig.speed),
        rig,
        args.frames,
    )
    print(f"Wrote {args.frames} frames to {args.out}")


def _radians(degrees: str) -> float:
    try:
        return math.radians(float(degrees))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{degrees!r} is not an angle; give a number of degrees"
        ) from None


def _camera(entry: str) -> tuple[str, float]:
    name, _, yaw = entry.partition("=")
    try:
        return name, _radians(yaw)
    except argparse.ArgumentTypeError:
        raise InputError(
            f"--cameras has the entry {entry!r}; write a name and a yaw in degrees, as in left=90"
        ) from None
