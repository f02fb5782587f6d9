"""Wherever an output goes, finished work and the user's files are not lost."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kitti_files import write_kitti
from models.support import refused

from occ_perception.cli import main
from occ_perception.datasets.recording import open_recording
from occ_perception.models.output_cache import OutputCache
from occ_perception.support.files import new_folder, user_path


@pytest.fixture(scope="module")
def kitti(tmp_path_factory):
    return write_kitti(tmp_path_factory.mktemp("kitti"), "tracking")[0]


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
@pytest.mark.parametrize(
    "name", ["job#7/bag", "why?/bag", "a%20b/50%", "x/bag#1?mode=memory", "[é] *"]
)
def test_a_bag_may_have_any_name(kitti, tmp_path, name, storage):
    assert main(["convert", str(kitti), "--out", str(tmp_path / name), "--storage", storage]) == 0
    assert len(list(open_recording(tmp_path / name))) == 2
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / name}


def test_the_working_folder_stays_itself(kitti, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["convert", str(kitti), "--out", "."]) == 0
    assert sorted(path.suffix for path in Path().iterdir()) == [".db3", ".yaml"]


def in_own_mounts(script, *arguments):
    """A shell script that may mount what it likes, which nothing else sees."""
    if not shutil.which("unshare") or subprocess.call(
        ["unshare", "--mount", "true"], stderr=subprocess.DEVNULL
    ):
        pytest.skip("this user may not mount")
    command = ["unshare", "--mount", "sh", "-ec", script, "sh", sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_an_empty_volume_takes_the_output(kitti, tmp_path):
    script = (
        'mount -t tmpfs none "$3"; mkdir "$3/lost+found"; '
        '"$1" -m occ_perception convert "$2" --out "$3"; ls -A "$3"'
    )
    done = in_own_mounts(script, kitti, tmp_path)
    assert done.returncode == 0, done.stderr
    assert {*done.stdout.splitlines()[1:]} == {
        "lost+found",
        "metadata.yaml",
        f"{tmp_path.name}.db3",
    }


@pytest.mark.parametrize("command", ["run", "annotate", "doctor", "train boxes"])
def test_a_read_only_volume_is_refused_before_the_input_is_read(kitti, tmp_path, command):
    done = in_own_mounts(
        f'mount -t tmpfs -o ro none "$3"; "$1" -m occ_perception {command} "$2" --out "$3"',
        kitti,
        tmp_path,
    )
    assert done.returncode == 2
    assert done.stderr.startswith("error: cannot write to")
    assert not done.stdout


def test_a_tilde_is_the_home_folder_in_every_spelling(kitti, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert main(["convert", str(kitti), "--out=~/x"]) == 0
    assert os.listdir() == ["home"]
    assert (tmp_path / "home/x/metadata.yaml").is_file()
    assert user_path(user_path("./~")) == tmp_path / "~"
    assert user_path("~nobody-of-that-name") == tmp_path / "~nobody-of-that-name"


def test_finished_work_is_kept_if_its_place_has_been_taken(tmp_path):
    with refused("it is kept in"), new_folder(tmp_path / "out") as folder:
        folder.mkdir()
        (folder / "results").write_text("ours")
        (tmp_path / "out").mkdir()
        (tmp_path / "out/results").write_text("theirs")
    assert (folder / "results").read_text() == "ours"
    assert (tmp_path / "out/results").read_text() == "theirs"


def test_work_that_cannot_be_repeated_outlives_a_failure(tmp_path):
    with (
        pytest.raises(OSError, match="full"),
        new_folder(tmp_path / "out", keep_unfinished=True) as folder,
    ):
        folder.write_text("an hour's drive")
        raise OSError("the disk is full")
    assert folder.read_text() == "an hour's drive"


def test_no_single_bad_byte_changes_what_a_cache_gives(tmp_path):
    cache = OutputCache(tmp_path)
    outputs = [np.arange(12.0).reshape(3, 4), np.ones(2, "f4")]
    cache.remember((), [], lambda: outputs)
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    for place in range(len(whole)):
        for flip in (0x01, 0x80, 0xFF):
            entry.write_bytes(whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :])
            recalled = cache.recall((), [])
            assert recalled is None or [a.tolist() for a in recalled] == [
                a.tolist() for a in outputs
            ], place
