"""Run the pipeline on a bag or a dataset folder. It needs no ROS."""

import argparse
import logging
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from occ_perception.cli import options
from occ_perception.support.files import user_path

if TYPE_CHECKING:
    from occ_perception.models.output_cache import OutputCache
    from occ_perception.pipeline import Pipeline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("input", type=Path, metavar="INPUT", help="a bag, or a KITTI or nuScenes folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to create")
    parser.add_argument(
        "--detections", type=Path, metavar="DIR", help="KITTI label files whose 2D boxes replace the detector"
    )
    parser.add_argument("--bag", action="store_true", help="also write the output topics, as the bag DIR/bag")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the networks' outputs here, and reuse them")
    options.add_clip(parser)
    options.add_settings(parser)
    options.add_topics(parser)
    options.add_calibration(parser)


def main(args: argparse.Namespace) -> None:
    """Process every frame and write the results."""
    from tqdm import tqdm

    from occ_perception.datasets.bag_writer import write_bag
    from occ_perception.datasets.kitti import KittiFolder
    from occ_perception.datasets.output_bag import OutputBag
    from occ_perception.datasets.results import write_kitti, write_objects, write_summary
    from occ_perception.pipeline import Pipeline
    from occ_perception.support.files import new_folder

    started = time.perf_counter()
    with new_folder(args.out) as folder, ExitStack() as stack:
        recording, settings = options.open_for_results(args.input, args, options.read_settings(args))
        pipeline, frames, count = Pipeline(settings), 0, 0
        cache = None if args.cache is None else _cache(args.cache, pipeline, detects=args.detections is None)
        folder.mkdir()
        bag = OutputBag(stack.enter_context(write_bag(folder / "bag")), settings) if args.bag else None
        for frame, objects in tqdm(pipeline.stream(recording), total=len(recording), unit="frame", disable=None):
            write_objects(folder, frame, objects)
            if isinstance(recording, KittiFolder):
                write_kitti(folder, recording.records[frames], frame, objects)
            if bag is not None:
                bag.add(frame, objects, pipeline.by_camera)
            frames, count = frames + 1, count + len(objects)
        seconds = round(time.perf_counter() - started, 2)
        facts = {"input": str(args.input), "frames": frames, "seconds": seconds}
        facts["calibration"] = [str(user_path(path).resolve()) for path in args.calibration or ()]
        facts["two_cue_distance_correlation"] = pipeline.depth_health.correlation
        facts["faults"] = getattr(recording, "faults", [])
        write_summary(folder, pipeline.settings, pipeline.models, **facts)
    if fault := pipeline.depth_health.fault:
        logging.getLogger(__name__).warning("%s", fault)
    if cache is not None:
        print(f"Reused {cache.reused} network outputs, and added {cache.computed} to {args.cache}")
    print(f"Wrote {count} objects in {frames} frames to {args.out} ({seconds:.1f} s)")


def _cache(folder: Path, pipeline: "Pipeline", detects: bool) -> "OutputCache":
    """The cache, attached to each network that will run."""
    from occ_perception.models.output_cache import OutputCache
    from occ_perception.profiles import uses_depth_network

    cache = OutputCache(folder)
    if detects:
        pipeline.detector.cache = cache
    if uses_depth_network(pipeline.settings):
        pipeline.depth_estimator.cache = cache
    if pipeline.settings.mask_model != "none":
        pipeline.segmenter.cache = cache
    return cache
