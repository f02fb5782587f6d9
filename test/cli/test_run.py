import json
import shutil

import numpy as np
import pytest
from kitti_files import write_kitti
from scenes import iou_3d, rows_of

from occ_perception import Settings, read_objects
from occ_perception.cli import main
from occ_perception.datasets.bag.reader import BagReader

KEYS = {
    *(
        "frame",
        "sequence",
        "camera",
        "stamp_ns",
        "track",
        "class",
        "score",
        "box2d",
        "amodal_box2d",
        "box3d",
        "covariance",
    ),
    *(
        "range_source",
        "velocity",
        "moving",
        "time_since_seen",
        "occlusion",
        "visible_fraction",
        "truncation",
    ),
    *("pixel_ratio", "two_cue", "occluded_by"),
}


def box_of(row):
    return np.array([*row["box3d"]["center"], *row["box3d"]["size"], row["box3d"]["yaw"]])


def run_given(folder, root, out, *options):
    return main(
        [
            "run",
            str(folder),
            "--out",
            str(out),
            "--detections",
            str(root / "boxes"),
            "--profile",
            "lidar",
            *options,
        ]
    )


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_kitti(tmp_path_factory.mktemp("kitti object"), "object")[0]


def test_the_real_detector_on_a_bag(street_bag, street_run):
    rows = rows_of(street_run)
    summary = json.loads((street_run / "run.json").read_text())
    assert all(row.keys() == KEYS for row in rows)
    assert (
        summary["format_version"],
        summary["frames"],
        summary["models"]["detector"]["name"],
    ) == (
        1,
        8,
        Settings().detector_model,
    )
    assert Settings().updated(summary["settings"]) == Settings(profile="lidar")
    truth = read_objects(list(BagReader(street_bag).read(["/ground_truth/objects_3d"]))[-1][2])
    near = [
        o
        for o in truth
        if o.label == "car"
        and (o.visible_fraction or 0) > 0.6
        and o.truncation < 0.1
        and o.box[0] < 35
    ]
    last = [box_of(row) for row in rows if row["frame"] == "000007" and row["class"] == "car"]
    assert len(near) >= 2
    assert np.mean([max(iou_3d(o.box, box) for box in last) for o in near]) > 0.7


@pytest.mark.parametrize(
    ("layout", "sequence"), [("object", None), ("tracking", "0003"), ("raw", "drive_sync")]
)
def test_each_kitti_layout_with_given_boxes(tmp_path, layout, sequence):
    folder, simulated = write_kitti(tmp_path, layout, 3)
    assert run_given(folder, tmp_path, tmp_path / "out") == 0
    rows = rows_of(tmp_path / "out")
    assert {(row["sequence"], row["box3d"]["frame_id"]) for row in rows} == {(sequence, "velodyne")}
    assert len({row["track"] for row in rows}) == (3 if sequence else 9)
    assert {row["moving"] for row in rows[-3:]} == {False if sequence else None}
    results = [
        line.split()
        for line in (tmp_path / "out/kitti" / (sequence or "") / "000002.txt")
        .read_text()
        .splitlines()
    ]
    assert sorted(words[0] for words in results) == ["Car", "Pedestrian", "Van"]
    x, y, *_ = simulated[-1][1][0].box
    car = next(words for words in results if words[0] == "Car")
    assert np.array(car[11:14], float) == pytest.approx((-y, 1.65, x), abs=0.3)
    assert abs(float(car[14])) == pytest.approx(np.pi / 2, abs=0.1)


def test_files_as_people_save_them(dataset, tmp_path):
    saved = shutil.copytree(dataset, tmp_path / "saved")
    for path in saved.rglob("*.txt"):
        path.write_bytes(
            b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n").replace(b" ", b"\t")
        )
    for folder, out in ((dataset, "clean"), (saved, "other")):
        assert run_given(folder, folder, tmp_path / out) == 0
    assert rows_of(tmp_path / "other") == rows_of(tmp_path / "clean")


def test_without_lidar_or_depth_range_comes_from_class_sizes(dataset, tmp_path):
    folder = shutil.copytree(dataset, tmp_path / "data", ignore=shutil.ignore_patterns("velodyne"))
    assert (
        run_given(folder, folder, tmp_path / "out", "--profile", "auto", "--depth-model", "none")
        == 0
    )
    person = next(row for row in rows_of(tmp_path / "out") if row["class"] == "pedestrian")
    assert (person["range_source"], person["two_cue"]) == ("prior", None)
    assert person["box3d"]["center"][0] == pytest.approx(9, rel=0.15)


def refusal(capsys, status):
    lines = [
        line
        for line in capsys.readouterr().err.splitlines()
        if not line.startswith(("profile:", "using ", "downloading"))
    ]
    assert (
        status == 2 and len(lines) == 1 and lines[0].startswith("error: ") and "; " in lines[0]
    ), lines
    return lines[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: shutil.rmtree(folder), "does not exist"),
        (lambda folder: shutil.rmtree(folder / "image_2"), "neither a bag"),
        (lambda folder: (folder / "calib/000001.txt").unlink(), "000001.txt is missing"),
        (
            lambda folder: (folder / "boxes/000001.txt").write_text("Car 0 0 0 1,5 2 3 4"),
            "000001.txt line 1",
        ),
        (lambda folder: (folder / "image_2/000001.png").write_bytes(b""), "cannot decode"),
        (lambda folder: (folder / "velodyne/000001.bin").write_bytes(b"123"), "copy it again"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(dataset, tmp_path, capsys, damage, message):
    folder = shutil.copytree(dataset, tmp_path / "data")
    damage(folder)
    assert message in refusal(capsys, run_given(folder, folder, tmp_path / "results/out"))
    assert list((tmp_path / "results").iterdir()) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "hold_tme=1"], "did you mean 'hold_time'"),
        (["--set", "hold_time"], "cannot read --set"),
        (["--settings", "nowhere.yaml"], "cannot read the settings file"),
        (["--detector-model", "./nowhere"], "is not a folder"),
        (["--profile", "camera", "--depth-model", "."], "set 'depth_model' to none"),
    ],
)
def test_bad_options(dataset, tmp_path, capsys, options, message):
    assert message in refusal(
        capsys, main(["run", str(dataset), "--out", str(tmp_path / "out"), *options])
    )
    assert list(tmp_path.iterdir()) == []


def test_earlier_output_is_kept(dataset, tmp_path, capsys):
    (tmp_path / "objects.jsonl").write_text("mine")
    assert "already exists" in refusal(capsys, run_given(dataset, dataset, tmp_path))
    assert "cannot write to" in refusal(
        capsys, run_given(dataset, dataset, tmp_path / "objects.jsonl/below")
    )
    assert (tmp_path / "objects.jsonl").read_text() == "mine"
