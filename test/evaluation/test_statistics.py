from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import brier_score_loss, precision_score, recall_score, roc_auc_score
from traffic import cars, found, labels_of, results_of

from occ_perception.datasets.table import Table
from occ_perception.evaluation import Key, evaluate
from occ_perception.evaluation.figures import Bootstrap
from occ_perception.evaluation.metrics.occlusion import CONTRASTS, aucs


def judge(labels, *results, frames, **options):
    return evaluate(
        [results_of(table, frames) for table in results],
        labels_of(labels, frames),
        clouds=0,
        **options,
    )


@given(st.integers(0, 999), st.integers(6, 900), st.integers(0, 4))
def test_auc_agrees_with_scikit_learn(seed, count, digits):
    rng = np.random.default_rng(seed)
    level = np.arange(count) % 3
    values = rng.normal(level * rng.normal()).round(digits)
    for name, figure in aucs(
        values, level, np.arange(count), Bootstrap(count, cases=10**6, least=1)
    ).items():
        rows = np.isin(level, [0, *CONTRASTS[name]])
        assert figure.value == pytest.approx(
            roc_auc_score(level[rows] > 0, values[rows]), abs=1e-12
        )


def test_a_missing_cue_counts_half():
    figure = aucs(
        np.array([0, 0, 1, np.nan]), np.array([0, 0, 2, 2]), np.arange(4), Bootstrap(4, least=1)
    )["heavy"]
    assert figure.value == 0.75


def test_the_auc_interval_is_that_of_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    level = rng.integers(2, size=400) * 2
    values = rng.normal(level / 2)
    plain = [
        roc_auc_score(level[rows], values[rows]) for rows in rng.integers(400, size=(400, 400))
    ]
    figure = aucs(values, level, np.arange(400), Bootstrap(400))["heavy"]
    assert (figure.low, figure.high) == pytest.approx(np.quantile(plain, (0.025, 0.975)), abs=0.01)


def test_occlusion_figures_of_known_matches():
    rng = np.random.default_rng(1)
    labels = cars(rng, 300, each=1)
    results = found(rng, labels, error=0, copies=[1])
    seen = rng.random(300) > 0.2 * labels.occlusion_level
    heights = np.diff(labels.amodal_box2d[:, 1::2])[:, 0]
    labels = replace(labels, visible_fraction=rng.uniform(0.2, 0.9, 300))
    results = replace(results, visible_fraction=labels.visible_fraction - 0.1)
    figures = judge(labels, results[seen], frames=300).figures
    counted = (heights >= 25) & (labels.truncation <= 0.5)
    distance = np.hypot(*labels.box[:, :2].T)
    rows = seen & counted
    occluded = labels.occlusion_level[rows] > 0
    predicted = results.occlusion[rows]
    far = distance[rows] >= 40
    expected = {
        ("occlusion_auc_any",): roc_auc_score(occluded, predicted),
        ("occlusion_auc_any", "distance: over 40 m"): roc_auc_score(occluded[far], predicted[far]),
        ("two_cue_auc_any",): roc_auc_score(occluded, -results.two_cue[rows]),
        ("smallest_box_auc_any",): roc_auc_score(occluded, -heights[rows]),
        ("distance_auc_any",): roc_auc_score(occluded, distance[rows]),
        ("box_overlap_auc_any",): 0.5,
        ("brier_score",): brier_score_loss(occluded, predicted),
        ("occlusion_precision", "threshold: 0.7"): precision_score(occluded, predicted >= 0.7),
        ("occlusion_recall", "threshold: 0.3"): recall_score(occluded, predicted >= 0.3),
        ("occluded_share", "predicted: 0.8-1.0"): occluded[predicted >= 0.8].mean(),
        ("detector_miss_rate", "occlusion: heavy"): 1
        - seen[counted & (labels.occlusion_level >= 2)].mean(),
        ("visible_fraction_bias",): -0.1,
    }
    assert {key: figures[Key("car", *key)].value for key in expected} == pytest.approx(expected)


def test_box_errors_of_a_known_shift():
    labels = cars(np.random.default_rng(2), 120, each=1)
    labels.box[:, 1:] = 0, -0.9, 4, 2, 1.5, 0
    labels = Table.of(
        120, frame=labels.frame, label="car", box=labels.box, lidar_points=np.arange(120)
    )
    ghosts = replace(labels[:30], box=labels.box[:30] + np.array([0, 9, 0, 8, 0, 0, 0]))
    results = Table.join(
        [replace(labels, box=labels.box + np.array([1, 0, 0, 0, 0, 0, np.pi]))[:90], ghosts]
    )
    figures = judge(labels, results, frames=120).figures
    expected = {
        "coverage": 0.75,
        "precision": 0.75,
        "iou_3d": 0.6,
        "iou_bev": 0.6,
        "coordinate_error": 1,
        "distance_error": 1,
    }
    expected |= {
        "orientation_error": 180,
        "volume_ratio_p99": 3,
        "recall_3d_0.5": 0.75,
        "recall_3d_0.7": 0,
    }
    assert {name: figures[Key("car", name)].value for name in expected} == pytest.approx(expected)
    assert figures[Key("car", "coverage", "points: 41-160")].value == pytest.approx(49 / 79)
    assert figures[Key("car", "precision", "points: 6-15")].value == pytest.approx(
        10 / (10 + 30 * 10 / 120)
    )


def test_seeing_the_same_objects_again_does_not_narrow_the_interval():
    rng = np.random.default_rng(3)
    labels = replace(cars(rng, 10), track=np.arange(60).astype(str))
    results = found(rng, labels, copies=(0, 1, 1, 1))
    again = (
        Table.join([replace(table, frame=table.frame + 10 * i) for i in range(20)])
        for table in (labels, results)
    )
    once = judge(labels, results, frames=10).figures
    often = judge(*again, frames=200).figures
    for key in (Key("car", metric) for metric in ("coverage", "iou_3d", "occlusion_auc_any")):
        assert (often[key].objects, often[key].cases) == (once[key].objects, 20 * once[key].cases)
        assert (often[key].low, often[key].high) == pytest.approx(
            (once[key].low, once[key].high), abs=0.02
        )


def test_intervals_are_as_wide_as_figures_vary():
    metrics = [Key("car", name) for name in ("precision", "ap_3d_0.7", "nuscenes_ap", "ate")] + [
        Key("all", "nds")
    ]
    runs = []
    for rng in map(np.random.default_rng, range(16)):
        labels = cars(rng, 25)
        figures = judge(labels, found(rng, labels), frames=25).figures
        runs.append(
            [(figures[key].value, (figures[key].high - figures[key].low) / 3.92) for key in metrics]
        )
    values, errors = np.moveaxis(runs, -1, 0)
    assert abs(np.log(errors.mean(axis=0) / values.std(axis=0, ddof=1))).max() < np.log(1.7)


def test_pairing_finds_a_difference_that_separate_intervals_hide():
    rng = np.random.default_rng(4)
    labels = cars(rng, 30)
    first = found(rng, labels)
    evaluation = judge(
        labels, first, replace(first, box=first.box + np.eye(7)[2] * 0.03), first, frames=30
    )
    key = Key("car", "iou_3d")
    a = evaluation.figures[key]
    b = evaluation.assessments[1].figures[key]
    difference = evaluation.difference()[key]
    assert b.high > a.low and difference.high < 0 and difference.p_value < 0.01
    assert difference.value == pytest.approx(b.value - a.value)
    assert {
        (f.value, f.low, f.high, f.p_value)
        for f in evaluation.difference(2).values()
        if f.value is not None
    } == {(0, 0, 0, 1)}


def test_too_few_objects_give_no_number_however_often_they_are_seen():
    one = cars(np.random.default_rng(5), 1, each=4)
    labels = Table.join(
        [replace(one, frame=one.frame + i, track=np.arange(4).astype(str)) for i in range(50)]
    )
    figures = judge(labels, labels, frames=50).figures
    assert figures and all(
        figure.value is None and figure.reason.startswith("too few") for figure in figures.values()
    )


def test_a_perfect_share_of_few_objects_is_not_certain():
    figure = Bootstrap(6).mean(np.ones(60, bool), np.arange(60) % 6)
    assert (figure.value, figure.low, figure.high) == pytest.approx((1, 0.541, 1), abs=1e-3)


def test_no_results_and_no_labels():
    labels = cars(np.random.default_rng(6), 20)
    figures = judge(labels, labels[:0], frames=20).figures
    assert [figures[Key("car", name)].value for name in ("coverage", "ap_3d_0.7", "iou_3d")] == [
        0,
        0,
        None,
    ]
    assert judge(labels[:0], labels, frames=20).figures == {}


def test_merged_classes():
    labels = cars(np.random.default_rng(7), 20)
    labels = replace(labels, kind=np.where(np.arange(120) % 2, "van", ""))
    results = replace(labels, label=np.full(120, "truck"), kind=np.full(120, ""))
    apart = judge(labels, results, frames=20).figures[Key("car", "coverage")]
    joined = judge(
        labels, results, frames=20, classes=dict.fromkeys(("car", "van", "truck"), "vehicle")
    ).figures
    assert (apart.value, joined[Key("vehicle", "coverage")].value) == (0, 1)
    assert joined[Key("vehicle", "coverage")].cases > 1.5 * apart.cases
