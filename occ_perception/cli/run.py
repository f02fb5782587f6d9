"""Run the pipeline on a bag or a dataset folder. It needs no ROS."""

import argparse
import logging
import time
from contextlib import ExitStack
from pathlib import Path

from occ_perception.cli import options
from occ_perception.support.files import user_path

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="a bag, or a KITTI or nuScenes folder"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder to create"
    )
    parser.add_argument(
        "--detections",
        type=Path,
        metavar="DIR",
        help="KITTI label files whose 2D boxes replace the detector",
    )
    parser.add_argument(
        "--bag", action="store_true", help="also write the output topics, as the bag DIR/bag"
    )
    parser.add_argument(
        "--cache", type=Path, metavar="DIR", help="keep the networks' outputs here, and reuse them"
    )
    options.add_clip(parser)
    options.add_settings(parser)
    options.add_topics(parser)
    options.add_calibration(parser)


def main(args: argparse.Namespace) -> None:
    """Process every frame and write the results."""
    from tqdm import tqdm

    from occ_perception.datasets.bag.writer import write_bag
    from occ_perception.datasets.kitti.folder import KittiFolder
    from occ_perception.models.networks import Networks
    from occ_perception.models.output_cache import OutputCache
    from occ_perception.occlusion.health import DepthHealth
    from occ_perception.pipeline import Pipeline
    from occ_perception.profiles import resolve_profile
    from occ_perception.results.output_bag import OutputBag
    from occ_perception.results.run_folder import write_kitti, write_objects, write_summary
    from occ_perception.support.files import new_folder

    started = time.perf_counter()
    cache = None if args.cache is None else OutputCache(args.cache)
    depth_health = DepthHealth()
    frame_count = object_count = 0
    with new_folder(args.out) as folder, ExitStack() as stack:
        recording, settings = options.open_for_results(
            args.input, args, options.read_settings(args)
        )
        settings = resolve_profile(settings)
        _log.info("profile: %s", settings.profile)
        pipeline = Pipeline(settings, Networks(settings, cache=cache))
        folder.mkdir()
        if args.bag:
            bag = OutputBag(stack.enter_context(write_bag(folder / "bag")), settings)
        else:
            bag = None
        results = pipeline.results(recording)
        for result in tqdm(results, total=len(recording), unit="frame", disable=None):
            write_objects(folder, result.frame, result.objects)
            if isinstance(recording, KittiFolder):
                write_kitti(folder, recording.records[frame_count], result.frame, result.objects)
            if bag is not None:
                bag.add(result)
            depth_health.add(result.objects)
            frame_count += 1
            object_count += len(result.objects)
        seconds = round(time.perf_counter() - started, 2)
        facts = {
            "input": str(args.input),
            "frames": frame_count,
            "seconds": seconds,
            "calibration": [str(user_path(path).resolve()) for path in args.calibration or ()],
            "two_cue_distance_correlation": depth_health.correlation,
            "faults": getattr(recording, "faults", []),
        }
        write_summary(folder, settings, pipeline.networks.identities, **facts)
    if fault := depth_health.fault:
        _log.warning("%s", fault)
    if cache is not None:
        print(f"Reused {cache.reused} network outputs, and added {cache.computed} to {args.cache}")
    print(f"Wrote {object_count} objects in {frame_count} frames to {args.out} ({seconds:.1f} s)")
