"""Check the live sensors or a bag, list the runtimes, and draw the LiDAR on the image."""

import argparse
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from occ_perception.cli import options
from occ_perception.config import Settings
from occ_perception.support.errors import InputError

if TYPE_CHECKING:
    from occ_perception.checks.report import Findings

_FRAMES = 30
_SECONDS = 3.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "input",
        type=Path,
        nargs="?",
        metavar="INPUT",
        help="a bag or a dataset; by default, the live system",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder to create for pictures; by default out/doctor-N",
    )
    options.add_topics(parser)
    options.add_calibration(parser)
    options.add_clip(parser)
    options.add_settings(parser)
    live = parser.add_argument_group("for the live system")
    live.add_argument("--seconds", type=float, help=f"how long to listen; {_SECONDS} by default")
    live.add_argument("--namespace", default="", help="of the relative topics")
    live.add_argument(
        "--ros-args", nargs=argparse.REMAINDER, default=[], help="the rest goes to ROS"
    )


def main(args: argparse.Namespace) -> None:
    """Print the findings. Any fault among them gives exit status 2."""
    from occ_perception.checks.machine import machine_lines
    from occ_perception.support.files import check_free, new_folder, next_free

    settings = options.read_settings(args).updated({"deskew": False})
    if args.input is not None:
        options.refuse_options(args, "with a recording", "seconds", "namespace", "ros_args")
    elif args.seconds is not None and not 0 < args.seconds < float("inf"):
        raise InputError(f"--seconds is {args.seconds:g}; give a time above 0")
    if args.out is not None:
        check_free(args.out)
    _show(machine_lines())
    with _quietly():
        if args.input is None:
            findings = _examine_live(args, settings)
        else:
            findings = _examine_recording(args, settings)
        _check_runtime(settings, findings)
    _show(findings.lines())
    if findings.frame is None and not findings.faults:
        findings.faults.append("no frame could be put together; listen for longer, with --seconds")
    for fault in findings.faults:
        print(f"PROBLEM: {fault}", flush=True)
    if findings.frame is not None:
        with new_folder(out := args.out or next_free("doctor")) as folder:
            findings.save_pictures(folder)
        print(
            f"Wrote a picture for each camera to {out}. "
            "The LiDAR's edges should lie on the image's.",
            flush=True,
        )
    if count := len(findings.faults):
        raise InputError(
            f"found {count} problem{('s' if count > 1 else '')}; "
            "the fixes are above, and in docs/troubleshooting.md"
        )
    print("No problem found.")


def _examine_live(args: argparse.Namespace, settings: Settings) -> "Findings":
    import os

    from occ_perception.ros.graph import environment, require_ros, ros_arguments

    if args.calibration or args.skip or args.duration != float("inf"):
        raise InputError(
            "--calibration, --start and --duration are for a bag; name one, or leave them out"
        )
    require_ros()
    os.environ.update(environment())
    from occ_perception.ros.tools.doctor import examine_live

    topics = (
        ",".join(named or ()) for named in (args.image, args.camera_info, args.points, args.depth)
    )
    return examine_live(
        settings,
        [*ros_arguments(settings, args.namespace, *topics), *args.ros_args],
        args.seconds or _SECONDS,
    )


def _examine_recording(args: argparse.Namespace, settings: Settings) -> "Findings":
    from occ_perception.checks.report import Findings
    from occ_perception.datasets.bag.frames import Bag

    findings = Findings()
    try:
        recording, _ = options.open_input(args.input, args, settings)
        for frame in islice(
            recording.attempts() if isinstance(recording, Bag) else recording, _FRAMES
        ):
            findings.add(frame)
        if isinstance(recording, Bag):
            findings.faults += recording.faults
            findings.topics = {
                s: f"{topic}, {recording.rate(topic):.1f} Hz"
                for s, topic in recording.topics.items()
            }
    except InputError as error:
        findings.faults.append(str(error))
    return findings


def _check_runtime(settings: Settings, findings: "Findings") -> None:
    from occ_perception.models.runtimes.choice import choose_runtime

    try:
        _show([("runtime in use", choose_runtime(settings).name)])
    except InputError as error:
        findings.faults.append(str(error))


def _show(lines: Iterable[tuple[str, str]]) -> None:
    for subject, text in lines:
        print(f"{subject:<24} {text}", flush=True)


@contextmanager
def _quietly() -> Iterator[None]:
    """Each fault is printed once, at the end."""
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
