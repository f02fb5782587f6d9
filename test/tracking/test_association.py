from dataclasses import replace

import numpy as np
import pytest
from scenes import LIDAR, drive

from occ_perception import Pipeline
from occ_perception.data.classes import Catalogue
from occ_perception.geometry.transforms import from_euler
from occ_perception.simulation import Actor
from occ_perception.tracking.association import associate
from occ_perception.tracking.track import RigPose, Track

HERE = RigPose(np.eye(4), np.eye(4), is_measured=True)


@pytest.fixture(scope="module")
def fit_at():
    frame, _ = next(drive([Actor("saloon", 12, 0)]))
    (real,) = Pipeline(LIDAR).process(frame).fits

    def fit_at(x, y, label="car", range_error=0.1):
        covariance = np.diag([range_error, *[0.1] * 6]) ** 2
        box = np.array([x, y, 0.75, 4, 1.8, 1.5, 0])
        return replace(real, box=box, covariance=covariance, kind=Catalogue(LIDAR)[label])

    return fit_at


@pytest.mark.parametrize(
    ("tracks", "fits", "pairs"),
    [
        pytest.param([], [(10, 0)], {}, id="no track"),
        pytest.param([(10, 0), (10, 3)], [(10, 3.2), (10, 0.2)], {0: 1, 1: 0}, id="nearest"),
        pytest.param([(10, 0)], [(10, 0.8), (10, 0.1)], {1: 0}, id="one fit a track"),
        pytest.param([(10, 0), (10, 1.5)], [(10, 1), (10, 2.5)], {0: 0, 1: 1}, id="not greedy"),
        pytest.param([(10, 0)], [(14, 0)], {}, id="beyond the gate"),
        pytest.param([(10, 0)], [(14, 0, "car", 3)], {0: 0}, id="unsure of its range"),
        pytest.param([(10, 0)], [(10, 4, "car", 3)], {}, id="but sure of its bearing"),
        pytest.param([(10, 0)], [(-10, 0, "car", 30)], {}, id="never behind the camera"),
        pytest.param([(10, 0)], [(10, 0, "truck")], {0: 0}, id="a related class"),
        pytest.param([(10, 0)], [(10, 0, "pedestrian")], {}, id="another class"),
    ],
)
def test_pairs(fit_at, tracks, fits, pairs):
    tracks = [Track(fit_at(*place), HERE) for place in tracks]
    assert associate([fit_at(*place) for place in fits], tracks, np.eye(4)) == pairs


def test_tracks_stay_in_the_world_while_the_rig_moves(fit_at):
    tracks = [Track(fit_at(20, 0), HERE), Track(fit_at(12, 0), HERE)]
    assert associate([fit_at(12, 0)], tracks, from_euler(0, 0, 0, (-8, 0, 0))) == {0: 0}
