import math
from dataclasses import replace

import numpy as np
import pytest

from occ_perception.geometry.transforms import apply
from occ_perception.simulation import Actor, Rig, Scene, simulate

RIG = Rig(width=400, height=160, beams=0, speed=0.0)
CAR = Actor("saloon", 12, 0)


def truth(*actors, **changes):
    return next(simulate(Scene(actors), replace(RIG, **changes), 1))[1]


def wall(y):
    return Actor("wall", 6, y, yaw=math.pi / 2, size=(6, 0.1, 3))


def test_an_unhidden_car():
    (car,) = truth(CAR)
    assert (car.track, car.label, car.visible_fraction, car.truncation, car.occluded_by) == (
        "0",
        "car",
        1,
        0,
        None,
    )
    assert car.box == pytest.approx((12, 0, 0.72, 4.55, 1.8, 1.44, 0))
    assert car.box2d == pytest.approx(car.amodal_box2d)


def test_behind_a_wall():
    (car,) = truth(CAR, wall(0))
    assert (car.visible_fraction, car.box2d, car.occluded_by) == (0, None, "scene")
    assert car.amodal_box2d == pytest.approx(truth(CAR)[0].box2d)


def test_half_behind_a_wall():
    (car,) = truth(CAR, wall(3))
    assert car.visible_fraction == pytest.approx(0.5, abs=0.04)
    assert car.box2d[0] == pytest.approx(RIG.lens.cx, abs=2)
    assert car.amodal_box2d == pytest.approx(truth(CAR)[0].box2d)


def test_the_nearer_object_is_the_occluder():
    far, near = truth(CAR, Actor("van", 6, 1.2))
    assert 0 < far.visible_fraction < 1
    assert (far.occluded_by, near.occluded_by, near.visible_fraction) == (near.track, None, 1)


def test_the_edge_of_the_image_truncates_and_does_not_hide():
    edge = math.radians(RIG.fov_deg / 2)
    (car,) = truth(Actor("saloon", 20 * math.cos(edge), 20 * math.sin(edge), yaw=edge))
    assert car.truncation == pytest.approx(0.5, abs=0.05)
    assert car.visible_fraction == 1


def test_an_object_is_described_by_the_camera_that_faces_it():
    cameras = (("front", 0.0), ("left", math.pi / 2))
    ahead, left, behind = truth(
        CAR, Actor("pedestrian", 0, 8), Actor("bus", -20, 0), cameras=cameras
    )
    assert (ahead.camera, left.camera, behind.camera) == ("front", "left", None)
    assert (behind.truncation, behind.visible_fraction, behind.amodal_box2d) == (1, None, None)


def test_motion_is_over_the_ground_in_the_axes_of_a_turning_rig():
    scene = Scene([Actor("suv", 20, 5, velocity=(2.0, 0.0), moves=(0.5, 1.5))])
    drive = list(simulate(scene, replace(RIG, speed=math.pi, yaw_rate=math.pi / 2, rate=1.0), 3))
    places = [apply(frame.odom_from_output, car.box[:3])[:2] for frame, (car,) in drive]
    np.testing.assert_allclose(places, [(20, 5), (21, 5), (22, 5)])
    assert [car.moving for _, (car,) in drive] == [False, True, False]
    frame, (car,) = drive[1]
    assert frame.odom_from_output[:3, 3] == pytest.approx((2, 2, 0))
    assert (*car.velocity, car.box[6]) == pytest.approx((0, -2, 0, -math.pi / 2))
