import pytest
from models.checkpoints import tiny_depth_checkpoint, tiny_sigmoid_detector_checkpoint

from occ_perception.simulation import Rig, simulate, street


@pytest.fixture(scope="session")
def depth_folder(tmp_path_factory):
    return tiny_depth_checkpoint(tmp_path_factory.mktemp("depth"))


@pytest.fixture(scope="session")
def detector_folder(tmp_path_factory):
    return tiny_sigmoid_detector_checkpoint(tmp_path_factory.mktemp("detector"))


@pytest.fixture(scope="session")
def street_image():
    """1242x375, the one size at which the tests build the real detector."""
    frame, _ = next(simulate(street(0), Rig(beams=0), 1))
    return frame.views[0].image


@pytest.fixture
def tiny_cache(tmp_path_factory, monkeypatch):
    """The tiny checkpoints' engines are built once a run, and stay out of the user's cache."""
    monkeypatch.setenv("OCC_PERCEPTION_CACHE", str(tmp_path_factory.getbasetemp() / "tiny-engines"))
