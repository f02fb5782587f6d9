"""`occ-perception build-engines`, and a vehicle that has neither PyTorch nor a network."""

import json

import numpy as np
import pytest
from models.support import refused, run_python
from models.yolo_files import yolo_file

from occ_perception.cli import main
from occ_perception.config import Settings
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.detector import Detector
from occ_perception.models.export.onnx_files import check_graph
from occ_perception.support.optional import is_installed

# As `sitecustomize`, this holds in the process that builds, too.
_BARE = "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'onnx', 'timm']))"
_COMMAND = "import sys; from occ_perception.cli import main; sys.exit(main(sys.argv[1:]))"
_BUILD = """
import sys
from occ_perception.config import Settings
from occ_perception.models.runtimes.builder import build_engine
from occ_perception.models.detector import Detector
from occ_perception.models.export.onnx_files import Exporter
from pathlib import Path

exporter = Exporter("tensorrt", Path(sys.argv[2]))
recipe = Detector(Settings(detector_model=sys.argv[1]), exporter).recipe(375, 1242)
print(len(build_engine("tensorrt", recipe, Path(sys.argv[2]))))
"""


@pytest.fixture
def vehicle(tmp_path, monkeypatch):
    monkeypatch.setenv("OCC_PERCEPTION_CACHE", str(tmp_path / "cache"))
    (tmp_path / "sitecustomize.py").write_text(_BARE)
    return {"path": [tmp_path], "HF_HUB_OFFLINE": "1"}


def test_exported_models_build_and_run_with_no_pytorch(
    detector_folder, depth_folder, street_image, tmp_path, vehicle
):
    out = tmp_path / "for the van"
    common = ["build-engines", "--size", "1242x375", "--profile", "camera", "--runtime", "openvino"]
    assert (
        main(
            [
                *common,
                "--detector-model",
                str(detector_folder),
                "--depth-model",
                str(depth_folder),
                "--export",
                str(out),
            ]
        )
        == 0
    )
    printed = run_python(
        _COMMAND,
        *common,
        "--detector-model",
        out / "detector",
        "--depth-model",
        out / "depth",
        **vehicle,
    )
    engines = sorted((tmp_path / "cache").glob("*.engine"))
    assert len(engines) == printed.count("is ready on openvino") == 2

    exported = DepthEstimator(Settings(depth_model=out / "depth", runtime="openvino"))
    original = DepthEstimator(Settings(depth_model=depth_folder, runtime="torch"))
    assert (
        exported.identity["revision"] == original.identity["revision"]
        and original.identity["revision"] in printed
    )
    assert np.abs(exported(street_image) / original(street_image) - 1).mean() < 0.02
    assert sorted((tmp_path / "cache").glob("*.engine")) == engines
    with refused("run 'build-engines --export' with this camera's --size"):
        exported.prepare(480, 640)
    note = out / "depth/exported.json"
    note.write_text(json.dumps(json.loads(note.read_text()) | {"format_version": 99}))
    with refused("later release"):
        check_graph(exported.recipe(375, 1242))


@pytest.mark.skipif(not is_installed("tensorrt_rtx"), reason="only TensorRT-RTX builds with no GPU")
def test_tensorrt_builds_an_export_with_no_pytorch(tmp_path, vehicle):
    options = [
        "--size",
        "1242x375",
        "640x480",
        "--depth-model",
        "none",
        "--detector-model",
        str(yolo_file(tmp_path)),
    ]
    assert main(["build-engines", *options, "--export", str(tmp_path / "out")]) == 0
    assert len(list((tmp_path / "out/detector").glob("*fp16*.onnx"))) == 2
    assert (
        int(run_python(_BUILD, tmp_path / "out/detector", tmp_path / "scratch", **vehicle)) > 1000
    )
    with refused("PyTorch cannot run"):
        Detector(Settings(detector_model=tmp_path / "out/detector", runtime="torch"))


def test_a_bad_size_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["build-engines", "--size", "1080p"])
    assert "such as 1920x1080" in capsys.readouterr().err
