"""Run the pipeline on a bag or a KITTI folder. It needs no ROS."""

import argparse
import logging
import time
from pathlib import Path

from occ_perception.cli import options
from occ_perception.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("input", type=Path, metavar="INPUT", help="a bag, or a KITTI object, tracking or raw folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to create")
    parser.add_argument(
        "--detections", type=Path, metavar="DIR", help="KITTI label files whose 2D boxes replace the detector"
    )
    options.add_settings(parser)
    options.add_topics(parser)


def main(args: argparse.Namespace) -> None:
    """Process every frame and write the results."""
    from tqdm import tqdm

    from occ_perception.datasets.kitti import KittiFolder
    from occ_perception.datasets.results import write_kitti, write_objects, write_summary
    from occ_perception.datasets.staging import new_folder
    from occ_perception.pipeline import Pipeline

    started = time.perf_counter()
    with new_folder(args.out) as folder:
        recording, settings = options.open_input(args.input, args, options.read_settings(args))
        if isinstance(recording, KittiFolder) and settings.output_frame not in ("", "velodyne"):
            raise InputError(f"a KITTI folder has no frame '{settings.output_frame}'; leave 'output_frame' empty")
        if args.detections is not None:
            if not isinstance(recording, KittiFolder):
                raise InputError("--detections names its files by image, which a bag does not; use it with a KITTI folder")
            recording, settings = recording.with_boxes(args.detections), settings.updated({"full_extent_boxes": True})
        pipeline, frames, count = Pipeline(settings), 0, 0
        folder.mkdir()
        for frame, objects in tqdm(pipeline.stream(recording), total=len(recording), unit="frame", disable=None):
            write_objects(folder, frame, objects)
            if isinstance(recording, KittiFolder):
                write_kitti(folder, recording.records[frames], frame, objects)
            frames, count = frames + 1, count + len(objects)
        seconds = round(time.perf_counter() - started, 2)
        facts = {"input": str(args.input), "frames": frames, "seconds": seconds}
        facts["two_cue_distance_correlation"] = pipeline.depth_health.correlation
        write_summary(folder, pipeline.settings, pipeline.models, **facts)
    if fault := pipeline.depth_health.fault:
        logging.getLogger(__name__).warning("%s", fault)
    print(f"Wrote {count} objects in {frames} frames to {args.out} ({seconds:.1f} s)")
