"""Time each stage and interface beside its baseline, on this machine and in one run."""

import argparse
import json
import logging
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from occ_perception.cli import options
from occ_perception.support.errors import InputError
from occ_perception.support.files import check_writable

if TYPE_CHECKING:
    from occ_perception.experiments.benchmark.timing import Row

_CASES = ("lidar", "camera", "gpu", "run", "two_cue", "scaling", "live")
_FRAMES = 40
_SECONDS = 60.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add(
        "input",
        type=Path,
        nargs="?",
        metavar="INPUT",
        help="a bag or a dataset folder (default: a simulated drive)",
    )
    add(
        "--cases",
        nargs="+",
        action="extend",
        choices=_CASES,
        metavar="CASE",
        help=f"some of: {', '.join(_CASES)}",
    )
    add(
        "--seconds",
        type=float,
        help=f"how long to feed the live nodes at 10 Hz (default {_SECONDS:g})",
    )
    add("--json", type=Path, metavar="FILE", help="a new file to write the figures to")
    options.add_settings(parser)
    options.add_topics(parser)


def main(args: argparse.Namespace) -> None:
    """Print the table. A case that cannot run here has its reason in place of figures."""
    from occ_perception.experiments.benchmark.timing import summary, table
    from occ_perception.simulation import Rig, street, write_drive

    args.cases = list(dict.fromkeys(args.cases or _CASES))
    if "live" not in args.cases:
        options.refuse_options(args, "without the live case", "seconds")
    args.seconds = _SECONDS if args.seconds is None else args.seconds
    options.read_settings(args)
    if not 0 < args.seconds < float("inf"):
        raise InputError(f"--seconds is {args.seconds}; give a time above 0")
    if args.json is not None and (args.json.exists() or not args.json.parent.is_dir()):
        raise InputError(
            f"cannot create {args.json}; give --json a new file in a folder that exists"
        )
    if args.json is not None:
        check_writable(args.json.parent)
    with tempfile.TemporaryDirectory() as folder:
        path = args.input or Path(folder, "drive")
        if args.input is None:
            write_drive(path, street(1, _FRAMES / Rig.rate), Rig(), _FRAMES)
        rows = list(_measure(path, args))
    print(table(rows))
    if args.json is not None:
        args.json.write_text(json.dumps(summary(rows), indent=2) + "\n")


def _measure(path: Path, args: argparse.Namespace) -> Iterator["Row"]:
    from occ_perception.experiments.benchmark import baselines, offline
    from occ_perception.experiments.benchmark.scaling import scaling
    from occ_perception.experiments.benchmark.timing import Row, apart
    from occ_perception.profiles import resolve_profile
    from occ_perception.ros.graph import require_ros
    from occ_perception.support.gpu import has_nvidia_gpu

    recording, settings = options.open_input(path, args, options.read_settings(args))
    frames = list(islice(recording, _FRAMES))
    settings = resolve_profile(settings)
    images = [frame.views[0].image for frame in frames]
    topics = [
        f"--{n.replace('_', '-')}={t}"
        for n in ("image", "camera_info", "points", "depth")
        for t in getattr(args, n) or ()
    ]

    def measure(case: str) -> list[Row]:
        if case in ("lidar", "camera"):
            return apart(
                offline.whole_frame, frames, resolve_profile(settings.updated({"profile": case}))
            )
        if case == "gpu":
            if not has_nvidia_gpu():
                raise InputError("there is no NVIDIA GPU")
            return apart(offline.eager_networks, frames, settings)
        if case == "run":
            return apart(offline.command, path, topics, settings)
        if case == "live":
            require_ros()
            from occ_perception.experiments.benchmark.live import live

            apart(offline.whole_frame, frames[:1], settings, 1)  # so that the caches are warm
            return apart(live, frames, settings, args.seconds)
        if case == "scaling":
            return apart(scaling, settings.updated({"profile": "lidar"}))
        return apart(offline.near_depth)

    missing = {baselines.STOCK, baselines.PAPER}
    for case in args.cases:
        logging.getLogger(__name__).info("timing: %s", case)
        try:
            yield from (rows := measure(case))
            for name in sorted(missing & {row.baseline for row in rows}):
                missing.remove(name)
                yield from apart(baselines.stock, images, name == baselines.PAPER)
        except InputError as error:
            yield Row(case, facts={"not_run": str(error)})
