"""As much of the TensorRT path as can run with no GPU."""

import ast
import inspect
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from models.box_files import box_checkpoint
from models.checkpoints import sam_checkpoint, tiny_depth_checkpoint, tiny_segmentation_checkpoint
from models.support import assert_same_objects
from models.yolo_files import yolo_file
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from occ_perception.config import Settings
from occ_perception.models.boxes.estimator import BoxEstimator
from occ_perception.models.depth import TAUGHT_PIXELS, DepthEstimator
from occ_perception.models.detector import Detector
from occ_perception.models.export.onnx_files import Exporter
from occ_perception.models.recipe import PROMPTS
from occ_perception.models.runtimes.choice import choose_runtime
from occ_perception.models.runtimes.openvino_runtime import openvino
from occ_perception.models.segmenter import Segmenter
from occ_perception.support.gpu import has_nvidia_gpu

try:
    from occ_perception.models.runtimes import cuda, tensorrt_runtime
except ImportError:
    cuda = tensorrt_runtime = None

needs_tensorrt = pytest.mark.skipif(
    tensorrt_runtime is None, reason="occ_perception[tensorrt] is not installed"
)
needs_builder = pytest.mark.skipif(
    tensorrt_runtime is None
    or not (tensorrt_runtime.trt.__name__ == "tensorrt_rtx" or has_nvidia_gpu()),
    reason="building needs TensorRT-RTX, or TensorRT and a GPU",
)


def exported(folders, kind, **model):
    """A network's FP16 and FP32 graphs for a GPU."""
    folder = folders.mktemp("onnx") / "graph"
    network = kind(Settings(**model), Exporter("tensorrt", folder))
    network.prepare(375, 1242)
    half, full = sorted(folder.glob("*.onnx"))
    return SimpleNamespace(network=network, recipe=network.recipe(375, 1242), half=half, full=full)


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    graph = exported(tmp_path_factory, Detector)
    yield graph
    graph.half.unlink()
    graph.full.unlink()


@pytest.fixture(scope="module")
def depth(tmp_path_factory):
    folder = tiny_depth_checkpoint(tmp_path_factory.mktemp("depth"), **{TAUGHT_PIXELS: 28 * 98})
    return exported(tmp_path_factory, DepthEstimator, depth_model=folder)


@pytest.fixture(scope="module")
def sigmoid(tmp_path_factory, detector_folder):
    return exported(tmp_path_factory, Detector, detector_model=detector_folder)


@pytest.fixture(scope="module")
def mask2former(tmp_path_factory):
    folder = tiny_segmentation_checkpoint(tmp_path_factory.mktemp("segmentation"), "mask2former")
    return exported(tmp_path_factory, Detector, detector_model=folder)


@pytest.fixture(scope="module")
def sam(tmp_path_factory):
    return exported(
        tmp_path_factory, Segmenter, mask_model=sam_checkpoint(tmp_path_factory.mktemp("sam"), 256)
    )


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    return exported(
        tmp_path_factory,
        Detector,
        detector_model=yolo_file(tmp_path_factory.mktemp("yolo"), masks=True),
    )


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    return exported(
        tmp_path_factory, BoxEstimator, box_model=box_checkpoint(tmp_path_factory.mktemp("boxes"))
    )


@pytest.fixture(params=["detr", "depth", "sigmoid", "mask2former", "sam", "yolo", "boxes"])
def graph(request):
    return request.getfixturevalue(request.param)


def on_cpu(path, *inputs):
    """OpenVINO computes in FP32, so this checks the rewritten graph and its rounded weights."""
    return list(
        openvino.Core()
        .compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(inputs)
        .to_tuple()
    )


def test_products_are_fp16_and_layer_norm_is_not(graph):
    typed = onnx.shape_inference.infer_shapes(
        onnx.load(graph.half), check_type=True, strict_mode=True
    ).graph
    types = {
        value.name: value.type.tensor_type.elem_type for value in (*typed.value_info, *typed.output)
    }

    def types_of(*operators):
        return {types[node.output[0]] for node in typed.node if node.op_type in operators}

    assert types_of("Conv", "ConvTranspose", "MatMul", "Gemm") == {TensorProto.FLOAT16}
    assert types_of("LayerNormalization") <= {TensorProto.FLOAT}
    assert {types[output.name] for output in typed.output} == {TensorProto.FLOAT}


def test_nothing_is_left_that_does_not_depend_on_the_input(graph):
    for path in (graph.half, graph.full):
        model = onnx.load(path).graph
        weights = {weight.name for weight in model.initializer}
        assert "CumSum" not in {node.op_type for node in model.node}
        assert all(
            np.isfinite(onnx.numpy_helper.to_array(w)).all()
            for w in model.initializer
            if w.name.endswith("fp16")
        )
        assert not [node.name for node in model.node if weights >= set(node.input) - {""}]


def test_fp16_arithmetic_keeps_the_depth(depth, street_image):
    """ONNX's own evaluator rounds every FP16 tensor, as a GPU does."""
    feed = {"image": street_image}
    (half,), (full,) = (
        ReferenceEvaluator(str(path)).run(None, feed) for path in (depth.half, depth.full)
    )
    assert 0 < np.abs(half / full - 1).max() < 0.02


def test_the_fp16_graph_finds_the_same_objects(detr, street_image):
    half, full = (
        detr.network.decode(on_cpu(path, street_image), (375, 1242))
        for path in (detr.half, detr.full)
    )
    assert_same_objects(half, full, iou=0.95)


def test_the_fp16_graph_gives_the_same_masks(sam, street_image):
    prompts = np.random.default_rng(0).uniform(0.2, 0.6, (PROMPTS, 4)).astype(np.float32)
    (half,), (full,) = (on_cpu(path, street_image, prompts) for path in (sam.half, sam.full))
    assert 0.1 < (full > 0).mean() < 0.9
    assert ((half > 0) == (full > 0)).mean() > 0.98


@needs_builder
def test_tensorrt_builds_the_graph_in_fp16(graph):
    trt = tensorrt_runtime.trt
    builder = trt.Builder(tensorrt_runtime._LOGGER)
    network, _parser = tensorrt_runtime.parse_onnx(builder, graph.half)
    kinds = (trt.LayerType.CONVOLUTION, trt.LayerType.MATRIX_MULTIPLY)
    assert {layer.get_output(0).dtype for layer in network if layer.type in kinds} == {trt.float16}
    assert (network.get_input(0).dtype, tuple(network.get_input(0).shape)) == (
        trt.uint8,
        (*graph.recipe.input_size, 3),
    )
    assert all(min(network.get_output(i).shape) > 0 for i in range(network.num_outputs)), (
        "buffers need fixed shapes"
    )
    assert tensorrt_runtime.compile_onnx(graph.half, graph.recipe)


@needs_builder
def test_an_fp16_engine_is_about_half_the_size(detr):
    half = len(tensorrt_runtime.compile_onnx(detr.half, detr.recipe))
    full = len(tensorrt_runtime.compile_onnx(detr.full, replace(detr.recipe, precision="fp32")))
    assert 0.4 < half / full < 0.65


@needs_tensorrt
@pytest.mark.parametrize("failing", ["cuStreamEndCapture", "cuGraphInstantiate"])
def test_a_capture_that_fails_gives_plain_launches(monkeypatch, failing):
    """With no GPU, the driver's answers are made up."""

    def answer(function, *arguments):
        if function.__name__ == failing:
            raise RuntimeError(f"{failing} failed with CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")

    monkeypatch.setattr(cuda, "call", answer)
    launches = []
    replay = cuda.Stream(ExitStack()).capture(lambda: launches.append("launch"))
    launches.clear()
    replay()
    assert launches == ["launch"]


@pytest.mark.skipif(
    not (tensorrt_runtime and tensorrt_runtime._IS_RTX), reason="it concerns TensorRT-RTX"
)
def test_auto_passes_over_tensorrt_rtx_on_a_gpu_that_it_does_not_support(monkeypatch, caplog):
    """With no GPU, the device is made up."""
    h100 = SimpleNamespace(
        compute_capability="90", description="NVIDIA H100, SM 9.0", activate=lambda: None
    )
    monkeypatch.setattr(tensorrt_runtime, "Device", lambda: h100)
    monkeypatch.setattr(tensorrt_runtime.trt, "Runtime", lambda logger: None)
    monkeypatch.setattr("occ_perception.models.runtimes.choice.has_nvidia_gpu", lambda: True)
    assert choose_runtime(Settings()).name != "tensorrt"
    assert "does not support the NVIDIA H100" in caplog.text


RTX_NAMES = {
    "is_stream_capturable",
    "BuilderFlag.REQUIRE_USER_ALLOCATION",
    "create_runtime_config",
    "num_compute_capabilities",
    "set_compute_capability",
    *(f"ComputeCapability{member}" for member in ("", ".CURRENT", ".__members__")),
}


def attributes_used(module, owner):
    """The dotted names that the module's source reads from `owner`."""
    nodes = (
        node
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.Attribute)
    )
    return {
        text.removeprefix(f"{owner}.")
        for node in nodes
        if (text := ast.unparse(node)).startswith(f"{owner}.")
    }


@needs_tensorrt
def test_every_call_that_needs_a_gpu_exists_in_the_bindings():
    trt = tensorrt_runtime.trt
    only_rtx = set() if trt.__name__ == "tensorrt_rtx" else RTX_NAMES
    for module, owner, real in (
        (tensorrt_runtime, "trt", trt),
        (tensorrt_runtime, "engine", trt.ICudaEngine),
        (tensorrt_runtime, "self._context", trt.IExecutionContext),
        (tensorrt_runtime, "self._runtime", trt.Runtime),
        *[(tensorrt_runtime, "self._kernels", getattr(trt, "IRuntimeCache", None))]
        * (not only_rtx),
        *[(tensorrt_runtime, "self.config", getattr(trt, "IRuntimeConfig", None))] * (not only_rtx),
        (tensorrt_runtime, "config", trt.IBuilderConfig),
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
