"""Move new outputs into a folder in which the user may already have corrected earlier ones.

Each file has three versions: as it was last delivered, as it is now, and as it would be now.
Whatever the user changed, added or deleted stays so.
"""

import hashlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from occ_perception.support.files import next_free, replace_file

_log = logging.getLogger(__name__)
Digests = Mapping[str, str]
"""Of the content of each file, by its path in the folder."""
SUMMARY = "run.json"
_LINES_BY_SEQUENCE = ("objects.jsonl", "frames.jsonl")
_LINKED_TABLES = "nuscenes_dataset/"
"""These refer to each other's rows, so they are replaced all together or not at all."""


def digests_of(folder: Path, names: Sequence[str] = ()) -> dict[str, str]:
    """Of these files, or else of every file under it."""
    return {name: digest for name in names or _files(folder) if (digest := _digest(folder / name))}


def deliver(new: Path, folder: Path, delivered: Digests) -> None:
    """Move the files of `new` into `folder`.

    One that clashes with a change is put aside, and named.
    """
    names = sorted({*_files(new), *delivered} - {SUMMARY})
    replaced, clashing = [], []
    for name in names:
        present = _digest(folder / name)
        if present == delivered.get(name):
            replaced.append(name)
        elif _digest(new / name) not in (present, delivered.get(name), None):
            clashing.append(name)
    if any(name.startswith(_LINKED_TABLES) for name in clashing):
        clashing = sorted(
            {*clashing, *(name for name in _files(new) if name.startswith(_LINKED_TABLES))}
        )
        replaced = [name for name in replaced if not name.startswith(_LINKED_TABLES)]

    known_sequences = _sequences(folder / "frames.jsonl")
    for name in _LINES_BY_SEQUENCE:
        if name in clashing and (folder / name).is_file():
            _append_sequences(new / name, folder / name, known_sequences)
            clashing.remove(name)
    aside = next_free("not_merged", folder)
    for name in clashing:
        _move(new / name, aside / name)
    for parent, _, _ in os.walk(new):
        (folder / Path(parent).relative_to(new)).mkdir(exist_ok=True)
    for name in replaced:
        _move(new / name, folder / name)
    if _digest(folder / SUMMARY) not in (None, delivered.get(SUMMARY)) and delivered.get(SUMMARY):
        _move(folder / SUMMARY, aside / f"edited-{SUMMARY}")
    _move(new / SUMMARY, folder / SUMMARY)
    if clashing:
        changed = ", ".join(sorted({name.partition("/")[0] for name in clashing}))
        _log.warning(
            "your changes to %s are kept; the new versions of those files are in %s", changed, aside
        )


def _files(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return [str(path.relative_to(folder)) for path in paths]


def _digest(path: Path) -> str | None:
    if path.is_symlink():
        return os.readlink(path)
    if path.is_dir():
        return "a folder"
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None


def _move(source: Path, target: Path) -> None:
    """A source that does not exist is a file that is no longer part of the output."""
    if os.path.lexists(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    else:
        target.unlink(missing_ok=True)


def _sequences(path: Path) -> set[object]:
    lines = path.read_bytes().splitlines() if path.is_file() else []
    return {_sequence_of(line) for line in lines}


def _sequence_of(line: bytes) -> str | None:
    try:
        return str(json.loads(line)["sequence"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _append_sequences(source: Path, target: Path, known: set[object]) -> None:
    """Add the lines of the sequences that are new to the folder."""
    content = target.read_bytes()
    present = set(content.splitlines())
    added = [
        line
        for line in source.read_bytes().splitlines()
        if line not in present and _sequence_of(line) not in known
    ]
    if content and not content.endswith(b"\n"):
        content += b"\n"
    replace_file(target, content + b"".join(line + b"\n" for line in added))
