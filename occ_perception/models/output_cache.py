"""Networks' raw outputs on disk.

They depend on no threshold, so other settings can reuse them exactly.
"""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from occ_perception import __version__
from occ_perception.support.archives import pack_arrays, read_arrays
from occ_perception.support.arrays import Array
from occ_perception.support.files import check_writable, replace_file, user_path

_FORMAT = 2
"""Raise this when stored outputs may no longer be trusted."""


class OutputCache:
    """A folder with a file for each network and input.

    It is safe to share between runs, and to delete.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = user_path(folder)
        if not self._folder.is_dir():
            check_writable(self._folder)
            self._folder.mkdir(parents=True, exist_ok=True)
        self.reused = 0
        self.computed = 0

    def recall(self, facts: tuple[object, ...], inputs: Sequence[Array]) -> list[Array] | None:
        """The outputs for these facts and inputs, unless they are absent or damaged."""
        return self._read(self._path(facts, inputs))

    def remember(
        self, facts: tuple[object, ...], inputs: Sequence[Array], compute: Callable[[], list[Array]]
    ) -> list[Array]:
        """What `compute` gave for these facts and inputs, calling it only if that is not in the
        folder."""
        path = self._path(facts, inputs)
        if (outputs := self._read(path)) is None:
            outputs = compute()
            replace_file(path, pack_arrays({str(i): output for i, output in enumerate(outputs)}))
            self.computed += 1
        return outputs

    def _read(self, path: Path) -> list[Array] | None:
        if not (arrays := read_arrays(path)):
            return None
        self.reused += 1
        return list(arrays.values())

    def _path(self, facts: tuple[object, ...], inputs: Sequence[Array]) -> Path:
        key = hashlib.sha256(repr((__version__, _FORMAT, *facts)).encode())
        for array in inputs:
            key.update(np.ascontiguousarray(array).data)
        return self._folder / f"{key.hexdigest()[:32]}.npz"
