import math
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from models.support import refused
from scenes import LIDAR, drive, iou_3d, nearest, perceive

from occ_perception import Detections, Pipeline, Settings
from occ_perception.amodal.priors import MeasuredCar, Priors
from occ_perception.data.classes import Catalogue
from occ_perception.scene.builder import build_scene
from occ_perception.scene.camera_returns import DEPTH, U, V
from occ_perception.scene.ground import estimate_ground, ground_at
from occ_perception.simulation import Actor

SCREEN = Actor("wall", 9, 1.6, yaw=math.pi / 2, size=(3, 0.2, 2.5))


def one_frame(actors, **rig):
    return next(drive(actors, **rig))


def with_detections(frame, boxes, scores, classes):
    return replace(
        frame, views=(replace(frame.views[0], detections=Detections(boxes, scores, classes)),)
    )


def test_an_empty_frame():
    frame, _ = one_frame([])
    assert Pipeline(LIDAR)(frame) == []
    assert (
        Pipeline(LIDAR)(replace(frame, scans=(replace(frame.scans[0], points=np.zeros((0, 3))),)))
        == []
    )


def test_the_ground_follows_a_slope_and_a_bend_under_clutter():
    random = np.random.default_rng(0)
    x = random.uniform(2, 50, 20000)
    y = random.uniform(-15, 15, 20000)
    floor = -1.7 + 0.05 * x + 0.15 * np.sin(x / 8)
    ground = estimate_ground(
        np.column_stack([x, y, floor + (abs(y) > 10) * random.uniform(0, 3, len(x))]).astype("f4")
    )
    assert [ground_at(ground, a, 0.0)[0] for a in x[:50]] == pytest.approx(floor[:50], abs=0.06)


@pytest.mark.parametrize(
    ("actor", "least"),
    [
        (Actor("hatchback", 12, 3), 0.8),
        (Actor("saloon", 15, -2, yaw=math.pi / 2), 0.8),
        (Actor("suv", 20, 4, yaw=2.4), 0.75),
        (Actor("van", 14, -4, yaw=math.pi), 0.7),
        (Actor("truck", 18, 5, yaw=0.4), 0.65),
        (Actor("bus", 25, -4, yaw=0.6), 0.65),
        (Actor("cyclist", 10, 1, yaw=1.0), 0.5),
        (Actor("pedestrian", 8, -1), 0.35),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_each_class(actor, least):
    (((found,), (true,)),) = perceive([actor])
    assert (found.label, found.range_source) == (true.label, "lidar")
    assert iou_3d(found.box, true.box) > least


def test_a_half_hidden_car_gets_its_whole_box():
    (((found,), (true,)),) = perceive([Actor("saloon", 16, 0, yaw=math.pi / 2), SCREEN])
    assert true.visible_fraction < 0.65
    assert iou_3d(found.box, true.box) > 0.65
    assert found.amodal_box2d[0] < found.box2d[0] - 20


def test_a_car_with_no_points_stands_on_the_ground_and_is_less_sure():
    frame, (true,) = one_frame([Actor("saloon", 20, 3)])
    points = frame.scans[0].points
    dark = replace(frame, scans=(replace(frame.scans[0], points=points[points[:, 2] < -1.6]),))
    (seen,) = Pipeline(LIDAR)(frame)
    (unseen,) = Pipeline(LIDAR.updated({"min_existence": 0.3}))(dark)
    assert unseen.range_source == "prior"
    assert (
        np.linalg.norm(unseen.box[:2] - true.box[:2]) < 2 * math.sqrt(unseen.covariance[0, 0]) < 8
    )
    assert unseen.covariance[0, 0] > 4 * seen.covariance[0, 0]


def test_with_no_lidar_boxes_come_from_a_depth_image():
    frame, (true,) = one_frame([Actor("suv", 14, 2, size=(4.9, 2.0, 1.9))], beams=256, columns=4000)
    returns = build_scene(frame, 100).cameras[0].lidar.seen.returns
    depth = np.full((120, 310), np.nan, np.float32)
    columns, rows = ((returns[:, [U, V]] + 0.5) // 2).astype(int).T
    inside = (rows >= 0) & (rows < 120) & (columns >= 0) & (columns < 310)
    depth[rows[inside], columns[inside]] = returns[inside, DEPTH]
    (found,) = Pipeline(Settings(lidars=(), depth_model="none"))(
        replace(frame, views=(replace(frame.views[0], depth=depth),))
    )
    assert found.range_source == "depth"
    assert iou_3d(found.box, true.box) > 0.5


def test_a_poster_and_an_outsize_box_are_dropped_but_a_sure_person_never():
    frame, (car,) = one_frame(
        [Actor("saloon", 12, -4), Actor("wall", 10, 3, yaw=math.pi / 2, size=(8, 0.2, 5))]
    )
    poster = [150, 60, 190, 80]
    outsize = [5, 5, 600, 230]
    nobody = [420, 60, 440, 110]
    frame = with_detections(
        frame, [car.box2d, poster, outsize, nobody], [0.99] * 4, ["car"] * 3 + ["pedestrian"]
    )
    found = {item.detections["camera"]: item for item in Pipeline(LIDAR)(frame)}
    assert found.keys() == {0, 3}
    assert found[3].score < found[0].score and found[3].covariance[0, 0] > 1


def test_lambda_holds_a_box_to_its_class():
    frame, _ = one_frame([Actor("hatchback", 10, 0, yaw=math.pi / 2, size=(2.9, 1.5, 1.5))])
    free, held = (
        Pipeline(LIDAR.updated({"size_prior_strength": strength}))(frame)[0].box[3]
        for strength in (0.2, 30)
    )
    assert free == pytest.approx(2.9, abs=0.25) and held > free + 0.3


@pytest.mark.parametrize("size", [(3.9, 1.6, 1.5), (4.7, 1.95, 1.72)])
def test_the_prior_learns_the_fleet(size):
    priors = Priors(Catalogue(LIDAR))
    random = np.random.default_rng(0)
    for _ in range(30):
        priors.learn(
            [
                MeasuredCar(
                    np.array([0, 0, 0, *size * np.exp(random.normal(0, 0.04, 3)), 0]),
                    0.05**2 * np.eye(7),
                    1.0,
                )
            ]
        )
    assert np.exp(
        np.average(priors["car"].means[:3], axis=0, weights=(0.45, 0.35, 0.15))
    ) == pytest.approx(size, rel=0.03)


@pytest.mark.parametrize("given", ["size", "mesh", "nothing"])
def test_a_class_of_the_users_own(tmp_path, given):
    size = (2.4, 1.2, 1.0)
    trimesh.creation.box(size).export(tmp_path / "my crate.obj")
    custom = {
        "size": ["crate=2.4 1.2 1.0"],
        "mesh": [f"crate={tmp_path / 'my crate.obj'}"],
        "nothing": [],
    }[given]
    frame, (true,) = one_frame(
        [Actor("truck", 9, 2, yaw=0.7, size=size, mesh=trimesh.creation.box().triangles)]
    )
    (found,) = Pipeline(LIDAR.updated({"custom_classes": custom}))(
        with_detections(frame, [true.box2d], [0.99], ["crate"])
    )
    assert found.label == "crate" and iou_3d(found.box, true.box) > 0.6


@pytest.mark.parametrize(
    ("entry", "message"),
    [("crate=2,4 1,2 1", "length, width and height"), ("crate=no.obj", "cannot read the mesh")],
)
def test_a_bad_class(entry, message):
    with refused(message):
        Pipeline(Settings(custom_classes=(entry,)))


def test_boxes_that_make_no_sense_give_no_nan():
    frame, truth = one_frame([Actor("saloon", 12, 0)])
    boxes = [
        truth[0].box2d,
        [5, 5, 5, 5],
        [-90, -90, -10, -10],
        [np.nan] * 4,
        [0, 0, 1e6, 1e6],
        [619, 239, 900, 900],
    ]
    frame = with_detections(
        frame, boxes, [1.0] * 6, ["car", "pedestrian", "dog", "car", "pedestrian", "bus"]
    )
    for given in (False, True):
        objects = Pipeline(LIDAR.updated({"full_extent_boxes": given}))(frame)
        assert iou_3d(nearest(objects, truth[0]).box, truth[0].box) > 0.5
        assert all(
            np.isfinite(o.box).all() and np.isfinite(o.covariance).all() and o.box[3:6].min() > 0
            for o in objects
        )
