"""HOTA and id switches, with 3D IoU as the similarity."""

import numpy as np

from occ_perception.evaluation.cases import Cases
from occ_perception.evaluation.figures import Bootstrap, Figures, Key, ratio
from occ_perception.evaluation.matching import optimal
from occ_perception.support.arrays import Array

SWITCH_IOU = 0.25
_ALPHAS = np.arange(1, 20) / 20 - 1e-12
_CONTINUITY = 1000.0
"""Keeping the last frame's match outweighs any overlap."""


def track_figures(cases: Cases, bootstrap: Bootstrap) -> Figures:
    """Over the labels that count and the results that are not excused."""
    pairs, judged = cases.pairs, ~cases.excused
    kept = cases.scored[pairs.label] & judged[pairs.result] & (pairs.iou_3d > 0)
    label = pairs.label[kept]
    result = pairs.result[kept]
    iou = pairs.iou_3d[kept]
    draws = _hota(cases, label, result, iou, bootstrap)
    close = iou >= SWITCH_IOU
    draws["id_switches"] = bootstrap.total(
        _switches(cases, label[close], result[close], iou[close])
    )
    return {
        Key(cases.name, name): bootstrap.figure(values, cases.truth.ids[cases.scored])
        for name, values in draws.items()
    }


def _hota(
    cases: Cases, label: Array, result: Array, iou: Array, bootstrap: Bootstrap
) -> dict[str, Array]:
    objects = cases.truth.ids
    tracks = cases.found.ids
    judged = ~cases.excused
    pair_numbers = objects[label] * (tracks.max(initial=0) + 1) + tracks[result]
    _, link = np.unique(pair_numbers, return_inverse=True)
    object_lengths = np.bincount(objects[cases.scored])
    track_lengths = np.bincount(tracks[judged])
    lengths = object_lengths[objects[label]] + track_lengths[tracks[result]]
    contested = np.bincount(label, iou)[label] + np.bincount(result, iou)[result] - iou
    together = np.bincount(link, iou / contested)[link]
    taken = optimal(label, result, iou * together / (lengths - together))
    label_count = bootstrap.total(objects[cases.scored])
    everything = label_count + bootstrap.total(cases.result_units[judged])
    hits = bootstrap.reaching(_ALPHAS[::-1], iou[taken], objects[label[taken]])[::-1]
    association = np.zeros_like(hits)
    for row, alpha in enumerate(_ALPHAS):
        true = taken & (iou >= alpha)
        shared = np.bincount(link[true])[link[true]]
        association[row] = bootstrap.total(objects[label[true]], shared / (lengths[true] - shared))
    detection = ratio(hits, np.maximum(everything - hits, hits))
    association = association / np.maximum(hits, 1)
    parts = {"hota": np.sqrt(detection * association), "det_a": detection, "ass_a": association}
    return {name: values.mean(axis=0) for name, values in parts.items()}


def _switches(cases: Cases, label: Array, result: Array, iou: Array) -> Array:
    """The object of each switch, by CLEAR MOT: it is matched to another track than it last was."""
    objects = cases.truth.ids[label]
    tracks = cases.found.ids[result]
    frames = cases.truth.table.frame
    steps = np.searchsorted(
        np.intersect1d(frames[cases.scored], cases.found.table.frame[~cases.excused]), frames[label]
    )
    last_track, last_step = np.full((2, objects.max(initial=0) + 1), -2)
    switches = [np.zeros(0, int)]
    for step, rows in enumerate(
        np.split(np.argsort(steps, kind="stable"), np.bincount(steps).cumsum()[:-1])
    ):
        who = objects[rows]
        track = tracks[rows]
        if min(len(set(who.tolist())), len(set(track.tolist()))) < len(rows):
            continued = (last_step[who] == step - 1) & (last_track[who] == track)
            taken = optimal(
                who - who.min(), track - track.min(), _CONTINUITY * continued + iou[rows]
            )
            who = who[taken]
            track = track[taken]
        switches.append(who[(last_track[who] >= 0) & (last_track[who] != track)])
        last_track[who], last_step[who] = track, step
    return np.concatenate(switches)
