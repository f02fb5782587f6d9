"""Puts FP16 into an ONNX graph, which is the only place that TensorRT 11 takes precision from."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_ALWAYS = {"Conv", "ConvTranspose", "MatMul", "Gemm"}
_FOLLOWING = {
    *("Add", "Sub", "Mul", "Div", "Relu", "Erf", "Softmax", "MaxPool", "AveragePool", "Identity"),
    *(
        "Reshape",
        "Transpose",
        "Concat",
        "Slice",
        "Split",
        "Gather",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Expand",
        "Shape",
    ),
}
"""These run in FP16 when an input already is.

Every other operator, LayerNormalization among them, stays in FP32.
"""

_LARGEST = float(np.finfo(np.float16).max)


def to_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with FP16 weights and products. Its inputs and outputs keep their types."""
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    graph = model.graph
    rewriter = _Rewriter(graph)
    for node in graph.node:
        rewriter.add(node)
    for output in graph.output:
        if output.name in rewriter.halves:
            rewriter.nodes.append(
                helper.make_node(
                    "Cast", [_half_name(output.name)], [output.name], to=TensorProto.FLOAT
                )
            )
    used = {name for node in rewriter.nodes for name in node.input} | rewriter.read_by_branches
    weights = [tensor for name, tensor in rewriter.weights.items() if name in used]
    result = helper.make_graph(rewriter.nodes, graph.name, graph.input, graph.output, weights)
    return helper.make_model(result, opset_imports=model.opset_import, ir_version=model.ir_version)


def _half_name(name: str) -> str:
    return f"{name}/fp16"


class _Rewriter:
    """Copies nodes in order, adding a cast wherever a tensor is needed in the other precision."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.halves: set[str] = set()
        """The original names of the tensors that are now computed in FP16."""
        types = {
            value.name: value.type.tensor_type.elem_type
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
        types.update({name: tensor.data_type for name, tensor in self.weights.items()})
        self._floats = {name for name, kind in types.items() if kind == TensorProto.FLOAT}
        self._casts: set[str] = set()
        self.read_by_branches: set[str] = set()

    def add(self, original: onnx.NodeProto) -> None:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        # Of Resize's inputs only the first is data: its scales are FP32 at any precision.
        data = node.input[:1] if node.op_type == "Resize" else node.input[:]
        follows = node.op_type in _FOLLOWING or node.op_type == "Resize"
        half = node.op_type in _ALWAYS or (follows and not self.halves.isdisjoint(data))
        for index, name in enumerate(node.input):
            if name in self._floats:
                convert = self._as_half if half and index < len(data) else self._as_float
                node.input[index] = convert(name)
        self._feed_branches(node)
        for index, name in enumerate(node.output):
            if half and name in self._floats:
                self.halves.add(name)
                node.output[index] = _half_name(name)
        self.nodes.append(node)

    def _feed_branches(self, node: onnx.NodeProto) -> None:
        """The branches of an If stay in FP32, and read tensors of the outer graph by name."""
        for inner in (inner for attribute in node.attribute for inner in attribute.g.node):
            inner.input[:] = [self._as_float(name) for name in inner.input]
            self.read_by_branches.update(inner.input)
            self._feed_branches(inner)

    def _as_half(self, name: str) -> str:
        target = _half_name(name)
        if name in self.weights:
            values = np.clip(numpy_helper.to_array(self.weights[name]), -_LARGEST, _LARGEST)
            self.weights[target] = numpy_helper.from_array(np.asarray(values, np.float16), target)
        elif name not in self.halves:
            self._cast(name, target, TensorProto.FLOAT16)
        return target

    def _as_float(self, name: str) -> str:
        if name not in self.halves:
            return name
        self._cast(_half_name(name), f"{name}/fp32", TensorProto.FLOAT)
        return f"{name}/fp32"

    def _cast(self, source: str, target: str, kind: int) -> None:
        if target not in self._casts:
            self._casts.add(target)
            self.nodes.append(helper.make_node("Cast", [source], [target], to=kind))
