"""Teach a network from your own recording."""

import argparse
from pathlib import Path

from occ_perception.cli import options
from occ_perception.config import Settings
from occ_perception.errors import InputError

_BACKBONE = "facebook/dinov2-small"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    text = "Teach a Depth Anything model from LiDAR. Run it again after a kill, and it resumes."
    depth = parser.add_subparsers(required=True, metavar="NETWORK").add_parser("depth", help=text, description=text)
    add = depth.add_argument
    add("input", type=Path, metavar="INPUT", help="a bag or a KITTI folder, with LiDAR")
    add("--out", type=Path, required=True, metavar="DIR", help="the checkpoint folder to create")
    add("--from", dest="start", default=Settings().depth_model, metavar="NAME_OR_DIR",
        help=f"a Depth Anything checkpoint (default: %(default)s), or a backbone such as {_BACKBONE}")  # fmt: skip
    add("--images", type=int, default=80, help="the most images to use, spread over the recording (default %(default)s)")
    add("--steps", type=int, default=2000, help="default %(default)s")
    add("--seed", type=int, default=0, help="default %(default)s")
    options.add_topics(depth)


def main(args: argparse.Namespace) -> None:
    """Train, and report the error on held-back images."""
    from occ_perception.models.failures import require
    from occ_perception.models.hub import fetch

    for name, least in (("images", 2), ("steps", 1), ("seed", 0)):
        if getattr(args, name) < least:
            raise InputError(f"--{name} is {getattr(args, name)}; give {least} or more")
    require("export", "training", "torch", "transformers")
    recording, _ = options.open_input(args.input, args, Settings())
    try:
        fetch(args.start)
    except InputError as error:
        raise InputError(f"{error}, or start from a backbone with --from {_BACKBONE}") from error
    from occ_perception.training.depth import train_depth

    errors = train_depth(recording, args.start, args.out, args.images, args.steps, args.seed)
    print(
        f"On {errors['images']} held-back images: AbsRel {errors['abs_rel']:.3f}, RMSE {errors['rmse']:.2f} m, "
        f"{errors['within_25_percent']:.0%} within 25%. Use it with --depth-model {args.out}"
    )
