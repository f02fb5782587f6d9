"""How good results are, and where they fail. `docs/evaluation.md` defines every figure."""

from occ_perception.datasets.truth import open_labels
from occ_perception.evaluation.evaluator import Evaluation, evaluate
from occ_perception.evaluation.figures import Figure, Key
from occ_perception.evaluation.report.files import write_report
from occ_perception.results.reading import Results, open_results

__all__ = [
    "Evaluation",
    "Figure",
    "Key",
    "Results",
    "evaluate",
    "open_labels",
    "open_results",
    "write_report",
]
