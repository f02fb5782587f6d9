"""An option works or is refused, and no file that a user wrote ends in a traceback."""

import json
import shlex

import pytest
from kitti_files import write_kitti
from nuscenes_files import write_nuscenes

from occ_perception.cli import main
from occ_perception.config import Settings


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, street_bag):
    root = tmp_path_factory.mktemp("inputs")
    write_kitti(root / "kitti", "tracking")
    write_nuscenes(root / "nuscenes")
    given = ["--detections", str(root / "kitti/boxes"), "--profile", "lidar"]
    assert main(["run", str(root / "kitti"), "--out", str(root / "run"), *given]) == 0
    paths = {name: root / name for name in ("kitti", "nuscenes", "run")} | {
        "bag": street_bag,
        "boxes": root / "kitti/boxes",
    }
    return {name: shlex.quote(str(path)) for name, path in paths.items()}


def refusal(words, capsys):
    try:
        status = main(words)
    except SystemExit as ended:
        status = ended.code
    (line,) = (line for line in capsys.readouterr().err.splitlines() if line.startswith("error:"))
    assert status == 2
    assert len(line) < 600
    return line


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("annotate {kitti} --out o --box-model /no/such", "/no/such"),
        ("annotate {kitti} --out o --box-model {boxes}", "--box-model has no use"),
        ("annotate {kitti} --out o --set depth_model={boxes}", "--depth-model has no use"),
        ("annotate {kitti} --out o --profile fusion", "uses no depth"),
        ("annotate {kitti} --out o --zero-shot-model a/b", "without --classes"),
        ("annotate {kitti} --out o --min-zero-shot-score 0", "without --classes"),
        ("annotate {kitti} --out o --min-likeness 0.5", "without --examples"),
        ("annotate {kitti} --out o --feature-model a/b", "--feature-model has no use"),
        ("annotate {kitti} --out o --classes ,", "names no class"),
        ("run {bag} --out o --set cameras=[front,left]", "names 2 sensors"),
        ("run {bag} --out o --set lidars=[top,rear]", "names 2 sensors"),
        ("run {kitti} --out o --set cameras=[front,left]", "names 2 sensors"),
        ("run {nuscenes} --out o --set cameras=[CAM_FRONT,CAM_UP]", "no camera 'CAM_UP'"),
        ("run {bag} --out o --profile camera --points /points", "--points has no use"),
        ("run {bag} --out o --profile lidar --depth-model a/b", "with the lidar profile"),
        ("run {bag} --out o --depth /depth --depth-model a/b", "with --depth"),
        ("run {kitti} --out o --detections {boxes} --detector-model a/b", "with --detections"),
        ("run {kitti} --out o --detections {boxes} --set full_extent_boxes=false", "whole object"),
        ("run {kitti} --out ''", "the path is empty"),
        ("doctor {bag} --seconds 9", "--seconds has no use"),
        ("doctor {bag} --namespace robot", "--namespace has no use"),
        ("doctor {bag} --mask-model /no/such", "/no/such"),
        ("doctor --seconds nan", "above 0"),
        ("evaluate {run} --clouds 0", "without --truth"),
        ("evaluate {run} --results-topic scored_3d", "is no bag"),
        ("evaluate {run} --truth {kitti} --truth-topic labels", "is no bag"),
        ("evaluate {run} --truth {kitti} --image /image", "--image has no use"),
        ("evaluate {run} --truth {bag} --points /none", "topic '/none'"),
        ("bench --cases two_cue --seconds 5", "without the live case"),
        ("build-engines --size 64x48 --profile lidar --depth-model a/b", "with the lidar profile"),
        ("live --image /a --image /b", "2 topics for 1 sensors"),
        ("replay {bag} --rviz none.rviz", "does not exist"),
        ("simulate --out o --beams 0 --lidar-height 1", "no use with --beams 0"),
        ("train depth {bag} --out o --depth /depth", "--depth has no use"),
        ("train boxes {kitti} --out o --depth-model /no/such", "/no/such"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(
    inputs, tmp_path, monkeypatch, capsys, command, cause
):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal(shlex.split(command.format(**inputs)), capsys)
    assert not (tmp_path / "o").exists()


def test_every_settings_file_counts(inputs, tmp_path):
    (tmp_path / "a.yaml").write_text("hold_time: 1\nmax_range: 50\nodom_frame: 2024-13-45\n")
    (tmp_path / "b.yaml").write_text("hold_time: 3\n")
    command = (
        "run {kitti} --detections {boxes} --out {0}/out --settings {0}/a.yaml --settings {0}/b.yaml"
    )
    assert main(shlex.split(command.format(tmp_path, **inputs))) == 0
    settings = json.loads((tmp_path / "out/run.json").read_text())["settings"]
    assert (settings["hold_time"], settings["max_range"], settings["odom_frame"]) == (
        3,
        50,
        "2024-13-45",
    )


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12)
)
HOSTILE_YAML = {
    "nested lists": "max_range: " + "[" * 5000 + "]" * 5000,
    "nested mappings": "{a: " * 300 + "1" + "}" * 300,
    "a mapping in itself": "node: &a {inner: *a}",
    "a list in itself": "cameras: &a [*a]",
    "aliases that multiply": LAUGHS,
    "an invalid date": "max_range: 2024-13-45",
    "400 digits": "max_range: 1" + "0" * 400,
    "5000 digits": "hold_time: 1" + "0" * 5000,
    "a wrong tag": "deskew: !!bool perhaps",
    "a list as a key": "[a, b]: 1",
    "a NUL": 'ignore_masks: ["camera=a\\0b"]',
}


@pytest.mark.parametrize("option", ["--settings", "--calibration"])
@pytest.mark.parametrize("text", HOSTILE_YAML.values(), ids=HOSTILE_YAML)
def test_any_yaml_gets_one_line(street_bag, tmp_path, capsys, option, text):
    (tmp_path / "mine.yaml").write_text(text)
    assert refusal(
        [
            "run",
            str(street_bag),
            "--out",
            str(tmp_path / "out"),
            option,
            str(tmp_path / "mine.yaml"),
        ],
        capsys,
    )


@pytest.mark.parametrize(
    "value", ["[" * 5000, "2024-13-45", "1" + "0" * 400, "&a [*a]"], ids=lambda value: value[:9]
)
def test_so_does_any_value_of_set(street_bag, tmp_path, capsys, value):
    assert "max_range" in refusal(
        ["run", str(street_bag), "--out", str(tmp_path), "--set", f"max_range={value}"], capsys
    )


def test_a_huge_number_from_python_is_bad_input():
    with pytest.raises(Exception, match="must be a number"):
        Settings(max_range=10**400)


@pytest.mark.parametrize("name", ["results.json", "objects.jsonl", "config.json"])
def test_deeply_nested_json_gets_one_line(tmp_path, capsys, name):
    for file in (name, "preprocessor_config.json", "model.safetensors"):
        (tmp_path / file).write_text("[" * 100_000)
    model = ["build-engines", "--size", "64x48", "--detector-model", str(tmp_path)]
    words = (
        model
        if name == "config.json"
        else ["evaluate", str(tmp_path / name), "--out", str(tmp_path / "out")]
    )
    assert name in refusal(words, capsys)


def test_a_bags_metadata_may_hold_anything(inputs, tmp_path):
    assert main(shlex.split("convert {kitti} --out {0}/bag".format(tmp_path, **inputs))) == 0
    (tmp_path / "bag/metadata.yaml").write_text("[" * 200_000)
    assert main(["doctor", str(tmp_path / "bag"), "--out", str(tmp_path / "pictures")]) == 0
