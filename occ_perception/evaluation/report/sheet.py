"""A sample of results for a person to mark, and what the marks say."""

import csv
import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from occ_perception.datasets.recording import Recording, frames_at
from occ_perception.datasets.table import known
from occ_perception.datasets.text import inert, read_columns
from occ_perception.drawing.close_up import close_up, jpeg, view_named
from occ_perception.evaluation.cases import Side
from occ_perception.evaluation.evaluator import Evaluation
from occ_perception.evaluation.figures import ALL, Bootstrap, Figures
from occ_perception.evaluation.groups import LEVELS
from occ_perception.evaluation.matching import ranks_within
from occ_perception.evaluation.metrics.occlusion import Sightings, cues_of, occlusion_figures
from occ_perception.evaluation.recalibration import LEAST_OBJECTS, recalibrate
from occ_perception.evaluation.report.files import render
from occ_perception.results.reading import Results
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_MARKS = {word: level for level, name in enumerate(LEVELS) for word in (name, name[0])}
_SKIPPED = ("", "skip", "s")
_OUTLINE = (255, 230, 0)


def write_sample(
    folder: Path, results: Results, recording: Recording, count: int, seed: int = 0
) -> int:
    """Write crops/, sheet.csv and sheet.html, none of which shows a score.

    Returns how many objects they hold.
    """
    found = _side(results)
    rng = np.random.default_rng(seed)
    table = found.table
    eligible = rng.permutation(
        np.flatnonzero(found.judgeable & known(found.height) & ~(table.time_since_seen > 0))
    )
    # Every track once, before any twice.
    turns = ranks_within(found.ids[eligible], np.arange(len(eligible)))
    chosen = rng.permutation(eligible[np.argsort(turns, kind="stable")[:count]])
    if not len(chosen):
        raise InputError(
            f"{results.name} has no detected object of 25 pixels or more to mark; "
            "in a bag, record scored_2d too"
        )
    indices = np.unique(table.frame[chosen]).tolist()
    crops = {}
    for place, frame in frames_at(recording, [results.frames[i] for i in indices]):
        for row in chosen[table.frame[chosen] == indices[place]].tolist():
            if (view := view_named(frame, table.camera[row])) is not None:
                box = table.box2d[row] if known(table.box2d)[row] else table.amodal_box2d[row]
                crops[row] = jpeg(close_up(view, box, outline=_OUTLINE))
    if not crops:
        raise InputError(
            f"the data has none of the frames of {results.name}; "
            "give --data what these results came from"
        )
    (folder / "crops").mkdir(parents=True)
    entries = []
    for number, row in enumerate((row for row in chosen.tolist() if row in crops), 1):
        name = f"{number:04d}_{_code(results, row)}.jpg"
        (folder / "crops" / name).write_bytes(crops[row])
        entries.append((name, "", str(table.label[row]), str(results.frames[table.frame[row]])))
    with (folder / "sheet.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("crop", "mark", "class", "frame"))
        writer.writerows(map(inert, entry) for entry in entries)
    (folder / "sheet.html").write_text(render("sheet.html", entries=entries), encoding="utf-8")
    return len(entries)


def read_marks(path: Path, results: Results) -> dict[int, int]:
    """The level of each marked row of the results."""
    marks: dict[int, int] = {}
    for number, crop, mark in (
        entry for entry in read_columns(path, "crop", "mark") if entry[2] not in _SKIPPED
    ):
        place = f"{path} row {number}"
        code = re.search(r"r(\d{1,12})-[0-9a-f]{6}", crop)
        if mark not in _MARKS:
            raise InputError(
                f"{place} is marked {mark!r}; write visible, partial or heavy, or leave it empty"
            )
        if (
            code is None
            or (row := int(code[1])) >= len(results.objects)
            or code[0] != _code(results, row)
        ):
            raise InputError(
                f"{place} names {crop!r}, which is no crop of {results.name}; "
                "give the results that were sampled"
            )
        if marks.setdefault(row, _MARKS[mark]) != _MARKS[mark]:
            raise InputError(f"{place} gives {crop} a second, different mark; keep one")
    if not marks:
        raise InputError(
            f"{path} has no marks; write visible, partial or heavy in its 'mark' column"
        )
    return marks


def with_marks(evaluation: Evaluation, marks: dict[int, int], seed: int = 0) -> Evaluation:
    """An evaluation of one set of results with no truth, with the occlusion figures of these marks
    and a recalibration."""
    (assessment,) = evaluation.assessments
    results = assessment.results
    rows, level = np.array(sorted(marks.items())).T
    found = _side(results)
    cues = cues_of(found.table)
    units = np.unique(found.ids[rows], return_inverse=True)[1]
    bootstrap = Bootstrap(int(units.max()) + 1, seed=seed)
    labels = found.table.label[rows]
    figures = Figures()
    for label in (*np.unique(labels).tolist(), ALL):
        own = (labels == label) | (label == ALL)
        values = {name: column[rows[own]] for name, column in cues.items()}
        figures |= occlusion_figures(
            label, Sightings(values, level[own], units[own], np.full(own.sum(), np.nan)), bootstrap
        )
    notes = [
        f"The occlusion figures are of {len(rows)} marked crops, "
        f"which show {bootstrap.objects} objects."
    ]
    evaluation = replace(
        evaluation, assessments=[replace(assessment, figures=figures)], draws=bootstrap.draws
    )
    scored = known(cues["occlusion"][rows])
    return _recalibrated(
        evaluation, cues["occlusion"][rows[scored]], level[scored] > 0, units[scored], notes
    )


def _recalibrated(
    evaluation: Evaluation, predicted: Array, occluded: Array, units: Array, notes: list[str]
) -> Evaluation:
    used = evaluation.assessments[0].results.calibration
    fitted = None
    if min(len(np.unique(units[side])) for side in (occluded, ~occluded)) < LEAST_OBJECTS:
        notes.append(
            "Too few for a recalibration, "
            f"which needs {LEAST_OBJECTS} visible and as many occluded scored objects."
        )
    elif used is not None and np.isnan(used).any():
        notes.append(
            "There is no recalibration: "
            "occlusion_gain or occlusion_bias was tuned while this bag was recorded."
        )
    elif (fitted := recalibrate(predicted, occluded, units, used or (1.0, 0.0))) is None:
        notes.append(
            "There is no recalibration: "
            "objects marked as occluded do not score higher than the others."
        )
    elif used is None:
        notes.append(
            "These results do not record their settings. "
            "The recalibration assumes that they had none before."
        )
    return replace(evaluation, recalibration=fitted, notes=evaluation.notes + notes)


def _side(results: Results) -> Side:
    return Side.of(results.objects, [key.sequence for key in results.frames])


def _code(results: Results, row: int) -> str:
    """The row, and a checksum by which a sheet of other results is refused."""
    table = results.objects
    identity = (
        f"{results.frames[table.frame[row]]} {table.track[row]} {table.score[row]:.4f} "
        f"{table.occlusion[row]:.4f}"
    )
    return f"r{row}-{zlib.crc32(identity.encode()) & 0xFFFFFF:06x}"
