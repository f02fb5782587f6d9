import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from models.support import refused
from nuscenes_files import SAMPLES, SCENES, write_nuscenes
from references import ask

from occ_perception import Detections, Pipeline, Settings
from occ_perception.datasets.clip import Clip
from occ_perception.datasets.convert import convert
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.recording import open_recording
from occ_perception.evaluation import (
    Key,
    Results,
    evaluate,
    open_labels,
    open_results,
    write_report,
)
from occ_perception.geometry.boxes import corners
from occ_perception.geometry.transforms import apply

CAMERAS = ("CAM_BACK", "CAM_FRONT")
ERRORS = {
    "ate": "trans_err",
    "ase": "scale_err",
    "aoe": "orient_err",
    "ave": "vel_err",
    "aae": "attr_err",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_nuscenes(tmp_path_factory.mktemp("nuscenes")).parent


@pytest.fixture(scope="module")
def devkit(root):
    return ask("nuscenes", str(root), str(root / "detector.json"))


@pytest.fixture(scope="module")
def bag(root, tmp_path_factory):
    (path,) = convert(root, tmp_path_factory.mktemp("nuscenes") / "bag", [SCENES[0]])
    return path


def test_the_devkit_reads_the_same_frames_and_poses(root, devkit):
    frames = list(open_recording(root))
    assert {frame.name for frame in frames} == set(devkit["samples"])
    assert [frame.stamp_ns for frame in frames] == sorted(frame.stamp_ns for frame in frames)
    for frame in frames:
        sample = devkit["samples"][frame.name]
        (scan,) = frame.scans
        assert (frame.sequence, tuple(view.name for view in frame.views)) == (
            sample["scene"],
            CAMERAS,
        )
        assert frame.odom_from_output @ scan.output_from_lidar == pytest.approx(
            np.array(sample["sensors"][scan.name]["pose"])
        )
        assert np.array_equal(scan.points[:50], sample["points"])
        for view, sensor in ((view, sample["sensors"][view.name]) for view in frame.views):
            assert frame.odom_from_output @ view.output_from_camera == pytest.approx(
                np.array(sensor["pose"])
            )
            assert (view.camera.matrix.tolist(), view.stamp_ns) == (
                sensor["intrinsic"],
                sensor["stamp"] * 1000,
            )
            assert np.array_equal(view.image, cv2.imread(sensor["path"])[..., ::-1])


def test_the_devkit_reads_the_same_boxes(root, devkit):
    labels = open_labels(root)
    for index, key in enumerate(labels.frames):
        sample = devkit["samples"][key.name]
        table = labels.objects[labels.objects.frame == index]
        labels_from_lidar = labels.placing(index, key._replace(frame_id="LIDAR_TOP"))
        gaps = (
            corners(table.box)[:, :, None]
            - apply(labels_from_lidar, np.array(sample["corners"]))[:, None]
        )
        assert len(table) > 10 and np.linalg.norm(gaps, axis=-1).min(axis=-1).max() < 1e-6
        headings = np.array(sample["headings"]) @ labels_from_lidar[:2, :3].T
        assert headings == pytest.approx(
            np.column_stack([np.cos(table.box[:, 6]), np.sin(table.box[:, 6])])
        )
        assert table.velocity == pytest.approx(
            np.array(sample["velocities"]), abs=1e-4, nan_ok=True
        )


def test_map_and_nds_agree_with_the_devkit(root, devkit):
    figures = evaluate(
        open_results(root / "detector.json"), open_labels(root), least_objects=0
    ).figures
    theirs = devkit["metrics"]
    expected = {
        Key("all", "nuscenes_map"): theirs["mean_ap"],
        Key("all", "nds"): theirs["nd_score"],
    }
    expected |= {
        Key(label, "nuscenes_ap"): value for label, value in theirs["mean_dist_aps"].items()
    }
    for label, errors in (theirs["label_tp_errors"] | {"all": theirs["tp_errors"]}).items():
        expected |= {
            Key(label, ours): errors[name]
            for ours, name in ERRORS.items()
            if not np.isnan(errors[name])
        }
    assert len(expected) == 62 and 0.2 < theirs["mean_ap"] < 0.8
    assert {key: figures[key].value for key in expected} == pytest.approx(expected, abs=1e-6)


def test_a_bag_places_every_sensor_where_the_tables_do(root, bag):
    frames = list(open_recording(bag, Settings(cameras=CAMERAS)))
    assert len(frames) == SAMPLES
    for ours, theirs in zip(frames, open_recording(root), strict=False):
        pairs = [
            (a.output_from_camera, b.output_from_camera)
            for a, b in zip(ours.views, theirs.views, strict=True)
        ]
        for a, b in (*pairs, (ours.scans[0].output_from_lidar, theirs.scans[0].output_from_lidar)):
            assert ours.odom_from_output @ a == pytest.approx(theirs.odom_from_output @ b)
        assert np.array_equal(ours.views[1].image, theirs.views[1].image)


def test_results_at_a_camera_stamp_are_moved_to_the_labels(root, bag, tmp_path):
    labels = open_labels(root)
    frames = list(open_recording(bag, Settings(cameras=CAMERAS)))
    assert frames[0].stamp_ns == labels.frames[0].stamp_ns - 35_000_000
    moves = [np.linalg.inv(labels.placing(i, FrameKey.of(frame))) for i, frame in enumerate(frames)]
    perfect = Results(
        "perfect",
        list(map(FrameKey.of, frames)),
        labels.objects[labels.objects.frame < SAMPLES].moved(np.array(moves)),
    )
    for truth in (labels, open_labels(bag)):
        evaluation = evaluate(perfect, truth, least_objects=1)
        assert (
            evaluation.frames == SAMPLES
            and evaluation.figures[Key("all", "ate", "visibility: 80-100%")].value < 0.002
        )
    write_report(evaluate(replace(perfect, objects=perfect.objects[::2]), truth), tmp_path)
    assert (tmp_path / "report.html").read_text().count('alt="image"') == 4


def test_the_pipeline_runs_on_it(root):
    recording = open_recording(root / "v1.0-mini", Settings(cameras=("CAM_FRONT",)))
    assert len(Clip(0.5, 1).of_dataset(recording)) == 2 * len(SCENES)
    assert (recording.cameras, recording.lidars) == (("CAM_FRONT",), ("LIDAR_TOP",))
    frame = next(iter(recording))
    car = Detections([(140, 85, 180, 115)], [0.99], ["car"])
    frame = replace(frame, views=(replace(frame.views[0], detections=car),))
    (item,) = Pipeline(Settings(profile="lidar", min_existence=0))(frame)
    assert item.camera == "CAM_FRONT" and item.box[0] > 5


def test_a_part_of_the_files_and_broken_tables(root, tmp_path, caplog):
    copy = shutil.copytree(root, tmp_path / "copy")
    for sample in open_recording(copy).records[:SAMPLES]:
        sample.images[0].path.unlink()
    assert {frame.sequence for frame in open_recording(copy)} == {
        SCENES[1]
    } and "1 scenes" in caplog.text
    (copy / "v1.0-mini/sample_annotation.json").write_text("[]")
    with refused("has no labels"):
        open_labels(copy)
    (copy / "v1.0-mini/ego_pose.json").write_text(json.dumps([{"token": "other"}]))
    with refused("not a whole set of nuScenes tables"):
        open_recording(copy)
    shutil.copytree(copy / "v1.0-mini", copy / "v1.0-test")
    with refused("several nuScenes versions"):
        open_recording(copy)
