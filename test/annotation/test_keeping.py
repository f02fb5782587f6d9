"""What `annotate` has written, and what the user has done to it since, is never lost.

Nothing is made up.
"""

import json
import shutil

import pytest
from kitti_files import write_kitti
from models.support import refused
from scenes import rows_of

from occ_perception.annotation.jobs import windows as progress
from occ_perception.cli import main
from occ_perception.datasets.truth import open_labels
from occ_perception.evaluation import Key, evaluate, open_results
from occ_perception.simulation import Rig, street, write_drive

FRAMES = 4


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return write_kitti(tmp_path_factory.mktemp("drive"), "tracking", FRAMES)[0]


def annotate(data, out, *more):
    options = [
        "--detections",
        data / "boxes",
        "--mask-model",
        "none",
        "--no-video",
        "--jobs",
        "1",
        *more,
    ]
    return main(["annotate", *map(str, (data, "--out", out, *options))])


@pytest.fixture
def half_done(drive, tmp_path):
    """Two sequences, of which the first has failed and been mended.

    Gives the data and the labels.
    """
    data = shutil.copytree(drive, tmp_path / "data")
    for folder in ("image_02", "velodyne"):
        shutil.copytree(data / folder / "0003", data / folder / "0001")
    for folder in ("calib", "oxts"):
        shutil.copyfile(data / folder / "0003.txt", data / folder / "0001.txt")
    for sequence in ("0001", "0003"):
        shutil.copytree(drive / "boxes", data / "boxes" / sequence)
    (data / "velodyne/0001/000002.bin").write_bytes(b"123")
    assert annotate(data, tmp_path / "labels", "--export", "kitti", "nuscenes") == 2
    shutil.copyfile(data / "velodyne/0003/000002.bin", data / "velodyne/0001/000002.bin")
    return data, tmp_path / "labels"


@pytest.mark.parametrize("noted", [True, False], ids=["as now", "as 0.1.0 left it"])
def test_repeating_keeps_corrections_and_the_users_own_files(half_done, noted):
    data, out = half_done
    if not noted:
        (out / ".unfinished/delivered.json").unlink()
    first, *others = (out / "objects.jsonl").read_text().splitlines(keepends=True)
    changes = {
        "kitti/0003/000001.txt": "corrected\n",
        "kitti/0003/notes.md": "mine\n",
        "kitti_dataset/training/label_2/000001.txt": "corrected too\n",
        "kitti_dataset/kitti_infos_train.pkl": "mine too\n",
    }
    for name, text in changes.items():
        (out / name).write_text(text)
    (out / "objects.jsonl").write_text("".join(others))
    (out / "kitti/0003/000002.txt").unlink()

    assert annotate(data, out, "--export", "kitti", "nuscenes") == 0
    assert {name: (out / name).read_text() for name in changes} == changes
    assert not (out / "kitti/0003/000002.txt").exists()
    assert len(list(out.glob("kitti/0001/*.txt"))) == FRAMES
    assert len(rows_of(out)) == 2 * 3 * FRAMES - 1
    assert json.loads(first) not in rows_of(out)
    samples = [json.loads(line) for line in (out / "kitti_dataset/samples.jsonl").open()]
    assert [(row["sequence"], row["frame"]) for row in samples if row["sample"] == "000001"] == [
        ("0003", "000001")
    ]
    assert (
        len(set((out / "kitti_dataset/ImageSets/trainval.txt").read_text().split())) == 2 * FRAMES
    )
    assert len(open_labels(out / "nuscenes_dataset").frames) == 2 * FRAMES
    assert not list(out.glob("not_merged*"))
    assert not (out / ".unfinished").exists()


def test_a_change_that_cannot_be_merged_stays_and_the_new_file_is_put_aside(half_done, capsys):
    data, out = half_done
    table = out / "nuscenes_dataset/v1.0-mini/sample_annotation.json"
    corrected = json.dumps(json.loads(table.read_text()), indent=1)
    table.write_text(corrected)
    assert annotate(data, out, "--export", "kitti", "nuscenes") == 0
    assert table.read_text() == corrected
    assert len(open_labels(out / "nuscenes_dataset").frames) == FRAMES
    assert len(open_labels(out / "not_merged-1/nuscenes_dataset").frames) == 2 * FRAMES
    assert "not_merged-1" in capsys.readouterr().err


@pytest.mark.parametrize(
    "pattern",
    ["cues/3.npz", "stretch-*0/state.json", "stretch-*0/objects.jsonl", "stretch-*0/tracks.json"],
)
def test_an_empty_file_in_the_unfinished_work_is_made_again(drive, tmp_path, monkeypatch, pattern):
    monkeypatch.setattr(progress, "CORE", 2)
    monkeypatch.setattr(progress, "CONTEXT", 1)
    assert annotate(drive, tmp_path / "whole") == 0
    annotator = progress.WindowAnnotator

    def stopping(window, *others):
        if window.frames[0].name != "000000":
            raise KeyboardInterrupt
        return annotator(window, *others)

    with monkeypatch.context() as patch:
        patch.setattr(progress, "WindowAnnotator", stopping)
        assert annotate(drive, tmp_path / "out") == 130
    (file,) = tmp_path.glob(f"out/.unfinished/*/{pattern}")
    file.write_bytes(b"")
    assert annotate(drive, tmp_path / "out") == 0
    assert rows_of(tmp_path / "out") == rows_of(tmp_path / "whole")


@pytest.mark.parametrize(
    "spoil",
    [lambda path: path.unlink(), lambda path: path.write_bytes(b"")],
    ids=["missing", "empty"],
)
def test_a_frame_with_no_cloud_is_in_no_dataset_and_a_drive_of_them_is_refused(
    drive, tmp_path, capsys, spoil
):
    data = shutil.copytree(drive, tmp_path / "data")
    first, *others = sorted(data.glob("velodyne/0003/*"))
    spoil(first)
    assert annotate(data, tmp_path / "most", "--export", "kitti", "nuscenes") == 0
    sizes = [path.stat().st_size for path in tmp_path.glob("most/*_dataset/**/*.bin")]
    assert len(sizes) == 2 * (FRAMES - 1)
    assert min(sizes) > 0
    assert (
        "1 of 4 frames have no LiDAR"
        in json.loads((tmp_path / "most/run.json").read_text())["faults"][0]
    )
    for cloud in others:
        spoil(cloud)
    assert annotate(data, tmp_path / "none", "--export", "kitti") == 2
    assert "4 of 4 frames have no LiDAR" in capsys.readouterr().err
    assert not (tmp_path / "none/kitti_dataset").exists()


def assert_perfect(results, export, frames):
    evaluation = evaluate(open_results(results), open_labels(export), least_objects=1)
    assert evaluation.frames == frames
    for metric in ("coverage", "precision", "iou_3d"):
        assert evaluation.figures[Key("car", metric)].value > 0.995, (export.name, metric)


@pytest.mark.parametrize("layout", ["object", "tracking", "raw"])
def test_a_datasets_labels_score_in_full_against_their_exports(tmp_path, layout):
    data = write_kitti(tmp_path / "data", layout, 3)[0]
    for path in data.rglob("000000.*"):  # so that the frames' names are not the samples'
        path.unlink()
    options = [
        "--detections",
        tmp_path / "data/boxes",
        "--mask-model",
        "none",
        "--no-video",
        "--export",
        "kitti",
        "nuscenes",
    ]
    assert main(["annotate", *map(str, (data, "--out", tmp_path / "labels", *options))]) == 0
    for export in ("kitti_dataset", "nuscenes_dataset"):
        assert_perfect(tmp_path / "labels", tmp_path / "labels" / export, 2)
    assert_perfect(tmp_path / "labels/kitti", tmp_path / "labels/kitti_dataset", 2)


def test_so_do_those_of_a_bag_with_two_cameras_that_look_down(tmp_path):
    rig = Rig(columns=1000, camera_pitch=0.15, cameras=(("front", 0.0), ("left", 0.5)))
    write_drive(tmp_path / "bag", street(1, 1.0), rig, 3)
    options = [
        "--set",
        "cameras=[front,left]",
        "--set",
        "detector_megapixels=0.338",
        "--mask-model",
        "none",
        "--no-video",
    ]
    labels = tmp_path / "labels"
    assert (
        main(
            [
                "annotate",
                str(tmp_path / "bag"),
                "--out",
                str(labels),
                *options,
                "--export",
                "kitti",
                "nuscenes",
            ]
        )
        == 0
    )
    for export in ("kitti_dataset", "nuscenes_dataset"):
        assert_perfect(labels, labels / export, 3)
        assert (
            main(
                [
                    "evaluate",
                    str(labels),
                    "--truth",
                    str(labels / export),
                    "--out",
                    str(tmp_path / export),
                ]
            )
            == 0
        )
        assert "Images are left out" not in (tmp_path / export / "report.html").read_text()
    assert_perfect(labels / "kitti_dataset/training/label_2", labels / "kitti_dataset", 6)


def test_a_comparison_in_which_most_frames_match_nothing_is_refused(street_run, tmp_path):
    """An object folder's made-up stamps are 3 s apart, so one of them falls on the bag's first."""
    other = write_kitti(tmp_path, "object", 4)[0]
    with refused("of the 8 frames|no frame of"):
        evaluate(open_results(street_run), open_labels(other))
