import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from models.support import refused

from occ_perception.cli import main
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.table import Table
from occ_perception.evaluation import Evaluation, Figure, Key, Results
from occ_perception.evaluation.evaluator import Assessment
from occ_perception.experiments.study_figures import over_seeds
from occ_perception.training.drives import choose_test_drives, drives_of


def test_the_split_holds_a_fifth_of_each_level_in_whole_drives():
    random = np.random.default_rng(0)
    drives = random.integers(30, size=1500)
    levels = np.minimum(random.poisson(0.2 + drives % 3), 2)
    tested = np.isin(drives, choose_test_drives(drives, levels, 0))
    assert [tested[levels == level].mean() for level in range(3)] == pytest.approx(
        [0.2] * 3, abs=0.01
    )
    with refused("one drive"):
        choose_test_drives(drives * 0, levels, 0)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("frame,drive\n000007,0001\n000008,b\n", None),
        ('\ufeffDrive;Frame;\r\n1;7\r\n"B"; 8.png\r\n;\r\n', None),
        ("frame,drive\n7,a\n", "no drive for the frame 000008"),
        ("frame,drive\n7,a\n8,b\n007,c\n", "row 4 gives the frame 007 a second drive"),
        ("7,a\n8,b\n", "no columns 'frame' and 'drive'"),
        (None, "add drives.csv"),
    ],
)
def test_an_object_folder_lists_its_drives(tmp_path, text, fault):
    labels = SimpleNamespace(frames=[FrameKey("000007"), FrameKey("000008")])
    corpus = SimpleNamespace(sources=[SimpleNamespace(path=tmp_path, labels=labels)])
    if text is not None:
        (tmp_path / "drives.csv").write_bytes(text.encode())
    if fault is None:
        assert drives_of(corpus).tolist() == ["1", "b"]
    else:
        with refused(fault):
            drives_of(corpus)


@pytest.mark.parametrize(
    ("gains", "significant"), [((1.0, 1.1, 0.9), True), ((4.0, -0.5, -0.5), False)]
)
def test_a_gain_counts_only_if_the_seeds_agree(gains, significant):
    """The draws of objects and the seeds' own luck are large, and pairing cancels both."""
    key = Key("car", "orientation_error")
    shared = np.append(0, np.random.default_rng(0).normal(0, 5, 1000))
    values = [10, 20, 30, *np.add((10, 20, 30), gains)]
    runs = [
        Assessment(Results("", [], Table.of(0)), None, {key: Figure.of(value + shared, 50, 50)})
        for value in values
    ]
    means = over_seeds(Evaluation(runs, draws=1000), ["none", "weighted"], 0)
    difference = means.difference()[key]
    assert (means.figures[key].value, difference.value) == pytest.approx((20, 1))
    assert (difference.p_value < 0.05) == (difference.low > 0) == significant


def test_the_study_runs_every_arm_on_another_drive_and_resumes(
    car_bags, resnet, tmp_path, capsys, monkeypatch
):
    out = tmp_path / "study"
    command = [
        "study",
        *map(str, (*car_bags, "--from", resnet, "--out", out, "--seeds", 1, "--steps", 1)),
    ]
    command += ["--detector-model", "none", "--cache", str(tmp_path / "measures")]
    with monkeypatch.context() as patch:
        patch.setattr("occ_perception.experiments.study.Study._report", lambda *_: "")
        assert main(command) == 0
    shutil.rmtree(out / "results/yolo3d-none-0")
    assert capsys.readouterr().err.count("of 6: ") == 6
    assert main(command) == 0
    printed = capsys.readouterr()
    assert "of 6: " not in printed.err and (out / "study.md").read_text() in printed.out
    design = json.loads((out / "study.json").read_text())
    assert sorted(design["training"]["drives"] + design["test"]["drives"]) == list(
        map(str, car_bags)
    )
    assert len({path.read_bytes() for path in out.glob("models/*/model.safetensors")}) == 6
    for model in ("yolo3d", "resnet18"):
        metrics = json.loads((out / model / "metrics.json").read_text())
        assert [each["name"] for each in metrics["results"]] == [
            "none",
            "pixel_ratio",
            "visible_fraction",
        ]
        assert metrics["labelled_frames"] == 2
        assert (
            0
            < metrics["results"][1]["difference_from_first"]["car"]["orientation_error"]["all"][
                "p_value"
            ]
            <= 1
        )
        assert (
            "data:image/jpeg" in (page := (out / model / "report.html").read_text())
            and "left out:" not in page
        )
    assert main([*command, "--steps", "2"]) == 2
    assert "holds a study with other data or options" in capsys.readouterr().err
