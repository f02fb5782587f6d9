import logging

import pytest
from models.support import refused, run_python

from occ_perception.config import Settings
from occ_perception.models.detector import Detector
from occ_perception.models.runtimes.choice import choose_runtime
from occ_perception.support.gpu import has_nvidia_gpu
from occ_perception.support.optional import require

_DETECT = """
import sys
import numpy as np
from occ_perception.config import Settings
from occ_perception.models.detector import Detector

settings = Settings(detector_model=sys.argv[1], runtime="openvino", precision=sys.argv[2],
                    min_detection_score=0.0)
assert len(Detector(settings)(np.full((96, 128, 3), 200, np.uint8)))
print(*(name for name, module in sys.modules.items() if module))
"""
# As `sitecustomize`, this watches child processes too. It stops a connection before it is made.
_WATCH = """
import os, sys

REACHING = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname",
            "urllib.Request")

def watch(event, arguments):
    reaches_out = event in REACHING
    if reaches_out or (event == "import" and arguments[0] in ("openvino", "nncf")):
        with open(os.path.join(os.path.dirname(__file__), "events"), "a") as file:
            print(event, arguments[0], file=file)
    if reaches_out:
        raise OSError("the test allows no connection")

sys.addaudithook(watch)
"""
_CONNECT = """
import contextlib, socket
with socket.create_server(("127.0.0.1", 0)) as server, contextlib.suppress(OSError):
    socket.socket().connect(server.getsockname())
"""


@pytest.mark.skipif(has_nvidia_gpu(), reason="there is an NVIDIA GPU")
def test_with_no_gpu_the_choice_is_openvino_and_says_why(caplog):
    caplog.set_level(logging.INFO)
    assert choose_runtime(Settings()).name == "openvino"
    assert "using openvino on the CPU: there is no NVIDIA GPU" in caplog.messages


@pytest.mark.parametrize("name", ["openvino", "torch"])
def test_a_forced_runtime_is_logged_and_recorded(detector_folder, caplog, name):
    caplog.set_level(logging.INFO)
    identity = Detector(
        Settings(detector_model=detector_folder, runtime=name, precision="fp32")
    ).identity
    assert (identity["name"], identity["runtime"], identity["precision"]) == (
        str(detector_folder),
        name,
        "fp32",
    )
    assert any(
        line.startswith(f"using {name} ") and "the 'runtime' setting" in line
        for line in caplog.messages
    )


@pytest.mark.skipif(has_nvidia_gpu(), reason="there is an NVIDIA GPU")
def test_tensorrt_without_a_gpu_is_refused():
    with refused("TensorRT needs an NVIDIA GPU"):
        choose_runtime(Settings(runtime="tensorrt"))


def test_a_missing_package_names_its_extra():
    with refused(r"flying needs absent\.wings; run: pip install 'occ_perception\[export\]'"):
        require("export", "flying", "numpy", "absent.wings")


def test_a_warm_start_imports_no_build_tools(detector_folder, tiny_cache):
    Detector(
        Settings(detector_model=detector_folder, runtime="openvino", precision="fp32")
    ).prepare(96, 128)
    modules = set(run_python(_DETECT, detector_folder, "fp32").split())
    assert "openvino" in modules
    assert not modules & {"torch", "transformers", "nncf", "onnx"}


def test_building_and_running_an_engine_opens_no_connection(detector_folder, tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)  # OpenVINO's telemetry keeps quiet where this is set.
    (tmp_path / "sitecustomize.py").write_text(_WATCH)
    events = tmp_path / "events"
    run_python(_CONNECT, path=[tmp_path])
    assert events.read_text().startswith("socket.connect"), "the watch does not work"
    events.unlink()

    output = run_python(
        _DETECT, detector_folder, "auto", path=[tmp_path], OCC_PERCEPTION_CACHE=str(tmp_path)
    )
    (engine,) = tmp_path.glob("*.engine")
    expected = {"import openvino", "import nncf"} if "int8" in engine.name else {"import openvino"}
    assert set(events.read_text().splitlines()) == expected
    assert "openvino_telemetry" not in output
