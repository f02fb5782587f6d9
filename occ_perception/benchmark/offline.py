"""The stages, the Python API and the `run` command."""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from occ_perception.benchmark.baselines import PAPER, PERCENTILE, STOCK, percentile_loop
from occ_perception.benchmark.timing import Row, timed
from occ_perception.config import Settings
from occ_perception.errors import InputError
from occ_perception.frames import Frame
from occ_perception.occlusion.scorer import Scorer
from occ_perception.occlusion.two_cue import near_pixels
from occ_perception.pipeline import Pipeline
from occ_perception.profiles import uses_depth_network
from occ_perception.scene import Scene
from occ_perception.support.children import run_child
from occ_perception.tracking.tracker import Tracker
from occ_perception.warm_up import warm_up

_RUNS = 30


def whole_frame(frames: Sequence[Frame], settings: Settings, runs: int = _RUNS) -> list[Row]:
    """One call of the Python API, and then each of its stages."""
    pipeline, frames = Pipeline(settings), list(islice(cycle(frames), runs + 1))
    warm_up(settings)
    name, baseline = f"Python API, {settings.profile} profile", PAPER if settings.profile == "camera" else STOCK
    whole = timed(pipeline, frames)
    models = {role: "{name}, {runtime} {precision}".format(**identity) for role, identity in pipeline.models.items()}
    images = [frame.views[0].image for frame in frames if frame.views[0].image is not None]
    rows = [Row(name, whole, baseline, facts=models), Row("  detector", timed(pipeline.detector, images), STOCK)]
    if uses_depth_network(settings):
        rows.append(Row("  depth network", timed(pipeline.depth_estimator, images)))
    inferred = [frame for frame, _ in pipeline.stream(frames)]
    if settings.mask_model != "none":
        masks = timed(lambda view: pipeline.segmenter(view.image, view.detections), [f.views[0] for f in inferred])  # type: ignore[arg-type]
        rows.append(Row("  masks", masks))
    stages = core_stages(inferred, settings)
    return [replace(row, name=row.name + f" ({settings.profile})" * (i > 0)) for i, row in enumerate(rows + stages)]


def core_stages(frames: Sequence[Frame], settings: Settings) -> list[Row]:
    """All that follows the networks, on frames that have their detections."""
    tracker, scorer, scenes, tracked = Tracker(settings), Scorer(settings), [], []
    return [
        Row("  projection and ground", timed(lambda frame: scenes.append(Scene.of(frame, settings.max_range)), frames)),  # type: ignore[func-returns-value]
        Row("  fit and tracking", timed(lambda scene: tracked.append((scene, tracker(scene))), scenes)),  # type: ignore[func-returns-value]
        Row("  scoring", timed(lambda result: scorer(*result), tracked)),
    ]


def eager_networks(frames: Sequence[Frame], settings: Settings) -> list[Row]:
    """The detector and the depth network together, beside the same graphs in eager FP32 PyTorch."""
    rows: list[Row] = []
    for name, changes in (("eager FP32 PyTorch", {"runtime": "torch", "precision": "fp32"}), ("detector and depth", {})):
        pipeline = Pipeline(settings.updated(changes))
        images = islice(cycle(frame.views[0].image for frame in frames if frame.views[0].image is not None), 3 * _RUNS)
        times = timed(partial(lambda both, image: (both.detector(image), both.depth_estimator(image)), pipeline), images, 5)
        rows.append(Row(name, times, rows[0].name if rows else ""))
    return rows


def command(path: Path, topics: Sequence[str], settings: Settings) -> list[Row]:
    """`occ-perception run` on the whole input, per frame, with its start-up and its files."""
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "settings.yaml"), Path(folder, "out")
        file.write_text(json.dumps(asdict(settings)))
        words = [
            sys.executable,
            "-m",
            "occ_perception",
            "run",
            str(path),
            *topics,
            "--settings",
            str(file),
            "--out",
            str(out),
        ]
        started = time.perf_counter()
        status, printed = run_child(words)
        whole = 1e3 * (time.perf_counter() - started)
        if status:
            raise InputError(printed.strip().rpartition("\n")[2].removeprefix("error: "))
        frames = json.loads((out / "run.json").read_text())["frames"]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return [Row("occ-perception run, with start-up", [whole / frames], STOCK, peak, {"frames": frames})]


def near_depth() -> list[Row]:
    """The percentile in `two_cue`, for ten boxes on a depth image."""
    random = np.random.default_rng(0)
    depth = random.uniform(2, 80, (375, 1242)).astype(np.float32)
    corners, sizes = random.integers(0, (1000, 200), (10, 2)), random.integers(25, (240, 170), (10, 2))
    boxes = [np.hstack([corners, corners + sizes]).astype(float)] * 200
    return [
        Row("two_cue, ten boxes", timed(lambda ten: near_pixels(depth, ten, 5.0), boxes), PERCENTILE),
        Row(PERCENTILE, timed(partial(percentile_loop, depth), boxes)),
    ]
