from dataclasses import replace

import numpy as np
import pytest
from scenes import iou_3d
from traffic import cars, found, labels_of, results_of, with_image_boxes

from occ_perception.datasets.table import DONT_CARE, Table
from occ_perception.evaluation import Key, evaluate
from occ_perception.evaluation.metrics.kitti_ap import DIFFICULTIES
from occ_perception.geometry.boxes import area_2d, intersection_2d, iou_2d


def ap(labels, results, frames):
    figures = evaluate(results_of(results, frames), labels_of(labels, frames), clouds=0).figures
    return lambda metric, difficulty="moderate": (
        figures[Key("car", metric, f"difficulty: {difficulty}")].value
    )


def frame_by_frame(frames, limit, height, level, cut):
    """The benchmark's procedure at its plainest: every frame is matched again at every
    threshold."""

    def match(labels, results, overlap, threshold):
        small = np.diff(results.amodal_box2d[:, 1::2])[:, 0] < height
        free = results.score >= (threshold or 0)
        hits = []
        for i, counts in enumerate(counted(labels)):
            options = np.flatnonzero(free & (overlap[i] > limit))
            if len(options):
                j = options[
                    np.argmax(
                        (results.score if threshold is None else overlap[i] * ~small)[options]
                    )
                ]
                free[j] = False
                hits += [results.score[j]] * bool(counts and not small[j])
        return hits, free & ~small

    def counted(labels):
        tall = np.diff(labels.amodal_box2d[:, 1::2])[:, 0] >= height
        return (
            tall
            & (labels.occlusion_level <= level)
            & (labels.truncation <= cut)
            & (labels.kind == "")
        )

    scores = sorted(
        (score for *frame, _ in frames for score in match(*frame, None)[0]), reverse=True
    )
    total = sum(counted(frame[0]).sum() for frame in frames)
    precisions = []
    recall = 0
    for i, score in enumerate(scores, 1):
        if i == len(scores) or (i + 1) / total - recall >= recall - i / total:
            outcomes = [(*match(*frame, score), covered) for *frame, covered in frames]
            true = sum(len(hits) for hits, _, _ in outcomes)
            precisions.append(
                true
                / (true + sum((false & (covered <= limit)).sum() for _, false, covered in outcomes))
            )
            recall += 1 / 40
    return 100 * sum(max(precisions[i:]) for i in range(1, len(precisions))) / 40


@pytest.mark.parametrize("seed", [0, 1])
def test_it_equals_matching_anew_at_each_threshold(seed):
    rng = np.random.default_rng(seed)
    labels = cars(rng, 12, each=14)
    # Rivals.
    labels = Table.join(
        [labels, with_image_boxes(replace(labels, box=labels.box + np.eye(7)[0] * 0.4))]
    )
    labels = replace(labels, kind=np.where(rng.random(len(labels)) < 0.1, "van", ""))
    results = found(rng, labels)
    regions = replace(cars(rng, 12), label=np.full(72, DONT_CARE), box=np.full((72, 7), np.nan))
    ours = ap(Table.join([labels, regions]), results, 12)
    flat = []
    solid = []
    for a, b, unlabelled in (
        [table[table.frame == i] for table in (labels, results, regions)] for i in range(12)
    ):
        covered = intersection_2d(unlabelled.amodal_box2d, b.amodal_box2d).max(axis=0) / area_2d(
            b.amodal_box2d
        )
        flat.append((a, b, iou_2d(a.amodal_box2d, b.amodal_box2d), covered))
        near = [[iou_3d(p, q) if np.hypot(*(p - q)[:2]) < 3 else 0 for q in b.box] for p in a.box]
        solid.append((a, b, np.array(near), 0 * covered))
    for name, rules in DIFFICULTIES.items():
        for metric, frames, limit in (
            ("ap_2d_0.7", flat, 0.7),
            ("ap_3d_0.7", solid, 0.7),
            ("ap_3d_0.5", solid, 0.5),
        ):
            assert ours(metric, name.split()[1]) == pytest.approx(
                frame_by_frame(frames, limit, *rules)
            )


@pytest.mark.parametrize(
    ("label", "result", "in_2d", "in_3d"),
    [
        (None, {}, 50, 50),
        (None, {"kind": "van"}, 100, 100),
        ({"kind": "van"}, {}, 100, 100),
        ({"label": "truck"}, {}, 50, 50),
        ({"occlusion_level": 2}, {}, 100, 100),
        ({"truncation": 0.4}, {}, 100, 100),
        (None, {"amodal_box2d": (300, 100, 400, 124)}, 100, 100),
        ({"label": DONT_CARE, "box": np.nan}, {}, 100, 50),
    ],
)
def test_what_excuses_a_second_result_in_each_frame(label, result, in_2d, in_3d):
    first = {
        "frame": np.arange(50),
        "label": "car",
        "box": (20, 0, 0, 4, 2, 2, 0),
        "amodal_box2d": (0, 0, 99, 99),
    }
    second = first | {"box": (20, 9, 0, 4, 2, 2, 0), "amodal_box2d": (300, 100, 400, 200)}
    labels = [Table.of(50, **first)] + ([Table.of(50, **second | label)] if label else [])
    ours = ap(
        Table.join(labels), Table.join([Table.of(50, **first), Table.of(50, **second | result)]), 50
    )
    assert (ours("ap_2d_0.7"), ours("ap_3d_0.7")) == pytest.approx((in_2d, in_3d))
