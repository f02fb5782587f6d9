"""`occ-perception live`, and the arguments that it shares with the launch file."""

import signal
import subprocess
import sys
import time

import pytest
import rclpy
from models.support import refused
from processes import running_in, wait_for
from rcl_interfaces.srv import GetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from occ_perception import Settings
from occ_perception.cli import main
from occ_perception.ros.graph import NODES, environment, remappings

LIVE = [sys.executable, "-m", "occ_perception", "live", "--profile", "lidar"]


def test_remappings():
    assert remappings(Settings(), "", "", "") == []
    assert dict(remappings(Settings(), "/cam/image_rect/compressed", "", "/velo")) == {
        "image": "/cam/image_rect/compressed",
        "camera_info": "/cam/camera_info",
        "points": "/velo",
    }
    assert (
        dict(remappings(Settings(cameras=("a", "b")), "/x/image, /y/image", "", ""))[
            "b/camera_info"
        ]
        == "/y/camera_info"
    )
    with refused("name each sensor in 'cameras'"):
        remappings(Settings(), "/x,/y", "", "")


def test_it_starts_every_node_with_the_arguments_and_stops_on_ctrl_c():
    options = [
        "--namespace",
        "robot",
        "--points",
        "/velo",
        "--set",
        "odom_frame=on",
        "--ros-args",
        "-p",
        "hold_time:=3",
    ]
    context = rclpy.Context()
    context.init([])
    node = Node("probe", context=context)
    executor = SingleThreadedExecutor(context=context)
    with subprocess.Popen([*LIVE, *options]) as live:
        try:
            client = node.create_client(GetParameters, "/robot/box_node/get_parameters")
            deadline = time.monotonic() + 120
            wanted = {(name, "/robot") for name in NODES}
            while node.count_subscribers("/velo") < 2 or not wanted <= set(
                node.get_node_names_and_namespaces()
            ):
                assert live.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            assert client.wait_for_service(30)
            answer = client.call_async(GetParameters.Request(names=["hold_time", "odom_frame"]))
            rclpy.spin_until_future_complete(node, answer, executor, 30)
            hold_time, odom_frame = answer.result().values
        finally:
            live.send_signal(signal.SIGINT)
            node.destroy_node()
            context.shutdown()
    assert (hold_time.double_value, odom_frame.string_value, live.returncode) == (3.0, "on", 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "hold_tme:=3"], "did you mean 'hold_time'"),
        (["--params-file", "nowhere"], "ROS refuses"),
    ],
)
def test_bad_ros_arguments_are_refused_once(capfd, arguments, message):
    assert main(["live", "--ros-args", *arguments]) == 2
    (line,) = (line for line in capfd.readouterr().err.splitlines() if line.startswith("error:"))
    assert message in line


def test_a_model_that_is_not_there_ends_the_graph():
    live = subprocess.run(
        [*LIVE, "--detector-model", "./nowhere"],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert live.returncode == 2
    assert (
        "error: the model './nowhere' is not a folder" in live.stderr
        and "Traceback" not in live.stderr
    )


def test_two_signals_that_land_in_a_native_callback_stop_a_node_quietly():
    code = """
import ctypes, signal
from occ_perception.ros.base_node import BaseNode

def interrupt():
    both = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, both)
    for number in both:
        signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, both)

class Interrupted(BaseNode):
    def __init__(self):
        super().__init__("interrupted")
        ctypes.CFUNCTYPE(None)(interrupt)()

Interrupted.main()
"""
    node = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=60, check=False
    )
    assert node.returncode == 0 and "Traceback" not in node.stderr, node.stderr


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGKILL])
def test_no_node_outlives_the_command_and_the_recording_is_kept(tmp_path, stop):
    with subprocess.Popen([*LIVE, "--record", tmp_path / "bag"], start_new_session=True) as live:
        try:
            wait_for(lambda: list(tmp_path.rglob("*.mcap")))
            assert len(running_in(live.pid)) >= 7
        finally:
            live.send_signal(stop)
    wait_for(lambda: not running_in(live.pid), 20)
    assert (tmp_path / "bag/metadata.yaml").is_file()


@pytest.mark.parametrize(
    ("distribution", "prefix"),
    [("humble", "FASTRTPS"), ("jazzy", "FASTRTPS"), ("kilted", "FASTDDS")],
)
def test_the_dds_profile_goes_by_the_name_that_the_release_reads(monkeypatch, distribution, prefix):
    monkeypatch.delenv("FASTRTPS_DEFAULT_PROFILES_FILE")
    monkeypatch.setenv("ROS_DISTRO", distribution)
    assert [name for name in environment() if "PROFILES" in name] == [
        f"{prefix}_DEFAULT_PROFILES_FILE"
    ]
