"""Named arrays as the bytes of an .npz file."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from occ_perception.support.arrays import Array

_ENTRY_COUNT = slice(-12, -10)
"""Where a zip file with no comment says how many entries it has."""


def pack_arrays(arrays: Mapping[str, Array], compress: bool = False) -> bytes:
    """The content of an .npz file."""
    stream = io.BytesIO()
    save = np.savez_compressed if compress else np.savez
    save(stream, **arrays)  # type: ignore[arg-type]
    return stream.getvalue()


def unpack_arrays(content: bytes) -> dict[str, Array] | None:
    """The arrays, or None if the content is damaged.

    `np.load` alone does not tell: a wrong byte in a header can shorten an array or hide one.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
        if len(entries) != int.from_bytes(content[_ENTRY_COUNT], "little"):
            return None
        return {Path(name).stem: np.load(io.BytesIO(entry)) for name, entry in entries.items()}
    except Exception:  # Damage raises whatever the reader that meets it does.
        return None


def read_arrays(path: Path) -> dict[str, Array] | None:
    """The arrays of a file, or None if it is absent or damaged."""
    return unpack_arrays(path.read_bytes()) if path.is_file() else None
