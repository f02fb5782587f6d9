"""The interface of a runtime, and of the engines that it makes."""

from collections.abc import Callable
from typing import Protocol

from occ_perception.models.recipe import Recipe
from occ_perception.models.runtimes.reference import Reference
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

Engine = Callable[..., list[Array]]
"""Runs one recipe: its inputs in, float32 arrays out, which the caller may keep."""


class EngineError(InputError):
    """An engine cannot be built, cannot run or is wrong. Another precision or runtime may work."""


class Runtime(Protocol):
    """Makes engines."""

    name: str
    on_gpu: bool

    def fastest_precision(self, int8: bool) -> str:
        """The fastest precision on this hardware, given whether the network keeps its accuracy in
        INT8."""

    def load(self, recipe: Recipe) -> Engine:
        """The engine, from the cache or newly built."""

    def reference(self, recipe: Recipe) -> Reference | None:
        """What that engine should give, if that can be known."""
