"""Where work runs: here, in local processes, or on a Ray cluster."""

import logging
import os
import queue
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol, TypeVar

from occ_perception.support.children import Worker
from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line, require

_T = TypeVar("_T")
_WORKER_BYTES = 2.5e9
_RAY_CPUS = 2


class Workers(Protocol):
    """Threads may call it at the same time, up to `count` of them."""

    count: int

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Wait for the result."""

    def close(self) -> None:
        """Stop whatever still runs."""


class Here:
    """One thing at a time, in this process."""

    count = 1

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        return function(*arguments)

    def close(self) -> None:
        pass


class LocalWorkers:
    """Each is a worker of its own, so one that crashes takes no other with it."""

    def __init__(self, count: int | None) -> None:
        cores = len(os.sched_getaffinity(0))
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        self.count = count or max(min(cores, int(memory / _WORKER_BYTES)), 1)
        self._idle: queue.LifoQueue[Worker | None] = queue.LifoQueue()
        self._started: list[Worker] = []
        for _ in range(self.count):
            self._idle.put(None)

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        if (worker := self._idle.get()) is None:
            self._started.append(worker := Worker())
        try:
            return worker.call(function, *arguments)
        except BrokenProcessPool as error:
            worker = None
            raise InputError("its process died; if memory ran out, lower --jobs") from error
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._started:
            worker.close()


class Cluster:
    """An existing Ray cluster, whose nodes have this package and see the same paths."""

    def __init__(self, address: str, count: int | None) -> None:
        require("ray", "--ray", "ray")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        import ray

        if address.strip() in ("", "local"):
            raise InputError(
                "--ray takes the address of a running cluster; start one with 'ray start --head'"
            )
        try:
            ray.init(address, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise InputError(
                f"cannot reach the Ray cluster at {address} ({first_line(error)}); "
                "check the address"
            ) from error
        sizes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
        gpus = int(ray.cluster_resources().get("GPU", 0))
        self._ray: Any = ray
        self._needs = {
            "num_cpus": min(_RAY_CPUS, max(sizes)) or _RAY_CPUS,
            "num_gpus": min(gpus, 1),
        }
        places = int(sum(size // self._needs["num_cpus"] for size in sizes))
        self.count = count or gpus or max(places, 1)

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        try:
            return self._ray.get(
                self._ray.remote(function).options(max_retries=1, **self._needs).remote(*arguments)
            )
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None

    def close(self) -> None:
        self._ray.shutdown()
