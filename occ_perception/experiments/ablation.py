"""The paper's ablations, on a recording that has labels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from occ_perception.annotation.annotator import WindowAnnotator
from occ_perception.annotation.detecting import FrameDetector
from occ_perception.annotation.jobs.job import Job
from occ_perception.annotation.method import Method
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.window import Window
from occ_perception.config import Settings
from occ_perception.data.objects import best_views
from occ_perception.datasets.labels import Labels
from occ_perception.datasets.recording import Recording
from occ_perception.evaluation import Key, Results, evaluate


class Ablation(NamedTuple):
    """One row."""

    method: Method = Method()
    strength: float | None = None
    """Lambda, if not that of the settings."""


VARIANTS = {
    "points only": Ablation(Method(shapes=False, motion=False)),
    "+ asset and matching": Ablation(Method(motion=False, correspondence="dense")),
    "+ motion": Ablation(Method(correspondence="dense")),
    "dense matching, unrefined": Ablation(Method(correspondence="dense", refine=False)),
    "ICP, unrefined": Ablation(Method(correspondence="icp", refine=False)),
    "ICP": Ablation(Method(correspondence="icp")),
    "default": Ablation(),
    **{f"lambda {strength:g}": Ablation(strength=strength) for strength in (0, 0.1, 10)},
    "no cross-view NMS": Ablation(Method(cross_view=False)),
}
COLUMNS = ("ap_3d_0.7", "recall_3d_0.7", "iou_3d", "coverage", "precision", "volume_ratio_p99")
"""Of cars, as `evaluate` names them."""


def ablate(
    recording: Recording,
    labels: Labels,
    settings: Settings,
    job: Job,
    scratch: Path,
    variants: Mapping[str, Ablation],
) -> Iterator[dict[str, Any]]:
    """A row of figures for each variant.

    The detector, the masks and the odometry run once for all.
    """
    detector = FrameDetector(settings, job)
    window = Window(scratch, settings)
    stamp = None
    for frame in recording:
        window.append(detector(frame, len(window), stamp))
        stamp = frame.stamp_ns
    route = Route.of(window)
    for name, (method, strength) in variants.items():
        if strength is None:
            window.settings = settings
        else:
            window.settings = settings.updated({"size_prior_strength": strength})
        annotator = WindowAnnotator(
            window, route, range(len(window)), detector, replace(job, method=method)
        )
        annotator.name((), 1)
        annotator.align()
        stream = (
            (window.frames[i], best_views(done.by_camera))
            for i, done in enumerate(annotator.frames())
        )
        results = Results.of(name, stream)
        figures = evaluate(results, labels, clouds=0).figures
        values = {
            column: getattr(figures.get(Key("car", column)), "value", None) for column in COLUMNS
        }
        yield {"variant": name, **values, "boxes_per_frame": len(results.objects) / len(window)}
