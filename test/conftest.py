import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from occ_perception.cli import main
from occ_perception.simulation import Rig, street, write_drive

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, which the commands under test inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """Real data, which is not part of the project."""
    folder = Path(os.environ.get("OCC_PERCEPTION_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(
            "there is no real data; OCC_PERCEPTION_TEST_DATA names the folder with data/ in it"
        )
    return folder


@pytest.fixture(scope="session")
def street_bag(tmp_path_factory):
    """Eight frames at the one image size for which the tests build the real detector."""
    path = tmp_path_factory.mktemp("street") / "a drive"
    write_drive(path, street(1, 1.0), Rig(columns=1000), 8)
    return path


@pytest.fixture(scope="session")
def street_run(street_bag, tmp_path_factory):
    out = tmp_path_factory.mktemp("street") / "run"
    assert main(["run", str(street_bag), "--out", str(out), "--profile", "lidar"]) == 0
    return out


@pytest.fixture(scope="session")
def raw_run(shared, tmp_path_factory):
    out = tmp_path_factory.mktemp("raw") / "run"
    assert (
        main(["run", str(shared / "data/kitti_raw"), "--out", str(out), "--profile", "lidar"]) == 0
    )
    return out
