"""An evaluation as files: metrics.json, and report.html, which needs no other file."""

import json
from base64 import b64encode
from dataclasses import asdict
from pathlib import Path
from typing import Any

from occ_perception import __version__
from occ_perception.evaluation.evaluator import Evaluation
from occ_perception.evaluation.figures import Figures
from occ_perception.evaluation.report.gallery import gallery
from occ_perception.evaluation.report.grids import (
    activity_grid,
    class_grids,
    letter,
    scarce_classes,
)
from occ_perception.support.files import user_path
from occ_perception.support.optional import require

FORMAT_VERSION = 1
REPORT = "report.html"
METRICS = "metrics.json"
RECALIBRATION = "recalibration.yaml"


def require_report() -> None:
    """Refuse early what could not be finished."""
    require("evaluation", "the report", "jinja2", "matplotlib")


def write_report(evaluation: Evaluation, folder: Path) -> None:
    """Write the files into a folder, with the recalibration if there is one."""
    require_report()
    from occ_perception.evaluation.report.plots import plots

    folder = user_path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    metrics = json.dumps(as_json(evaluation), indent=1, allow_nan=False)
    (folder / METRICS).write_text(metrics + "\n", encoding="utf-8")
    if evaluation.recalibration is not None:
        (folder / RECALIBRATION).write_text(evaluation.recalibration.yaml(), encoding="utf-8")
    classes = class_grids(evaluation)
    labels = evaluation.labels
    page = render(
        REPORT,
        evaluation=evaluation,
        names={
            letter(i): assessment.results.name
            for i, assessment in enumerate(evaluation.assessments)
        },
        notes=evaluation.notes + scarce_classes(evaluation, list(classes)),
        classes=classes,
        activity=activity_grid(evaluation),
        plots=plots(evaluation),
        galleries=[(each.results.name, *gallery(each, labels)) for each in evaluation.assessments]
        if labels
        else [],
    )
    (folder / REPORT).write_text(page, encoding="utf-8", errors="replace")


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    """Figures nest by class, metric and group."""
    results = []
    for number, each in enumerate(evaluation.assessments):
        entry = {
            "name": each.results.name,
            "activity": asdict(each.activity),
            "figures": _nested(each.figures),
        }
        if number:
            entry["difference_from_first"] = _nested(evaluation.difference(number))
        results.append(entry)
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "labelled_frames": evaluation.frames,
        "draws": evaluation.draws,
        "notes": evaluation.notes,
        "recalibration": None
        if evaluation.recalibration is None
        else asdict(evaluation.recalibration),
        "results": results,
    }


def render(template: str, **values: Any) -> str:
    """One of the pages beside this file, with every value escaped."""
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    pages.filters["base64"] = lambda data: b64encode(data).decode()
    return pages.get_template(template).render(version=__version__, **values)


def _nested(figures: Figures) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (label, metric, group), figure in figures.items():
        given = {name: value for name, value in vars(figure).items() if value is not None}
        entry = {"value": None} | given
        del entry["draws"]
        rounded = {
            name: round(value, 6) if isinstance(value, float) else value
            for name, value in entry.items()
        }
        tree.setdefault(label, {}).setdefault(metric, {})[group] = rounded
    return tree
