import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import LIDAR, drive, nearest, perceive

from occ_perception import Object, Pipeline, Settings
from occ_perception.occlusion.features import recalibrated
from occ_perception.occlusion.health import DepthHealth
from occ_perception.occlusion.two_cue import near_pixels
from occ_perception.simulation import Actor

ACROSS = Actor("saloon", 16, 0, yaw=math.pi / 2)


def wall(y, height=2.5):
    return Actor("wall", 9, y, yaw=math.pi / 2, size=(3, 0.2, height))


@pytest.mark.parametrize(
    "rig",
    [{}, {"camera_height": 0.19, "lidar_height": 1.2}, {"beams": 16, "elevations_deg": (-15, 15)}],
)
def test_the_ground_and_an_objects_own_points_hide_nothing(rig):
    (((car,), _),) = perceive([ACROSS], **rig)
    assert (
        car.occlusion < 0.2
        and car.visible_fraction > 0.95
        and (car.truncation, car.occluded_by) == (0, None)
    )
    assert car.two_cue == pytest.approx(1, abs=0.15)
    assert 0.6 < car.pixel_ratio < 0.9


@pytest.mark.parametrize("screen", [wall(2.2), wall(1.6), wall(0, 1.15)])
def test_behind_a_wall(screen):
    (((car,), (true,)),) = perceive([ACROSS, screen])
    assert car.visible_fraction == pytest.approx(true.visible_fraction, abs=0.1)
    assert car.occlusion > 0.8 and car.occluded_by == "scene" and car.two_cue < 0.7
    assert car.pixel_ratio < 0.85 * car.visible_fraction + 0.05


def test_the_occluder_is_named_and_owns_its_pixels():
    frame, truth = next(drive([ACROSS, Actor("hatchback", 9, 1.3)]))
    pipeline = Pipeline(LIDAR)
    objects = pipeline(frame)
    far, near = (nearest(objects, true) for true in truth)
    assert far.occluded_by == near.track and near.occlusion < 0.5 < far.occlusion
    masks = pipeline.masks()
    for item in (far, near):
        area = np.prod(item.amodal_box2d[2:] - item.amodal_box2d[:2])
        assert (masks == objects.index(item) + 1).sum() / area == pytest.approx(
            item.pixel_ratio, abs=0.06
        )


def test_what_only_the_lidar_has_in_its_way_hides_nothing():
    (((car,), (true,)),) = perceive([ACROSS, wall(0, 1.0)], camera_height=2.5, lidar_height=1.2)
    assert true.visible_fraction == 1 and car.occlusion < 0.5


def test_truncation_is_not_occlusion():
    (((car,), (true,)),) = perceive([Actor("saloon", 12, 9.5, yaw=math.pi / 2)])
    assert 0.2 < true.truncation == pytest.approx(car.truncation, abs=0.1)
    assert car.occlusion < 0.5


@pytest.mark.parametrize("metres", [0.7, 1.5, 4])
@pytest.mark.parametrize(
    "person", [{}, {"size": (0.5, 0.4, 1.1)}, {"seated": True}], ids=["adult", "child", "seated"]
)
def test_people_close_to_a_small_robot_are_not_occluded(person, metres):
    rig = {
        "camera_height": 0.19,
        "lidar_height": 0.3,
        "lidar_x": 0,
        "beams": 16,
        "elevations_deg": (-15, 15),
    }
    (((found,), _),) = perceive(
        [Actor("pedestrian", metres + 0.3, 0, yaw=math.pi, **person)], **rig
    )
    assert found.occlusion < 0.5
    assert found.box[0] == pytest.approx(metres + 0.3, abs=0.4)


def test_a_models_masks_give_the_pixel_ratio():
    frame, (true,) = next(drive([ACROSS]))
    view = frame.views[0]
    masks = np.zeros((240, 620), np.uint16)
    left, top, right, bottom = true.box2d.astype(int)
    masks[top:bottom, left : (left + right) // 2] = 1
    (car,) = Pipeline(LIDAR)(
        replace(frame, views=(replace(view, detections=replace(view.detections, masks=masks)),))
    )
    assert car.pixel_ratio == pytest.approx(
        masks.sum() / np.prod(car.amodal_box2d[2:] - car.amodal_box2d[:2])
    )


def test_with_no_range_at_all_other_objects_still_occlude():
    frame, _ = next(drive([ACROSS, Actor("hatchback", 9, 1.3)], beams=0))
    near, far = sorted(
        Pipeline(Settings(lidars=(), depth_model="none"))(frame), key=lambda item: item.box[0]
    )
    assert near.occlusion < 0.5 < far.occlusion and far.two_cue is None


def test_lidar_corrects_the_depth_images_scale_and_offset():
    frame, _ = next(drive([]))
    view = frame.views[0]
    rows = np.arange(240.0)[:, None] - view.camera.cy
    road = np.where(rows > 5, 1.65 * view.camera.fy / np.maximum(rows, 1), np.inf).repeat(
        620, axis=1
    )
    pipeline = Pipeline(Settings(profile="fusion"))
    pipeline(replace(frame, views=(replace(view, depth=(road - 1) / 1.4),)))
    image = pipeline._last.scene.cameras[0].depth_image
    assert tuple(image.correction) == pytest.approx((1.4, 1), abs=0.1)


@given(st.integers(0, 10**6), st.sampled_from([0, 5, 37.5, 100]), st.sampled_from([0, 2, 6]))
def test_near_depth_is_numpys_percentile_of_the_valid_pixels(seed, percentile, digits):
    random = np.random.default_rng(seed)
    depth = random.lognormal(2, 1, (40, 50)).round(digits).astype(np.float32)
    depth[random.random(depth.shape) < 0.3] = random.choice([0, np.nan, np.inf, -np.inf])
    boxes = np.sort(random.integers(0, 45, (12, 2, 2)), axis=1).reshape(-1, 4)
    windows = [depth[top : bottom + 1, left : right + 1] for left, top, right, bottom in boxes]
    valid = [window[np.isfinite(window) & (window > 0)].astype(float) for window in windows]
    expected = [np.percentile(values, percentile) if len(values) else np.nan for values in valid]
    assert near_pixels(depth, boxes.astype(float), float(percentile)) == pytest.approx(
        expected, nan_ok=True
    )


@pytest.mark.parametrize(("offset", "faulty"), [(0, False), (2, True)])
def test_the_health_check_notices_a_depth_offset(offset, faulty):
    health = DepthHealth()
    random = np.random.default_rng(0)
    assert (health.correlation, health.fault) == (None, None)
    for track, metres in enumerate(random.uniform(3, 17, 80)):
        score = random.normal(1, 0.07) * (metres + offset) / metres
        health.add(
            [
                Object(
                    str(track),
                    "pedestrian",
                    1,
                    np.full(7, metres),
                    box2d=np.zeros(4),
                    occlusion=0.1,
                    two_cue=score,
                )
            ]
        )
    assert (health.fault is not None) == faulty


def test_a_rigs_recalibration_moves_the_logit():
    recalibration = LIDAR.updated({"occlusion_gain": 0.5, "occlusion_bias": -1})
    plain, moved = (
        perceive([ACROSS, wall(2.2)], settings=s)[0][0][0].occlusion for s in (LIDAR, recalibration)
    )
    assert math.log(moved / (1 - moved)) == pytest.approx(0.5 * math.log(plain / (1 - plain)) - 1)
    assert recalibrated(np.array([0, 1, np.nan]), 2, 3) == pytest.approx(
        [0, 1, np.nan], nan_ok=True
    )


def test_depth_health_learns_nothing_from_a_still_scene_whose_tracks_change():
    health = DepthHealth()
    for number in range(60):
        box = np.array([8.0 + 7 * (number % 2), 0, 0, 4, 2, 1.5, 0])
        score = 1 - 0.1 * (number % 2)
        health.add(
            [
                Object(
                    str(number),
                    "car",
                    1.0,
                    box,
                    range_source="depth",
                    box2d=np.zeros(4),
                    occlusion=0.1,
                    two_cue=score,
                )
            ]
        )
    assert (health.correlation, health.fault) == (None, None)
