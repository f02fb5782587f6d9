"""No engine's results are used until it has reproduced its reference output."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch
import transformers
from models.support import refused
from models.yolo_files import yolo_file

from occ_perception.cli import main
from occ_perception.config import Settings
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.detector import Detector
from occ_perception.models.export.loading import load_model
from occ_perception.models.runtimes.choice import require_tensorrt
from occ_perception.models.runtimes.openvino_runtime import OpenVinoRuntime
from occ_perception.models.runtimes.torch_runtime import TorchRuntime

pytestmark = pytest.mark.usefixtures("tiny_cache")


def spoil(monkeypatch, runtime, change, precisions=("int8", "bf16", "fp16", "fp32")):
    """The real engines of these precisions, with their outputs changed."""
    load = runtime.load

    def spoiled(self, recipe):
        engine = load(self, recipe)
        return (
            (lambda *inputs: change(*engine(*inputs))) if recipe.precision in precisions else engine
        )

    monkeypatch.setattr(runtime, "load", spoiled)


def cannot_run(*outputs):
    raise RuntimeError("no kernel image is available for execution on the device")


@pytest.fixture(scope="module")
def true_depth(depth_folder, street_image):
    return DepthEstimator(Settings(depth_model=depth_folder, runtime="torch"))(street_image)


def test_a_wrong_engine_gives_way_to_higher_precision(
    depth_folder, street_image, true_depth, monkeypatch, caplog
):
    monkeypatch.setattr(OpenVinoRuntime, "fastest_precision", lambda *_: "bf16")
    spoil(monkeypatch, OpenVinoRuntime, lambda depth: [1.1 * depth], ["bf16"])
    estimator = DepthEstimator(Settings(depth_model=depth_folder, runtime="openvino"))
    assert np.allclose(estimator(street_image), true_depth, rtol=0.002)
    assert estimator.identity["precision"] == "fp32"
    assert "results are wrong" in caplog.text


@pytest.mark.parametrize(
    "change", [lambda d: [d[:, ::-1]], lambda d: [d * np.nan], lambda d: [d[1:]], cannot_run]
)
def test_and_then_to_the_next_runtime(
    depth_folder, street_image, true_depth, monkeypatch, caplog, change
):
    spoil(monkeypatch, OpenVinoRuntime, change)
    estimator = DepthEstimator(Settings(depth_model=depth_folder))
    assert np.allclose(estimator(street_image), true_depth, rtol=0.02)
    assert estimator.identity["runtime"] == "torch"
    assert "trying torch" in caplog.text


def test_with_no_sound_engine_there_is_no_result(depth_folder, street_image, monkeypatch):
    spoil(monkeypatch, TorchRuntime, lambda depth: [2 * depth])
    estimator = DepthEstimator(Settings(depth_model=depth_folder, runtime="torch"))
    for _ in range(2):
        with refused("torch in fp32: the engine's results are wrong"):
            estimator(street_image)


def test_the_real_detector_passes_in_any_order_of_rows(monkeypatch):
    spoil(monkeypatch, OpenVinoRuntime, lambda logits, boxes: [logits[::-1], boxes[::-1]])
    detector = Detector(Settings(runtime="openvino"))
    monkeypatch.delenv("OCC_PERCEPTION_CACHE")
    chosen = detector.identity
    detector.prepare(375, 1242)
    assert detector.identity == chosen


@pytest.mark.parametrize(
    "change",
    [
        lambda logits, boxes: [logits, boxes + np.array([0.01, 0, 0, 0])],
        lambda logits, boxes: [logits, boxes * (1, 1, 1.2, 1.2)],
        lambda logits, boxes: [np.roll(logits, 1, axis=1), boxes],
        lambda logits, boxes: [logits + 20 * (np.arange(92) == 91), boxes],
    ],
    ids=["shifted", "larger", "other classes", "blind"],
)
def test_the_real_detector_fails_with_wrong_boxes_or_scores(monkeypatch, change):
    monkeypatch.delenv("OCC_PERCEPTION_CACHE")
    spoil(monkeypatch, TorchRuntime, change)
    with refused("results are wrong"):
        Detector(Settings(runtime="torch", detector_megapixels=0.15)).prepare(375, 1242)


def test_an_exported_graph_that_is_wrong_publishes_nothing(
    depth_folder, street_bag, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("OCC_PERCEPTION_CACHE", str(tmp_path / "cache"))
    detector = [
        "--detector-model",
        str(yolo_file(tmp_path)),
        "--runtime",
        "openvino",
        "--set",
        "precision=fp32",
    ]
    export = [
        "--size",
        "1242x375",
        "--depth-model",
        str(depth_folder),
        "--export",
        str(tmp_path / "models"),
    ]
    assert main(["build-engines", *detector, *export]) == 0
    (path,) = (tmp_path / "models/depth").glob("*.onnx")
    model = onnx.load(path)
    next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "Relu"
    onnx.save(model, path)
    run = [
        "run",
        str(street_bag),
        "--out",
        str(tmp_path / "out"),
        "--depth-model",
        str(path.parent),
        *detector,
    ]
    assert main(run) == 2
    assert "results are wrong" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    next(path.parent.glob("*.npz")).write_bytes(b"")
    assert main(run) == 2
    assert "copy the exported folder again" in capsys.readouterr().err


def test_a_checkpoint_that_misspells_its_class_loads(detector_folder, tmp_path):
    folder = shutil.copytree(detector_folder, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"architectures": ["RtDetrForObjectDetection"]})
    )
    model = load_model("detection", str(folder))
    assert isinstance(model, transformers.RTDetrForObjectDetection)
    assert next(model.parameters()).dtype == torch.float32


def test_a_jetson_without_the_bindings_is_sent_to_apt(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setattr("occ_perception.models.runtimes.choice.is_installed", lambda module: False)
    with refused("apt install python3-libnvinfer"):
        require_tensorrt()
