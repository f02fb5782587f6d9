"""However a command is stopped, it leaves no traceback, no process and no half-made folder."""

import os
import signal
import subprocess
import sys

import pytest
from processes import running_in, wait_for

COMMAND = [sys.executable, "-m", "occ_perception"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_run_leaves_nothing(street_bag, street_run, tmp_path, stop):
    command = [*COMMAND, "run", street_bag, "--out", tmp_path / "out", "--profile", "lidar"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        wait_for(lambda: list(tmp_path.iterdir()) and "profile" in run.stderr.readline())
        run.send_signal(stop)
        said = run.stderr.read()
    assert run.returncode == 128 + stop
    assert "Traceback" not in said
    assert not list(tmp_path.iterdir())


def test_an_interrupt_while_compiled_code_runs_is_no_error():
    code = """
import collections, os, subprocess, sys, numba, numpy as np
from occ_perception.cli import main, simulate

Pair = collections.namedtuple("Pair", "first second")

@numba.njit
def busy(turns):
    total = np.zeros(1)
    for turn in range(turns):
        total[0] += np.sin(turn)
    return Pair(total, Pair(total, total))

def command(args):
    busy(1)
    subprocess.Popen(["sh", "-c", f"sleep 0.1; kill -INT {os.getpid()}"])
    while True:
        busy(10**7)

simulate.main = command
sys.exit(main(["simulate", "--out", "unused"]))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=60, check=False
    )
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_an_engines_build_ends_with_its_command(street_bag, tmp_path, stop):
    command = [*COMMAND, "run", street_bag, "--out", tmp_path / "out", "--profile", "lidar"]
    empty_cache = os.environ | {"OCC_PERCEPTION_CACHE": str(tmp_path / "cache")}
    with subprocess.Popen(command, env=empty_cache, start_new_session=True) as run:
        wait_for(lambda: any("runtimes.builder" in words for words in running_in(run.pid)))
        run.send_signal(stop)
        wait_for(lambda: not running_in(run.pid), 10)
    assert not list(tmp_path.glob("cache/*.engine"))


def test_ctrl_c_in_a_terminal_ends_the_workers_quietly():
    command = [*COMMAND, "bench", "--cases", "two_cue"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as bench:
        wait_for(lambda: any("spawn_main" in words for words in running_in(bench.pid)))
        os.killpg(bench.pid, signal.SIGINT)
        said = bench.stderr.read()
    assert bench.returncode == 130
    assert "Traceback" not in said
    wait_for(lambda: not running_in(bench.pid), 10)
