"""What a network should give for one known input.

Every engine is compared with that when it loads.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from occ_perception.models.export.street_images import reference_image
from occ_perception.models.recipe import Recipe
from occ_perception.support.archives import pack_arrays, unpack_arrays
from occ_perception.support.arrays import Array


@dataclass(frozen=True)
class Reference:
    """A graph's inputs, and its outputs in FP32 from code that shares nothing with the engine."""

    inputs: list[Array]
    outputs: list[Array]

    def to_bytes(self) -> bytes:
        """As an .npz file."""
        arrays = {f"input_{i}": array for i, array in enumerate(self.inputs)}
        arrays |= {f"output_{i}": array for i, array in enumerate(self.outputs)}
        return pack_arrays(arrays, compress=True)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Reference | None":
        """None if the content is damaged."""
        if not (arrays := unpack_arrays(content)):
            return None
        inputs = [array for name, array in arrays.items() if name.startswith("input")]
        outputs = [array for name, array in arrays.items() if name.startswith("output")]
        return cls(inputs, outputs)


def compute_reference(recipe: Recipe) -> Reference:
    """Run the checkpoint as it is written: in PyTorch or, for a YOLO file, in ONNX's own
    evaluator."""
    if recipe.task == "yolo":
        from onnx.reference import ReferenceEvaluator

        from occ_perception.models.export.yolo_graph import wrapped_yolo

        (image,) = known_inputs(recipe, [])
        return Reference(
            [image], ReferenceEvaluator(wrapped_yolo(recipe)).run(None, {"image": image})
        )

    import torch

    from occ_perception.models.export.loading import load_model
    from occ_perception.models.export.torch_graph import Graph

    graph = Graph(load_model(recipe.task, recipe.source), recipe)
    _, *others = graph.example().values()
    inputs = known_inputs(recipe, [tuple(other.shape) for other in others])
    with torch.no_grad():
        outputs = graph(*map(torch.tensor, inputs))
    return Reference(inputs, [output.numpy() for output in outputs])


def reference_of_graph(path: Path, recipe: Recipe) -> Reference:
    """Where there is no checkpoint: what OpenVINO makes of an exported graph in FP32."""
    from occ_perception.models.runtimes.quiet_openvino import openvino

    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    _, *others = (port.partial_shape for port in model.inputs)
    shapes = [tuple(max(side.get_min_length(), 1) for side in shape) for shape in others]
    inputs = known_inputs(recipe, shapes)
    return Reference(inputs, list(model(inputs).to_tuple()))


def known_inputs(recipe: Recipe, other_shapes: list[tuple[int, ...]]) -> list[Array]:
    """A simulated street, and for any further input values that suit both prompts and measures."""
    random = np.random.default_rng(0)
    others = [random.uniform(0.2, 0.6, shape).astype(np.float32) for shape in other_shapes]
    return [reference_image(recipe.input_size), *others]


def relative_error(found: Array, expected: Array) -> float:
    """The size of the difference, as a share of the size of what was expected."""
    difference = np.linalg.norm(found.astype(float) - expected)
    return float(difference / max(float(np.linalg.norm(expected.astype(float))), 1e-6))
