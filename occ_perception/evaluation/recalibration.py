"""Fit `occlusion` to a rig: a gain and a bias on its logit."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from occ_perception.config import Settings
from occ_perception.support.arrays import Array

LEAST_OBJECTS = 10
"""Of visible and of occluded ones."""
_FOLDS = 5
_EDGE = 1e-5
"""Results are rounded to this."""
_LIMITS = {spec.name: spec.metadata.get("limits") for spec in fields(Settings)}


@dataclass(frozen=True)
class Recalibration:
    """The two settings, and the Brier score on the marks without and with them; the second is
    cross-validated."""

    occlusion_gain: float
    occlusion_bias: float
    brier_before: float
    brier_after: float

    def yaml(self) -> str:
        """A ROS parameter file, which `--settings` reads too."""
        lines = [
            f"    {name}: {getattr(self, name):.4f}\n"
            for name in ("occlusion_gain", "occlusion_bias")
        ]
        return "/**:\n  ros__parameters:\n" + "".join(lines)


def recalibrate(
    predicted: Array, occluded: Array, units: Array, used: tuple[float, float]
) -> Recalibration | None:
    """None if the marks do not rise with the prediction.

    `used` are the gain and the bias that made the predictions.
    """
    raw = (logit(predicted.clip(_EDGE, 1 - _EDGE)) - used[1]) / used[0]
    gain, bias = _fit(raw, occluded)
    if gain <= _LIMITS["occlusion_gain"][0]:  # type: ignore[index]
        return None
    held_out = np.zeros(len(raw))
    folds = np.unique(units, return_inverse=True)[1] % _FOLDS
    for fold in (folds == number for number in range(_FOLDS)):
        held_out[fold] = expit(np.polyval(_fit(raw[~fold], occluded[~fold]), raw[fold]))
    before = float(np.mean((predicted - occluded) ** 2))
    after = float(np.mean((held_out - occluded) ** 2))
    return Recalibration(gain, bias, before, after)


def _fit(raw: Array, occluded: Array) -> list[float]:
    """Platt's method: targets just short of 0 and 1 keep the gain finite when the marks separate
    perfectly."""
    targets = np.where(occluded, 1 - 1 / (occluded.sum() + 2), 1 / ((~occluded).sum() + 2))

    def loss(line: Array) -> float:
        logits = line[0] * raw + line[1]
        return float((np.logaddexp(0, logits) - targets * logits).sum())

    bounds = [_LIMITS["occlusion_gain"], _LIMITS["occlusion_bias"]]
    return minimize(loss, (1.0, 0.0), bounds=bounds).x.tolist()
