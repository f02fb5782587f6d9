"""Works out, at export, all of an ONNX graph that does not depend on its input.

Position codes, masks and anchors then reach a runtime as plain weights. TensorRT is reported to
mix up the axes of two CumSum layers, which is how DETR and SAM make their position codes.
"""

import hashlib

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from occ_perception.support.arrays import Array

_LARGEST_SHAPE_INPUT = 64
"""An operator's output shape can depend on the values of an input only if that is this short."""


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which every node that is left depends on the values of an input."""
    folder = _Folder(model)
    for node in model.graph.node:
        folder.add(node)
    used = {name for node in folder.nodes for name in _names_read(node)}
    used |= {output.name for output in model.graph.output}
    weights = [
        numpy_helper.from_array(values, name)
        for name, values in folder.constants.items()
        if name in used
    ]
    graph = helper.make_graph(
        folder.nodes, model.graph.name, folder.inputs, model.graph.output, weights
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


class _Folder:
    """Goes through the nodes in order, knowing the shape of each tensor and the values of some."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.constants = {
            weight.name: numpy_helper.to_array(weight) for weight in model.graph.initializer
        }
        self.inputs = [value for value in model.graph.input if value.name not in self.constants]
        self.nodes: list[onnx.NodeProto] = []
        self._types = {value.name: value.type for value in self.inputs}
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._first_with_values: dict[tuple[object, ...], str] = {}
        self._same_as: dict[str, str] = {}

    def add(self, original: onnx.NodeProto) -> None:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        node.input[:] = [self._same_as.get(name, name) for name in node.input]
        if (inputs := self._known_inputs(node)) is None:
            self._infer_types(node)
            self.nodes.append(node)
            return
        results = ReferenceEvaluator(node, opsets=self._opsets).run(None, inputs)
        for name, values in zip(node.output, results, strict=True):
            self._add_constant(name, np.asarray(values))

    def _known_inputs(self, node: onnx.NodeProto) -> dict[str, Array] | None:
        """What the node reads, if all of that is known. `Shape` needs only a stand-in."""
        names = _names_read(node)
        if all(name in self.constants for name in names):
            return {name: self.constants[name] for name in names}
        if node.op_type in ("Shape", "Size") and (shape := self._fixed_shape(names[0])) is not None:
            return {names[0]: np.broadcast_to(np.uint8(0), shape)}
        return None

    def _add_constant(self, name: str, values: Array) -> None:
        """Each layer of a transformer makes the same mask, which is stored once."""
        self.constants[name] = values
        digest = hashlib.sha256(values.tobytes()).digest()
        self._same_as[name] = self._first_with_values.setdefault(
            (values.dtype, values.shape, digest), name
        )

    def _fixed_shape(self, name: str) -> list[int] | None:
        kind = self._types.get(name)
        if kind is None or not kind.tensor_type.HasField("shape"):
            return None
        sides = kind.tensor_type.shape.dim
        if not all(side.HasField("dim_value") for side in sides):
            return None
        return [side.dim_value for side in sides]

    def _infer_types(self, node: onnx.NodeProto) -> None:
        """Where ONNX cannot tell a node's shapes, they stay unknown, and the runtime finds them."""
        types = {}
        short = {}
        for name in _names_read(node):
            if (values := self.constants.get(name)) is not None:
                types[name] = helper.make_tensor_type_proto(
                    helper.np_dtype_to_tensor_dtype(values.dtype), values.shape
                )
                if values.size <= _LARGEST_SHAPE_INPUT:
                    short[name] = numpy_helper.from_array(values, name)
            elif name in self._types:
                types[name] = self._types[name]
            else:
                return
        opsets = [helper.make_opsetid(domain, version) for domain, version in self._opsets.items()]
        try:
            schema = onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
            self._types |= onnx.shape_inference.infer_node_outputs(
                schema, node, types, short, opset_imports=opsets
            )
        except (
            onnx.defs.SchemaError,
            onnx.shape_inference.InferenceError,
            onnx.checker.ValidationError,
        ):
            return


def _names_read(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and the outer tensors that the branches of an If read by name."""
    names = [name for name in node.input if name]
    for branch in (attribute.g for attribute in node.attribute):
        own = {name for inner in branch.node for name in inner.output}
        own |= {value.name for value in (*branch.input, *branch.initializer)}
        names += [name for inner in branch.node for name in _names_read(inner) if name not in own]
    return names
