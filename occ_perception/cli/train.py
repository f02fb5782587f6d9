"""Teach a network from your own recording."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from occ_perception.cli import options
from occ_perception.config import Settings
from occ_perception.support.errors import InputError

if TYPE_CHECKING:
    from occ_perception.datasets.recording import Recording
    from occ_perception.training.boxes.measures import Measurer
    from occ_perception.training.corpus import Corpus

_BACKBONE = "facebook/dinov2-small"
_BOX_BACKBONE = "timm/resnet18.a1_in1k"
_BOX_STEPS = 1500


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    networks = parser.add_subparsers(required=True, metavar="NETWORK")
    resumes = "Run it again after a kill, and it resumes."
    text = f"Teach a Depth Anything model from LiDAR. {resumes}"
    depth = networks.add_parser("depth", help=text, description=text)
    depth.set_defaults(train=_depth)
    add = depth.add_argument
    add("input", type=Path, metavar="INPUT", help="a bag or a KITTI folder, with LiDAR")
    add("--out", type=Path, required=True, metavar="DIR", help="the checkpoint folder to create")
    add("--from", dest="start", default=Settings().depth_model, metavar="NAME_OR_DIR",
        help="a Depth Anything checkpoint (default: %(default)s), "
        f"or a backbone such as {_BACKBONE}")  # fmt: skip
    add(
        "--images",
        type=int,
        default=80,
        help="the most images to use, spread over the recording (default %(default)s)",
    )
    add("--steps", type=int, default=2000, help="default %(default)s")
    add("--seed", type=int, default=0, help="default %(default)s")
    options.add_topics(depth)

    text = f"Teach a camera-only 3D box model from labels, a dataset's own or annotate's. {resumes}"
    boxes = networks.add_parser("boxes", help=text, description=text)
    boxes.set_defaults(train=_boxes)
    add_box_arguments(boxes, _BOX_STEPS)
    add = boxes.add_argument
    add("--model", choices=("yolo3d", "resnet18"), default="yolo3d", help="default %(default)s")
    add("--weighting", choices=("none", "pixel_ratio", "visible_fraction"), default="none",
        help="what makes hidden objects count more (default %(default)s)")  # fmt: skip
    add("--seed", type=int, default=0, help="default %(default)s")


def add_box_arguments(parser: argparse.ArgumentParser, steps: int) -> None:
    """Declare the options that `open_labelled` reads."""
    add = parser.add_argument
    add(
        "input",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="a labelled dataset or bag, or a folder that annotate wrote",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the folder to create")
    add(
        "--labels",
        type=Path,
        nargs="+",
        action="extend",
        metavar="DIR",
        help="annotate's folder for each INPUT",
    )
    add(
        "--classes",
        type=_names,
        default="car",
        metavar="A,B",
        help="the classes to learn (default %(default)s)",
    )
    add(
        "--from",
        dest="start",
        default=_BOX_BACKBONE,
        metavar="NAME_OR_DIR",
        help="a timm ResNet-18 (default %(default)s)",
    )
    add(
        "--images",
        type=int,
        default=5000,
        help="the most frames to use, spread evenly (default %(default)s)",
    )
    add("--steps", type=int, default=steps, help="default %(default)s")
    group = parser.add_argument_group("for labels that lack detected boxes and occlusion measures")
    add = group.add_argument
    add("--detector-model", default=Settings.detector_model, metavar="NAME_OR_DIR",
        help="the detector that the model will work with, "
        "or none (default %(default)s)")  # fmt: skip
    add(
        "--mask-model",
        default="none",
        metavar="NAME_OR_DIR",
        help="a SAM 2 checkpoint (default: masks from geometry)",
    )
    add(
        "--depth-model",
        default="none",
        metavar="NAME_OR_DIR",
        help="for frames with no LiDAR (default: none)",
    )
    add(
        "--cache",
        type=Path,
        metavar="DIR",
        help="where the measures are kept (default: beside the engines)",
    )
    options.add_topics(parser)
    options.add_calibration(parser)


def main(args: argparse.Namespace) -> None:
    """Train the chosen network."""
    args.train(args)


def check_least(args: argparse.Namespace, **limits: int) -> None:
    """Refuse an option that is under its limit."""
    for name, least in limits.items():
        if getattr(args, name) < least:
            raise InputError(f"--{name} is {getattr(args, name)}; give {least} or more")


def open_labelled(args: argparse.Namespace) -> tuple["Corpus", "Measurer"]:
    """The labelled frames, and what measures their objects' occlusion."""
    from occ_perception.models.hub import fetch
    from occ_perception.support.files import cache_folder
    from occ_perception.support.optional import require
    from occ_perception.training.boxes.measures import Measurer
    from occ_perception.training.corpus import Corpus, Source, label_folders

    def opener(path: Path, cameras: tuple[str, ...], calibration: list[Path]) -> "Recording":
        own = argparse.Namespace(**vars(args) | {"calibration": args.calibration or calibration})
        return options.open_labelled(path, own, cameras)

    check_least(args, images=1, steps=1, seed=0)
    options.check_models(args.detector_model, args.mask_model, args.depth_model)
    require("export", "training", "torch", "transformers", "timm")
    paths = args.input
    if not args.labels:
        paths = [folder for path in args.input for folder in label_folders(path)]
    folders = args.labels or [None] * len(paths)
    if len(folders) != len(paths):
        raise InputError(
            f"--labels has {len(folders)} folders for {len(paths)} inputs; "
            "give one for each, in order"
        )
    corpus = Corpus(
        [Source.open(path, folder, opener) for path, folder in zip(paths, folders, strict=True)]
    )
    fetch(args.start)
    return corpus, Measurer(
        args.cache or cache_folder() / "measures",
        args.detector_model,
        args.mask_model,
        args.depth_model,
    )


def _names(text: str) -> list[str]:
    if not (names := sorted({name.strip().lower() for name in text.split(",")} - {""})):
        raise argparse.ArgumentTypeError("name a class or more, as in car,pedestrian")
    return names


def _boxes(args: argparse.Namespace) -> None:
    from occ_perception.support.files import check_free

    check_free(args.out)
    corpus, measurer = open_labelled(args)
    from occ_perception.training.boxes.examples import read_examples
    from occ_perception.training.boxes.train import Plan, train_boxes

    examples, sizes = read_examples(corpus, None, args.classes, args.images, measurer)
    losses = train_boxes(
        examples,
        sizes,
        Plan(args.model, args.weighting, args.start, args.steps, args.seed),
        args.out,
    )
    print(
        f"On {examples.full_extent.sum()} objects the training loss went from "
        f"{losses['before']:.2f} to "
        f"{losses['after']:.2f}. Use it with --profile camera --box-model {args.out}"
    )


def _depth(args: argparse.Namespace) -> None:
    from occ_perception.models.hub import fetch
    from occ_perception.support.optional import require

    check_least(args, images=2, steps=1, seed=0)
    options.refuse_options(args, "in 'train depth', which learns from LiDAR", "depth")
    require("export", "training", "torch", "transformers")
    recording, _ = options.open_input(args.input, args, Settings())
    try:
        fetch(args.start)
    except InputError as error:
        raise InputError(f"{error}, or start from a backbone with --from {_BACKBONE}") from error
    from occ_perception.training.depth.train import train_depth

    errors = train_depth(recording, args.start, args.out, args.images, args.steps, args.seed)
    print(
        f"On {errors['images']} held-back images: AbsRel {errors['abs_rel']:.3f}, "
        f"RMSE {errors['rmse']:.2f} m, "
        f"{errors['within_25_percent']:.0%} within 25%. Use it with --depth-model {args.out}"
    )
