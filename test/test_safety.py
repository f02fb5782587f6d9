"""A full disk, a kill, a damaged cache; and what the package must never do."""

import ast
import ipaddress
import os
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from occ_perception import Settings
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.messages.clouds import cloud_message
from occ_perception.messages.types import header
from occ_perception.models.detector import Detector
from occ_perception.models.output_cache import OutputCache

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "occ_perception"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def test_a_write_that_fails_leaves_nothing(street_bag, street_run, tmp_path):
    """A limit on the size of files stands in for a full disk."""
    done = subprocess.run(
        [*COMMAND, "run", street_bag, "--out", tmp_path / "out",
         "--profile", "lidar", "--duration", "0.2"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        env=ENVIRONMENT, capture_output=True, text=True, check=False,
    )  # fmt: skip
    assert done.returncode == 2 and "free space" in done.stderr and "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_that_cannot_be_written_leaves_nothing(tmp_path, storage):
    cloud = cloud_message(header(1, "lidar"), np.ones((100_000, 3)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with (
            pytest.raises(OSError, match=r"too large|cannot write"),
            write_bag(tmp_path / "bag", storage) as write,
        ):
            write("points", 1, cloud)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []


def test_a_kill_leaves_nothing_that_looks_finished(street_bag, street_run, tmp_path):
    command = [*COMMAND, "run", street_bag, "--out", tmp_path / "out", "--profile", "lidar"]
    with subprocess.Popen(command, env=ENVIRONMENT) as run:
        while not list(tmp_path.rglob("objects.jsonl")) and run.poll() is None:
            time.sleep(0.01)
        run.kill()
    (left,) = tmp_path.iterdir()
    assert left.name.startswith(".out.unfinished") and not list(left.rglob("run.json"))


def test_damaged_machine_code_is_compiled_again(tmp_path):
    code = """
import numpy as np
from occ_perception.inputs.deskew import move_points
move_points(points := np.ones((1, 3), "f4"), np.zeros(1), 2 * np.array([np.eye(4)] * 2))
assert points.tolist() == [[2, 2, 2]]
print(sum(move_points.stats.cache_hits.values()))
"""

    def hits():
        environment = ENVIRONMENT | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return int(subprocess.check_output([sys.executable, "-c", code], env=environment))

    def spoil(pattern, change):
        (file,) = tmp_path.rglob(f"deskew.{pattern}")
        file.write_bytes(change(file.read_bytes()))

    assert (hits(), hits()) == (0, 1)
    spoil("*.nbc", lambda data: data[:500] + bytes(2000) + data[2500:])
    assert (hits(), hits()) == (0, 1)
    spoil("*.nbi", lambda data: data[:40])
    assert (hits(), hits()) == (0, 1)


def test_a_damaged_or_pickled_entry_of_the_network_cache_is_computed_again(street_run, tmp_path):
    detector = Detector(Settings())
    cache = OutputCache(tmp_path)
    image = np.zeros((375, 1242, 3), np.uint8)
    detector.cache = cache
    detector(image)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:999])
    detector(image)
    np.savez(entry, np.array([{}]))
    detector(image)
    detector(image)
    assert (cache.computed, cache.reused) == (3, 1)


def test_no_source_can_unpickle():
    """`weights_only` and `allow_pickle=False` are the only ways in which those two loaders may be
    called."""
    for path in ROOT.glob("occ_perception/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not re.search(r"\b(\w*pickle|joblib|dill|shelve)\b", ast.unparse(node)), path
            elif (
                isinstance(node, ast.Call)
                and isinstance(node.func, ast.Attribute)
                and "load" in node.func.attr
            ):
                unsafe = (
                    r"torch\.load\((?!.*weights_only=True)|"
                    r"np\.load\(.*allow_pickle=True|yaml\.(unsafe|full)_load"
                )
                assert not re.match(unsafe, ast.unparse(node)), path


def addresses(trace):
    """Every internet address that a traced program connected or sent to."""
    found = re.findall(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"', trace.read_text())
    return {ipaddress.ip_address(v4 or v6) for v4, v6 in found}


@pytest.mark.skipif(not shutil.which("strace"), reason="there is no strace")
def test_with_cached_models_only_ros_uses_the_network(street_bag, street_run, tmp_path):
    """It watches system calls, so that native libraries and child processes are covered too."""
    pytest.importorskip("rclpy")
    watch = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-o",
        tmp_path / "trace",
    ]
    environment = {
        name: value for name, value in ENVIRONMENT.items() if name != "CI"
    }  # OpenVINO's telemetry heeds it
    clip = [street_bag, "--duration", "0.1", "--profile", "lidar"]
    subprocess.run(
        [*watch, *COMMAND, "run", *clip, "--out", tmp_path / "out"], env=environment, check=True
    )
    assert "AF_INET" not in (tmp_path / "trace").read_text()

    code = (
        "import sys, occ_perception.cli as cli, occ_perception.ros.graph as graph; "
        "graph.isolate(); sys.exit(cli.main())"
    )
    subprocess.run(
        [*watch, sys.executable, "-c", code, "replay", *clip], env=environment, check=True
    )
    reached = addresses(tmp_path / "trace")
    assert reached and all(address.is_loopback or address.is_multicast for address in reached), (
        reached
    )
    assert not re.search(r"htons\((53|80|443)\)", (tmp_path / "trace").read_text())
