"""Replay a drive through the live nodes, and make a video and a report of what they publish."""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

from occ_perception.cli import options
from occ_perception.support.errors import InputError

_SEED, _FRAMES = 1, 80


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "input",
        type=Path,
        nargs="?",
        metavar="INPUT",
        help="a bag or KITTI drive (default: a simulated one)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder to create (default: the next free out/demo-N)",
    )
    options.add_settings(parser)
    options.add_topics(parser)


def main(args: argparse.Namespace) -> None:
    """Write demo.mp4, a recording of the outputs and its report, beside the simulated bag if there
    is one."""
    from occ_perception.datasets.truth import find_labels
    from occ_perception.evaluation import evaluate, open_results, write_report
    from occ_perception.evaluation.report.files import REPORT, require_report
    from occ_perception.evaluation.report.terminal import summary
    from occ_perception.ros.graph import require_ros
    from occ_perception.support.files import new_folder, next_free
    from occ_perception.support.optional import require

    require_ros()
    require_report()
    require("demo", "the video", "imageio_ffmpeg")
    from occ_perception.ros.tools.demo import film

    settings = options.read_settings(args)
    out = args.out or next_free("demo")
    with new_folder(out) as folder:
        folder.mkdir()
        if args.input is None:
            from occ_perception.simulation import Rig, street, write_drive

            write_drive(folder / "drive", street(_SEED, _FRAMES / Rig.rate), Rig(), _FRAMES)
        source = args.input or folder / "drive"
        recording, settings = options.open_input(source, args, settings)
        if len({record.sequence for record in getattr(recording, "records", ())}) > 1:
            raise InputError(
                f"{source} holds several sequences; "
                "give one, or a bag that `convert --sequence` made of it"
            )
        settings = options.with_named_depth(args, settings)
        frames, objects = film(recording, settings, folder / "demo.mp4", folder / "recording")
    print(
        f"The nodes published {objects} objects in {frames} scored_3d messages. Video: "
        f"{out / 'demo.mp4'}",
        end="\n\n",
    )
    source = args.input or out / "drive"
    if labels := find_labels(source):
        labels = replace(
            labels, recording=cache(lambda: options.open_input(source, args, settings)[0])
        )
    evaluation = evaluate(open_results(out / "recording"), labels)
    write_report(evaluation, out)
    print(summary(evaluation), end="\n\n")
    print(f"Report: {out / REPORT}")
