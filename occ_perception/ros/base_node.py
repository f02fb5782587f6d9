"""What all nodes share: settings, inputs, diagnostics, and a main function."""

import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from occ_perception.checks.faults import WARN
from occ_perception.config import Settings
from occ_perception.messages.types import TEXT, Message, deserialize
from occ_perception.profiles import resolve_profile
from occ_perception.ros.parts import tuning
from occ_perception.ros.parts.health import Health, RosLog
from occ_perception.ros.parts.parameters import declare_settings, refusing_bad_arguments
from occ_perception.ros.parts.topics import Subscription
from occ_perception.ros.parts.watch import input_faults
from occ_perception.support.errors import BAD_INPUT, InputError
from occ_perception.support.stopping import exit_status, request_stop

_package_log = logging.getLogger("occ_perception")
_TICK_SECONDS = 0.05
_MOST_AT_ONCE = 100
_POLL_SECONDS = 0.25
_STATUS_SECONDS = 1.0
_DISCOVERY_SECONDS = 2.5


class _FatalError(Exception):
    """Carries an InputError past `skipping_bad_input`."""


class BaseNode(Node):
    """One step of the graph.

    Its timers run on the wall clock, so that it still speaks when sim time stands still.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self._log_handler = RosLog(self)
        _package_log.setLevel(logging.INFO)
        _package_log.addHandler(self._log_handler)
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(self)
        self._started = self._polled = self._reported = time.monotonic()
        self.settings = resolve_profile(declare_settings(self))
        self.health = Health(self)
        self.health.facts["profile"] = self.settings.profile
        self._inputs: dict[Subscription, bool] = {}
        self._tick_callbacks: list[Callable[[], None]] = []
        self._tuning_callbacks: list[Callable[[Settings], None]] = []
        self._tuning = tuning.Tuning(self, self._tune)
        self.listen(tuning.TOPIC, TEXT, self._tuning.hear, needed=False)

    def on_tick(self, work: Callable[[], None]) -> None:
        """Have a part's work done after new messages, and many times a second."""
        self._tick_callbacks.append(work)

    def on_tuning(self, retune: Callable[[Settings], None]) -> None:
        """Have a part told, between frames, of new values for the tunable settings."""
        self._tuning_callbacks.append(retune)

    def _tune(self, values: Mapping[str, float]) -> None:
        self.settings = self.settings.updated(values)
        for retune in self._tuning_callbacks:
            retune(self.settings)
        changes = (f"{name} is now {value:g}" for name, value in values.items())
        self.get_logger().info(", ".join(changes))

    def listen(
        self,
        topic: str,
        kind: str,
        callback: Callable[[Message], None],
        needed: bool = True,
        **options: Any,
    ) -> Subscription:
        """Subscribe. A `needed` topic that nobody publishes, or that falls silent, is reported."""

        def take(data: bytes, actual_kind: str) -> None:
            self._took = True
            with self.skipping_bad_input(subscription.name):
                callback(deserialize(data, actual_kind))

        subscription = Subscription(self, topic, kind, take, **options)
        self._inputs[subscription] = needed
        return subscription

    @contextmanager
    def skipping_bad_input(self, topic: str = "") -> Iterator[None]:
        """Count and report a message that cannot be used, and carry on."""
        try:
            yield
        except InputError as error:
            self.health.counts["skipped"] += 1
            self.health.report(f"{topic}: {error}" if topic else str(error))

    @contextmanager
    def failing_on_bad_input(self, essential: bool = True) -> Iterator[None]:
        """A model that cannot be built would fail again on every frame, so the node ends."""
        try:
            yield
        except InputError as error:
            if essential:
                raise _FatalError(error) from error
            raise

    @contextmanager
    def processing(self) -> Iterator[None]:
        """Count and time one frame."""
        started = time.perf_counter()
        yield
        self.health.counts["frames"] += 1
        self.health.facts["milliseconds"] = round(1e3 * (time.perf_counter() - started), 1)

    def spin(self) -> NoReturn:
        """Run on one thread: rclpy's multi-threaded executor drops most large messages."""
        self.get_logger().info(f"ready, with the {self.settings.profile} profile")
        while True:
            self.step()

    def step(self, seconds: float = _TICK_SECONDS) -> None:
        """Wait up to so long for messages, and do what is due."""
        in_round = False
        # All that has queued up, so that a backlog shows.
        for wait in (
            seconds,
            *[0] * _MOST_AT_ONCE,
        ):
            self._took = False
            self._spinner.spin_once(wait)
            if not (self._took or in_round):
                break
            # rclpy ends each round of the subscriptions with an empty turn.
            in_round = self._took and not wait
        if (now := time.monotonic()) - self._polled > _POLL_SECONDS:
            self._polled = now
            for subscription in self._inputs:
                subscription.poll()
        if now - self._reported > _STATUS_SECONDS:
            # Before the work, during which nothing can arrive.
            self._reported = now
            if now - self._started > _DISCOVERY_SECONDS:
                self.check_inputs()
            self.health.publish()
        self._tuning.show()
        for work in self._tick_callbacks:
            work()

    def check_inputs(self) -> None:
        """Report the subscriptions that deliver nothing, or too little."""
        for subscription, needed in self._inputs.items():
            for fault in input_faults(self, subscription, needed):
                self.health.report(fault, WARN)

    def destroy_node(self) -> None:
        _package_log.removeHandler(self._log_handler)
        self._spinner.shutdown()
        super().destroy_node()

    @classmethod
    def main(cls) -> NoReturn:
        """The node as a program."""

        def program() -> None:
            # A shell starts background jobs with it ignored.
            signal.signal(signal.SIGINT, request_stop)
            with refusing_bad_arguments():
                rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
            try:
                cls().spin()  # type: ignore[call-arg]
            except _FatalError as error:
                raise InputError(str(error)) from error
            finally:
                rclpy.try_shutdown()

        status = exit_status(program)
        sys.exit(BAD_INPUT if status == BAD_INPUT else 0)  # a signal is how a node is meant to end
