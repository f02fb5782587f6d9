"""Which messages belong to one frame.

Stamps decide; arrival times only end the wait for what never comes.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from occ_perception.config import Settings
from occ_perception.messages.types import Message, stamp_of

Stream = tuple[str, str]
"""A kind of message and the sensor that it belongs to, or "" for a fused topic."""
FUSED = ""

_JUMP_NS = 150_000_000
"""A stamp this far behind its stream's last starts a new timeline, as when a bag loops.

A nearer one is out of order.
"""
_LATE_NS = 1_000_000_000
"""A camera's image is dropped if frames up to this much later have gone without it."""
_KEEP_NS = 5_000_000_000
_STARTING_NS = 3_500_000_000
_DELIVERING_SECONDS = 0.3
_NEAR_ENOUGH = 0.4
"""A message within this share of its stream's period is the nearest, so there is no need to wait
for the next."""
_SAME_ROUND = 0.75
"""Cameras group within this share of their period, so that a lost image cannot put one camera a
frame ahead."""


class _Queued(NamedTuple):
    stamp: int
    period: int
    arrival: float
    message: Message
    number: int
    """Its place in the order of arrival."""
    jumped: bool


@dataclass
class Bundle:
    """The messages of one frame, whose stamp is that of its earliest leading message."""

    stamp_ns: int
    messages: dict[Stream, Message] = field(default_factory=dict)
    missing: list[Stream] = field(default_factory=list)
    gaps: dict[Stream, int] = field(default_factory=dict)
    """For each missing stream that is delivering, the nanoseconds from this frame to its nearest
    stamp."""
    starting: list[Stream] = field(default_factory=list)
    """The missing streams that began soon after this frame, as when a node has just subscribed.

    That is no fault.
    """

    def of(self, kind: str) -> dict[str, Message]:
        """The messages of one kind, by sensor."""
        return {sensor: message for (k, sensor), message in self.messages.items() if k == kind}


class Streams(NamedTuple):
    """What makes up a frame."""

    lead: str
    """The kind of message that starts one: `points` from any LiDAR, or a kind from any camera."""
    nearest: Sequence[Stream] = ()
    """These join it within `max_skew`."""
    exact: Sequence[Stream] = ()
    """These must have its stamp."""


class Synchroniser:
    """Groups messages into bundles. `Streams` explains the arguments.

    A stream that once kept a frame waiting for the whole timeout is not waited for again until it
    delivers.
    """

    def __init__(
        self,
        settings: Settings,
        lead: str,
        nearest: Sequence[Stream] = (),
        exact: Sequence[Stream] = (),
    ) -> None:
        self._is_lidar_led = lead == "points"
        sensors = settings.lidars if self._is_lidar_led else settings.cameras
        self._leads = [(lead, sensor) for sensor in sensors]
        self.streams = [*self._leads, *nearest, *exact]
        self._skew = round(settings.max_skew * 1e9)
        self._timeout = settings.sync_timeout
        self._joined = dict.fromkeys(nearest, self._skew) | dict.fromkeys(exact, 0)
        self._derived = {stream for stream in exact if stream[1] == FUSED}
        """An earlier stage makes these, and may itself first wait for the whole timeout."""
        self._queues: dict[Stream, list[_Queued]] = defaultdict(list)
        self._newest: dict[Stream, _Queued] = {}
        self._began: dict[Stream, int] = {}
        self._numbers = count()
        self._silent: set[Stream | None] = set()
        self._done = Bundle(-_LATE_NS)
        self.absent: Collection[Stream] = ()
        """Streams that nobody publishes."""

    def push(self, stream: Stream, message: Message, now: float) -> None:
        """Take a message that arrived at `now` seconds."""
        stamp = stamp_of(message)
        queue = self._queues[stream]
        self._silent.discard(stream)
        self._began.setdefault(stream, stamp)
        step = stamp - self._newest[stream].stamp if stream in self._newest else 0
        self._newest[stream] = entry = _Queued(
            stamp, max(step, 0), now, message, next(self._numbers), step < -_JUMP_NS
        )
        if stream not in self._leads:
            queue[:] = [
                old for old in queue if old.stamp != stamp and self._may_be_needed(old, entry)
            ]
            insort(queue, entry, key=lambda entry: entry.stamp)
        elif not self._is_too_late(stream, entry):
            queue.append(entry)
            if entry.jumped:
                self._done = Bundle(-_LATE_NS)

    def is_silent(self, stream: Stream) -> bool:
        """Whether a stream has timed out, and not delivered since."""
        return stream in self._silent

    def pop(
        self, now: float, placed: Callable[[Bundle], bool] = lambda _: True, hold: float = 0.0
    ) -> Iterator[Bundle]:
        """The frames that are decided, in order.

        Each waits until it is `placed` by transforms, and for at least `hold`.
        """
        while heads := {
            stream: self._queues[stream][0] for stream in self._leads if self._queues[stream]
        }:
            first = min(heads.values(), key=lambda entry: entry.stamp)
            if now - first.arrival < hold:
                return
            window = min(self._skew, _SAME_ROUND * first.period or self._skew)
            group = {
                stream: entry
                for stream, entry in heads.items()
                if entry.stamp - first.stamp <= window
            }
            bundle = Bundle(first.stamp, {stream: entry.message for stream, entry in group.items()})
            unheard = [stream for stream in self._leads if stream not in heads]
            bundle.missing = [stream for stream in self._leads if stream not in group]
            undecided, used = self._join(
                bundle, {stream[1]: entry for stream, entry in group.items()}, first
            )
            awaited: set[Stream | None] = {*unheard, *undecided}
            if placed(bundle):
                self._silent.discard(None)
            else:
                awaited.add(None)
            late = awaited - self._silent - set(self.absent)
            if late and now - first.arrival < self._timeout * (2 if late & self._derived else 1):
                return
            self._silent |= awaited - set(self.absent)
            self._done, bundle.gaps = bundle, self._gaps(bundle.missing, first)
            bundle.starting = [
                stream
                for stream in bundle.gaps
                if 0 < self._began[stream] - first.stamp < _STARTING_NS
            ]
            for stream in group:
                del self._queues[stream][0]
            for stream, taken in used.items():
                self._queues[stream] = [
                    e for e in self._queues[stream] if self._outlives(e, taken, first.stamp)
                ]
            yield bundle

    def _join(
        self, bundle: Bundle, leads: dict[str, _Queued], first: _Queued
    ) -> tuple[list[Stream], dict[Stream, _Queued]]:
        """Add each stream's best message so far.

        Returns the streams whose next one could be better, and those added.
        """
        undecided = []
        used = {}
        for stream, skew in self._joined.items():
            kind, sensor = stream
            of_camera = sensor != FUSED and kind != "points" and not self._is_lidar_led
            if of_camera and sensor not in leads:
                continue
            stamp = leads[sensor].stamp if of_camera else bundle.stamp_ns
            at = self._index(stream, stamp)
            queue = self._queues[stream]
            settled = False
            if at:
                earlier = queue[at - 1]
                settled = stamp - earlier.stamp <= min(skew, _NEAR_ENOUGH * earlier.period)
            candidates = queue[max(at - 1, 0) : at if settled else at + 1]
            best = min(candidates, key=lambda entry: abs(entry.stamp - stamp), default=None)
            if best is not None and abs(best.stamp - stamp) <= skew:
                bundle.messages[stream] = best.message
                used[stream] = best
                settled = settled or best.stamp == stamp
            else:
                bundle.missing.append(stream)
            # After a jump back, later stamps are left from before it and do not show that the
            # stream has passed this one.
            passed = (
                stream in self._newest
                and self._newest[stream].stamp >= stamp
                and (stream in used or not first.jumped)
            )
            undecided += [] if settled or passed else [stream]
        return undecided, used

    def _is_too_late(self, stream: Stream, entry: _Queued) -> bool:
        """Whether its frame has gone without it. One from much earlier starts a new timeline."""
        behind = self._done.stamp_ns - entry.stamp
        is_out_of_order = stream in self._done.messages or entry.jumped
        return 0 < behind < (_JUMP_NS if is_out_of_order else _LATE_NS)

    def _may_be_needed(self, old: _Queued, new: _Queued) -> bool:
        """Frames from before a jump back are still under way for a while."""
        if old.stamp <= new.stamp:
            return new.stamp - old.stamp < _KEEP_NS
        return new.arrival - old.arrival < 2 * self._timeout

    def _outlives(self, entry: _Queued, taken: _Queued, stamp: int) -> bool:
        """Whether a later frame could take this message.

        One with no stamp would match for ever, so it is taken once.
        """
        is_in_reach = entry.stamp >= stamp - self._skew and entry.stamp != 0
        return entry.number > taken.number or is_in_reach

    def _gaps(self, streams: Sequence[Stream], first: _Queued) -> dict[Stream, int]:
        newest = {stream: self._newest[stream] for stream in streams if stream in self._newest}
        gaps = {}
        for stream, last in newest.items():
            if last.arrival > first.arrival - _DELIVERING_SECONDS:
                entries = (last, *self._queues[stream])
                gaps[stream] = min((entry.stamp - first.stamp for entry in entries), key=abs)
        return gaps

    def _index(self, stream: Stream, stamp: int) -> int:
        return bisect_left(self._queues[stream], stamp, key=lambda entry: entry.stamp)
