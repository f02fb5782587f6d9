"""Feed the live nodes in real time, and measure what comes back."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from occ_perception.config import Settings
from occ_perception.data.frames import Frame
from occ_perception.experiments.benchmark.timing import Row
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.types import DETECTIONS_3D, DIAGNOSTICS, Message, stamp_of
from occ_perception.ros.graph import isolate
from occ_perception.ros.processes import NodeProcesses
from occ_perception.ros.tools.player import Player, playing
from occ_perception.support.errors import InputError

_RATE, _OVERLOAD = 10, 30
_SETTLING_SECONDS = 3.0
_DRAIN_SECONDS = 2.0
_START_SECONDS = 300.0
_HELD_FRAMES = 20


def live(frames: Sequence[Frame], settings: Settings, seconds: float) -> list[Row]:
    """From a cold graph with warm caches to its first result; then the sensors' rate; then
    overload, for a third as long."""
    isolate()
    started = time.perf_counter()
    processes = NodeProcesses(settings)
    with playing(settings, processes) as player:
        feed = _Feed(player, processes, frames)
        while not feed.latencies:
            if time.perf_counter() - started > _START_SECONDS:
                raise InputError(
                    "the nodes published nothing; fix the cause that they printed above"
                )
            feed.send(_RATE)
        start = Row(
            "live: start to first result",
            [1e3 * (time.perf_counter() - started)],
            peak_mb=feed.megabytes(),
        )
        return [start, feed.measure(_RATE, seconds), feed.measure(_OVERLOAD, seconds / 3)]


class _Feed:
    """Plays a drive forth and back without end.

    Unrelated frames are each held for a while, as a scene that stands still.
    """

    def __init__(self, player: Player, processes: NodeProcesses, frames: Sequence[Frame]) -> None:
        self._player = player
        self._processes = processes
        held = [frame for frame in frames for _ in range(_HELD_FRAMES if frame.standalone else 1)]
        self._frames = held + held[-2:0:-1]
        self._numbers = count()
        self._stamp = 10**9
        self._due = time.perf_counter()
        self._sent: dict[int, float] = {}
        self.latencies: dict[int, float] = {}
        self._counts: dict[tuple[str, str], int] = {}
        player.listen("scored_3d", DETECTIONS_3D, self._note_result)
        player.listen("/diagnostics", DIAGNOSTICS, self._note_status)

    def send(self, rate: float) -> int:
        """Publish the next frame when it is due, and return its stamp."""
        self._player.spin_until(lambda: False, self._due - time.perf_counter())
        number = next(self._numbers)
        self._stamp = self._stamp + round(1e9 / rate)
        frame = self._frames[number % len(self._frames)]
        views = tuple(replace(view, stamp_ns=self._stamp) for view in frame.views)
        scans = tuple(replace(scan, stamp_ns=self._stamp) for scan in frame.scans)
        frame = replace(frame, views=views, scans=scans, stamp_ns=self._stamp)
        self._sent[self._stamp] = now = time.perf_counter()
        for topic, message in frame_messages(frame, number == 0):
            self._player.publish(topic, message)
        self._due = max(self._due + 1 / rate, now)
        return self._stamp

    def measure(self, rate: float, seconds: float) -> Row:
        """The latency from an image to its `scored_3d`."""
        for _ in range(round(_SETTLING_SECONDS * rate)):
            self.send(rate)
        before = dict(self._counts)
        stamps = []
        memory = []
        for number in range(total := max(round(seconds * rate), 1)):
            stamps.append(self.send(rate))
            memory += [round(self.megabytes())] if number in (0, total // 2, total - 1) else []
        counted = {key: value - before.get(key, 0) for key, value in self._counts.items()}
        for _ in range(round(_DRAIN_SECONDS * rate)):
            self.send(rate)
        latencies = [self.latencies[stamp] for stamp in stamps if stamp in self.latencies]
        facts = {
            "scored": f"{len(latencies)} of {total} ({len(latencies) / total:.1%})",
            **{
                key: sum(n for (_, name), n in counted.items() if name == key)
                for key in ("followed", "dropped")
            },
            "MB_at_start,_middle_and_end": memory,
        }
        return Row(f"live: latency at {rate} Hz", latencies, peak_mb=max(memory), facts=facts)

    def megabytes(self) -> float:
        """The nodes' memory, in which a page that they share counts once."""
        texts = (
            Path(f"/proc/{child.pid}/smaps_rollup").read_text()
            for child in self._processes.children.values()
        )
        sizes = re.findall(r"^Pss:\s+(\d+)", "\n".join(texts), re.MULTILINE)
        return sum(map(int, sizes)) / 1024

    def _note_result(self, message: Message) -> None:
        stamp = stamp_of(message)
        self.latencies[stamp] = 1e3 * (time.perf_counter() - self._sent[stamp])

    def _note_status(self, message: Message) -> None:
        for status in message.status:
            self._counts |= {
                (status.name, v.key): int(v.value)
                for v in status.values
                if v.key in ("followed", "dropped")
            }
