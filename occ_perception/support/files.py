"""Writing files safely: an output appears whole, and never replaces an earlier one."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from occ_perception.support.errors import InputError

UNFINISHED = ".unfinished"
"""Marks work in progress, in the name of a file or a folder."""
_SUMMARIES = ("run.json", "metadata.yaml", "config.json")
"""A folder that holds one of these looks finished, so they are moved into it last."""
_CHECKSUM_BYTES = 4


def user_path(text: str | Path) -> Path:
    """A path as a shell would read it: `~` is the home folder, unless it is written `./~`."""
    path = Path(os.path.expanduser(text))
    return path.absolute() if str(path).startswith("~") else path


def cache_folder() -> Path:
    """Where engines are kept."""
    import platformdirs  # here, since launch files import this module with PyYAML alone

    chosen = os.environ.get("OCC_PERCEPTION_CACHE")
    return user_path(chosen or platformdirs.user_cache_dir("occ_perception")).resolve()


def next_free(name: str, parent: Path = Path("out")) -> Path:
    """The first of <name>-1, <name>-2, ... that does not exist."""
    candidates = (parent / f"{name}-{number}" for number in count(1))
    return next(path for path in candidates if not path.exists())


def is_free(folder: Path) -> bool:
    """Whether it is absent, or holds no more than a new volume or a killed command leaves."""
    if not folder.is_dir():
        return not os.path.lexists(folder)
    names = (path.name for path in folder.iterdir())
    return all(name == "lost+found" or name.startswith(UNFINISHED) for name in names)


def check_writable(folder: Path) -> None:
    """Refuse a folder that can be neither written to nor created."""
    lineage = (folder.absolute(), *folder.absolute().parents)
    nearest = next(path for path in lineage if os.path.lexists(path))
    try:
        os.rmdir(tempfile.mkdtemp(prefix=UNFINISHED, dir=nearest))
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}); choose another place"
        ) from error


def check_free(folder: Path) -> None:
    """Refuse, before any work is done, a place where a new output folder cannot be written."""
    if not is_free(folder):
        raise InputError(f"{folder} already exists and is not empty; choose another, or remove it")
    check_writable(folder)


@contextmanager
def new_folder(target: Path, keep_unfinished: bool = False) -> Iterator[Path]:
    """A path with the target's name to build a folder at. It does not exist yet.

    On success the folder is moved into place, and it is kept even if that move fails.
    Otherwise it is removed, unless the work cannot be repeated and so `keep_unfinished` is set.
    """
    target = Path(os.path.realpath(user_path(target)))
    check_free(target)
    if target.is_dir():
        # It may be a mount point, or some shell's working folder, so it has to stay itself.
        stage = Path(tempfile.mkdtemp(prefix=f"{UNFINISHED}-", dir=target))
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        stage = Path(
            tempfile.mkdtemp(prefix=f".{target.name[:50]}{UNFINISHED}-", dir=target.parent)
        )
    built = stage / target.name
    try:
        yield built
    except BaseException:
        if not keep_unfinished:
            shutil.rmtree(stage, ignore_errors=True)
        raise
    try:
        _move_into_place(built, target)
    except OSError as error:
        raise InputError(
            f"cannot move the finished output to {target} ({error.strerror}); it is kept in {built}"
        ) from error
    shutil.rmtree(stage, ignore_errors=True)


def _move_into_place(built: Path, target: Path) -> None:
    if not os.path.lexists(target):
        built.rename(target)
        return
    if not is_free(target):
        raise FileExistsError(0, "something else was put there in the meantime")
    for entry in sorted(built.iterdir(), key=lambda entry: entry.name in _SUMMARIES):
        entry.rename(target / entry.name)


def replace_file(path: Path, content: bytes) -> None:
    """Write a file so that a kill or a power cut leaves either the old content or the new."""
    with tempfile.TemporaryDirectory(prefix=f"{UNFINISHED}-", dir=path.parent) as stage:
        with Path(stage, path.name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        Path(stage, path.name).replace(path)


def write_checked(path: Path, content: bytes) -> None:
    """Write a cache entry, with a checksum."""
    replace_file(path, _checksum(content) + content)


def read_checked(path: Path) -> bytes | None:
    """The content of a cache entry, or None if it is absent or damaged."""
    with suppress(OSError), path.open("rb") as file:
        checksum = file.read(_CHECKSUM_BYTES)
        content = file.read()
        if content and checksum == _checksum(content):
            return content
    return None


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")
