from dataclasses import replace

import numpy as np
import pytest
from references import ask
from scenes import iou_3d
from traffic import labels_of, results_of

from occ_perception.datasets.table import Table
from occ_perception.evaluation import Key, evaluate
from occ_perception.evaluation.metrics.tracks import SWITCH_IOU

FRAMES, OBJECTS = 40, 7


def crowd(seed):
    """Two sequences of cars that pass through one another, and tracks that break, swap, double and
    vanish."""
    rng = np.random.default_rng(seed)
    frame, number = np.divmod(np.arange(FRAMES * OBJECTS), OBJECTS)
    places = (
        rng.normal(0, 2.5, (OBJECTS, 2))[number]
        + rng.normal(0, 0.1, (OBJECTS, 2))[number] * frame[:, None]
    )
    boxes = np.column_stack([places, np.tile([0, 4, 2, 1.5, 0], (len(frame), 1))])
    everything = Table.of(len(frame), frame=frame, label="car", track=number, box=boxes)
    tracks = (
        (number + (frame > 9) * (number < 2)) % 2
        + number // 2 * 2
        + 10 * (frame > rng.integers(FRAMES, size=OBJECTS)[number])
    )
    results = Table.join(
        [replace(everything, track=(tracks + 100 * copy).astype(str)) for copy in (0, 1)]
    )
    results = replace(
        results, box=results.box + rng.normal(0, (0.5, 0.3, 0.1, 0, 0, 0, 0.1), (len(results), 7))
    )
    kept = (rng.random(len(results)) < np.repeat((0.85, 0.15), len(frame))) & (results.frame != 5)
    return everything[(rng.random(len(frame)) < 0.9) & (frame != 12)], results[kept]


def test_hota_and_id_switches_agree_with_trackeval():
    ours, cases = [], []
    for labels, results in map(crowd, range(4)):
        figures = evaluate(
            results_of(results, FRAMES, 2), labels_of(labels, FRAMES, 2), clouds=0
        ).figures
        ours.append(
            {
                name: figures[Key("car", name)].value
                for name in ("hota", "det_a", "ass_a", "id_switches")
            }
        )
        pairs = ((labels[labels.frame == i], results[results.frame == i]) for i in range(FRAMES))
        frames = [
            (a.track.tolist(), b.track.tolist(), [[iou_3d(p, q) for q in b.box] for p in a.box])
            for a, b in pairs
        ]
        cases.append([frames[: FRAMES // 2], frames[FRAMES // 2 :]])
    assert all(0.2 < figures["hota"] < 0.8 and figures["id_switches"] > 5 for figures in ours)
    assert ours == [
        pytest.approx(theirs, abs=1e-9) for theirs in ask("trackeval", cases, SWITCH_IOU)
    ]


def test_perfect_tracks_and_none():
    labels, _ = crowd(0)
    untracked = results_of(replace(labels, track=np.full(len(labels), "")), FRAMES, name="boxes")
    evaluation = evaluate(
        [results_of(labels, FRAMES), untracked], labels_of(labels, FRAMES), clouds=0
    )
    assert [
        evaluation.figures[Key("car", name)].value for name in ("hota", "id_switches")
    ] == pytest.approx([1, 0])
    assert Key("car", "hota") not in evaluation.assessments[1].figures
    assert evaluation.notes == ["boxes has no tracks, so there is no HOTA."]
