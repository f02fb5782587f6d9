import os
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from drivers import sent
from inputs.test_rigs import bag_of, body_frame
from ros.robot import Robot, at, feed, robot_with
from scenes import LIDAR, drive

from occ_perception.cli import main
from occ_perception.messages.clouds import cloud_message
from occ_perception.messages.types import header, serialize
from occ_perception.ros.nodes.box_node import BoxNode
from occ_perception.simulation import Actor

DOCTOR = [sys.executable, "-m", "occ_perception", "doctor"]


@pytest.fixture(scope="module")
def frame():
    return next(drive([Actor("saloon", 6, 0)], columns=600))[0]


def assert_returns_on_the_car(path, frame):
    """Near returns are warm. The car's are there, and the sky has none."""
    picture = cv2.imread(str(path))[..., ::-1].astype(int)
    view = frame.views[0]
    left, top, right, bottom = view.detections.boxes[0].astype(int)
    drawn = (picture != view.image).any(axis=2)
    red, _, blue = picture[top:bottom, left:right][drawn[top:bottom, left:right]].mean(axis=0)
    assert drawn[top:bottom, left:right].mean() > 0.03 and red > blue + 50 and not drawn[:40].any()


def test_a_sound_bag(tmp_path, frame, capsys):
    bag_of(tmp_path, sent(frame)[0])
    assert main(["doctor", str(tmp_path / "bag"), "--out", str(tmp_path / "out")]) == 0
    said = capsys.readouterr().out
    assert all(
        words in said
        for words in (
            "runtime openvino",
            "runtime in use",
            "620x240, 80 degrees",
            "No problem found",
        )
    )
    assert_returns_on_the_car(tmp_path / "out/1-camera.png", frame)
    assert main(["doctor", str(tmp_path / "bag"), "--out", str(tmp_path / "out")]) == 2
    assert "already exists" in capsys.readouterr().err


def test_a_bag_with_a_fault(tmp_path, frame, capsys):
    bag_of(tmp_path, body_frame(frame))
    assert main(["doctor", str(tmp_path / "bag"), "--out", str(tmp_path / "out")]) == 2
    assert "not an optical frame" in capsys.readouterr().out and not (tmp_path / "out").exists()


def test_a_live_robot_whose_lidar_is_sound_but_whose_box_node_was_not_told_of_it(tmp_path, frame):
    def messages(now):
        return {
            {"points": "/velodyne_points"}.get(topic, topic): m
            for topic, m in sent(at(frame, now))[0].items()
        }

    command = [*DOCTOR, "--points", "/velodyne_points", "--out", tmp_path / "out"]
    with (
        robot_with(LIDAR, BoxNode) as robot,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as doctor,
    ):
        robot.connect(messages(1))
        assert feed(robot, messages, lambda: doctor.poll() is not None, 60)
        said = doctor.stdout.read()
    problems = [line for line in said.splitlines() if line.startswith("PROBLEM")]
    assert doctor.returncode == 2 and all(
        line.startswith("PROBLEM: /box_node reports") for line in problems
    ), said
    assert "nothing publishes /points; remap it to one of: /velodyne_points" in said
    assert_returns_on_the_car(tmp_path / "out/1-camera.png", frame)


def test_large_best_effort_messages_that_default_dds_loses(monkeypatch):
    """With no profile, Fast DDS's shared memory is smaller than these clouds.

    Each small one shows the gap before it.
    """
    monkeypatch.delenv("FASTRTPS_DEFAULT_PROFILES_FILE", raising=False)
    with (
        robot_with(LIDAR, BoxNode) as robot,
        subprocess.Popen([sys.executable, __file__], env=os.environ) as driver,
    ):
        try:
            assert robot.until(
                lambda: "messages on /points were lost in transport" in robot.says("box_node"), 30
            )
        finally:
            driver.kill()


if __name__ == "__main__":
    clouds = [
        {"points": cloud_message(header(1, "lidar"), np.ones((count, 4)))} for count in (500_000, 1)
    ]
    (robot := Robot(name="lidar")).connect(clouds[0], best_effort=["points"])
    for data in [serialize(cloud["points"]) for cloud in clouds] * 300:
        robot.publish({"points": data})
        robot.until(lambda: False, 0.05)


def test_rviz_starts_in_the_frame_of_the_results_even_if_tf_comes_late(tmp_path, frame):
    (echo := tmp_path / "rviz2").write_text('#!/bin/sh\necho "$@"\n')
    echo.chmod(0o755)
    frame = replace(frame, frame_id="lidar", odom_from_output=None)
    scan = replace(frame.scans[0], output_from_lidar=np.eye(4))
    frame = replace(frame, scans=(scan,))
    started = time.monotonic()

    def messages(now):
        every = sent(at(frame, now))[0]
        return every | ({"/tf_static": None} if time.monotonic() < started + 7 else {})

    command = [sys.executable, "-m", "occ_perception", "rviz", echo]
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with (
        robot_with(LIDAR) as robot,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as rviz,
    ):
        robot.connect(sent(frame)[0])
        assert feed(robot, messages, lambda: rviz.poll() is not None, 60)
        assert f"-d {echo} -f lidar --ros-args" in rviz.stdout.read()
