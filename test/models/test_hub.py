import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from models.support import refused, run_python
from safetensors.numpy import load_file, save_file

from occ_perception.config import Settings
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.detector import Detector
from occ_perception.models.hub import Checkpoint

_FETCH = """
from occ_perception.support.errors import InputError
from occ_perception.models.hub import fetch
try:
    print(fetch("owner/model"))
except InputError as error:
    print(error)
"""


@pytest.fixture
def copy(depth_folder, tmp_path):
    return shutil.copytree(depth_folder, tmp_path / "copy")


@pytest.fixture
def closed_hub(tmp_path):
    """A hub that refuses everything: the environment that leads to it, and the user agent of each
    request."""
    agents = []

    class Refuse(BaseHTTPRequestHandler):
        def do_GET(self):
            agents.append(self.headers["User-Agent"])
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "",
            "no_proxy": "127.0.0.1",
        }
        yield environment, agents
        server.shutdown()


def test_a_refused_download_is_one_line_and_sends_no_telemetry(closed_hub):
    environment, agents = closed_hub
    (line,) = run_python(_FETCH, **environment).splitlines()
    assert line.startswith("cannot download the model 'owner/model'")
    assert line.endswith("or give a folder")
    assert agents
    assert not any("torch/" in agent for agent in agents)


def test_a_cached_model_needs_no_hub(closed_hub, depth_folder, tmp_path):
    environment, agents = closed_hub
    repository, commit = tmp_path / "models--owner--model", "0" * 40
    snapshot = shutil.copytree(depth_folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    assert run_python(_FETCH, **environment).strip() == str(snapshot.resolve())
    assert not agents


@pytest.mark.parametrize("name", ["", "{folder}/absent", "{folder}/config.json", "no_owner"])
def test_a_model_is_a_folder_or_a_hub_name(depth_folder, name):
    with refused("is not a folder"):
        Checkpoint.open(name.format(folder=depth_folder))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "preprocessor_config.json"])
def test_a_missing_or_damaged_file_is_refused(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:20])
    with refused("restore"):
        DepthEstimator(Settings(depth_model=copy, runtime="torch")).prepare(8, 8)
    (copy / name).unlink()
    with refused(f"has no {name}"):
        Checkpoint.open(str(copy))


def test_missing_weights_are_not_made_up_even_in_the_builder(copy, tiny_cache):
    weights = load_file(copy / "model.safetensors")
    del weights["head.conv3.weight"]
    save_file(weights, copy / "model.safetensors", {"format": "pt"})
    with refused(r"lacks 1 weights, such as head\.conv3\.weight"):
        DepthEstimator(Settings(depth_model=copy, runtime="openvino")).prepare(8, 8)


def test_a_checkpoint_of_another_task_is_refused(depth_folder, detector_folder):
    with refused("set 'detector_model'"):
        Detector(Settings(detector_model=depth_folder))
    with refused("set 'depth_model'"):
        DepthEstimator(Settings(depth_model=detector_folder))


def test_the_revision_follows_the_content_and_not_the_place(copy, depth_folder):
    revision = Checkpoint.open(str(depth_folder)).revision
    assert Checkpoint.open(str(copy)).revision == revision
    weights = load_file(copy / "model.safetensors")
    save_file(
        {name: 2 * weight for name, weight in weights.items()},
        copy / "model.safetensors",
        {"format": "pt"},
    )
    assert Checkpoint.open(str(copy)).revision != revision
