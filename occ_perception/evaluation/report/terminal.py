"""The headline tables as text."""

from occ_perception.evaluation.evaluator import Evaluation
from occ_perception.evaluation.figures import ALL
from occ_perception.evaluation.report.grids import (
    Cell,
    Grid,
    activity_grid,
    class_grids,
    letter,
    scarce_classes,
)


def summary(evaluation: Evaluation) -> str:
    """Each class's headline figures, the activity, and the notes."""
    classes = class_grids(evaluation)
    names = [assessment.results.name for assessment in evaluation.assessments]
    legend = "\n".join(f"{letter(i)}: {name}" for i, name in enumerate(names))
    blocks = [legend] if len(names) > 1 else []
    for label, grids in classes.items():
        blocks += [
            f"== {'all classes' if label == ALL else label} ==",
            *(_table(grid) for grid in grids if grid.headline),
        ]
    notes = evaluation.notes + scarce_classes(evaluation, list(classes))
    if classes:
        notes.append(
            "In brackets: 95% intervals."
            + (" A * marks a difference whose interval leaves out zero." if len(names) > 1 else "")
        )
    text = "\n\n".join(
        [*blocks, _table(activity_grid(evaluation)), *(["\n".join(notes)] if notes else [])]
    )
    return "".join(
        character if character.isprintable() or character == "\n" else "?" for character in text
    )


def _table(grid: Grid) -> str:
    rows = [
        [grid.title, *grid.columns],
        *([f"  {name}", *map(_text, cells)] for name, cells in grid.rows),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _text(cell: Cell) -> str:
    if cell.missing:
        return cell.text + (f" ({cell.size})" if cell.size else "")
    size = cell.size.partition(" ")[0]
    if cell.interval:
        return (
            f"{cell.text}{'*' if cell.strong else ''} [{cell.interval.replace(' to', ',')}] {size}"
        )
    return cell.text
