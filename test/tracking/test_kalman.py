import math

import numpy as np
import pytest

from occ_perception.geometry.columns import LENGTH, YAW, X
from occ_perception.tracking.kalman import Agility, BoxFilter

NOISE = 0.1**2 * np.eye(7)
CAR = Agility(2.0, 0.25)


def box(x=10.0, yaw=0.0, length=4.0):
    return np.array([x, 0, 0.75, length, 1.8, 1.5, yaw])


def follow(places, age=0.0, may_stand=True):
    kalman = BoxFilter(box(places[0]), NOISE, 30.0)
    for x in places[1:]:
        kalman.predict(0.1, CAR, may_stand)
        kalman.update(box(x), NOISE, age, follows_heading=True)
    return kalman


@pytest.mark.parametrize(("noise", "x", "variance"), [(1, 10.1, 0.005), (3, 10.05, 0.0075)])
def test_an_update_is_the_weighted_mean(noise, x, variance):
    kalman = BoxFilter(box(10.0), NOISE, 30.0)
    kalman.update(box(10.2), noise * NOISE, 0.0, follows_heading=False)
    assert (kalman.state[X], kalman.covariance[X, X]) == pytest.approx((x, variance))


@pytest.mark.parametrize("speed", [0, 3, -8, 20])
def test_it_finds_the_speed_and_coasts_on_it(speed):
    kalman = follow(10 + speed * 0.1 * np.arange(20))
    assert kalman.velocity == pytest.approx([speed, 0, 0], abs=0.05)
    assert kalman.moving == bool(speed)
    before = kalman.state[X]
    kalman.predict(0.5, CAR, True)
    assert kalman.state[X] - before == pytest.approx(0.5 * speed, abs=0.05 * abs(speed) + 0.01)


def test_jitter_is_no_velocity():
    kalman = follow(10 + np.random.default_rng(0).normal(0, 0.1, 30))
    assert kalman.velocity.tolist() == [0, 0, 0] and kalman.standing > 0.5


def test_an_old_measurement_is_carried_to_the_present():
    places = 10 + np.arange(30.0)
    assert follow(places, age=0.05).state[X] == pytest.approx(places[-1] + 0.5, abs=0.05)


@pytest.mark.parametrize("yaw", [math.pi, -math.pi, 2 * math.pi])
def test_a_box_that_faces_backwards_does_not_turn_the_track(yaw):
    kalman = BoxFilter(box(), NOISE, 30.0)
    kalman.update(box(yaw=yaw), NOISE, 0.0, follows_heading=False)
    assert kalman.state[YAW] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("length", "is_far_off"), [(4.2, False), (9.0, True)])
def test_an_outlier_is_named_and_hardly_counts(length, is_far_off):
    kalman = BoxFilter(box(), NOISE, 30.0)
    assert kalman.update(box(length=length), NOISE, 0.0, follows_heading=False) == is_far_off
    assert kalman.state[LENGTH] == pytest.approx(4.0 if is_far_off else 4.1, abs=0.01)
