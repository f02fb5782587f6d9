from concurrent.futures import ThreadPoolExecutor

import pytest
from models.support import refused, run_python

from occ_perception.models.runtimes.engine_cache import cached
from occ_perception.support.files import cache_folder

_CONTENDER = """
import logging, os, sys, time
from pathlib import Path
from occ_perception.models.runtimes.engine_cache import cached

folder, rivals = Path(sys.argv[1]), int(sys.argv[2]) - 1
logging.basicConfig(filename=folder / "log", level=logging.INFO)

def build(scratch):
    deadline = time.monotonic() + 60
    waiting = lambda: (folder / "log").read_text().count("waiting for another process")
    while waiting() < rivals and time.monotonic() < deadline:
        time.sleep(0.02)
    return str(os.getpid()).encode()

print(cached("net.engine", {}, build, bytes.decode))
"""
_KILLED = """
import os
from occ_perception.models.runtimes.engine_cache import cached
die = lambda scratch: [(scratch / "half-written").touch(), os._exit(0)]
cached("net.engine", {}, die, bytes.decode)
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OCC_PERCEPTION_CACHE", str(tmp_path / "cache"))


def get(content, load=bytes.decode, **key):
    return cached("net.engine", key, lambda scratch: content, load)


def suffixes():
    return {path.suffix for path in cache_folder().iterdir()} - {".lock"}


def test_each_key_is_built_once():
    assert [get(b"a", size=1), get(b"b", size=2), get(b"c", size=1)] == ["a", "b", "a"]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"]
)
def test_a_damaged_entry_is_rebuilt(damage, caplog):
    get(b"old")
    (entry,) = cache_folder().glob("*.engine")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [get(b"new"), get(b"newer")] == ["new", "new"]
    assert "is built again" in caplog.text


def test_an_entry_that_the_runtime_refuses_is_rebuilt_once():
    get(b"old")
    assert get(b"new", lambda content: None if content == b"old" else content) == b"new"
    with refused("newly built engine"):
        get(b"newer", lambda content: None)


def test_an_interrupted_build_leaves_nothing():
    def build(scratch):
        (scratch / "half-written").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("net.engine", {}, build, bytes.decode)
    assert not suffixes()


def test_a_killed_build_leaves_no_entry_and_is_swept_up():
    run_python(_KILLED)
    assert suffixes()
    assert ".engine" not in suffixes()
    assert get(b"whole") == "whole"
    assert suffixes() == {".engine"}


def test_processes_that_start_together_build_once(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        builders = set(pool.map(lambda _: run_python(_CONTENDER, tmp_path, 3), range(3)))
    assert len(builders) == 1
    assert (tmp_path / "log").read_text().count("waiting for another process") == 2


def test_an_unwritable_cache_names_the_variable():
    cache_folder().touch()
    with refused("set OCC_PERCEPTION_CACHE"):
        get(b"a")
