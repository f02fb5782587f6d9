from dataclasses import replace

import numpy as np
import pytest
from scenes import LIDAR, drive
from terrain import TERRAINS, survey

from occ_perception import Pipeline, Settings
from occ_perception.scene.builder import build_scene
from occ_perception.scene.sweep import OFF_GROUND, OVER_GROUND
from occ_perception.simulation import Actor


@pytest.mark.parametrize(("height", "beams"), [(0.15, 32), (0.4, 16), (1.0, 16), (3.0, 32)])
@pytest.mark.parametrize("name", TERRAINS)
def test_the_ground_is_removed_and_posts_are_kept(name, height, beams):
    scene = build_scene(survey(TERRAINS[name], height, beams), 25.0)
    returns = scene.cameras[0].lidar.seen.returns
    x, y, z = returns[:, :3].T
    true = z + height - TERRAINS[name](x, y)
    removed = returns[:, OVER_GROUND] < OFF_GROUND
    assert removed[true < 0.03].mean() > 0.98 and removed[true > 0.4].mean() < 0.05
    close = (true < 0.03) & (np.hypot(x, y) < 0.4)
    assert close.any() and removed[close].all()
    assert scene.sensor_height() == pytest.approx(height, abs=0.25 if "ramp" in name else 0.12)


def test_where_no_ground_is_seen_tf_gives_it():
    frame = survey(lambda x, y: 9.0 * ((x > 5) | (abs(y) > 2)), 1.8)
    points = frame.scans[0].points
    walls = points[points[:, 2] > -0.15 * np.hypot(points[:, 0], points[:, 1])]
    scene = build_scene(
        replace(frame, scans=(replace(frame.scans[0], points=walls),), floor=-1.8), 25.0
    )
    assert scene.sensor_height() == 1.8
    assert scene.cameras[0].lidar.seen.returns[:, OVER_GROUND] == pytest.approx(
        scene.cameras[0].lidar.seen.returns[:, 2] + 1.8, abs=1e-4
    )


def test_ground_that_is_seen_outweighs_a_wrong_tf():
    frame, (true,) = next(drive([Actor("saloon", 12, 0)]))
    (car,) = Pipeline(LIDAR)(replace(frame, floor=0.6))
    assert car.box[:3] == pytest.approx(true.box[:3], abs=0.3)


def test_with_a_camera_alone_its_height_gives_a_childs_range():
    frame, _ = next(drive([Actor("pedestrian", 7, 0, size=(0.5, 0.4, 1.25))], beams=0))
    settings = Settings(lidars=(), depth_model="none")
    guessed, placed = (
        abs(Pipeline(settings)(replace(frame, floor=floor))[0].box[0] - 7) for floor in (None, 0.0)
    )
    assert placed < 0.6 * guessed
    assert build_scene(frame, 100.0).sensor_height() is None
