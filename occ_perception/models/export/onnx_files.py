"""A recipe's ONNX graph, and folders of such graphs for a machine that has no PyTorch."""

import io
import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from occ_perception.models.hub import EXPORT_NOTE, Checkpoint, read_json
from occ_perception.models.recipe import Recipe
from occ_perception.models.runtimes.engine import Engine
from occ_perception.models.runtimes.reference import (
    Reference,
    compute_reference,
    reference_of_graph,
)
from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line, is_installed, require

_log = logging.getLogger(__name__)
FORMAT_VERSION = 2
"""Of an exported folder. Version 1 has no reference outputs, and no FP32 graph beside an FP16 one.

The names of a graph's inputs and outputs sort in the order of their use.
"""
_OPSET = 17  # The first with LayerNormalization, which must be one node to be kept in FP32.


def is_exported(recipe: Recipe) -> bool:
    """Whether the recipe's source is a folder of graphs."""
    return Path(recipe.source, EXPORT_NOTE).is_file()


def check_graph(recipe: Recipe) -> None:
    """Refuse a recipe whose graph is neither exported nor can be made here."""
    if not is_exported(recipe):
        tracing = () if recipe.task == "yolo" else ("torch", "transformers")
        require("export", "building an engine", "onnx", *tracing)
    elif _format_version(recipe) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{recipe.source} was exported by a later release; update this package")
    elif not Path(recipe.source, _file_name(recipe)).is_file():
        graphs = sorted(path.name for path in Path(recipe.source).glob("*.onnx"))
        held = ", ".join(graphs) or "no graph"
        raise InputError(
            f"{recipe.source} holds {held}, not {_file_name(recipe)}; "
            "run 'build-engines --export' with this camera's --size, "
            "and the runtime and precision used here"
        )


def graph_file(recipe: Recipe, folder: Path) -> Path:
    """The exported graph, or else a new one in `folder`, beside the FP32 one that it is made
    from."""
    if is_exported(recipe):
        return Path(recipe.source, _file_name(recipe))
    import onnx

    from occ_perception.models.export.folding import fold_constants
    from occ_perception.models.export.half import to_half
    from occ_perception.models.export.yolo_graph import wrapped_yolo

    model = fold_constants(wrapped_yolo(recipe) if recipe.task == "yolo" else _trace(recipe))
    onnx.save(model, folder / _file_name(replace(recipe, precision="fp32")))
    if _is_half(recipe):
        onnx.save(to_half(model), folder / _file_name(recipe))
    return folder / _file_name(recipe)


def exported_reference(recipe: Recipe) -> Reference | None:
    """The reference output that came with an exported graph."""
    path = Path(recipe.source, _reference_name(recipe))
    if _format_version(recipe) == 1:
        return _reference_from_graph(recipe)
    reference = Reference.from_bytes(path.read_bytes()) if path.is_file() else None
    if reference is None:
        raise InputError(f"{path} is missing or damaged; copy the exported folder again")
    return reference


def _reference_from_graph(recipe: Recipe) -> Reference | None:
    """A version 1 folder has only the graph, which OpenVINO can run in FP32."""
    graph = Path(recipe.source, _file_name(recipe))
    if is_installed("openvino") and graph.is_file():
        return reference_of_graph(graph, recipe)
    _log.warning(
        "%s has no reference output, so its engine cannot be checked; export it again",
        recipe.source,
    )
    return None


class Exporter:
    """Stands in for another machine's runtime, and writes the graphs that it would build engines
    from."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.on_gpu = name == "tensorrt"
        self._folder = folder
        folder.mkdir(parents=True)

    def fastest_precision(self, int8: bool) -> str:
        return "fp16" if self.on_gpu else "fp32"

    def load(self, recipe: Recipe) -> Engine:
        if is_exported(recipe):
            raise InputError(
                f"{recipe.source} is itself an export; name the checkpoint that it came from"
            )
        check_graph(recipe)
        try:
            graph_file(recipe, self._folder)
            reference = compute_reference(recipe)
        except RuntimeError as error:
            raise InputError(
                f"cannot export {recipe.source} ({first_line(error)}); choose another model"
            ) from error
        (self._folder / _reference_name(recipe)).write_bytes(reference.to_bytes())
        return lambda *_: []

    def reference(self, recipe: Recipe) -> None:
        """There is no engine to check."""

    def describe(self, checkpoint: Checkpoint) -> None:
        """Add all else that the other machine must know of the model."""
        note = {
            "format_version": FORMAT_VERSION,
            "name": checkpoint.name,
            "revision": checkpoint.revision,
        }
        files = {
            "config.json": checkpoint.config,
            "preprocessor_config.json": checkpoint.preprocessor,
            EXPORT_NOTE: note,
        }
        for name, content in files.items():
            (self._folder / name).write_text(json.dumps(content, indent=2) + "\n")


def _is_half(recipe: Recipe) -> bool:
    """A CPU runtime lowers the precision of an FP32 graph by itself."""
    return recipe.on_gpu and recipe.precision == "fp16"


def _file_name(recipe: Recipe) -> str:
    graph = replace(recipe, precision="fp16" if _is_half(recipe) else "fp32")
    return f"{graph}-{'gpu' if recipe.on_gpu else 'cpu'}.onnx"


def _reference_name(recipe: Recipe) -> str:
    return _file_name(replace(recipe, precision="fp32")).removesuffix(".onnx") + ".npz"


def _format_version(recipe: Recipe) -> object:
    return read_json(Path(recipe.source, EXPORT_NOTE)).get("format_version")


def _trace(recipe: Recipe) -> Any:
    """The model as ONNX, at fixed shapes."""
    import onnx
    import torch

    from occ_perception.models.export.loading import load_model, quiet
    from occ_perception.models.export.torch_graph import Graph

    # Fused attention is exported with its operands scaled first, and INT8 calibration would then
    # round them.
    graph = Graph(
        load_model(recipe.task, recipe.source, "sdpa" if recipe.task == "masks" else "eager"),
        recipe,
    )
    inputs = graph.example()
    free = {"prompts": {0: "count"}} if "prompts" in inputs and not recipe.on_gpu else None
    stream = io.BytesIO()
    with quiet(), torch.no_grad():
        names = {
            "input_names": list(inputs),
            "output_names": [f"output_{i}" for i in range(len(graph(*inputs.values())))],
        }
        torch.onnx.export(
            graph,
            (*inputs.values(),),
            stream,
            **names,
            dynamic_axes=free,
            opset_version=_OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(stream.getvalue())
