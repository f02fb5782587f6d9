"""The nodes as child processes, as `ros2 launch` would run them."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from occ_perception.config import Settings
from occ_perception.ros.graph import (
    CLOSING_SECONDS,
    NODES,
    RECORDER,
    RESPAWN_SECONDS,
    environment,
    require_ros,
    write_parameters,
)
from occ_perception.support.children import start_child
from occ_perception.support.errors import BAD_INPUT, InputError
from occ_perception.support.files import check_free
from occ_perception.support.stopping import request_stop

_log = logging.getLogger(__name__)
_GRACE_SECONDS = 1.5


class NodeProcesses:
    """A context in which the nodes run, with a recorder if there is a bag to `record`."""

    def __init__(
        self,
        settings: Settings,
        ros_args: Sequence[str] = (),
        nodes: Sequence[str] = NODES,
        record: Path | None = None,
    ) -> None:
        require_ros()
        if record is not None:
            check_free(record)
        self.nodes = nodes if record is None else (*nodes, RECORDER)
        self._record = record
        self._folder = tempfile.TemporaryDirectory(prefix="occ_perception-")
        file = Path(self._folder.name, "settings.yaml")
        write_parameters(file, settings)
        self._arguments = ["--ros-args", "--params-file", str(file), *ros_args]
        self.children: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> "NodeProcesses":
        # A shell starts background jobs with SIGINT ignored.
        self._handler = signal.signal(signal.SIGINT, request_stop)
        try:
            _check_arguments(self._arguments)
            for node in self.nodes:
                self._start(node)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for child in self.children.values():
            child.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        for node, child in self.children.items():
            limit = deadline + CLOSING_SECONDS * (node == RECORDER)
            while child.poll() is None and time.monotonic() < limit:
                with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                    child.wait(limit - time.monotonic())
            child.kill()
            child.wait()
        self._folder.cleanup()
        signal.signal(signal.SIGINT, self._handler)

    def check(self) -> None:
        """Refuse to go on if a node has ended."""
        for node, child in self.children.items():
            if child.poll() is not None:
                raise InputError(
                    f"{node} ended with status {child.returncode}; "
                    "fix the cause that it printed above"
                )

    def supervise(self) -> None:
        """Start again any node that crashes, until Ctrl-C or until one meets bad input."""
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(RESPAWN_SECONDS)
                for node, child in list(self.children.items()):
                    if child.poll() == BAD_INPUT:
                        raise InputError(f"{node} cannot run; fix the cause that it printed above")
                    if child.returncode is not None and node != RECORDER:
                        _log.warning(
                            "%s ended with status %d, and is started again", node, child.returncode
                        )
                        self._start(node)

    def _start(self, node: str) -> None:
        own = [str(self._record)] if node == RECORDER else []
        command = [sys.executable, "-m", "occ_perception.ros.start", node, *own, *self._arguments]
        self.children[node] = start_child(command, env={**os.environ, **environment()})


def _check_arguments(arguments: list[str]) -> None:
    """Say once what every node would say."""
    from rclpy.context import Context
    from rclpy.node import Node

    from occ_perception.profiles import resolve_profile
    from occ_perception.ros.parts.parameters import declare_settings, refusing_bad_arguments

    context = Context()
    with refusing_bad_arguments():
        context.init(arguments)
    try:
        node = Node("live", context=context, automatically_declare_parameters_from_overrides=True)
        try:
            resolve_profile(declare_settings(node))
        finally:
            node.destroy_node()
    finally:
        context.shutdown()
