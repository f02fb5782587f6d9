import csv
import json
import os
import shutil
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
import references
from kitti_files import write_kitti
from nuscenes_files import write_nuscenes
from scenes import iou_3d, rows_of

from occ_perception.annotation.jobs import windows as progress
from occ_perception.cli import main
from occ_perception.data.detections import Detections
from occ_perception.datasets.truth import open_labels
from occ_perception.evaluation import Key, evaluate, open_results
from occ_perception.geometry.boxes import contains
from occ_perception.models.networks import Networks

FRAMES = 6


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """A KITTI tracking folder with given boxes, and the truth."""
    root = tmp_path_factory.mktemp("annotate") / "a drive"
    return write_kitti(root, "tracking", FRAMES)[0], root / "boxes"


def command(inputs, out, boxes, *more):
    return [
        "annotate",
        *map(str, (*inputs, "--out", out, "--detections", boxes, "--mask-model", "none", *more)),
    ]


@pytest.fixture(scope="module")
def labelled(drive, tmp_path_factory):
    out = tmp_path_factory.mktemp("annotate") / "labels"
    assert main(command([drive[0]], out, drive[1], "--export", "kitti", "nuscenes")) == 0
    return out


def box_of(row):
    return np.array([*row["box3d"]["center"], *row["box3d"]["size"], row["box3d"]["yaw"]])


def test_the_outputs_are_those_of_run_with_a_video_and_a_list(drive, labelled, tmp_path, capsys):
    assert (
        main(
            [
                "run",
                str(drive[0]),
                "--out",
                str(tmp_path / "run"),
                "--detections",
                str(drive[1]),
                "--profile",
                "lidar",
            ]
        )
        == 0
    )
    ours, live = rows_of(labelled), rows_of(tmp_path / "run")
    assert len(ours) == len(live) == 3 * FRAMES and ours[0].keys() == live[0].keys()
    assert (labelled / "frames.jsonl").read_text() == (tmp_path / "run/frames.jsonl").read_text()
    assert sorted(line.split()[0] for line in (labelled / "kitti/0003/000002.txt").open()) == [
        "Car",
        "Pedestrian",
        "Van",
    ]
    assert cv2.VideoCapture(str(labelled / "review.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == FRAMES
    assert "reasons" in csv.DictReader((labelled / "doubtful.csv").open()).fieldnames
    assert not (labelled / ".unfinished").exists()
    assert main(command([drive[0]], labelled, drive[1], "--export", "kitti", "nuscenes")) == 0
    assert "already done" in capsys.readouterr().out
    assert main(command([drive[0]], labelled, drive[1])) == 2 and rows_of(labelled) == ours


def test_the_kitti_dataset_reads_as_training_code_reads_it(labelled):
    root = labelled / "kitti_dataset"
    splits = {
        name: (root / f"ImageSets/{name}.txt").read_text().split()
        for name in ("train", "val", "test")
    }
    assert len(splits["train"]) == 5 and splits["val"] == ["000005"] and not splits["test"]
    calibration = [
        np.array(line.split(" ")[1:], float) for line in (root / "training/calib/000005.txt").open()
    ]
    lidar_from_camera = np.linalg.inv(np.vstack([calibration[5].reshape(3, 4), (0, 0, 0, 1)]))
    points = np.fromfile(root / "training/velodyne/000005.bin", "<f4").reshape(-1, 4)
    ours = [box_of(row) for row in rows_of(labelled) if row["frame"] == "000005"]
    for line, box in zip((root / "training/label_2/000005.txt").open(), ours, strict=True):
        height, width, length, *foot, turn, score = map(float, line.split(" ")[8:])
        theirs = np.array(
            [
                *(lidar_from_camera @ (foot[0], foot[1] - height / 2, foot[2], 1))[:3],
                length,
                width,
                height,
                -np.pi / 2 - turn,
            ]
        )
        assert iou_3d(theirs, box) > 0.99 and contains(theirs, points).sum() > 20 and 0 < score <= 1
    assert cv2.imread(str(root / "training/image_2/000005.png")).shape == (240, 620, 3)
    plane = np.array(
        (root / "training/planes/000005.txt").read_text().splitlines()[3].split(), float
    )
    assert np.allclose(plane, (0, -1, 0, 1.65), atol=0.03)


def test_the_nuscenes_dataset_holds_the_same_boxes_and_the_devkit_reads_it(labelled, tmp_path):
    root = labelled / "nuscenes_dataset"
    labels = open_labels(root)
    assert (
        len(labels.frames) == FRAMES
        and len(labels.objects) == 3 * FRAMES
        and (labels.objects.lidar_points > 10).all()
    )
    # The dataset's boxes are level in the world, and ours on the rig, which may pitch a little.
    exported = labels.objects.box
    ours = np.array([box_of(row) for row in rows_of(labelled)])
    assert np.allclose(exported[:, :2], ours[:, :2], atol=0.05)
    assert np.allclose(exported[:, 3:6], ours[:, 3:6], atol=1e-3)
    ranges = [np.linalg.norm(boxes[:, :3], axis=1) for boxes in (exported, ours)]
    assert np.allclose(*ranges, atol=1e-3)
    figures = evaluate(open_results(root / "results.json"), labels, least_objects=1).figures
    assert figures[Key("car", "iou_3d")].value > 0.99
    results = json.loads((root / "results.json").read_text())
    # The devkit judges the validation frames.
    results["results"] = dict([results["results"].popitem()])
    (tmp_path / "val.json").write_text(json.dumps(results))
    theirs = references.ask("nuscenes", str(root), str(tmp_path / "val.json"))
    assert {len(sample["sensors"]) for sample in theirs["samples"].values()} == {7}
    assert theirs["metrics"]["label_aps"]["car"]["0.5"] > 0.99


def test_a_nuscenes_input_keeps_its_own_tables_and_files(tmp_path, monkeypatch):
    write_nuscenes(tmp_path / "nuscenes")
    shutil.copytree(tmp_path / "nuscenes/samples", tmp_path / "nuscenes/sweeps")
    monkeypatch.setattr(Networks, "detector", lambda self, image: Detections())
    options = [
        "--mask-model",
        "none",
        "--no-video",
        "--jobs",
        "1",
        "--export",
        "nuscenes",
        "--merge",
        tmp_path / "nuscenes/detector.json",
    ]
    assert (
        main(["annotate", *map(str, (tmp_path / "nuscenes", "--out", tmp_path / "out", *options))])
        == 0
    )
    root = tmp_path / "out/nuscenes_dataset"
    labels = open_labels(root)
    given = open_labels(tmp_path / "nuscenes")
    assert labels.frames == given.frames and (root / "sweeps").is_symlink()
    assert len(labels.objects) == len(rows_of(tmp_path / "out")) > 50
    figures = evaluate(
        open_results(tmp_path / "nuscenes/detector.json"), labels, least_objects=1
    ).figures
    assert figures[Key("truck", "coverage")].value == 1


def test_another_labellers_boxes_are_merged_by_score(drive, labelled, tmp_path):
    (tmp_path / "theirs").mkdir()
    lines = {line.split()[0]: line.split() for line in (labelled / "kitti/0003/000001.txt").open()}
    better = [*lines["Car"][:15], "1.0"]
    worse = [*lines["Van"][:15], "0.01"]
    new = [*lines["Car"][:13], "40", "0", "0.5"]
    (tmp_path / "theirs/000001.txt").write_text(
        "".join(" ".join(line) + "\n" for line in (better, worse, new))
    )
    assert (
        main(
            command(
                [drive[0]], tmp_path / "out", drive[1], "--no-video", "--merge", tmp_path / "theirs"
            )
        )
        == 0
    )
    rows = rows_of(tmp_path / "out")
    assert len(rows) == 3 * FRAMES + 1
    assert sorted(
        (row["frame"], row["score"]) for row in rows if row["track"].startswith("merged")
    ) == [
        ("000001", 0.5),
        ("000001", 1),
    ]


def test_windows_keep_their_ids_and_a_stopped_run_resumes_where_it_was(
    drive, tmp_path, monkeypatch
):
    monkeypatch.setattr(progress, "CORE", 2)
    monkeypatch.setattr(progress, "CONTEXT", 1)
    assert main(command([drive[0]], tmp_path / "whole", drive[1], "--no-video")) == 0
    whole = rows_of(tmp_path / "whole")
    begun = []
    annotator = progress.WindowAnnotator
    assert len(whole) == 3 * FRAMES and len({row["track"] for row in whole}) == 3

    def stopping(window, *others):
        begun.append(window.frames[0].name)
        if len(begun) == 2:
            raise KeyboardInterrupt
        return annotator(window, *others)

    monkeypatch.setattr(progress, "WindowAnnotator", stopping)
    arguments = command([drive[0]], tmp_path / "out", drive[1], "--no-video")
    assert main(arguments) == 130
    assert main([*arguments, "--set", "max_range=50"]) == 2
    assert main(arguments) == 0
    assert begun == ["000000", "000001", "000001", "000003"] and rows_of(tmp_path / "out") == whole


def test_a_corrupt_recording_fails_alone_and_a_killed_batch_resumes(
    drive, labelled, tmp_path, capsys
):
    inputs = [shutil.copytree(drive[0], tmp_path / name) for name in ("first", "broken", "last")]
    cloud = inputs[1] / "velodyne/0003/000004.bin"
    cloud.write_bytes(b"123")
    arguments = command(inputs, tmp_path / "out", drive[1], "--no-video", "--jobs", "2")
    with subprocess.Popen(
        [sys.executable, "-m", "occ_perception", *arguments], stderr=subprocess.DEVNULL
    ) as child:
        while child.poll() is None and not (tmp_path / "out/first/run.json").exists():
            time.sleep(0.01)
        child.kill()
    written = (tmp_path / "out/first/objects.jsonl").stat().st_mtime_ns
    assert main([*arguments[:-1], "1"]) == 2
    assert (
        "000004.bin is not whole rows" in capsys.readouterr().err
        and not (tmp_path / "out/broken/run.json").exists()
    )
    shutil.copyfile(drive[0] / cloud.relative_to(inputs[1]), cloud)
    assert main(arguments) == 0
    assert all(rows_of(tmp_path / "out" / path.name) == rows_of(labelled) for path in inputs)
    assert (tmp_path / "out/first/objects.jsonl").stat().st_mtime_ns == written


def test_a_local_ray_cluster_gives_the_same_labels(drive, labelled, tmp_path):
    code = """
import sys, ray
from ray.cluster_utils import Cluster
from occ_perception.cli import main
head = {"num_cpus": 1, "include_dashboard": False, "object_store_memory": 10**8}
cluster = Cluster(True, head_node_args=head)
try:
    sys.exit(main([*sys.argv[1:], "--ray", cluster.address]))
finally:
    cluster.shutdown()
"""
    arguments = command([drive[0], tmp_path / "absent"], tmp_path / "out", drive[1], "--no-video")
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "1 of 2 recordings failed" in done.stderr, done.stderr
    assert rows_of(tmp_path / "out/a drive") == rows_of(labelled)


def test_unrelated_frames_are_labelled_each_alone(tmp_path):
    folder, simulated = write_kitti(tmp_path / "object", "object")
    assert main(command([folder], tmp_path / "out", tmp_path / "object/boxes", "--no-video")) == 0
    rows = rows_of(tmp_path / "out")
    assert len({row["track"] for row in rows}) == len(rows) == 3 * len(simulated)
    assert {row["moving"] for row in rows} == {None} and (
        tmp_path / "out/kitti/000001.txt"
    ).is_file()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--profile", "camera"], "needs LiDAR"),
        (["--jobs", "0"], "--jobs"),
        (["--min-likeness", "7"], "from 0 to 1"),
        (["--examples", "{boxes}"], "no PNG or JPEG"),
        (["--assets", "{boxes}"], "no glTF"),
        (["--export-anchors", "{boxes}"], "--export-anchors"),
    ],
)
def test_bad_options_get_one_line(drive, tmp_path, capsys, options, cause):
    assert (
        main(
            command(
                [drive[0]], tmp_path / "out", drive[1], *(o.format(boxes=drive[1]) for o in options)
            )
        )
        == 2
    )
    assert cause in (error := capsys.readouterr().err) and error.count("\n") == 1


def test_the_ablation_on_a_bag_with_the_real_detector(street_bag, tmp_path):
    options = [
        "--mask-model",
        "none",
        "--set",
        "detector_megapixels=0.33792",
        "--duration",
        "0.3",
        "--only",
        "points only",
        "default",
    ]
    assert main(["ablate", str(street_bag), "--out", str(tmp_path / "out"), *options]) == 0
    points, default = json.loads((tmp_path / "out/ablation.json").read_text())["rows"]
    assert default["iou_3d"] > max(points["iou_3d"] + 0.1, 0.7)


def test_the_summary_names_the_calibration_files_for_training(street_bag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rig.yaml").write_text("time_offsets: {camera: 0.01}\n")
    options = [
        "--calibration",
        "rig.yaml",
        "--duration",
        "0.15",
        "--mask-model",
        "none",
        "--no-video",
    ]
    assert (
        main(
            [
                "annotate",
                str(street_bag),
                "--out",
                "labels",
                *options,
                "--set",
                "detector_megapixels=0.338",
            ]
        )
        == 0
    )
    assert json.loads((tmp_path / "labels/run.json").read_text())["calibration"] == [
        str(tmp_path / "rig.yaml")
    ]
