"""Built engines on disk: checksummed, written atomically, and built by one process at a time."""

import hashlib
import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import filelock

from occ_perception.models.runtimes.engine import EngineError
from occ_perception.support.errors import InputError
from occ_perception.support.files import cache_folder, read_checked, write_checked

_log = logging.getLogger(__name__)
_T = TypeVar("_T")


def cached(
    name: str,
    key: Mapping[str, object],
    build: Callable[[Path], bytes],
    load: Callable[[bytes], _T | None],
) -> _T:
    """Load an entry, first building it if it is absent, damaged or refused.

    `name` ends in the kind of entry, as in `net.engine`.
    `build` is given a scratch folder. `load` refuses an entry by returning None.
    """
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:20]
    stem, _, kind = name.partition(".")
    path = cache_folder() / f"{stem}-{digest}.{kind}"
    # Reading takes no lock, so a read-only cache works.
    if (loaded := _load(path, load)) is not None:
        return loaded
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path.with_suffix(".lock"))
        if not _acquire_now(lock):
            _log.info("waiting for another process that is building %s", name)
            lock.acquire()
        try:
            if (loaded := _load(path, load)) is None:
                if path.exists():
                    _log.warning("the cached engine %s does not load, so it is built again", path)
                _store(path, build)
                loaded = _load(path, load)
        finally:
            lock.release()
    except OSError as error:
        raise InputError(
            f"cannot write the engine cache {path.parent}: {error.strerror}; "
            "set OCC_PERCEPTION_CACHE to a writable folder"
        ) from error
    if loaded is None:
        raise EngineError(f"the newly built engine {path} does not load; free some memory")
    return loaded


def _acquire_now(lock: filelock.BaseFileLock) -> bool:
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        return False
    return True


def _load(path: Path, load: Callable[[bytes], _T | None]) -> _T | None:
    content = read_checked(path)
    return None if content is None else load(content)


def _store(path: Path, build: Callable[[Path], bytes]) -> None:
    prefix = f"{path.stem}.building-"
    for abandoned in path.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as scratch:
        write_checked(path, build(Path(scratch)))
