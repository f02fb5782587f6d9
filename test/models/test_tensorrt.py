"""As much of the TensorRT path as can run with no GPU."""

import ast
import inspect
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from models.support import assert_same_objects
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from occ_perception.config import Settings
from occ_perception.models.detector import Decoder
from occ_perception.models.graph import export_onnx
from occ_perception.models.half import to_half
from occ_perception.models.hub import Checkpoint
from occ_perception.models.labels import tidy
from occ_perception.models.openvino_runtime import openvino
from occ_perception.models.recipe import Recipe, resize
from occ_perception.models.runtime import has_nvidia_gpu

try:
    from occ_perception.models import cuda, tensorrt_runtime
except ImportError:
    cuda = tensorrt_runtime = None

needs_tensorrt = pytest.mark.skipif(tensorrt_runtime is None, reason="occ_perception[tensorrt] is not installed")
needs_builder = pytest.mark.skipif(
    tensorrt_runtime is None or not (tensorrt_runtime.trt.__name__ == "tensorrt_rtx" or has_nvidia_gpu()),
    reason="building needs TensorRT-RTX, or TensorRT and a GPU",
)


def exported(folders, task, name, input_size, network_size):
    checkpoint = Checkpoint.open(str(name))
    recipe = Recipe(task, str(checkpoint.folder), checkpoint.revision, input_size, network_size, "fp16")
    path = folders.mktemp("onnx") / "model.onnx"
    export_onnx(recipe, path)
    return SimpleNamespace(checkpoint=checkpoint, recipe=recipe, path=path, half=to_half(onnx.load(path)))


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    graph = exported(tmp_path_factory, "detection", Settings().detector_model, (375, 1242), (416, 1376))
    yield graph
    graph.path.unlink()


@pytest.fixture(scope="module")
def depth(tmp_path_factory, depth_folder):
    return exported(tmp_path_factory, "depth", depth_folder, (75, 110), (28, 42))


@pytest.fixture(scope="module")
def sigmoid(tmp_path_factory, detector_folder):
    return exported(tmp_path_factory, "detection", detector_folder, (375, 1242), (96, 128))


@pytest.fixture(params=["detr", "depth", "sigmoid"])
def graph(request):
    return request.getfixturevalue(request.param)


def test_products_are_fp16_and_layer_norm_is_not(graph):
    typed = onnx.shape_inference.infer_shapes(graph.half, check_type=True, strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*typed.value_info, *typed.output)}

    def types_of(*operators):
        return {types[node.output[0]] for node in typed.node if node.op_type in operators}

    assert types_of("Conv", "ConvTranspose", "MatMul", "Gemm") == {TensorProto.FLOAT16}
    assert types_of("LayerNormalization") == {TensorProto.FLOAT}
    assert {types[output.name] for output in typed.output} == {TensorProto.FLOAT}


def test_fp16_arithmetic_keeps_the_depth(depth, street_image):
    """ONNX's own evaluator rounds every FP16 tensor, as a GPU does."""
    feed = {"image": resize(street_image, depth.recipe.input_size)}
    (half,), (full,) = (ReferenceEvaluator(model).run(None, feed) for model in (depth.half, onnx.load(depth.path)))
    assert 0 < np.abs(half / full - 1).max() < 0.02


def test_the_fp16_graph_finds_the_same_objects(detr, street_image):
    """OpenVINO computes in FP32, so this checks the rewritten graph and its rounded weights."""
    core, decode = openvino.Core(), Decoder(detr.checkpoint, Settings())

    def detect(content):
        model = core.compile_model(core.read_model(content), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        logits, boxes = model([street_image]).to_tuple()
        return tidy(decode(logits[0], boxes[0], street_image.shape[:2]))

    assert_same_objects(detect(detr.half.SerializeToString()), detect(detr.path.read_bytes()), iou=0.95)


@needs_builder
def test_tensorrt_builds_the_graph_in_fp16(graph):
    trt = tensorrt_runtime.trt
    builder = trt.Builder(tensorrt_runtime._LOGGER)
    network, _parser = tensorrt_runtime.parse_onnx(builder, graph.path, "fp16")
    kinds = (trt.LayerType.CONVOLUTION, trt.LayerType.MATRIX_MULTIPLY)
    assert {layer.get_output(0).dtype for layer in network if layer.type in kinds} == {trt.float16}
    assert (network.get_input(0).dtype, tuple(network.get_input(0).shape)) == (trt.uint8, (*graph.recipe.input_size, 3))
    assert all(min(network.get_output(i).shape) > 0 for i in range(network.num_outputs)), "buffers need fixed shapes"
    assert tensorrt_runtime.compile_onnx(graph.path, graph.recipe)


@needs_builder
def test_an_fp16_engine_is_about_half_the_size(detr):
    half, full = (len(tensorrt_runtime.compile_onnx(detr.path, replace(detr.recipe, precision=p))) for p in ("fp16", "fp32"))
    assert 0.4 < half / full < 0.65


def attributes_used(module, owner):
    """The dotted names that the module's source reads from `owner`."""
    nodes = (node for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.Attribute))
    return {text.removeprefix(f"{owner}.") for node in nodes if (text := ast.unparse(node)).startswith(f"{owner}.")}


@needs_tensorrt
def test_every_call_that_needs_a_gpu_exists_in_the_bindings():
    trt = tensorrt_runtime.trt
    only_rtx = set() if trt.__name__ == "tensorrt_rtx" else {"is_stream_capturable", "BuilderFlag.REQUIRE_USER_ALLOCATION"}
    for module, owner, real in (
        (tensorrt_runtime, "trt", trt),
        (tensorrt_runtime, "engine", trt.ICudaEngine),
        (tensorrt_runtime, "self._context", trt.IExecutionContext),
        (tensorrt_runtime, "self._runtime", trt.Runtime),
        (cuda, "driver", cuda.driver),
        (cuda, "attributes", cuda.driver.CUdevice_attribute),
    ):
        names = attributes_used(module, owner) - only_rtx
        assert names, owner
        for name in names:
            target = real
            for part in name.split("."):
                assert hasattr(target, part), f"{owner}.{name}"
                target = getattr(target, part)
