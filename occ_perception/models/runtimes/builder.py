"""Builds an engine in a child process, which takes PyTorch's gigabyte of memory with it when it
ends."""

import json
import logging
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path

from occ_perception.models.export.onnx_files import (
    check_graph,
    exported_reference,
    graph_file,
    is_exported,
)
from occ_perception.models.recipe import Recipe
from occ_perception.models.runtimes.engine import Engine, EngineError
from occ_perception.models.runtimes.engine_cache import cached
from occ_perception.models.runtimes.reference import Reference, compute_reference
from occ_perception.support.children import run_child
from occ_perception.support.errors import BAD_INPUT, InputError
from occ_perception.support.optional import first_line, require

_log = logging.getLogger(__name__)

_FORMAT = 4
"""Raise this with any change to the graphs, their precision or the calibration, so that engines are
rebuilt."""
_ENGINE, _REFERENCE, _ERROR = "engine", "reference", "error"
"""The files that the child writes."""


def cached_engine(
    runtime: str, recipe: Recipe, target: Mapping[str, str], load: Callable[[bytes], Engine | None]
) -> Engine:
    """The recipe's engine.

    `target` names the runtime's version and the hardware that it compiles for.
    """

    def build(scratch: Path) -> bytes:
        engine = build_engine(runtime, recipe, scratch)
        if (scratch / _REFERENCE).exists():
            _cached_reference(recipe, lambda _: (scratch / _REFERENCE).read_bytes())
        return engine

    return cached(f"{recipe}-{runtime}.engine", {**_key(recipe), **target}, build, load)


def cached_reference(recipe: Recipe) -> Reference | None:
    """What the recipe's engine should give.

    It comes with an export, and is otherwise made with the engine.
    """
    if is_exported(recipe):
        return exported_reference(recipe)

    def build(scratch: Path) -> bytes:
        check_graph(recipe)
        _run_child(recipe, scratch)
        return (scratch / _REFERENCE).read_bytes()

    return _cached_reference(recipe, build)


def build_engine(runtime: str, recipe: Recipe, scratch: Path) -> bytes:
    """Export and compile, leaving the intermediate files in `scratch`."""
    check_graph(recipe)
    if recipe.precision == "int8":
        require("openvino", "building an INT8 engine", "nncf")
    _log.info("building the engine %s, once; it takes a minute or more", recipe)
    _run_child(recipe, scratch, runtime)
    return (scratch / _ENGINE).read_bytes()


def _cached_reference(recipe: Recipe, build: Callable[[Path], bytes]) -> Reference:
    recipe = replace(recipe, precision="fp32")
    return cached(f"{recipe}.reference", _key(recipe), build, Reference.from_bytes)


def _key(recipe: Recipe) -> dict[str, object]:
    key = {**asdict(recipe), "format": _FORMAT}
    del key["source"]  # The revision identifies the weights wherever they are.
    return key


def _run_child(recipe: Recipe, scratch: Path, runtime: str = "") -> None:
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    status, printed = run_child(
        [sys.executable, "-m", __name__, json.dumps(asdict(recipe)), runtime],
        cwd=scratch,
        env={**os.environ, "PYTHONPATH": search_path, "HF_HUB_OFFLINE": "1"},
    )
    _log.debug("the build printed:\n%s", printed)
    if (scratch / _ERROR).exists():
        kind = InputError if status == BAD_INPUT else EngineError
        raise kind((scratch / _ERROR).read_text())
    if status:
        raise EngineError(
            f"building the {recipe.task} engine ended with status {status}; it needs 3 GB of memory"
        )


def _main(recipe_json: str, runtime: str) -> None:
    fields = json.loads(recipe_json)
    sizes = {name: tuple(fields[name]) for name in ("input_size", "network_size")}
    recipe = Recipe(**fields | sizes)
    try:
        if not is_exported(recipe):
            Path(_REFERENCE).write_bytes(compute_reference(recipe).to_bytes())
        if runtime:
            compiler = import_module(f"occ_perception.models.runtimes.{runtime}_runtime")
            Path(_ENGINE).write_bytes(compiler.compile_onnx(graph_file(recipe, Path()), recipe))
    except InputError as error:
        Path(_ERROR).write_text(str(error))
        sys.exit(BAD_INPUT)
    except Exception as error:
        Path(_ERROR).write_text(f"cannot build {recipe.source} ({first_line(error)})")
        raise


if __name__ == "__main__":
    _main(*sys.argv[1:])
