"""What a node says of itself, in its log and on /diagnostics."""

import logging
import time
from collections import Counter
from typing import Any, NamedTuple

from rclpy.node import Node

from occ_perception.checks.faults import ERROR, OK, kind_of
from occ_perception.messages.types import DIAGNOSTICS, header, new
from occ_perception.ros.parts.topics import Publisher

HARDWARE = "occ_perception"
_FAULT_SECONDS = 2.5
_REPEAT_SECONDS = 30.0


class _Fault(NamedTuple):
    text: str
    level: int
    seen: float
    logged: float


class Health:
    """A fault stands until it has not been reported for a while, and is logged when it starts and
    then now and again."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._output = Publisher(node, "/diagnostics", DIAGNOSTICS)
        self._faults: dict[str, _Fault] = {}
        self.counts: Counter[str] = Counter(frames=0, dropped=0, skipped=0)
        self.facts: dict[str, Any] = {}
        self._had_faults = False

    def report(self, fault: str, level: int = ERROR) -> None:
        """Note a fault, in words that name its cause and its fix."""
        now = time.monotonic()
        kind = kind_of(fault)
        logged = self._faults[kind].logged if kind in self._faults else now - _REPEAT_SECONDS - 1
        if now - logged >= _REPEAT_SECONDS:
            severity = logging.ERROR if level == ERROR else logging.WARNING
            logging.getLogger(__name__).log(severity, "%s", fault)
            logged = now
        self._faults[kind] = _Fault(fault, level, now, logged)

    def standing(self) -> dict[str, int]:
        """The faults that hold now, with their levels."""
        now = time.monotonic()
        self._faults = {
            kind: fault
            for kind, fault in self._faults.items()
            if now - fault.seen < _REPEAT_SECONDS
        }
        return {
            fault.text: fault.level
            for fault in self._faults.values()
            if now - fault.seen < _FAULT_SECONDS
        }

    def publish(self) -> None:
        """Send the status."""
        standing = self.standing()
        if self._had_faults and not standing:
            logging.getLogger(__name__).info("all is well again")
        self._had_faults = bool(standing)
        values = [
            new("diagnostic_msgs/msg/KeyValue", key=k, value=str(v))
            for k, v in {**self.counts, **self.facts}.items()
        ]
        status = new(
            "diagnostic_msgs/msg/DiagnosticStatus",
            level=max(standing.values(), default=OK),
            name=self._node.get_fully_qualified_name(),
            message=" | ".join(standing) or "ok",
            hardware_id=HARDWARE,
            values=values,
        )
        self._output.publish(
            new(
                DIAGNOSTICS,
                header=header(self._node.get_clock().now().nanoseconds, ""),
                status=[status],
            )
        )


class RosLog(logging.Handler):
    """Sends the core's log to a node's logger, which wants each severity from a line of its own."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())
