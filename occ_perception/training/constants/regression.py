"""Refit the logistic models: whether an object exists, has a tight box, and is occluded."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from occ_perception.amodal.fit import Fit
from occ_perception.datasets.table import known
from occ_perception.evaluation.groups import levels_of
from occ_perception.evaluation.metrics.kitti_ap import iou_limits
from occ_perception.fitted import FITTED
from occ_perception.pipeline import Pipeline
from occ_perception.result import Result
from occ_perception.support.arrays import Array
from occ_perception.training.constants.search import Outcome, Sections
from occ_perception.training.constants.trials import LabelledData, folds_of

LOGISTIC_SECTIONS = ("existence", "tightness", "occlusion")
_PULL = 1.0
"""How firmly weights keep their present values, which matters where there are few examples."""
_FEWEST_EXAMPLES = 50
_DIGITS = 2


class Judgement(NamedTuple):
    """One object, as one model sees it."""

    features: Mapping[str, float]
    is_true: bool
    drive: str


Examples = dict[tuple[str, ...], list[Judgement]]
"""By the model's path in fitted.json."""


def gather_examples(datasets: Sequence[LabelledData]) -> Examples:
    """Run the pipeline, and pair what its models read with what the labels say."""
    examples: Examples = defaultdict(list)
    for data in datasets:
        for path, example in (*_fit_examples(data), *_occlusion_examples(data)):
            examples[path].append(example)
    return {path: each for path, each in examples.items() if len(each) >= _FEWEST_EXAMPLES}


def refit(sections: Sections, path: tuple[str, ...], examples: Sequence[Judgement]) -> Outcome:
    """One model's new weights. The gain is in log likelihood."""
    changed = copy.deepcopy(sections)
    model: Any = changed
    for name in path:
        model = model[name]
    present = np.array(list(model.values()))
    rows = [{"bias": 1, **example.features} for example in examples]
    design = np.array([[row[name] for name in model] for row in rows], float)
    targets = np.array([example.is_true for example in examples], float)
    drives = [example.drive for example in examples]

    folds = folds_of(drives)
    gains = np.zeros(len(examples))
    for fold in np.unique(folds):
        test = folds == fold
        weights = _fit(design[~test], targets[~test], present)
        before = _losses(design[test], targets[test], present)
        gains[test] = before - _losses(design[test], targets[test], weights)
    by_drive = np.bincount(np.unique(drives, return_inverse=True)[1], gains)
    model.update(
        zip(list(model), _fit(design, targets, present).round(_DIGITS).tolist(), strict=True)
    )
    return Outcome(changed, float(gains.sum()), float(by_drive.std(ddof=1) * len(by_drive) ** 0.5))


def _losses(design: Array, targets: Array, weights: Array) -> Array:
    log_odds = design @ weights
    return np.logaddexp(0, log_odds) - targets * log_odds


def _fit(design: Array, targets: Array, present: Array) -> Array:
    def loss(weights: Array) -> float:
        pull = _PULL / 2 * np.sum((weights - present) ** 2)
        return float(_losses(design, targets, weights).sum() + pull)

    return minimize(loss, present).x


def _fit_examples(data: LabelledData) -> Iterator[tuple[tuple[str, ...], Judgement]]:
    """Doubtful fits are kept too, since the models must learn to tell them from the others."""
    if data.settings.trusts_boxes:
        return
    pipeline = data.pipeline(min_existence=0.0)
    results = [pipeline.process(frame) for frame in data.frames]
    for matches in data.match([result.objects for result in results]):
        cases = matches.cases
        is_tight = matches.ious() >= iou_limits(cases.name)[0]
        for row, (frame, track) in enumerate(matches.places()):
            fit = _fit_of(results[frame], track)
            if fit is None or cases.excused[row] or not fit.source.shows_shape:
                continue
            features = fit.features._asdict()
            if fit.checks.returns > FITTED.fit["half_trust_returns"]:
                yield ("existence",), Judgement(features, cases.correct[row], data.drives[frame])
            if cases.correct[row]:
                yield ("tightness",), Judgement(features, is_tight[row], data.drives[frame])


def _fit_of(result: Result, track: str) -> Fit | None:
    rows = next(item.detections for item in result.objects if item.track == track)
    return next((fit for fit in result.fits if rows.get(fit.camera) == fit.row), None)


def _occlusion_examples(data: LabelledData) -> Iterator[tuple[tuple[str, ...], Judgement]]:
    pipeline = data.pipeline()
    results = [pipeline.process(frame) for frame in data.frames]
    for matches in data.match([result.objects for result in results]):
        cases = matches.cases
        levels = levels_of(cases.truth.table)
        places = matches.places()
        for label in np.flatnonzero(cases.scored & (cases.partner >= 0) & known(levels)):
            frame, track = places[cases.partner[label]]
            model, features = _occlusion_features(pipeline, results[frame], track)
            yield ("occlusion", model), Judgement(features, levels[label] > 0, data.drives[frame])


def _occlusion_features(
    pipeline: Pipeline, result: Result, track: str
) -> tuple[str, dict[str, float]]:
    row = [item.track for item in result.objects].index(track)
    camera = result.scene.camera(result.objects[row].camera or result.frame.views[0].name)
    look = pipeline.scorer.look(camera, result.objects)
    model = look.ranges[row].source.occlusion_model_name(look.kinds[row].vehicle)
    return model, {name: values[row] for name, values in look.features._asdict().items()}
