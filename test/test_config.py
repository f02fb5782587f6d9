import runpy
from pathlib import Path

import pytest
from models.support import refused

from occ_perception import Settings
from occ_perception.profiles import resolve_profile

ROOT = Path(__file__).parents[1]
WANTED = Settings(hold_time=3.0, cameras=("front", "left"), lidars=())


def load(tmp_path, content):
    (tmp_path / "my settings.yaml").write_bytes(content)
    return Settings.load(tmp_path / "my settings.yaml")


@pytest.mark.parametrize("content", [b"", b"# nothing yet\n", b"/**:\n  ros__parameters:\n"])
def test_an_empty_file_gives_the_defaults(tmp_path, content):
    assert load(tmp_path, content) == Settings()


@pytest.mark.parametrize(
    "content",
    [
        b"hold_time: 3\ncameras: [front, left]\nlidars: []\n",
        b"\xef\xbb\xbfhold_time: 3.0\r\n\r\ncameras:\r\n  - front\r\n  - left\r\nlidars:\r\n",
        "hold_time: 3e0\ncameras: [front, left]\nlidars: ['']".encode("utf-16"),
        b"/**:\n  ros__parameters:\n    use_sim_time: true\n"
        b"    hold_time: 3\n    cameras: [front, left]\n    lidars: []",
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    assert load(tmp_path, content) == WANTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"hold_tme: 3", "did you mean 'hold_time'"),
        (b"hold_time: 1,5", "must be a number"),
        (b"hold_time: -1", "from 0.0 to 60.0"),
        (b"hold_time: .nan", "must be a number"),
        (b"profile: radar", "use one of"),
        (b"hold_time: 1\nhold_time: 2", "twice"),
        (b"cameras: [a, a]", "repeats"),
        (b"cameras: [a b, c]", "start each name"),
        (b"class_map: [lorry]", "name=value"),
        (b"- hold_time", "holds no settings"),
        (b"hold_time: [", "not valid YAML"),
    ],
)
def test_a_bad_file(tmp_path, content, message):
    with refused(message):
        load(tmp_path, content)


def test_the_shipped_file_and_the_manual_follow_the_class():
    assert Settings.load(ROOT / "config/perception.yaml") == Settings()
    for path, text in runpy.run_path(str(ROOT / "tools/write_settings.py"))["generated"]().items():
        assert path.read_text() == text, "run tools/write_settings.py"


def test_profiles():
    assert resolve_profile(Settings(lidars=())).profile == "camera"
    assert resolve_profile(Settings(profile="fusion")).profile == "fusion"
    with refused("needs a LiDAR"):
        resolve_profile(Settings(profile="lidar", lidars=()))
