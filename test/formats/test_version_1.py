"""What 0.1.0 stored still opens. The archive holds files that it wrote, from a simulated drive."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from models.box_files import backbone_folder
from scenes import rows_of

from occ_perception import Pipeline, Settings
from occ_perception.annotation.jobs import windows as progress
from occ_perception.cli import main
from occ_perception.datasets.bag.calibration import Calibration
from occ_perception.datasets.recording import open_recording
from occ_perception.evaluation import Key, evaluate, open_labels, open_results
from occ_perception.models.depth import DepthEstimator
from occ_perception.models.detector import Detector

GIVEN = ["--detections", "drive/boxes"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("version_1.tar.xz")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OCC_PERCEPTION_CACHE", str(tmp_path / "cache"))


def keys_of(tree):
    """The paths to its leaves."""
    if not isinstance(tree, dict | list):
        return {()}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {(key, *rest) for key, branch in branches for rest in keys_of(branch)}


def test_a_run_and_its_bag_give_the_stored_metrics():
    stored = json.loads(Path("metrics.json").read_text())
    assert main(["evaluate", "run", "--truth", "drive", "--out", "report"]) == 0
    now = json.loads(Path("report/metrics.json").read_text())
    assert keys_of(stored) <= keys_of(now)
    assert now["results"][0]["figures"] == stored["results"][0]["figures"]
    in_bag = open_results("run/bag").objects
    in_folder = open_results("run").objects
    assert np.allclose(in_bag.box, in_folder.box[:9], atol=1e-3), (
        "the two sequences share their stamps"
    )


def test_settings_and_calibration():
    settings = Settings.load("settings.yaml")
    assert settings == Settings(
        cameras=("front", "left"), hold_time=3, full_extent_boxes=True, ego_box="-1 1 -0.5 0.5 0 1"
    )
    assert (
        Settings()
        .updated(json.loads(Path("run/run.json").read_text())["settings"])
        .full_extent_boxes
    )
    calibration = Calibration.load([Path("calibration.yaml")])
    assert calibration.intrinsics["camera"].p[0] == 369
    assert calibration.links[0][2][:3, 3].tolist() == [0.2, 0, 1.1]
    assert calibration.time_offsets == {"camera": -0.03}


def test_an_exported_detector():
    image = np.zeros((240, 620, 3), np.uint8)
    image[60:153, 200:293, 0] = 255
    found = Detector(Settings(detector_model="exported/detector"))(image)
    assert found.classes == ("pedestrian",)
    assert np.allclose(found.boxes, [[200, 60, 293, 153]], atol=8)


def test_taught_depth_and_a_box_model():
    frame = next(iter(open_recording("drive").with_boxes(Path("drive/boxes"))))
    depth = DepthEstimator(Settings(depth_model="taught_depth", runtime="torch"))(
        frame.views[0].image
    )
    assert 1 < np.median(depth) < 25
    settings = Settings(
        profile="camera",
        depth_model="none",
        box_model="box_model",
        runtime="torch",
        full_extent_boxes=True,
    )
    cars = [item for item in Pipeline(settings)(frame) if item.range_source == "model"]
    assert len(cars) == 2


def test_unfinished_labels_resume_with_their_corrections(monkeypatch):
    note = Path("labels/.unfinished/job.json")
    note.write_text(
        json.dumps(json.loads(note.read_text()) | {"input": str(Path("drive").resolve())})
    )
    before = rows_of(Path("labels"))
    corrected = Path("labels/kitti_dataset/training/label_2/000001.txt")
    corrected.write_text("corrected\n")
    labelled = []
    annotator = progress.WindowAnnotator
    monkeypatch.setattr(
        progress,
        "WindowAnnotator",
        lambda *parts: labelled.append(parts[0].frames[0].sequence) or annotator(*parts),
    )
    options = ["--mask-model", "none", "--no-video", "--jobs", "1", "--export", "kitti", *GIVEN]
    assert main(["annotate", "drive", "--out", "labels", *options]) == 0
    assert labelled == ["0001"]
    assert rows_of(Path("labels"))[9:] == before
    assert corrected.read_text() == "corrected\n"
    assert len(Path("labels/kitti_dataset/ImageSets/trainval.txt").read_text().split()) == 6
    assert not list(Path("labels").glob("not_merged*"))


def test_an_exported_dataset_is_still_a_dataset():
    labels = open_labels("labels/kitti_dataset")
    evaluation = evaluate(
        open_results("labels/kitti_dataset/training/label_2"), labels, least_objects=1
    )
    assert evaluation.figures[Key("car", "iou_3d")].value == pytest.approx(1)


def test_the_ablation_keeps_its_layout():
    assert (
        main(
            [
                "ablate",
                "drive",
                "--out",
                "now",
                "--mask-model",
                "none",
                "--only",
                "points only",
                "default",
                *GIVEN,
            ]
        )
        == 0
    )
    stored, now = (
        json.loads(Path(name).read_text()) for name in ("ablation.json", "now/ablation.json")
    )
    assert keys_of(stored) == keys_of(now)


def test_a_study_goes_on():
    Path("backbone").mkdir()
    backbone_folder(Path("backbone"))
    for model in ("yolo3d", "resnet18"):
        for weighting in ("none", "pixel_ratio", "visible_fraction"):
            shutil.copytree("box_model", f"study/models/{model}-{weighting}-0")
    options = ["--from", "backbone", "--seeds", "1", "--detector-model", "none"]
    assert main(["study", "drive", "--out", "study", "--steps", "2", *options]) == 2
    assert main(["study", "drive", "--out", "study", "--steps", "1", *options]) == 0
    assert Path("study/study.md").is_file()
