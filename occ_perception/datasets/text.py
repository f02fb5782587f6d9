"""Text files, however their editor saved them."""

import codecs
import csv
import gc
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte-order mark."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing; add it, or check the folder") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


@contextmanager
def uncollected() -> Iterator[None]:
    """Reading makes a great many small objects and no garbage; the collector would take a third of
    the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def read_json(path: Path) -> Any:
    """A whole JSON file."""
    with expecting(path, "valid JSON"):
        return json.loads(read_text(path))


def read_json_lines(path: Path) -> list[Any]:
    """The value on each line that is not blank."""
    values = []
    for number, line in enumerate(
        read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1
    ):
        try:
            values += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path} line {number} is not valid JSON; write one object a line"
            ) from error
    return values


def read_columns(path: Path, first: str, second: str) -> list[tuple[int, str, str]]:
    """The number of each row under a CSV file's header, and its two cells in lower case, whichever
    separator it uses."""
    data = path.read_bytes()
    # Cells are only compared, so any 8-bit encoding will do.
    text = data.decode(
        "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig",
        "replace",
    )
    for separator in ",;\t|":
        try:
            table = csv.reader(
                io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
            )
            rows = [[cell.strip().lower() for cell in row] for row in table]
        except csv.Error:
            continue
        for start, header in (
            (i, row) for i, row in enumerate(rows) if first in row and second in row
        ):
            if header.count(second) > 1:
                raise InputError(f"{path} has two '{second}' columns; keep one")
            body = (
                (number, row + [""] * len(header))
                for number, row in enumerate(rows, 1)
                if number > start and row != header
            )
            return [
                (number, row[header.index(first)], row[header.index(second)])
                for number, row in body
            ]
    raise InputError(
        f"{path} has no columns '{first}' and '{second}'; save it as CSV, with that header"
    )


@contextmanager
def expecting(path: Path, what: str) -> Iterator[None]:
    """Turn what a wrong structure raises into one line."""
    try:
        yield
    except KeyError as error:
        raise InputError(
            f"{path} is not {what}: it lacks {error}; correct it, or copy it again"
        ) from error
    except RecursionError as error:
        raise InputError(
            f"{path} is not {what}: it is nested too deeply; correct it, or copy it again"
        ) from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(
            f"{path} is not {what}: {first_line(error)[:160]}; correct it, or copy it again"
        ) from error


def inert(cell: str) -> str:
    """A CSV cell that stays text. A spreadsheet would run one that starts like a formula."""
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
