import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from models.box_files import box_checkpoint
from models.support import refused
from models.yolo_files import yolo_file
from scenes import drive

from occ_perception import Camera, Detections, Pipeline, Settings, View
from occ_perception.cli import main
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.projection import image_boxes
from occ_perception.geometry.transforms import from_euler
from occ_perception.models.boxes.estimator import BoxEstimator
from occ_perception.models.boxes.inputs import Windows
from occ_perception.models.boxes.solver import Solver
from occ_perception.simulation import Actor

CAMERA_ONLY = Settings(lidars=(), depth_model="none", runtime="torch")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return box_checkpoint(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def street():
    cars = [Actor("saloon", 12 + 3 * i, 6 - 3.5 * i) for i in range(5)]
    return next(drive([Actor("pedestrian", 8, -3), *cars]))


@pytest.fixture
def seen_cars():
    """By a pitched camera that looks to the left. Some are cut off, and some reach behind it."""
    random = np.random.default_rng(0)
    view = View(
        Camera(1200, 400, 700, 690, 610, 190),
        from_euler(0.02, 0.05, 1.2, (1, 0.5, 1.6)) @ BODY_FROM_OPTICAL,
    )
    places = random.uniform(4.5, 50, 200) * np.exp(1j * (1.2 + random.uniform(-0.7, 0.7, 200)))
    sizes = random.uniform(0.9, 1.1, (200, 3)) * (4.2, 1.7, 1.5)
    boxes = np.column_stack(
        [places.real + 1, places.imag + 0.5, sizes[:, 2] / 2, sizes, random.uniform(-3, 3, 200)]
    )
    return Windows(view, image_boxes(boxes, view.camera, view.output_from_camera)[0], True), boxes


def test_the_true_size_heading_and_overhangs_give_the_true_place(seen_cars):
    windows, boxes = seen_cars
    solver = Solver(
        windows, boxes[:, 3:6], boxes[:, 6], windows.overhangs(boxes), ~windows.cut, -1.6
    )
    assert windows.cut.any(axis=1).sum() > 15
    assert abs(solver.solve() - boxes).max() < 0.02
    sight = (boxes[:, :3] - windows.eye)[..., None]
    spread = (
        np.sqrt(sight.transpose(0, 2, 1) @ solver.covariances(boxes)[:, :3, :3] @ sight)
        / (sight**2).sum(1)[..., None]
    )
    assert 0.03 < np.median(spread) < 0.11, "range is as unsure as size"


def test_the_plain_regressors_target_gives_back_the_centre(seen_cars):
    windows, boxes = seen_cars
    sizes = np.tile([4.0, 1.6, 1.5], (len(boxes), 1))
    assert windows.centres(windows.places(boxes[:, :3], sizes), sizes) == pytest.approx(
        boxes[:, :3]
    )


def test_the_model_gives_the_boxes_of_its_classes_where_lidar_does_not(model, street):
    frame, _ = street
    pipeline = Pipeline(replace(CAMERA_ONLY, box_model=model))
    objects = pipeline(frame)
    assert {(item.label, item.range_source) for item in objects} == {
        ("car", "model"),
        ("pedestrian", "prior"),
    }
    assert pipeline.networks.identities["boxes"]["runtime"] == "torch"
    estimates = pipeline.networks.box_estimator(frame.views[0]).estimates
    for item in (item for item in objects if item.label == "car"):
        box, covariance = estimates[item.detections["camera"]]
        assert item.box == pytest.approx(box) and item.covariance[:3, :3] == pytest.approx(
            covariance[:3, :3]
        )
    with_lidar = Pipeline(Settings(profile="lidar", runtime="torch", box_model=model))
    assert {item.range_source for item in with_lidar(frame)} == {"lidar"}
    assert "model" in {
        item.range_source for item in with_lidar(replace(frame, scans=(), standalone=True))
    }


def test_any_box_gives_a_finite_estimate_or_none(model, street):
    boxes = [
        [0, 0, 619, 239],
        [50, 50, 50, 50],
        [-90, -90, -5, -5],
        [np.nan] * 4,
        [0, 100, np.inf, 101],
        [9, 9, 3, 3],
    ]
    view = street[0].views[0]
    estimator = BoxEstimator(replace(CAMERA_ONLY, box_model=model))
    estimates = estimator(
        replace(view, detections=Detections(boxes, np.ones(6), ["van"] * 6))
    ).estimates
    assert set(estimates) == {0, 1, 2, 4, 5}
    assert all(
        np.isfinite(box).all() and np.linalg.eigvalsh(spread).min() > 0
        for box, spread in estimates.values()
    )
    assert not estimator(replace(view, detections=Detections())).estimates
    with refused("RGB uint8"):
        estimator(replace(view, image=view.image / 255))


def test_an_exported_model_on_openvino_agrees_with_pytorch(model, street, tmp_path, tiny_cache):
    options = [
        "--profile",
        "lidar",
        "--runtime",
        "openvino",
        "--detector-model",
        str(yolo_file(tmp_path)),
    ]
    assert (
        main(
            [
                "build-engines",
                "--size",
                "320x320",
                "--export",
                str(tmp_path / "x"),
                "--box-model",
                str(model),
                *options,
            ]
        )
        == 0
    )
    ours, true = (
        BoxEstimator(Settings(box_model=folder, runtime=runtime, precision="fp32"))(
            street[0].views[0]
        ).estimates
        for folder, runtime in ((tmp_path / "x/box", "openvino"), (model, "torch"))
    )
    assert len(true) == 5 and np.ptp([box[3] for box, _ in true.values()]) > 0.01
    for row, (box, _) in true.items():
        assert ours[row][0] == pytest.approx(box, abs=2e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architectures": ["DetrForObjectDetection"]}, "is no box model"),
        ({"format_version": 2}, "another release"),
        ({"sizes": {"car": [4, 2]}}, "damaged"),
        ({"ground": None}, "damaged"),
        ({"model": "resnet18"}, "cannot load the weights"),
    ],
)
def test_a_wrong_folder_is_refused(model, street, tmp_path, change, message):
    config = shutil.copytree(model, tmp_path / "copy") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with refused(message):
        BoxEstimator(replace(CAMERA_ONLY, box_model=config.parent))(street[0].views[0])
