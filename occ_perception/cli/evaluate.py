"""Say how good results are and where they fail: a table, metrics.json and report.html."""

import argparse
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from occ_perception.cli import options
from occ_perception.support.errors import InputError
from occ_perception.support.files import user_path

if TYPE_CHECKING:
    from occ_perception.datasets.recording import Recording

_LEAST = {"sample": 1, "clouds": 0, "seed": 0}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add(
        "results",
        type=Path,
        metavar="RESULTS",
        help="a run's folder, a recorded bag, KITTI result files or a nuScenes .json",
    )
    add(
        "other",
        type=Path,
        nargs="?",
        metavar="OTHER",
        help="more results, to compare with the first",
    )
    add(
        "--truth",
        type=Path,
        metavar="DATA",
        help="a labelled KITTI or nuScenes folder, or a bag with ground truth",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder to create (default: the next free out/evaluation-N)",
    )
    add(
        "--merge",
        action="append",
        default=[],
        metavar="CLASS=A,B",
        help="judge classes as one, as in vehicle=car,van,truck",
    )
    add(
        "--clouds",
        type=int,
        metavar="N",
        help="count LiDAR points in at most so many frames (default 300)",
    )
    add("--seed", type=int, default=0, help="of the intervals and the sample (default %(default)s)")
    add = parser.add_argument_group("marking a sample, for data with no truth").add_argument
    add("--sample", type=int, metavar="N", help="export so many crops and a sheet to mark")
    add(
        "--data",
        type=Path,
        metavar="INPUT",
        help="where the images are (default: the run's input, or the bag itself)",
    )
    add(
        "--marks",
        type=Path,
        metavar="SHEET",
        help="the marked sheet: gives occlusion figures and a recalibration",
    )
    add = parser.add_argument_group("Detection3DArray topics, for other people's bags").add_argument
    add("--results-topic", metavar="TOPIC", help="default: scored_3d, else detections_3d")
    add("--truth-topic", metavar="TOPIC", help="default: ground_truth/objects_3d")
    options.add_topics(parser)


def main(args: argparse.Namespace) -> None:
    """Evaluate, write the folder and print the headline figures."""
    _check(args)
    from occ_perception.datasets.bag.reader import bag_files
    from occ_perception.evaluation import evaluate, open_labels, open_results, write_report
    from occ_perception.evaluation.evaluator import CLOUDS
    from occ_perception.evaluation.report.files import RECALIBRATION, REPORT, require_report
    from occ_perception.evaluation.report.sheet import read_marks, with_marks, write_sample
    from occ_perception.evaluation.report.terminal import summary
    from occ_perception.support.files import new_folder, next_free

    require_report()
    out = args.out or next_free("evaluation")
    classes = _classes(args.merge)
    lines = [f"Report: {out / REPORT}"]
    with new_folder(out) as folder:
        paths = [path for path in (args.results, args.other) if path]
        bags = [path for path in paths if bag_files(path)] or paths
        results = [
            open_results(path, args.results_topic if path in bags else None) for path in paths
        ]
        labels = open_labels(args.truth, args.truth_topic) if args.truth else None
        options.refuse_options(args, "in evaluate, which reads no depth", "depth")
        if labels and bag_files(args.truth):
            labels = replace(
                labels, recording=cache(partial(_open, args.truth, args, labels.objects.cameras))
            )
            if args.image or args.camera_info or args.points:
                # A wrong topic is refused, where a bag with no sensors only loses its pictures.
                labels.recording()
        elif not args.sample:
            options.refuse_options(
                args,
                "unless the truth is a bag, or with --sample",
                "image",
                "camera_info",
                "points",
            )
        clouds = CLOUDS if args.clouds is None else args.clouds
        evaluation = evaluate(results, labels, classes=classes, clouds=clouds, seed=args.seed)
        if args.marks:
            evaluation = with_marks(evaluation, read_marks(args.marks, results[0]), args.seed)
            lines += (
                [f"Recalibration: --settings {out / RECALIBRATION}"]
                if evaluation.recalibration
                else []
            )
        if args.sample:
            data = args.data or args.truth or results[0].source
            if data is None or not user_path(data).exists():
                raise InputError(
                    f"cannot find the images of {args.results}; "
                    "give --data the bag or dataset that it came from"
                )
            recording = _open(data, args, results[0].objects.cameras)
            count = write_sample(folder, results[0], recording, args.sample, args.seed)
            lines.append(
                f"Mark the {count} crops of {out / 'sheet.html'} in {out / 'sheet.csv'}, "
                "then give that as --marks"
            )
        write_report(evaluation, folder)
    print(summary(evaluation), "", *lines, sep="\n")


def _open(path: Path, args: argparse.Namespace, cameras: tuple[str, ...]) -> "Recording":
    return options.open_labelled(path, args, cameras)


def _check(args: argparse.Namespace) -> None:
    for name, least in _LEAST.items():
        if (value := getattr(args, name)) is not None and value < least:
            raise InputError(f"--{name} is {value}; give {least} or more")
    if args.other and (args.sample or args.marks):
        raise InputError("a sheet belongs to one set of results; leave out the second")
    if args.marks and args.truth:
        raise InputError("--marks stands in for the truth; give one of them")
    for name, needed in (
        ("merge", "truth"),
        ("clouds", "truth"),
        ("truth_topic", "truth"),
        ("data", "sample"),
    ):
        if getattr(args, name) not in (None, []) and not getattr(args, needed):
            raise InputError(
                f"--{name.replace('_', '-')} has no use without --{needed}; "
                "add that, or leave it out"
            )


def _classes(entries: list[str]) -> dict[str, str]:
    classes: dict[str, str] = {}
    for entry in entries:
        target, _, members = (part.strip() for part in entry.lower().partition("="))
        if not (target and members.strip(", ")) or target == "all":
            raise InputError(
                f"cannot read --merge {entry}; "
                "write it as vehicle=car,van,truck, with any name but 'all'"
            )
        classes |= {member.strip(): target for member in members.split(",") if member.strip()}
    return classes
