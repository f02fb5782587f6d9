import os
import sys
from unittest import mock

import pytest

from occ_perception import Settings
from occ_perception.pipeline import Pipeline
from occ_perception.ros.graph import isolate


@pytest.fixture(autouse=True)
def own_domain():
    """Also compiles here, so that the nodes do not each do it."""
    Pipeline(Settings()).warm_up()
    with mock.patch.dict(
        os.environ,
        ROS_PYTHON_CHECK_FIELDS="1",
        PYTHONPATH=os.pathsep.join(map(os.path.abspath, sys.path)),
    ):
        isolate()
        yield
