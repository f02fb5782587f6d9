"""Time the package beside its baselines, in one run.  Usage: benchmark.py KITTI_OBJECT_FOLDER"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from occ_perception import Detections, Frame, Pipeline, Settings
from occ_perception.arrays import Array
from occ_perception.datasets.recording import open_recording
from occ_perception.occlusion.scorer import Scorer
from occ_perception.occlusion.two_cue import near_pixels
from occ_perception.scene import Scene
from occ_perception.simulation import Actor, Rig, simulate
from occ_perception.simulation import Scene as Street
from occ_perception.tracking.tracker import Tracker

SETTINGS = Settings(profile="lidar")


def milliseconds(work: Callable[[Any], object], items: Iterable[Any]) -> Array:
    """The time of each call but the first."""
    times = []
    for item in items:
        started = time.perf_counter()
        work(item)
        times.append(1e3 * (time.perf_counter() - started))
    return np.array(times[1:])


def against_stock(folder: str) -> None:
    """The whole command, start-up and files included, and the Python API."""
    import transformers
    from PIL import Image

    recording = open_recording(folder)
    frames = list(islice(recording, 12))
    api = milliseconds(Pipeline(SETTINGS), frames).mean()
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "occ_perception", "run", folder, "--profile", "lidar", "--out", out]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        run = 1e3 * (time.perf_counter() - started) / len(recording)
    detect = transformers.pipeline("object-detection", model=SETTINGS.detector_model)
    stock = milliseconds(detect, [Image.fromarray(frame.views[0].image) for frame in frames]).mean()
    print(f"stock transformers detection alone: {stock:.0f} ms a frame")
    print(f"occ-perception run: {run:.0f} ms, {stock / run:.1f}x; Python API: {api:.0f} ms, {stock / api:.1f}x")


def crowd(count: int, beams: int) -> list[Frame]:
    """Three seconds past parked cars and people, every one of them detected."""
    kinds, columns = ("hatchback", "saloon", "suv", "pedestrian"), count // 5
    actors = [Actor(kinds[i % 4], 22 + 6.5 * (i // columns), 36 / columns * (i % columns + 0.5) - 18) for i in range(count)]
    frames = []
    for frame, truth in simulate(Street(actors), Rig(beams=beams, speed=2.0), 30):
        seen = [item for item in truth if item.box2d is not None]
        found = Detections(np.array([o.box2d for o in seen]), np.full(len(seen), 0.99), tuple(o.label for o in seen))
        frames.append(replace(frame, views=(replace(frame.views[0], detections=found),)))
    return frames


def core(count: int, beams: int) -> None:
    """Ground, fit and tracking, and then scoring."""
    frames, tracker, scorer, results = crowd(count, beams), Tracker(SETTINGS), Scorer(SETTINGS), []

    def track(frame: Frame) -> None:
        scene = Scene.of(frame, SETTINGS.max_range)
        results.append((scene, tracker(scene)))

    times = milliseconds(track, frames)
    scoring = milliseconds(lambda result: scorer(result[0], result[1][:10]), results).mean()
    detections, points = np.mean([len(f.views[0].detections or ()) for f in frames]), len(frames[0].scans[0].points)
    print(
        f"{detections:.0f} objects, {points} points: ground, fit and tracking {times.mean():.1f} ms "
        f"(95th percentile {np.percentile(times, 95):.1f}); scoring ten of them {scoring:.1f} ms"
    )


def near_depth() -> None:
    """The percentile in `two_cue`, for ten boxes on a depth image."""
    random = np.random.default_rng(0)
    depth = random.uniform(2, 80, (375, 1242)).astype(np.float32)
    corners, sizes = random.integers(0, (1000, 200), (10, 2)), random.integers(25, (240, 170), (10, 2))
    boxes = np.hstack([corners, corners + sizes])

    def plain(_: int) -> list[float]:
        windows = (depth[top : bottom + 1, left : right + 1] for left, top, right, bottom in boxes)
        return [np.percentile(window[np.isfinite(window) & (window > 0)], 5) for window in windows]

    assert np.allclose(plain(0), near_pixels(depth, boxes.astype(float), 5.0))
    ours, theirs = (
        milliseconds(f, range(200)).mean() for f in (lambda _: near_pixels(depth, boxes.astype(float), 5.0), plain)
    )
    print(f"two_cue for ten boxes: {ours:.2f} ms; a numpy.percentile loop: {theirs:.2f} ms, {theirs / ours:.1f}x")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    near_depth()
    core(20, 64)
    core(40, 128)
    against_stock(sys.argv[1])
