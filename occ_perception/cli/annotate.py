"""Label recordings offline, from whole tracks.

The results are those of `run`, and optionally a dataset to train on.
"""

import argparse
import fcntl
import hashlib
import os
import sys
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from occ_perception.annotation.method import CORRESPONDENCES, Method
from occ_perception.cli import options
from occ_perception.config import Settings
from occ_perception.support.errors import InputError
from occ_perception.support.files import check_writable, user_path

if TYPE_CHECKING:
    from occ_perception.annotation.jobs.job import Job
    from occ_perception.annotation.jobs.output import OutputFolder
    from occ_perception.datasets.recording import Recording

MASK_MODEL = "facebook/sam2.1-hiera-tiny"
MEGAPIXELS = 0.77


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="bags, or KITTI or nuScenes folders")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder to create or resume; several inputs get subfolders",
    )
    add(
        "--export",
        nargs="+",
        action="extend",
        default=[],
        choices=("kitti", "nuscenes", "assets"),
        help="also write these",
    )
    add("--no-video", action="store_true", help="leave out review.mp4")
    add(
        "--merge",
        type=Path,
        metavar="RESULTS",
        help="another labeller's boxes, to merge by class-wise NMS",
    )
    add_cues(parser)
    add = parser.add_argument_group("assets").add_argument
    add(
        "--export-anchors",
        type=Path,
        metavar="DIR",
        help="write each track's best crop and its mask",
    )
    add(
        "--assets",
        type=Path,
        metavar="DIR",
        help="glTF, OBJ or PLY meshes made from those, named as the crops are",
    )
    add(
        "--correspondence",
        choices=CORRESPONDENCES,
        default=Method.correspondence,
        help="aligns built-in assets",
    )
    add = parser.add_argument_group("new classes").add_argument
    add(
        "--classes", default="", metavar="NAMES", help="find these by name, as in 'stroller, stone'"
    )
    add(
        "--zero-shot-model",
        metavar="NAME_OR_DIR",
        help="an OWL or Grounding DINO checkpoint (default: OWLv2 base)",
    )
    add("--min-zero-shot-score", type=float, metavar="SCORE", help="from 0 to 1 (default 0.25)")
    add(
        "--examples", type=Path, metavar="DIR", help="find the classes of the crops in DIR/<class>/"
    )
    add(
        "--min-likeness",
        type=float,
        metavar="COSINE",
        help="of a cluster to an example, from 0 to 1 (default 0.55)",
    )
    add = parser.add_argument_group("workers").add_argument
    add(
        "--jobs",
        type=int,
        metavar="N",
        help="recordings or sequences at a time (default: as cores and memory allow)",
    )
    add("--ray", metavar="ADDRESS", help="use this running Ray cluster")


def add_cues(parser: argparse.ArgumentParser) -> None:
    """Declare the options that say what is read, and which networks look at it."""
    add = parser.add_argument
    add(
        "--detections",
        type=Path,
        metavar="DIR",
        help="KITTI label files whose 2D boxes replace the detector",
    )
    add(
        "--feature-model",
        metavar="NAME_OR_DIR",
        help="a DINOv2 checkpoint (default facebook/dinov2-small)",
    )
    add("--cache", type=Path, metavar="DIR", help="keep the networks' outputs here, and reuse them")
    options.add_clip(parser)
    options.add_settings(parser)
    options.add_topics(parser)
    options.add_calibration(parser)


def main(args: argparse.Namespace) -> None:
    """Label every input that is not yet labelled."""
    from occ_perception.support.optional import require

    require("annotation", "annotate", "imageio_ffmpeg", "trimesh", "PIL")
    from occ_perception.annotation.jobs.batch import annotate, describe
    from occ_perception.annotation.jobs.workers import Cluster, Here, LocalWorkers, Workers

    job = _job(args)
    settings = read_settings(args)
    several = len(args.inputs) > 1
    outputs = []
    failed = 0
    with ExitStack() as locks:
        for name, path in _named(args.inputs).items():
            try:
                output = _output(
                    path,
                    args.out / name if several else args.out,
                    args,
                    settings,
                    job.within(name) if several else job,
                )
                _lock(output.folder, locks)
                if output.claim():
                    outputs.append(output)
                else:
                    print(f"{output.folder} is already done")
            except Exception as error:
                if not several:
                    raise
                failed += 1
                print(f"error: {path}: {describe(error)}", file=sys.stderr)
        alone = sum(len(output.parts) for output in outputs) < 2 or (args.jobs == 1 and not several)
        workers: Workers
        if args.ray is not None:
            workers = Cluster(args.ray, args.jobs)
        else:
            workers = Here() if alone else LocalWorkers(args.jobs)
        for output, facts, faults in annotate(outputs, workers):
            if facts is not None:
                what = (
                    "{objects} objects in {frames} frames ({seconds:.1f} s), "
                    "with {doubtful_tracks} doubtful tracks"
                )
                print(f"Wrote {output.folder}: {what.format(**facts)}")
            if faults and not several:
                raise InputError("; ".join(faults))
            failed += bool(faults)
            for fault in faults:
                print(f"error: {output.input}: {fault}", file=sys.stderr)
    if failed:
        raise InputError(
            f"{failed} of {len(args.inputs)} recordings failed; "
            "correct them, and repeat the command to resume"
        )


def read_settings(args: argparse.Namespace) -> Settings:
    """Offline, the detector sees more pixels, and masks come from SAM unless the command line says
    otherwise."""
    settings = options.read_settings(args)
    named = options.named_settings(args)
    if settings.profile == "camera" or named.get("profile") == "fusion" or args.depth:
        raise InputError(
            "annotate needs LiDAR, and uses no depth; "
            "leave 'profile' at auto, and leave out --depth"
        )
    options.refuse_settings(
        args, "in annotate, whose boxes all come from LiDAR", "box_model", "depth_model"
    )
    options.check_models(args.feature_model)
    chosen = "mask_model" in named
    masks = settings.mask_model if chosen or settings.mask_model != "none" else MASK_MODEL
    return settings.updated(
        {
            "profile": "lidar",
            "mask_model": masks,
            "detector_megapixels": settings.detector_megapixels or MEGAPIXELS,
        }
    )


def open_input(
    path: Path, args: argparse.Namespace, settings: Settings
) -> tuple["Recording", Settings]:
    """The recording, and the settings with its sensors."""
    recording, settings = options.open_for_results(path, args, settings)
    if not settings.lidars:
        raise InputError(f"{path} has no LiDAR, which annotate needs; use 'run' for a camera alone")
    return recording, settings


def _output(
    path: Path, folder: Path, args: argparse.Namespace, settings: Settings, job: "Job"
) -> "OutputFolder":
    from occ_perception.annotation.jobs.job import parts_of
    from occ_perception.annotation.jobs.output import OutputFolder
    from occ_perception.datasets.nuscenes.folder import NuScenesFolder
    from occ_perception.datasets.recording import existing

    reading = argparse.Namespace(
        **{
            name: getattr(args, name)
            for name in ("image", "camera_info", "points", "skip", "duration")
        }
    )
    reading.calibration = [_absolute(file) for file in args.calibration or ()]
    reading.detections = _absolute(args.detections)
    opener = partial(open_input, path, reading, settings)
    recording, settings = opener()
    choices = reading, [existing(file).read_bytes() for file in reading.calibration]
    whole = isinstance(recording, NuScenesFolder) and (args.skip, args.duration) == (
        0,
        float("inf"),
    )
    if job.merge is not None:
        existing(job.merge)
    tables = recording.tables.folder if whole else None  # type: ignore[union-attr]
    parts = tuple(parts_of(path, recording, opener, choices))
    return OutputFolder(
        path, _absolute(folder), settings, job, parts, tables, tuple(reading.calibration)
    )


def _job(args: argparse.Namespace) -> "Job":
    from occ_perception.annotation.examples import class_name, example_files
    from occ_perception.annotation.jobs.job import Job
    from occ_perception.datasets.recording import existing

    if args.jobs is not None and args.jobs < 1:
        raise InputError(f"--jobs is {args.jobs}; give 1 or more")
    for name in ("min_zero_shot_score", "min_likeness"):
        if not 0 <= (getattr(args, name) or 0) <= 1:
            raise InputError(
                f"--{name.replace('_', '-')} is {getattr(args, name)}; give a value from 0 to 1"
            )
    classes = tuple(dict.fromkeys(filter(None, map(class_name, args.classes.split(",")))))
    if args.classes and not classes:
        raise InputError("--classes names no class; write it as 'stroller, stone'")
    if not classes:
        options.refuse_options(args, "without --classes", "zero_shot_model", "min_zero_shot_score")
    if not args.examples:
        options.refuse_options(args, "without --examples", "min_likeness")
    if not (args.examples or args.assets or args.correspondence == "dense"):
        options.refuse_options(
            args, "without --examples, --assets or --correspondence dense", "feature_model"
        )
    options.check_models(args.zero_shot_model)
    names = ("zero_shot_model", "min_zero_shot_score", "feature_model", "min_likeness")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    given |= {
        name: existing(path).resolve()
        for name in ("examples", "assets", "merge")
        if (path := getattr(args, name))
    }
    if args.examples:
        example_files(given["examples"])
    if args.assets and not any(
        path.suffix.lower() in (".glb", ".gltf", ".obj", ".ply")
        for path in given["assets"].rglob("*")
    ):
        raise InputError(f"{args.assets} holds no glTF, OBJ or PLY mesh; check the path")
    return Job(
        Method(correspondence=args.correspondence),
        classes,
        anchors=_absolute(args.export_anchors),
        exports=tuple(sorted(set(args.export))),
        video=not args.no_video,
        cache=_absolute(args.cache),
        **given,
    )


def _named(paths: list[Path]) -> dict[str, Path]:
    """Each input once, by its own name. Where that is shared, a mark of its path follows."""
    names = {path: path.name if path.is_dir() else path.stem for path in map(_absolute, paths)}
    uses = Counter(names.values())
    distinct = {}
    for path, name in names.items():
        suffix = f"-{hashlib.sha256(bytes(path)).hexdigest()[:6]}" if uses[name] > 1 else ""
        distinct[name + suffix] = path
    return distinct


def _lock(folder: Path, locks: ExitStack) -> None:
    """Until the command ends, no other may write there."""
    check_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    locks.callback(os.close, handle := os.open(folder, os.O_RDONLY))
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise InputError(
            f"another command is writing to {folder}; wait for it, or choose another --out"
        ) from error


def _absolute(path: Any) -> Any:
    return None if path is None else user_path(path).resolve()
