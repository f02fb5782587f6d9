"""Many recordings at once. Each fails alone."""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import closing
from threading import Lock
from typing import Any

from occ_perception.annotation.jobs.job import Part
from occ_perception.annotation.jobs.output import OutputFolder
from occ_perception.annotation.jobs.windows import label_part
from occ_perception.annotation.jobs.workers import Here, Workers
from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line
from occ_perception.support.stopping import raise_if_stopped

_log = logging.getLogger(__name__)
Outcome = tuple[OutputFolder, dict[str, Any] | None, list[str]]
"""The facts of its run.json if it has one, and what went wrong."""


def describe(error: Exception) -> str:
    """One line. Only bad input comes with its own fix."""
    raise_if_stopped()  # then the error is only the interrupt in disguise
    _log.debug("a recording failed", exc_info=error)
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}"


def annotate(outputs: Sequence[OutputFolder], workers: Workers) -> Iterator[Outcome]:
    """Each recording as soon as it is done."""
    left = {output.folder: len(output.parts) for output in outputs}
    faults = {output.folder: list[str]() for output in outputs}
    lock = Lock()
    began = dict[Any, float]()

    def work(output: OutputFolder, part: Part) -> Outcome | None:
        own = faults[output.folder]
        start = began.setdefault(output.folder, time.perf_counter())
        try:
            workers.call(
                label_part,
                part,
                output.settings,
                output.job,
                output.work(part),
                isinstance(workers, Here),
            )
        except Exception as error:
            own.append((f"{part.sequence}: " if len(output.parts) > 1 else "") + describe(error))
        with lock:
            left[output.folder] -= 1
            if left[output.folder]:
                return None
        try:
            if len(own) >= len(output.parts):
                return output, None, own
            return (
                output,
                workers.call(OutputFolder.finish, output, time.perf_counter() - start),
                own,
            )
        except Exception as error:
            return output, None, [*own, describe(error)]

    tasks = [(output, part) for output in outputs for part in output.parts]
    if isinstance(workers, Here):
        yield from filter(None, (work(*task) for task in tasks))
        return
    threads = ThreadPoolExecutor(workers.count)
    futures: list[Future[Outcome | None]] = [threads.submit(work, *task) for task in tasks]
    with closing(workers):
        try:
            yield from filter(None, (future.result() for future in as_completed(futures)))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
