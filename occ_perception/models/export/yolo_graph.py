"""Gives a YOLO graph the ends that ours have: a uint8 image in, and only its best rows out."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper, parser, version_converter

from occ_perception.models.detection.yolo import FIRST_CLASS, describe_yolo
from occ_perception.models.recipe import Recipe, letterbox

_BEST_ROWS = 300
_OLDEST_OPSET = 13
"""The operators below are written the same way in every opset from this one."""


def wrapped_yolo(recipe: Recipe) -> onnx.ModelProto:
    """The file's graph between the two ends, at fixed shapes."""
    model = onnx.load(recipe.source)
    config, _ = describe_yolo(Path(recipe.source))
    if (
        next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
        < _OLDEST_OPSET
    ):
        model = version_converter.convert_version(model, _OLDEST_OPSET)
    graph = onnx.compose.add_prefix_graph(model.graph, "yolo/")
    (pixels,), results = graph.input, graph.output
    head = _letterboxing(recipe, pixels.type.tensor_type.elem_type)
    tail = _best_rows(config["layout"], config["id2label"])
    head.node[-1].output[0] = pixels.name
    tail.node[0].input[0] = results[0].name
    nodes = [*head.node, *graph.node, *tail.node]
    outputs = list(tail.output)
    for prototypes in results[1:]:
        nodes.append(
            helper.make_node("Cast", [prototypes.name], ["output_1"], to=TensorProto.FLOAT)
        )
        outputs.append(helper.make_tensor_value_info("output_1", TensorProto.FLOAT, [None] * 4))
    whole = helper.make_graph(
        nodes,
        "yolo",
        head.input,
        outputs,
        [*head.initializer, *graph.initializer, *tail.initializer],
    )
    return helper.make_model(
        whole, opset_imports=model.opset_import, ir_version=max(model.ir_version, 4)
    )


def _letterboxing(recipe: Recipe, element_type: int) -> onnx.GraphProto:
    (height, width), (top, left) = letterbox(recipe.input_size, recipe.network_size)
    bottom = recipe.network_size[0] - height - top
    right = recipe.network_size[1] - width - left
    return parser.parse_graph(f"""
        head (uint8[{recipe.input_size[0]}, {recipe.input_size[1]}, 3] image) => (pixels)
        <int64[1] first = {{0}}, int64[4] size = {{1, 3, {height}, {width}}},
         float white = {{255.0}},
         int64[8] border = {{0, 0, {top}, {left}, 0, 0, {bottom}, {right}}},
         float grey = {{114.0}}> {{
            values = Cast<to = {TensorProto.FLOAT}>(image)
            batch = Unsqueeze(values, first)
            planes = Transpose<perm = [0, 3, 1, 2]>(batch)
            resized = Resize<mode = "linear">(planes, , , size)
            padded = Pad(resized, border, grey)
            scaled = Div(padded, white)
            pixels = Cast<to = {element_type}>(scaled)
        }}""")


def _best_rows(layout: str, labels: dict[int, str]) -> onnx.GraphProto:
    """YOLOv5's rows are ranked by objectness, and the others' by their best score."""
    ranked = FIRST_CLASS["anchors"]
    stop = ranked + (len(labels) if layout == "anchors" else 1)
    choice = """
        scores = Slice(table, start, stop, one)
        best, label = TopK(scores, one)
        flat = Squeeze(best, one)
        values_kept, kept = TopK(flat, count)
        output_0 = Gather(table, kept)"""
    return parser.parse_graph(f"""
        tail (raw) => (float[?, ?] output_0)
        <int64[1] zero = {{0}}, int64[1] one = {{1}},
         int64[1] start = {{{ranked}}}, int64[1] stop = {{{stop}}},
         int64[1] count = {{{_BEST_ROWS}}}> {{
            floats = Cast<to = {TensorProto.FLOAT}>(raw)
            single = Squeeze(floats, zero)
            table = Transpose<perm = {[1, 0] if layout == "anchors" else [0, 1]}>(single)
            {"output_0 = Identity(table)" if layout == "final" else choice}
        }}""")
