"""Test whether weighting a box model's loss by occlusion helps.

Run it again after a kill, and it resumes.
"""

import argparse

from occ_perception.cli import train
from occ_perception.support.files import check_writable

_STEPS = 750


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    train.add_box_arguments(parser, _STEPS)
    parser.add_argument(
        "--seeds",
        type=int,
        default=3,
        help="runs of each model and weighting (default %(default)s)",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="of the split and the intervals (default %(default)s)"
    )


def main(args: argparse.Namespace) -> None:
    """Train and test every model, write the reports and print the table."""
    from occ_perception.evaluation.report.files import REPORT, require_report

    train.check_least(args, seeds=1)
    require_report()
    check_writable(args.out)
    corpus, measurer = train.open_labelled(args)
    from occ_perception.experiments.study import Study
    from occ_perception.models.boxes.spec import MODELS

    study = Study(corpus, args.classes, args.start, args.images, args.steps, args.seeds, args.seed)
    print(
        study.run(measurer, args.out),
        "",
        *(f"Report: {args.out / model / REPORT}" for model in MODELS),
        sep="\n",
    )
