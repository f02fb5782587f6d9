"""Settings that change while the graph runs.

A change made on one node reaches all, even one that starts later.
"""

import json
import time
from collections.abc import Callable, Mapping, Sequence

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from occ_perception.config import TUNABLE, Settings
from occ_perception.messages.types import TEXT, Message, new
from occ_perception.ros.parts.topics import Publisher
from occ_perception.support.errors import InputError

TOPIC = "tuning"

Changes = Mapping[str, tuple[int, float]]
"""For each setting that was changed, the time and the value."""


class Tuning:
    """Each node repeats all the changes that it knows of on a latched topic, and the newest of each
    setting wins."""

    def __init__(self, node: Node, apply: Callable[[Mapping[str, float]], None]) -> None:
        self._node = node
        self._apply = apply
        self._output = Publisher(node, TOPIC, TEXT, depth=1, latched=True)
        self._known: Changes = {}
        self._unshown = self._showing = False
        node.add_on_set_parameters_callback(self._on_set)

    def hear(self, message: Message) -> None:
        """Take another node's changes."""
        try:
            heard = {
                name: (int(stamp), value)
                for name, (stamp, value) in json.loads(message.data).items()
            }
        except (AttributeError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise InputError(
                f"the topic '{TOPIC}' holds somebody else's message; remap it"
            ) from error
        newer = [name for name, (stamp, _) in heard.items() if stamp > self._stamp(name)]
        self._adopt({name: heard[name] for name in newer if name in TUNABLE})

    def show(self) -> None:
        """Bring the node's parameters up to date, which their own callback may not do."""
        if self._unshown:
            self._showing = True
            self._node.set_parameters(
                [Parameter(name, value=value) for name, (_, value) in self._known.items()]
            )
            self._unshown = self._showing = False

    def _on_set(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        tuned = [] if self._showing else [item for item in parameters if item.name in TUNABLE]
        try:
            stamps = {item.name: max(time.time_ns(), self._stamp(item.name) + 1) for item in tuned}
            self._adopt({item.name: (stamps[item.name], item.value) for item in tuned})
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _adopt(self, changes: Changes) -> None:
        if changes:
            checked = Settings().updated({name: value for name, (_, value) in changes.items()})
            values = {name: getattr(checked, name) for name in changes}
            self._apply(values)
            self._known = {
                **self._known,
                **{name: (stamp, values[name]) for name, (stamp, _) in changes.items()},
            }
            self._unshown = True
            self._output.publish(new(TEXT, data=json.dumps(self._known)))

    def _stamp(self, name: str) -> int:
        return self._known[name][0] if name in self._known else 0
