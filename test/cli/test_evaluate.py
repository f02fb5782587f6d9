import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from kitti_files import write_kitti
from scenes import rows_of
from traffic import figures_in, write_traffic

from occ_perception import Frame, Object, Settings
from occ_perception.cli import main
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.evaluation import Key, Results, evaluate, open_labels, open_results
from occ_perception.evaluation.recalibration import recalibrate
from occ_perception.evaluation.report.sheet import read_marks
from occ_perception.geometry.boxes import transform_box
from occ_perception.geometry.transforms import from_euler
from occ_perception.messages.calibration import tf_message
from occ_perception.messages.objects import objects_3d_message
from occ_perception.messages.types import TEXT, header, new
from occ_perception.occlusion.features import recalibrated


def run(*arguments):
    return main(["evaluate", *map(str, arguments)])


def values(results, data):
    return {
        key: figure.value
        for key, figure in evaluate(open_results(results), open_labels(data)).figures.items()
    }


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """A KITTI object folder with many labels, and a run's folder for it."""
    return write_traffic(tmp_path_factory.mktemp("traffic"), 40)


@pytest.fixture(scope="module")
def marked(traffic, tmp_path_factory):
    """A sample, marked as the labels say."""
    data, results = traffic
    out = tmp_path_factory.mktemp("sample") / "out"
    assert run(results, "--sample", 150, "--out", out) == 0
    (cases,) = evaluate(open_results(results), open_labels(data)).assessments[0].cases
    with (out / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    for row in rows[1:]:
        if (owner := cases.owner[int(re.search(r"r(\d+)-", row[0])[1])]) >= 0:
            row[1] = ("visible", "partial", "heavy", "heavy")[
                int(cases.truth.table.occlusion_level[owner])
            ]
    (out / "sheet.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    return out / "sheet.csv"


def test_two_results_give_a_table_json_and_a_page_that_needs_nothing_else(
    traffic, tmp_path, capsys
):
    data, results = traffic
    assert run(results, results / "kitti", "--truth", data, "--out", tmp_path / "out") == 0
    ours = figures_in(tmp_path / "out")
    theirs = figures_in(tmp_path / "out", 1)
    moderate = ("car", "ap_3d_0.7", "difficulty: moderate")
    assert 20 < ours[moderate] < 80 and theirs[moderate] == pytest.approx(ours[moderate], abs=0.5)
    assert ("car", "box_overlap_auc_any", "all") in theirs and (
        "car",
        "occlusion_auc_any",
        "all",
    ) not in theirs
    printed = capsys.readouterr().out
    page = (tmp_path / "out/report.html").read_text()
    assert (
        f"{ours[moderate]:.1f} [" in printed
        and "B - A" in printed
        and f"<b>{ours[moderate]:.1f}</b>" in page
    )
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    assert (
        page.count("data:image/svg") == 4
        and page.count('alt="image"') == page.count('alt="bird') >= 24
    )
    assert (
        run(results, "--out", tmp_path / "out") == 2
        and (tmp_path / "out/report.html").read_text() == page
    )


def test_users_text_stays_text(tmp_path):
    data, results = write_traffic(tmp_path, 8, label="=<script>$_")
    results = results.rename(tmp_path / "<img src=x>")
    assert run(results, "--truth", data, "--sample", 3, "--out", tmp_path / "out") == 0
    for page in ((tmp_path / "out" / name).read_text() for name in ("report.html", "sheet.html")):
        assert "=&lt;script&gt;" in page and "<script" not in page and "<img src=x" not in page
    assert (tmp_path / "out/sheet.csv").read_text().count(",'=<script>") == 3


def test_files_as_other_editors_save_them(traffic, tmp_path):
    data, results = (shutil.copytree(folder, tmp_path / folder.name) for folder in traffic)
    for path in (*data.rglob("*.txt"), *results.rglob("*.*")):
        text = (
            path.read_text().upper()
            if path.parent.name in ("label_2", "kitti")
            else path.read_text()
        )
        path.write_bytes(("\ufeff" + text.replace("\n", " \r\n\r\n")).encode())
    shutil.rmtree(data / "image_2")
    assert values(results, data / "label_2") == values(traffic[1], traffic[0])
    assert values(results / "kitti", data) == values(traffic[1] / "kitti", traffic[0])


def test_frames_with_no_result_are_misses_and_frames_not_run_are_not(traffic, tmp_path):
    data = traffic[0]
    results = shutil.copytree(traffic[1], tmp_path / "run")
    (results / "objects.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in rows_of(results) if row["frame"] < "000020")
    )
    coverage = Key("car", "coverage")
    assert values(results, data)[coverage] < 0.5
    (results / "frames.jsonl").write_text(
        "".join((results / "frames.jsonl").read_text().splitlines(True)[:20])
    )
    evaluation = evaluate(open_results(results), open_labels(data))
    assert evaluation.figures[coverage].value > 0.7 and "cover 20 of the 40" in evaluation.notes[0]
    (results / "frames.jsonl").unlink()
    assert values(results, data)[coverage] < 0.5


def test_kitti_tracking_results(tmp_path):
    data, _ = write_kitti(tmp_path, "tracking")
    figures = evaluate(open_results(data / "label_02"), open_labels(data), least_objects=1).figures
    assert [figures[Key("pedestrian", name)].value for name in ("hota", "iou_3d")] == pytest.approx(
        [1, 1]
    )


def test_a_run_on_a_simulated_bag(street_bag, street_run):
    evaluation = evaluate(open_results(street_run), open_labels(street_bag), least_objects=2)
    assert (
        evaluation.frames == 8
        and evaluation.figures[Key("car", "coverage", "points: over 160")].value > 0.7
    )
    assert evaluation.figures[Key("all", "visible_fraction_error")].value < 0.2
    activity = evaluation.assessments[0].activity
    assert (activity.frames, activity.rate_hz, activity.track_frames.most) == pytest.approx(
        (8, 10, 8)
    )


def test_another_stack_with_truth_in_the_map_and_late_results(tmp_path):
    car = Object("1", "Car", 0.9, np.array([15.0, 0, 1, 4, 2, 1.5, 0]))
    with write_bag(tmp_path / "bag") as write:
        for stamp in range(10**9, 31 * 10**9, 10**9):
            pose = from_euler(0, 0, 1, (500 + stamp / 1e8, 0, 0))
            write("tf", stamp, tf_message(stamp, [("map", "base_link", pose)]))
            write(
                "labels",
                stamp,
                objects_3d_message(
                    header(stamp, "map"), [replace(car, box=transform_box(pose, car.box))]
                ),
            )
            write(
                "objects", stamp + 80_000_000, objects_3d_message(header(stamp, "base_link"), [car])
            )
        write("tuning", stamp, new(TEXT, data='{"occlusion_bias": [1, 2.0]}'))
    results = open_results(tmp_path / "bag", "objects")
    assert np.isnan(results.calibration).all()
    evaluation = evaluate(results, open_labels(tmp_path / "bag", "labels"), least_objects=1)
    assert evaluation.figures[Key("car", "iou_3d", "distance: 10-20 m")].value == pytest.approx(1)
    assert evaluation.assessments[0].activity.latency_ms[
        "image to recorded result"
    ].median == pytest.approx(80)


@pytest.mark.parametrize(("offset", "verdict"), [(0, "sound"), (2, "two_cue depends on distance")])
def test_depth_health_needs_no_truth(offset, verdict):
    def seen(i, metres, noise):
        box = np.array([metres, 0, 0, 1, 1, 2, 0])
        values = {
            "range_source": "depth",
            "box2d": np.ones(4),
            "occlusion": 0.1,
            "two_cue": 1 + offset / metres + noise,
        }
        return Frame((), stamp_ns=i), [Object(str(i), "pedestrian", 1.0, box, **values)]

    rng = np.random.default_rng(0)
    results = Results.of(
        "run", map(seen, range(200), rng.uniform(4, 24, 200), rng.normal(0, 0.05, 200))
    )
    assert evaluate(results).assessments[0].activity.depth_health.startswith(verdict)


def test_marks_give_figures_and_a_recalibration_that_settings_read(traffic, marked, tmp_path):
    data, results = traffic
    assert len(list((marked.parent / "crops").iterdir())) == 150
    assert run(results, "--marks", marked, "--out", tmp_path / "out") == 0
    key = ("all", "occlusion_auc_any", "all")
    assert figures_in(tmp_path / "out")[key] == pytest.approx(values(results, data)[key], abs=0.04)
    settings = Settings.load(tmp_path / "out/recalibration.yaml")
    assert (settings.occlusion_gain, settings.occlusion_bias) == pytest.approx(
        (0.67, -1.2), rel=0.4
    )
    fitted = json.loads((tmp_path / "out/metrics.json").read_text())["recalibration"]
    assert fitted["brier_after"] < fitted["brier_before"]


def test_a_recalibration_composes_with_the_one_that_the_run_used():
    rng = np.random.default_rng(0)
    true = rng.uniform(0.02, 0.98, 4000)
    occluded = rng.random(4000) < true
    units = np.arange(4000)
    raw = recalibrated(true, 2, 1)
    for used in ((1, 0), (0.7, -2)):
        fitted = recalibrate(recalibrated(raw, *used), occluded, units, used)
        assert (
            abs(recalibrated(raw, fitted.occlusion_gain, fitted.occlusion_bias) - true).max() < 0.03
        )
    assert recalibrate(1 - true, occluded, units, (1, 0)) is None


@pytest.mark.parametrize(
    "save",
    [
        lambda text: ("sep=;\r\n" + text.replace(",", ";").replace("\n", "\r\n;;;\r\n")).encode(
            "utf-8-sig"
        ),
        lambda text: text.replace(",", "\t").upper().encode("utf-16"),
        lambda text: (
            "Résultats\n\n" + text.replace("visible", '" V "').replace("heavy", "h")
        ).encode("cp1252"),
    ],
)
def test_a_sheet_as_spreadsheets_save_it(traffic, marked, tmp_path, save):
    (tmp_path / "sheet.csv").write_bytes(save(marked.read_text()))
    results = open_results(traffic[1])
    assert read_marks(tmp_path / "sheet.csv", results) == read_marks(marked, results)


@pytest.mark.parametrize(
    ("file", "old", "new", "arguments", "message"),
    [
        ("sheet.csv", "heavy", "hevy", "run --marks sheet.csv", "is marked 'hevy'"),
        ("sheet.csv", "mark", "level", "run --marks sheet.csv", "no columns 'crop' and 'mark'"),
        (
            "run/objects.jsonl",
            '"track": "',
            '"track": "x',
            "run --marks sheet.csv",
            "no crop of run",
        ),
        ("run/objects.jsonl", '"class"', '"kind"', "run", "lacks 'class'"),
        ("run/objects.jsonl", "}\n", "\n", "run", "line 1 is not valid JSON"),
        (
            "run/objects.jsonl",
            '"occlusion": 0',
            '"occlusion": 5',
            "run",
            "occlusion outside 0 to 1",
        ),
        (
            "run/run.json",
            '"format_version": 1',
            '"format_version": 2',
            "run",
            "update occ_perception",
        ),
        ("run/run.json", '"input": "', '"input": "gone', "run --sample 5", "give --data"),
        ("run/frames.jsonl", "camera_body", "map", "run --truth data", "no transform from 'map'"),
        ("data/label_2/000003.txt", ".", ",", "run --truth data", "000003.txt line 1"),
        ("run/kitti/000003.txt", "Car", "Car 1", "run/kitti --truth data", "needs 14 or 15"),
        ("sheet.csv", "", "", "data --truth data", "000000.txt line 1"),
        ("sheet.csv", "", "", "data/image_2", "holds no results"),
        ("sheet.csv", "", "", "run --truth run", "has no labels"),
        ("sheet.csv", "", "", "run --truth data --merge car", "cannot read --merge"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    traffic, marked, tmp_path, monkeypatch, capsys, file, old, new, arguments, message
):
    for folder in traffic:
        shutil.copytree(folder, tmp_path / folder.name)
    shutil.copy(marked, tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    capsys.readouterr()
    assert run(*arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and "; " in line and not any((tmp_path / "out").glob("*"))
