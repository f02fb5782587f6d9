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

from occ_perception.config import Settings
from occ_perception.data.frames import Frame
from occ_perception.experiments.benchmark.baselines import PAPER, PERCENTILE, STOCK, percentile_loop
from occ_perception.experiments.benchmark.timing import Row, timed
from occ_perception.models.networks import Networks
from occ_perception.occlusion.two_cue import near_pixels
from occ_perception.pipeline import Pipeline
from occ_perception.profiles import uses_depth_network
from occ_perception.result import Result
from occ_perception.support.children import run_child
from occ_perception.support.errors import InputError

_RUNS = 30


def whole_frame(frames: Sequence[Frame], settings: Settings, runs: int = _RUNS) -> list[Row]:
    """One call of the Python API, and then each of its stages."""
    pipeline = Pipeline(settings)
    frames = list(islice(cycle(frames), runs + 1))
    pipeline.warm_up()
    name = f"Python API, {settings.profile} profile"
    baseline = PAPER if settings.profile == "camera" else STOCK
    whole = timed(pipeline, frames)
    networks = pipeline.networks
    models = {
        role: "{name}, {runtime} {precision}".format(**identity)
        for role, identity in networks.identities.items()
    }
    images = [frame.views[0].image for frame in frames if frame.views[0].image is not None]
    stages = [Row("  detector", timed(networks.detector, images), STOCK)]
    if uses_depth_network(settings):
        stages.append(Row("  depth network", timed(networks.depth_estimator, images)))
    inferred = [networks(frame) for frame in frames]
    if settings.mask_model != "none":
        pairs = [(frame.views[0].image, frame.views[0].detections) for frame in inferred]
        stages.append(Row("  masks", timed(lambda pair: networks.segmenter(*pair), pairs)))  # type: ignore[arg-type]
    stages += core_stages(inferred, settings)
    stages = [replace(row, name=f"{row.name} ({settings.profile})") for row in stages]
    return [Row(name, whole, baseline, facts=models), *stages]


def core_stages(frames: Sequence[Frame], settings: Settings) -> list[Row]:
    """All that follows the networks, on frames that have their detections."""
    pipeline = Pipeline(settings, Networks(settings, roles=()))
    results: list[Result] = []
    unscored = timed(lambda frame: results.append(pipeline.process(frame, scored=False)), frames)
    scenes = timed(pipeline.build_scene, [result.frame for result in results])
    scoring = timed(lambda result: pipeline.score(result.scene, result.objects), results)
    return [
        Row("  projection and ground", scenes),
        Row("  fit and tracking", np.subtract(unscored, scenes).clip(0).tolist()),
        Row("  scoring", scoring),
    ]


def eager_networks(frames: Sequence[Frame], settings: Settings) -> list[Row]:
    """The detector and the depth network together, beside the same graphs in eager FP32 PyTorch."""
    rows: list[Row] = []
    for name, changes in (
        ("eager FP32 PyTorch", {"runtime": "torch", "precision": "fp32"}),
        ("detector and depth", {}),
    ):
        networks = Networks(settings.updated(changes))
        firsts = [frame.views[0].image for frame in frames]
        images = islice(cycle(image for image in firsts if image is not None), 3 * _RUNS)
        times = timed(
            partial(
                lambda both, image: (both.detector(image), both.depth_estimator(image)), networks
            ),
            images,
            5,
        )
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
    return [
        Row("occ-perception run, with start-up", [whole / frames], STOCK, peak, {"frames": frames})
    ]


def near_depth() -> list[Row]:
    """The percentile in `two_cue`, for ten boxes on a depth image."""
    random = np.random.default_rng(0)
    depth = random.uniform(2, 80, (375, 1242)).astype(np.float32)
    corners = random.integers(0, (1000, 200), (10, 2))
    sizes = random.integers(25, (240, 170), (10, 2))
    boxes = [np.hstack([corners, corners + sizes]).astype(float)] * 200
    ours = timed(lambda ten: near_pixels(depth, ten, 5.0), boxes)
    theirs = timed(partial(percentile_loop, depth), boxes)
    return [Row("two_cue, ten boxes", ours, PERCENTILE), Row(PERCENTILE, theirs)]
