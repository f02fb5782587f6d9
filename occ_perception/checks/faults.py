"""A fault is one line of text and a level."""

import logging
import re
from collections import Counter
from collections.abc import Callable

from occ_perception.support.errors import InputError

OK, WARN, ERROR = range(3)
"""As on /diagnostics. With an ERROR, a sensor cannot be used."""

Report = Callable[[str, int], None]

_log = logging.getLogger(__name__)
_LASTING = 3


def kind_of(fault: str) -> str:
    """The same for two reports of one fault that differ only in their figures."""
    return re.sub(r"\b\d[\d.x,]*(e[+-]\d+)?\b", "#", fault)


class Tally:
    """In how many of a recording's frames each fault stands.

    One that lasts is logged at once, and not only at the end.
    """

    def __init__(self) -> None:
        self.frames = 0
        self._counts: Counter[str] = Counter()
        self._words: dict[str, tuple[str, int]] = {}
        self._current: set[str] = set()
        self._unusable: Counter[str] = Counter()

    def report(self, fault: str, level: int) -> None:
        """Note a fault of the frame that is being put together."""
        self._current.add(kind := kind_of(fault))
        self._words.setdefault(kind, (fault, level))

    def next_frame(self) -> None:
        """Close that frame."""
        self.frames += 1
        self._counts.update(sorted(self._current))
        self._unusable.update({self._sensor(kind) for kind in self._current})
        for kind in (kind for kind in self._current if self._counts[kind] == _LASTING):
            _log.warning("%s", self._words[kind][0])
        self._current = set()

    def summary(self) -> list[str]:
        """Each fault, the commonest first."""
        return [
            f"in {count} of {self.frames} frames, {self._words[kind][0]}"
            for kind, count in self._counts.most_common()
        ]

    def refuse_lasting(self) -> None:
        """Give up if a sensor has been of no use in any frame."""
        for kind, _ in self._counts.most_common():
            if (sensor := self._sensor(kind)) and self._unusable[sensor] >= self.frames:
                raise InputError(self._words[kind][0])

    def _sensor(self, kind: str) -> str:
        """The one that a fault puts out of use, if any. Its text starts by naming it, in quotes."""
        text, level = self._words[kind]
        return "'".join(text.split("'")[:2]) if level == ERROR else ""
