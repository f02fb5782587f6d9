"""Unpack as much as a damaged or cut stream still gives."""

import bz2
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_UNPACKERS: dict[str, Any] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}
_MOST_BYTES = 2**31 - 1
_BLOCK = 1 << 16


def inflate(data: bytes, compression: str) -> bytes:
    """A chunk or a message; nothing if it is damaged."""
    if compression in ("", "none"):
        return data
    try:
        limit = -1 if compression == "lz4" else _MOST_BYTES
        return _UNPACKERS[compression]().decompress(data, limit)
    except (KeyError, zstd.ZstdError, RuntimeError, OSError, EOFError):
        return b""


def unpack_file(source: Path, target: Path) -> None:
    """A whole zstd file, up to where it is cut or damaged."""
    with (
        zstd.open(source) as packed,
        target.open("wb") as plain,
        suppress(EOFError, zstd.ZstdError),
    ):
        while block := packed.read1(_BLOCK):
            plain.write(block)
