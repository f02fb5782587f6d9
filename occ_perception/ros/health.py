"""What a node says of itself, in its log and on /diagnostics."""

import logging
import time
from collections import Counter
from typing import Any

from rclpy.node import Node

from occ_perception.messages.types import DIAGNOSTICS, header, new
from occ_perception.ros.topics import Output

OK, WARN, ERROR = range(3)
_FAULT_SECONDS = 2.5
_REPEAT_SECONDS = 30.0


class Health:
    """A fault stands until it has not been reported for a while, and is logged when it starts and then now and again."""

    def __init__(self, node: Node) -> None:
        self._node, self._output = node, Output(node, "/diagnostics", DIAGNOSTICS)
        self._faults: dict[str, tuple[int, float, float]] = {}
        self.counts: Counter[str] = Counter(frames=0, dropped=0)
        self.facts: dict[str, Any] = {}

    def report(self, fault: str, level: int = ERROR) -> None:
        """Note a fault, in words that name its cause and its fix."""
        now = time.monotonic()
        logged = self._faults.get(fault, (level, now, -_REPEAT_SECONDS))[2]
        if now - logged >= _REPEAT_SECONDS:
            logging.getLogger(__name__).log(logging.ERROR if level == ERROR else logging.WARNING, "%s", fault)
            logged = now
        self._faults[fault] = level, now, logged

    def publish(self) -> None:
        """Send the status."""
        now = time.monotonic()
        self._faults = {fault: state for fault, state in self._faults.items() if now - state[1] < _REPEAT_SECONDS}
        standing = {fault: level for fault, (level, seen, _) in self._faults.items() if now - seen < _FAULT_SECONDS}
        values = [new("diagnostic_msgs/msg/KeyValue", key=k, value=str(v)) for k, v in {**self.counts, **self.facts}.items()]
        status = new(
            "diagnostic_msgs/msg/DiagnosticStatus",
            level=max(standing.values(), default=OK),
            name=self._node.get_fully_qualified_name(),
            message=" | ".join(standing) or "ok",
            hardware_id="occ_perception",
            values=values,
        )
        self._output.publish(new(DIAGNOSTICS, header=header(self._node.get_clock().now().nanoseconds, ""), status=[status]))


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
