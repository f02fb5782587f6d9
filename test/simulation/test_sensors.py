import math
from dataclasses import replace

import numpy as np
import pytest

from occ_perception.geometry.boxes import corners
from occ_perception.geometry.transforms import apply, from_euler, inverse
from occ_perception.simulation import Actor, Rig, Scene, simulate

RIG = Rig(width=320, height=160, beams=0, speed=0.0, range_noise=0.0)
CUBE = np.array(
    [
        [(x, y, z) for y, z in half]
        for x in (0, 1)
        for half in ([(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)])
    ]
)
"""A cube's front and back, which is all that is seen of it from straight ahead."""


def capture(actors, **changes):
    return next(simulate(Scene(actors), replace(RIG, **changes), 1))


def base_points(frame):
    return apply(frame.scans[0].output_from_lidar, frame.scans[0].points[:, :3])


def test_bare_ground_has_no_objects_and_flat_returns():
    frame, truth = capture([], beams=8)
    assert truth == []
    assert (frame.views[0].image.shape, frame.views[0].image.dtype) == ((160, 320, 3), np.uint8)
    assert np.abs(base_points(frame)[:, 2]).max() < 1e-3


@pytest.mark.parametrize(
    "kind", ["hatchback", "saloon", "suv", "van", "truck", "bus", "pedestrian", "cyclist"]
)
def test_returns_lie_in_the_true_box_and_reach_its_faces(kind):
    rig = replace(
        RIG,
        width=16,
        height=16,
        beams=128,
        elevations_deg=(-25, 20),
        lidar_x=1.0,
        speed=4.0,
        yaw_rate=0.5,
    )
    actor = Actor(kind, 9, 5, yaw=2.2, velocity=(-0.7, 1.0))
    *_, (frame, (item,)) = simulate(Scene([actor]), rig, 3)
    points = base_points(frame)
    local = apply(inverse(from_euler(0, 0, item.box[6], item.box[:3])), points[points[:, 2] > 0.01])
    beyond = np.abs(local).max(axis=0) - item.box[3:6] / 2
    assert len(local) > 100
    assert (beyond < 2e-3).all()
    assert (beyond > -0.08).all()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"fov_deg": 40},
        {"fov_deg": 130},
        {"camera_height": 0.3},
        {"camera_height": 4, "camera_pitch": 0.3},
        {"width": 90},
    ],
)
def test_the_lens_and_mounting_place_an_object_in_the_image(changes):
    rig = replace(RIG, **changes)
    frame, (item,) = capture([Actor("van", 13, 0, size=(2, 2, 2), mesh=CUBE)], **changes)
    ahead, left, up = (corners(item.box) - (0, 0, rig.camera_height)).T
    cos = math.cos(rig.camera_pitch)
    sin = math.sin(rig.camera_pitch)
    focal = rig.width / 2 / math.tan(math.radians(rig.fov_deg / 2))
    pixels = (
        focal * np.stack([-left, -up * cos - ahead * sin], 1) / (ahead * cos - up * sin)[:, None]
    )
    pixels += ((rig.width - 1) / 2, (rig.height - 1) / 2)
    assert item.box2d == pytest.approx([*pixels.min(axis=0), *pixels.max(axis=0)], abs=1)

    (view,) = frame.views
    assert view.camera.project(
        apply(inverse(view.output_from_camera), corners(item.box))
    ) == pytest.approx(pixels)
    changed = (
        np.abs(view.image.astype(int) - capture([], **changes)[0].views[0].image).max(axis=2) > 3
    )
    x1, y1, x2, y2 = np.ceil(item.box2d).astype(int)
    assert changed[y1:y2, x1:x2].mean() > 0.8
    assert not changed[: y1 - 2].any()


@pytest.mark.parametrize(("beams", "height"), [(1, 0.4), (16, 1.73), (128, 2.5)])
def test_beams_and_their_mounting(beams, height):
    frame, _ = capture(
        [], beams=beams, columns=90, elevations_deg=(-30, -5), lidar_height=height, lidar_x=1.0
    )
    x, y, z, _ = frame.scans[0].points.T
    assert np.degrees(np.arctan2(z, np.hypot(x, y))) == pytest.approx(
        np.linspace(-30, -5, beams).repeat(90), abs=1e-3
    )
    assert z == pytest.approx(-height, abs=1e-3)
    assert frame.scans[0].output_from_lidar[:3, 3] == pytest.approx((1, 0, height))


def test_no_beams_is_no_lidar():
    assert capture([], beams=0)[0].scans == ()


def test_range_noise_is_one_standard_deviation():
    exact, noisy = (
        capture([], beams=8, range_noise=noise)[0].scans[0].points[:, :3] for noise in (0.0, 0.05)
    )
    assert np.std(np.linalg.norm(noisy, axis=1) - np.linalg.norm(exact, axis=1)) == pytest.approx(
        0.05, rel=0.05
    )
