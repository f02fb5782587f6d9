"""The constants that were chosen with labelled data.

They are all in fitted.json, which `tools/fit_constants.py` writes. `docs/architecture.md` says
what each section is for.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FITTED_FILE = Path(__file__).with_name("fitted.json")


@dataclass(frozen=True)
class LogisticModel:
    """A probability from named features."""

    bias: float
    weights: Mapping[str, float]

    @classmethod
    def of(cls, section: Mapping[str, float]) -> "LogisticModel":
        """From a section of the file."""
        return cls(
            section["bias"], {name: each for name, each in section.items() if name != "bias"}
        )

    def probability(self, features: NamedTuple) -> Any:
        """The features are numbers, or arrays with a row for each case."""
        terms = (weight * getattr(features, name) for name, weight in self.weights.items())
        return logistic(sum(terms, self.bias))


class Fitted:
    """The file's sections. Read them when they are needed, since the fitting tool swaps them."""

    def __init__(self, sections: Mapping[str, Any]) -> None:
        self.sections = sections
        self.cost: Mapping[str, float] = sections["cost"]
        """The weights of the fit's cost, for a vehicle that a detector has boxed."""
        self.open_bodies: Mapping[str, float] = sections["open_bodies"]
        """What differs for people and cycles: returns lie all through them, and rays pass."""
        self.trusted_boxes: Mapping[str, float] = sections["trusted_boxes"]
        """What differs for image boxes that were drawn, and not detected."""
        self.range_sources: Mapping[str, Mapping[str, Any]] = sections["range_sources"]
        self.shapes: Mapping[str, Mapping[str, Any]] = sections["shapes"]
        self.fit: Mapping[str, float] = sections["fit"]
        self.tracking: Mapping[str, Mapping[str, float]] = sections["tracking"]
        self.annotation: Mapping[str, float] = sections["annotation"]
        self.box_solver: Mapping[str, float] = sections["box_solver"]
        self.existence = LogisticModel.of(sections["existence"])
        self.tightness = LogisticModel.of(sections["tightness"])
        self.occlusion = {
            name: LogisticModel.of(each) for name, each in sections["occlusion"].items()
        }


FITTED = Fitted(json.loads(FITTED_FILE.read_bytes()))


@contextmanager
def trying(sections: Mapping[str, Any]) -> Iterator[None]:
    """Put other constants in place of the file's, for pipelines that are made meanwhile."""
    shipped = dict(vars(FITTED))
    vars(FITTED).update(vars(Fitted(sections)))
    try:
        yield
    finally:
        vars(FITTED).update(shipped)


def logistic(log_odds: Any) -> Any:
    """The probability that has these log odds."""
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def log_odds_of(probability: Any) -> Any:
    """The inverse of `logistic`."""
    return np.log(probability / (1 - probability))
