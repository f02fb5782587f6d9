"""Coverage, precision, and the errors of matched boxes."""

from collections.abc import Sequence

import numpy as np

from occ_perception.evaluation.cases import Cases
from occ_perception.evaluation.figures import Bootstrap, Figures, Key, ratio
from occ_perception.evaluation.groups import Group
from occ_perception.evaluation.matching import optimal
from occ_perception.evaluation.metrics.kitti_ap import iou_limits
from occ_perception.geometry.columns import SIZE
from occ_perception.support.arrays import Array

_P99_CASES = 100


def box_figures(cases: Cases, groups: Sequence[Group], bootstrap: Bootstrap) -> Figures:
    """For each group."""
    pairs = cases.pairs
    units = cases.truth.ids
    figures = Figures()
    label = pairs.label[cases.matched]
    errors = _errors(cases)
    found = {"coverage": cases.centre_partner >= 0}
    for limit in iou_limits(cases.name):
        close = np.flatnonzero(pairs.iou_3d >= limit)
        taken = close[optimal(pairs.label[close], pairs.result[close], pairs.iou_3d[close])]
        found[f"recall_3d_{limit}"] = cases.partners(taken)[0] >= 0
    volumes = cases.truth.table.box[:, SIZE].prod(axis=1)
    usual = np.nanmedian(volumes) if (volumes > 0).any() else np.nan
    volume_ratio = cases.found.table.box[:, SIZE].prod(axis=1) / usual
    for group in groups:
        counted = group.labels & cases.scored
        weights = group.results * ~cases.excused
        matched = counted[label]
        judged = weights > 0
        own = weights == 1
        part = {name: bootstrap.mean(hit[counted], units[counted]) for name, hit in found.items()}
        right, every = (
            bootstrap.total(cases.result_units, weights * share) for share in (cases.correct, 1)
        )
        part["precision"] = bootstrap.share(
            ratio(right, every), cases.result_units[judged], units[counted]
        )
        part |= {
            name: bootstrap.mean(values[matched], units[label[matched]])
            for name, values in errors.items()
        }
        true_distances = np.maximum(cases.truth.distance[label[matched]], 1e-9)
        relative = errors["distance_error"][matched] / true_distances
        part["relative_distance_error_median"] = bootstrap.quantile(
            relative, units[label[matched]], 0.5
        )
        part["volume_ratio_p99"] = bootstrap.quantile(
            volume_ratio[own], cases.result_units[own], 0.99, _P99_CASES
        )
        figures |= {Key(cases.name, metric, group.name): figure for metric, figure in part.items()}
    return figures


def _errors(cases: Cases) -> dict[str, Array]:
    pairs, matched = cases.pairs, cases.matched
    label = pairs.label[matched]
    result = pairs.result[matched]
    difference = cases.found.table.box[result] - cases.truth.table.box[label]
    solid = np.where(np.isnan(difference[:, 0]), np.nan, 1.0)
    return {
        "iou_3d": pairs.iou_3d[matched] * solid,
        "iou_bev": pairs.iou_bev[matched] * solid,
        "coordinate_error": np.linalg.norm(difference[:, :3], axis=1),
        "distance_error": abs(cases.found.distance[result] - cases.truth.distance[label]),
        "orientation_error": abs(np.angle(np.exp(1j * difference[:, 6]), deg=True)),
    }
