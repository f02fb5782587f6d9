"""The one set of Numba options, and where Numba keeps the machine code.

Numba watches only the file that defines a function, so it would miss a change in one that the
function calls. Each package's code is therefore kept in a folder named after all its sources.
"""

import atexit
import json
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from occ_perception.support.files import cache_folder, replace_file

_F = TypeVar("_F", bound=Callable[..., Any])
_ROOT = Path(__file__).parents[1]
_LAYERS = ("geometry", "scene", "amodal")
"""Compiled code may call that of its own package, and of those before it here."""
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
"""All of `fastmath` except the promise that no value is NaN or infinite: sensors break it."""
_CHECKSUMS = "checksums.json"
_LEAST_FREE_BYTES = 100_000_000


def compiled(function: _F) -> _F:
    """Compile on first use, and cache the machine code on disk."""
    return _compile(function, nogil=True, fastmath=_FAST_MATH)


def kernel(function: _F) -> _F:
    """Compile an inner loop: it may neither allocate nor meet a NaN, and counts no references."""
    return _compile(function, fastmath=True, _nrt=False, forceinline=True)


def _compile(function: _F, **options: Any) -> _F:
    import numba  # here, so that nodes with no compiled code start without it

    folder = _code_folder(function.__module__.split(".")[1])
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder or "")
    try:
        jit = numba.njit(cache=bool(folder), error_model="numpy", no_cfunc_wrapper=True, **options)
        return cast(_F, jit(function))
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _code_folder(package: str) -> Path | None:
    """The first place that has room, cleared of damaged files and of earlier sources' code."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    for place in [Path(chosen)] if chosen else [_ROOT / "__pycache__", cache_folder()]:
        folder = place / "machine_code" / f"{package}-{_checksum_of_sources(package):08x}"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > _LEAST_FREE_BYTES:
                for other in set(folder.parent.glob(f"{package}-*")) - {folder}:
                    shutil.rmtree(other, ignore_errors=True)
                atexit.register(_note_checksums, folder, _remove_damaged(folder))
                return folder
    return None


def _checksum_of_sources(package: str) -> int:
    below = _LAYERS[: _LAYERS.index(package)] if package in _LAYERS else _LAYERS
    files = [file for name in (*below, package) for file in sorted((_ROOT / name).rglob("*.py"))]
    return zlib.crc32(b"".join(file.read_bytes() for file in (Path(__file__), *files)))


def _remove_damaged(folder: Path) -> dict[str, int]:
    """Damaged machine code would crash the process. Returns the checksums that still hold."""
    noted: dict[str, int] = {}
    with suppress(OSError, ValueError, TypeError):
        noted = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    sound = {}
    for name, content in _files(folder).items():
        if noted.get(name) == zlib.crc32(content):
            sound[name] = noted[name]
        elif name in noted or not content.endswith(b"."):  # as all that Numba writes does
            (folder / name).unlink(missing_ok=True)
    if sound != noted:
        replace_file(folder / _CHECKSUMS, json.dumps(sound).encode())
    return sound


def _note_checksums(folder: Path, noted: dict[str, int]) -> None:
    with suppress(OSError):
        checksums = {name: zlib.crc32(content) for name, content in _files(folder).items()}
        if checksums != noted:
            replace_file(folder / _CHECKSUMS, json.dumps(checksums).encode())


def _files(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/*.nb[ci]")}
