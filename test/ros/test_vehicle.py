"""Tuning, debug topics, the planner's inputs and recording, on one running graph; then a replay of
its bag."""

import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from rcl_interfaces.srv import DescribeParameters, GetParameters, SetParameters
from rclpy.parameter import Parameter
from ros.test_graph import LIDAR, collect, from_own_detector
from scenes import drive, rows_of

from occ_perception import Settings, read_objects
from occ_perception.cli import main
from occ_perception.datasets.bag.reader import BagReader
from occ_perception.messages.clouds import read_cloud, read_field
from occ_perception.messages.images import image_message, read_image
from occ_perception.messages.types import (
    CLOUD,
    COMPRESSED_IMAGE,
    DETECTIONS_2D,
    DETECTIONS_3D,
    DIAGNOSTICS,
    MARKERS,
    header,
)
from occ_perception.ros.processes import NodeProcesses
from occ_perception.ros.tools.player import playing
from occ_perception.simulation import Actor

ROOT = Path(__file__).parents[2]
COSTMAP = yaml.safe_load((ROOT / "config/nav2_costmap.yaml").read_text())["local_costmap"][
    "local_costmap"
]["ros__parameters"]
LAYER = COSTMAP["amodal_layer"]
# Someone walks out of sight behind a wall.
STREET = [
    Actor("pedestrian", 10, 1.6, yaw=-math.pi / 2, velocity=(0, -1.5)),
    Actor("wall", 7, -0.9, yaw=math.pi / 2, size=(3, 0.2, 2.2)),
    Actor("saloon", 14, 6),
]
HEARD = {
    "scored_3d": DETECTIONS_3D,
    "markers": MARKERS,
    "overlay/compressed": COMPRESSED_IMAGE,
    "debug/rejected": DETECTIONS_2D,
    **dict.fromkeys(
        ("debug/ground_points", "debug/object_points", "debug/occluding_points"), CLOUD
    ),
    **{LAYER[source]["topic"]: CLOUD for source in LAYER["observation_sources"].split()},
    "max_speed": "std_msgs/msg/Float32",
}
FRAMES = 11


def ask(player, node, service, request):
    kind = {"set": SetParameters, "get": GetParameters, "describe": DescribeParameters}[service]
    client = player.node.create_client(kind, f"/{node}/{service}_parameters")
    assert player.spin_until(client.service_is_ready, 120)
    for _ in range(20):  # a service may lose its first answer to a new client
        if player.spin_until((answer := client.call_async(kind.Request(**request))).done, 5):
            break
    return answer.result()


def tune(player, node, name, value):
    return ask(
        player, node, "set", {"parameters": [Parameter(name, value=value).to_parameter_msg()]}
    ).results[0]


def await_value(player, node, name, value):
    for _ in range(300):
        if ask(player, node, "get", {"names": [name]}).values[0].double_value == value:
            return
        player.spin_until(lambda: False, 0.1)
    raise AssertionError(f"{node} does not have {name} = {value}")


def check_tuning(player, processes, heard, send):
    hold_time, cameras = ask(
        player, "box_node", "describe", {"names": ["hold_time", "cameras"]}
    ).descriptors
    assert "hidden" in hold_time.description and hold_time.floating_point_range[0].to_value == 60
    assert cameras.read_only and not hold_time.read_only
    for name, value in (
        ("hold_time", 99),
        ("hold_time", 99.0),
        ("hold_time", "long"),
        ("odom_frame", "map"),
    ):
        assert not tune(player, "box_node", name, value).successful

    assert tune(player, "viz_node", "hold_time", 0).successful
    assert tune(player, "box_node", "occlusion_bias", 20.0).successful
    assert tune(player, "scoring_node", "min_detection_score", 1).successful
    for name, value in (("hold_time", 0), ("min_detection_score", 1)):
        await_value(player, "box_node", name, value)
    send()
    assert read_objects(heard["scored_3d"][-1]) == []
    (rejected,) = heard["debug/rejected"][-1].detections
    assert [entry.hypothesis.class_id for entry in rejected.results] == [
        "car",
        "reason=its score is under min_detection_score",
    ]

    assert tune(player, "box_node", "min_detection_score", 0.5).successful
    await_value(player, "scoring_node", "occlusion_bias", 20)
    send()
    assert [item.occlusion > 0.99 for item in read_objects(heard["scored_3d"][-1])] == [True]

    processes.children["viz_node"].terminate()
    processes.children["viz_node"].wait()
    processes._start("viz_node")
    await_value(player, "viz_node", "occlusion_bias", 20)


def check_outputs(heard, truth):
    person, car = sorted(read_objects(heard["scored_3d"][-1]), key=lambda item: item.box[0])
    assert person.time_since_seen > 0 and person.occluded_by == "scene"
    marks = read_cloud(heard["/obstacles"][-1])
    assert all(np.linalg.norm(marks[:, :2] - true.box[:2], axis=1).min() < 0.3 for true in truth)
    assert heard["max_speed"][0].data == 5 and heard["max_speed"][-1].data == 1

    markers = heard["markers"][-1].markers[1:]
    assert sorted(marker.ns for marker in markers) == [
        "boxes",
        "captions",
        "captions",
        "hidden",
        "velocities",
    ]
    tail, tip = next(marker.points for marker in markers if marker.ns == "velocities")
    assert (tip.x - tail.x, tip.y - tail.y) == pytest.approx((0, -1.5), abs=0.6)
    assert read_image(heard["overlay/compressed"][-1]).shape == (240, 620, 3)

    ground = read_cloud(heard["debug/ground_points"][-1])
    assert len(ground) > 5000 and abs(ground[:, 2]).max() < 0.3
    for topic, item, x in (("debug/object_points", car, 13), ("debug/occluding_points", person, 7)):
        own = read_field(heard[topic][-1], ["intensity"]).ravel() == int(item.track)
        assert own.sum() > 20 and read_cloud(heard[topic][-1])[own, 0].mean() == pytest.approx(
            x, abs=1
        )


def test_a_graph_feeds_a_planner_explains_itself_and_is_tuned():
    frames = list(drive(STREET, FRAMES + 2))
    processes = NodeProcesses(LIDAR, nodes=("box_node", "scoring_node", "viz_node"))
    with subprocess.Popen([sys.executable, ROOT / "examples/slow_down.py"]) as example:
        try:
            with playing(LIDAR, processes) as player:
                heard = collect(player, **HEARD)
                statuses = collect(player, **{"/diagnostics": DIAGNOSTICS})["/diagnostics"]

                def messages(frame):
                    image = image_message(
                        header(frame.stamp_ns, "camera_optical"), frame.views[0].image
                    )
                    return [("image", image), *from_own_detector(frame, frame is frames[0][0])]

                def send():
                    count = len(heard["scored_3d"])
                    for topic, message in messages(frames[count][0]):
                        player.publish(topic, message)
                    answered = player.spin_until(
                        lambda: all(len(each) > count for each in heard.values()), 60
                    )
                    assert answered, {topic: len(each) for topic, each in heard.items()}

                assert player.spin_until(lambda: player.node.count_publishers("max_speed"), 120)
                player.connect(messages(frames[0][0]))
                for _ in range(FRAMES):
                    send()
                check_outputs(heard, frames[FRAMES - 1][1])
                check_tuning(player, processes, heard, send)
        finally:
            example.kill()
    (height, *_) = (
        v.value
        for status in reversed(statuses)
        for v in status.status[0].values
        if v.key == "sensor_height"
    )
    assert height.endswith("estimated") and float(height.split()[0]) == pytest.approx(
        1.73, abs=0.05
    )


def test_a_recorded_replay_holds_the_results_and_all_that_a_run_needs(street_bag, tmp_path):
    clip = ["--start", "0.2", "--duration", "0.4", "--profile", "lidar", "--set", "hold_time=1"]
    bag = tmp_path / "my bag"
    assert main(["replay", str(street_bag), *clip, "--rate", "2", "--record", str(bag)]) == 0
    assert main(["run", str(street_bag), *clip, "--out", str(tmp_path / "direct")]) == 0
    assert (
        main(
            [
                "run",
                str(bag),
                "--settings",
                str(bag / "settings.yaml"),
                "--out",
                str(tmp_path / "again"),
            ]
        )
        == 0
    )
    rows = rows_of(tmp_path / "direct")
    reader = BagReader(bag)
    assert (
        rows == rows_of(tmp_path / "again") != []
        and Settings.load(bag / "settings.yaml").hold_time == 1
    )
    results = list(reader.read(["/scored_3d"]))
    # Sim time.
    assert len(results) == 4 and all(
        abs(time - rows[0]["stamp_ns"] / 1e9) < 1 for _, time, _ in results
    )
    assert [round(o.box[0], 4) for _, _, m in results for o in read_objects(m)] == [
        r["box3d"]["center"][0] for r in rows
    ]


def test_the_recorder_replaces_nothing(tmp_path):
    (tmp_path / "earlier").touch()
    command = [sys.executable, "-m", "occ_perception.ros.nodes.record_node", tmp_path]
    recorder = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (
        recorder.returncode == 2
        and "already exists" in recorder.stderr
        and os.listdir(tmp_path) == ["earlier"]
    )
