"""The nodes as separate processes, over real DDS."""

import time
from dataclasses import replace

import numpy as np
import pytest
from models.checkpoints import tiny_depth_checkpoint
from rclpy.qos import qos_profile_sensor_data
from ros.robot import robot_with
from scenes import drive, iou_3d, nearest, rows_of

from occ_perception import Frame, Pipeline, Settings, read_objects
from occ_perception.datasets.recording import open_recording
from occ_perception.geometry.boxes import transform_box
from occ_perception.geometry.transforms import apply, from_euler
from occ_perception.messages.clouds import cloud_message, read_cloud
from occ_perception.messages.objects import detections_message, objects_3d_message
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.types import (
    CLOUD,
    DETECTIONS_2D,
    DETECTIONS_3D,
    DIAGNOSTICS,
    MARKERS,
    frame_of,
    header,
    serialize,
    stamp_of,
)
from occ_perception.results.run_folder import object_row
from occ_perception.ros.nodes.box_node import BoxNode
from occ_perception.ros.parts.topics import message_class
from occ_perception.ros.processes import NodeProcesses
from occ_perception.ros.tools.player import LOCK_STEP_TIMEOUT, playing
from occ_perception.simulation import Actor

LIDAR = Settings(profile="lidar", sync_timeout=LOCK_STEP_TIMEOUT)
PARKED = [Actor("saloon", 10, 2.4), Actor("hatchback", 16, 3.0)]


def collect(player, **kinds):
    heard = {topic: [] for topic in kinds}
    for topic, kind in kinds.items():
        player.listen(topic, kind, heard[topic].append)
    return heard


def from_own_detector(frame, first):
    """A frame's messages with detections in place of the image."""
    view = frame.views[0]
    yield from (
        (topic, message) for topic, message in frame_messages(frame, first) if topic != "image"
    )
    yield "detections_2d", detections_message(header(view.stamp_ns, view.frame_id), view.detections)


def test_live_nodes_give_the_objects_of_run(street_bag, street_run):
    with playing(LIDAR, NodeProcesses(LIDAR)) as player:
        kinds = {
            "scored_3d": DETECTIONS_3D,
            "scored_2d": DETECTIONS_2D,
            "detections_3d": DETECTIONS_3D,
        }
        heard = collect(player, **kinds, markers=MARKERS, obstacles=CLOUD)
        player.play(open_recording(street_bag).messages, [*kinds, "obstacles"])
        assert player.spin_until(lambda: len(heard["markers"]) == 8, 20)
    assert {topic: len(messages) for topic, messages in heard.items()} == dict.fromkeys(heard, 8)
    live = []
    for number, (solid, flat) in enumerate(
        zip(heard["scored_3d"], heard["scored_2d"], strict=True)
    ):
        frame = Frame((), (), stamp_of(solid), frame_of(solid), name=f"{number:06d}")
        amodal = {item.track: item.amodal_box2d for item in read_objects(flat)}
        live += [
            object_row(frame, replace(item, amodal_box2d=amodal.get(item.track)))
            for item in read_objects(solid)
        ]
    assert len(live) > 30
    assert live == [row | {"box2d": None} for row in rows_of(street_run)]
    count = len(heard["scored_3d"][-1].detections)
    assert [len(detection.results) for detection in heard["detections_3d"][-1].detections] == [
        1
    ] * count
    assert (
        sum(marker.ns != "velocities" for marker in heard["markers"][-1].markers) == 1 + 2 * count
    )
    assert len(read_cloud(heard["obstacles"][-1])) > 100


def test_detector_depth_and_scoring_with_no_lidar_and_no_box_node(street_bag, tmp_path):
    settings = Settings(
        lidars=(), depth_model=tiny_depth_checkpoint(tmp_path), sync_timeout=LOCK_STEP_TIMEOUT
    )
    with playing(
        settings, NodeProcesses(settings, nodes=("detection_node", "depth_node", "scoring_node"))
    ) as player:
        heard = collect(player, scored_3d=DETECTIONS_3D)["scored_3d"]
        player.play(open_recording(street_bag, settings).messages, ["scored_3d"])
    assert len(heard) == 8
    cars = [item for item in read_objects(heard[-1]) if item.label == "car" and item.detections]
    assert cars and all(
        None not in (car.occlusion, car.visible_fraction, car.two_cue) for car in cars
    )
    assert "lidar" not in {car.range_source for car in cars}


def test_box_node_alone_with_a_users_best_effort_detector():
    frames = list(drive(PARKED, 3))
    with playing(LIDAR, NodeProcesses(LIDAR, nodes=("box_node",))) as player:
        heard = collect(player, detections_3d=DETECTIONS_3D)["detections_3d"]
        detector = player.node.create_publisher(
            message_class(DETECTIONS_2D), "detections_2d", qos_profile_sensor_data
        )
        player.connect(list(from_own_detector(frames[0][0], True))[:-1])
        for count, (frame, _) in enumerate(frames, 1):
            *sensors, (_, detections) = from_own_detector(frame, count == 1)
            for topic, message in sensors:
                player.publish(topic, message)
            detector.publish(serialize(detections))
            assert player.spin_until(lambda count=count: len(heard) == count, 30)
    objects = read_objects(heard[-1])
    assert len(objects) == 2
    assert all(iou_3d(nearest(objects, true).box, true.box) > 0.6 for true in frames[-1][1])


@pytest.mark.parametrize("cloud_frame", ["base_link", "odom"])
def test_a_cloud_in_another_frame_gives_the_same_objects(cloud_frame):
    ((frame, _),) = drive(PARKED)
    frame = replace(frame, odom_from_output=from_euler(0, 0, 1, (250, -160, 0)))
    (scan,) = frame.scans
    pose = frame.odom_from_output if cloud_frame == "odom" else np.eye(4)
    points = apply(pose @ scan.output_from_lidar, scan.points[:, :3])
    moved = cloud_message(header(scan.stamp_ns, cloud_frame), points)
    messages = list((dict(from_own_detector(frame, True)) | {"points": moved}).items())
    with playing(LIDAR, NodeProcesses(LIDAR, nodes=("scoring_node",))) as player:
        heard = collect(player, scored_3d=DETECTIONS_3D)["scored_3d"]
        player.connect(messages)
        for topic, message in messages:
            player.publish(topic, message)
        assert player.spin_until(lambda: heard, 30)
    objects = read_objects(heard[0])
    assert len(objects) == 2
    for usual in Pipeline(LIDAR)(frame):
        found = nearest(objects, usual)
        assert found.range_source == "lidar" and iou_3d(found.box, usual.box) > 0.85
        assert found.occlusion == pytest.approx(usual.occlusion, abs=0.1)


def test_scoring_node_alone_with_another_3d_detector():
    ((frame, truth),) = drive(PARKED)
    lidar_from_base = from_euler(0, 0, 0, -frame.scans[0].output_from_lidar[:3, 3])
    theirs = [replace(o, label="Car", box=transform_box(lidar_from_base, o.box)) for o in truth]
    messages = [
        *from_own_detector(frame, True),
        ("detections_3d", objects_3d_message(header(frame.stamp_ns, "lidar"), theirs, False)),
    ]
    with playing(LIDAR, NodeProcesses(LIDAR, nodes=("scoring_node",))) as player:
        heard = collect(player, scored_3d=DETECTIONS_3D)["scored_3d"]
        player.connect(messages)
        for topic, message in messages:
            player.publish(topic, message)
        assert player.spin_until(lambda: bool(heard), 30)
    front, back = read_objects(heard[0])
    assert np.array([front.box, back.box]) == pytest.approx(np.array([o.box for o in truth]))
    assert front.occlusion < 0.5 < back.occlusion and back.occluded_by == front.track


def test_a_node_with_no_input_says_so_and_publishes_nothing():
    with playing(LIDAR, NodeProcesses(LIDAR, nodes=("scoring_node",))) as player:
        heard = collect(player, scored_3d=DETECTIONS_3D, **{"/diagnostics": DIAGNOSTICS})
        assert player.spin_until(
            lambda: any(
                "nothing publishes /points" in m.status[0].message for m in heard["/diagnostics"]
            ),
            60,
        )
    assert heard["scored_3d"] == []


def test_an_overloaded_node_skips_to_the_newest_frame_and_counts_the_rest():
    frames = [frame for frame, _ in drive(PARKED, 15)]
    with robot_with(Settings(profile="lidar", sync_timeout=0.002), BoxNode) as robot:
        heard = robot.listen("detections_3d", DETECTIONS_3D)
        robot.connect(dict(from_own_detector(frames[0], True)))
        # From the fifth on, the node stands still while frames arrive.
        for count, frame in enumerate(frames, 1):
            robot.publish(dict(from_own_detector(frame, count == 1)))
            assert count >= 5 or robot.until(lambda count=count: len(heard) == count)
        time.sleep(0.5)
        assert robot.until(lambda: stamp_of(heard[-1]) == frames[-1].stamp_ns)
        robot.statuses.clear()
        assert robot.until(lambda: len(robot.statuses["box_node"]) > 1)
    assert int(robot.value("box_node", "dropped")) == len(frames) - len(heard) > 4
