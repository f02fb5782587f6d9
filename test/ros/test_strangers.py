"""Live nodes on other people's robots: the same objects, or the cause within five seconds, and
recovery."""

import re
import time
from dataclasses import replace

import numpy as np
import pytest
from drivers import encoded, laid_out, raw_info, rolled, sent, through_lens
from inputs.test_rigs import ACTORS, BROKEN, assert_from_depth, true_depth
from ros.robot import at, feed, robot_with
from scenes import LIDAR, drive, iou_3d, nearest

from occ_perception import Pipeline, Settings, read_objects
from occ_perception.config import with_own_depth
from occ_perception.datasets.bag.frames import Bag
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.datasets.recording import open_recording
from occ_perception.geometry.transforms import inverse
from occ_perception.messages.calibration import tf_message
from occ_perception.messages.images import image_message, read_depth, read_image
from occ_perception.messages.objects import detections_message
from occ_perception.messages.types import (
    CLOCK,
    CLOUD,
    DETECTIONS_2D,
    DETECTIONS_3D,
    IMAGE,
    TF,
    header,
    new,
    serialize,
    stamp_of,
)
from occ_perception.results.run_folder import object_row
from occ_perception.ros.nodes.box_node import BoxNode
from occ_perception.ros.nodes.depth_node import DepthNode
from occ_perception.ros.nodes.detection_node import DetectionNode
from occ_perception.ros.nodes.scoring_node import ScoringNode
from occ_perception.ros.nodes.viz_node import VizNode
from occ_perception.ros.parts.topics import message_class

SECOND = 10**9


@pytest.fixture(scope="module")
def still():
    return replace(next(drive(ACTORS, columns=400, beams=32))[0], odom_from_output=None)


def detected(frame, messages=None):
    """A frame's messages, with its detections in place of its image."""
    view = frame.views[0]
    found = {
        "detections_2d": detections_message(header(view.stamp_ns, view.frame_id), view.detections)
    }
    return {
        topic: message
        for topic, message in (messages or sent(frame)[0]).items()
        if topic != "image"
    } | found


def sources(heard):
    return {item.range_source for item in read_objects(heard[-1])} if heard else set()


def assert_as_clean(message, still, least=0.7):
    objects = read_objects(message)
    clean = Pipeline(LIDAR)(still)
    assert sorted(item.label for item in objects) == ["car", "pedestrian"]
    assert {item.range_source for item in objects} == {"lidar"}
    assert iou_3d(nearest(objects, clean[0]).box, clean[0].box) > least


def test_a_raw_camera_on_its_side_gives_the_objects_of_a_bag(street_bag, tmp_path):
    street = next(iter(open_recording(street_bag)))
    view = rolled(street.views[0], 1)
    messages, head = sent(replace(street, views=(view,)))
    info = raw_info(head, view.camera, "plumb_bob")
    messages |= {
        "camera_info": info,
        "image": encoded(head, through_lens(view.image, info), "bgra8", padding=4),
    }
    with write_bag(tmp_path / "bag") as write:
        for topic, message in messages.items():
            write(topic, street.stamp_ns, message)
    ((frame, offline),) = Pipeline(LIDAR).stream(Bag(tmp_path / "bag", LIDAR))
    with robot_with(
        LIDAR.updated({"sync_timeout": 10}), DetectionNode, BoxNode, ScoringNode, VizNode
    ) as robot:
        flat = robot.listen("scored_2d", DETECTIONS_2D)
        solid = robot.listen("scored_3d", DETECTIONS_3D)
        overlays = robot.listen("overlay", IMAGE)
        robot.connect(messages)
        robot.until(lambda: False, 0.5)
        robot.publish(messages)
        assert robot.until(lambda: flat and solid and overlays, 120)
    assert len(offline) > 3 and read_image(overlays[0]).shape == street.views[0].image.shape
    for ours, box, theirs in zip(
        read_objects(solid[0]), read_objects(flat[0]), offline, strict=True
    ):
        assert ours.box == pytest.approx(theirs.box, abs=0.2)
        assert box.amodal_box2d == pytest.approx(object_row(frame, theirs)["amodal_box2d"], abs=3)


def test_with_no_base_link_the_networks_learn_from_box_node_that_the_camera_is_turned(still):
    """In place of a depth network, the red channel shows which way up it saw the image, and where
    its output went."""
    frame = replace(still, views=(rolled(still.views[0], 1),))
    pose = inverse(frame.scans[0].output_from_lidar) @ frame.views[0].output_from_camera
    messages = detected(frame) | {
        "/tf_static": tf_message(0, [("lidar", "camera_optical", pose)]),
        "image": sent(frame)[0]["image"],
    }
    with robot_with(LIDAR, BoxNode, DepthNode) as robot:
        node = robot.nodes[1]
        shapes = []
        depths = robot.listen("depth", IMAGE)
        node.infer = lambda picture: (
            shapes.append(picture.image.shape) or picture.image[..., 0].astype("f4")
        )
        robot.connect(messages)
        assert feed(
            robot,
            lambda _: messages,
            lambda: shapes[-1:] == [(240, 620, 3)] and len(depths) == len(shapes),
        )
    assert np.array_equal(np.nan_to_num(read_depth(depths[-1])), frame.views[0].image[..., 0])


def test_an_awkward_but_sound_robot(still):
    """In a namespace, on sim time, with no base_link or odom, and with a numbering detector on a
    rectified topic.

    Its camera runs at 30 Hz beside an unsynchronised best-effort LiDAR. Camera info comes once,
    static transforms come late and from two publishers, and the bag loops.
    """
    view = still.views[0]
    scan = still.scans[0]
    numbered = replace(
        view.detections,
        classes=[{"car": "2", "pedestrian": "0.0"}[name] for name in view.detections.classes],
    )
    lidar_from_camera = inverse(scan.output_from_lidar) @ view.output_from_camera
    settings = LIDAR.updated({"class_map": ["0=pedestrian", "2=car"]})
    with robot_with(
        settings, BoxNode, ScoringNode, ros_args=["-r", "__ns:=/r1", "-p", "use_sim_time:=true"]
    ) as robot:
        heard = robot.listen("/r1/scored_3d", DETECTIONS_3D)
        robot.node.create_subscription(
            message_class(IMAGE), "/r1/cam/image_rect", lambda _: None, 1
        )
        for topic, kind in {
            "/clock": CLOCK,
            "/r1/detections_2d": DETECTIONS_2D,
            "/r1/tf_static": TF,
        }.items():
            robot.advertise(topic, kind)
        robot.advertise("/r1/points", CLOUD, reliable=False)
        assert robot.until(lambda: robot.publishers["/r1/points"].get_subscription_count() == 2)
        info = {"/r1/camera_info": raw_info(header(0, "/optical"), view.camera, "equidistant")}
        robot.connect(info, latched=())
        robot.publish(info)
        robot.until(lambda: False, 0.2)
        robot.node.destroy_publisher(robot.publishers["/r1/camera_info"])
        robot.publish({"/r1/tf_static": tf_message(0, [("/mast", "/optical", lidar_from_camera)])})
        robot.publish({"/r1/detections_2d": detections_message(header(SECOND, ""), numbered)})
        assert robot.until(lambda: heard) and {
            item.range_source for item in read_objects(heard.pop())
        } == {"prior"}
        robot.connect(late := {"/tf_static": tf_message(0, [("/velodyne", "/mast", np.eye(4))])})
        robot.publish(late)
        stamps = [5 * SECOND + number * SECOND // 30 for number in range(15)] * 2
        for number, stamp in enumerate(stamps):
            messages = {"/clock": new(CLOCK, clock=header(stamp, "").stamp)}
            if number % 3 == 0:
                messages["/r1/points"] = laid_out(
                    header(stamp + 27_000_000, "/velodyne"), scan.points, "ouster"
                )
            robot.publish(
                messages | {"/r1/detections_2d": detections_message(header(stamp, ""), numbered)}
            )
            robot.until(lambda number=number: len(heard) >= number - 2, 2)
        assert robot.until(lambda: len(heard) == len(stamps))
    assert [stamp_of(message) for message in heard] == stamps and {
        m.header.frame_id for m in heard
    } == {"velodyne"}
    assert all(item.range_source == "lidar" for message in heard for item in read_objects(message))
    in_lidar = replace(
        still,
        views=(replace(view, output_from_camera=lidar_from_camera),),
        scans=(replace(scan, output_from_lidar=np.eye(4)),),
    )
    assert_as_clean(heard[-1], in_lidar)


def test_the_users_own_depth_in_millimetres(still):
    depth = (
        np.nan_to_num(true_depth() * 1000, nan=0, posinf=0, neginf=0).clip(0, 65535).astype("u2")
    )
    head = header(still.stamp_ns, "camera_optical")
    messages = detected(replace(still, scans=())) | {
        "/d455/depth": replace(image_message(head, depth), encoding="16UC1")
    }
    with robot_with(
        with_own_depth(Settings(lidars=())), ScoringNode, ros_args=["-r", "depth:=/d455/depth"]
    ) as robot:
        heard = robot.listen("scored_3d", DETECTIONS_3D)
        robot.connect(messages)
        robot.publish(messages)
        assert robot.until(lambda: heard)
    assert_from_depth(read_objects(heard[0]))


def test_each_fault_is_named_within_five_seconds_and_the_nodes_recover(still, capfd):
    def numbered(frame):
        return detected(
            replace(
                frame,
                views=(
                    replace(
                        frame.views[0],
                        detections=replace(frame.views[0].detections, classes=["1", "3"]),
                    ),
                ),
            )
        )

    faults = {
        fault: lambda frame, spoil=spoil: detected(frame, spoil(frame))
        for fault, spoil in BROKEN.items()
    }
    faults = {
        fault: spoil
        for fault, spoil in faults.items()
        if not re.search("encoding|its calibration", fault)
    } | {
        "detections_2d has zero stamps": lambda frame: detected(at(frame, 0)),
        "classes are numbers.*class_map": numbered,
        "/points: a sensor_msgs/msg/PointCloud2 message is malformed": lambda f: (
            detected(f) | {"points": serialize(detected(f)["points"])[:200]}
        ),
    }
    with robot_with(LIDAR, BoxNode) as robot:
        heard = robot.listen("tracks", DETECTIONS_3D)
        robot.connect(detected(still))
        for fault, spoil in faults.items():

            def said(fault=fault):
                return re.search(fault.replace("500", "[45].."), robot.says("box_node"))

            assert feed(robot, lambda now, spoil=spoil: spoil(at(still, now)), said), (
                fault,
                robot.says("box_node"),
            )
            assert re.search(fault, capfd.readouterr().err), "it is in the log too"
        assert feed(
            robot,
            lambda now: detected(at(still, now)),
            lambda: robot.says("box_node") == "ok" and sources(heard) == {"lidar"},
            10,
        )
        assert int(robot.value("box_node", "skipped")) > 3
    assert_as_clean(heard[-1], still)


def test_the_detector_names_a_bad_image_and_goes_on(street_bag):
    street = next(iter(open_recording(street_bag)))
    messages = {
        topic: message
        for topic, message in sent(street)[0].items()
        if topic in ("image", "camera_info")
    }
    image = messages["image"]
    with robot_with(LIDAR, DetectionNode) as robot:
        heard = robot.listen("detections_2d", DETECTIONS_2D)
        robot.connect(messages)
        for fault, spoilt in {
            "unknown image encoding 'rgb565'": replace(image, encoding="rgb565"),
            "is 1242x300 but its calibration is for 1242x375": replace(image, height=300),
        }.items():
            assert feed(
                robot,
                lambda _, m=spoilt: messages | {"image": m},
                lambda f=fault: f in robot.says("detection_node"),
            )
        assert heard == [] and int(robot.value("detection_node", "skipped")) > 1
        robot.publish(messages)
        assert robot.until(lambda: heard, 120) and len(heard[0].detections) > 3


def test_inputs_that_nobody_publishes_or_that_never_arrive(still):
    started = time.monotonic()
    with robot_with(LIDAR.updated({"lidars": ["top", "rear", "side"]}), BoxNode) as robot:
        robot.advertise("/velodyne_points", CLOUD)
        robot.advertise("/rear/points", CLOUD, reliable=False)
        robot.advertise("/side/points", "sensor_msgs/msg/LaserScan")
        wanted = [
            "nothing publishes /top/points; remap it to one of: /rear/points, /velodyne_points",
            "/rear/points has a publisher, but nothing has come.*lost in transport.*large messages",
            "/side/points is a sensor_msgs/msg/LaserScan",
            "nothing publishes /camera_info",
        ]
        assert robot.until(
            lambda: all(re.search(w, robot.says("box_node")) for w in wanted),
            started + 5 - time.monotonic(),
        )


def test_when_the_lidar_the_box_node_and_the_camera_stop_the_rest_says_so_and_recovers(still):
    with robot_with(LIDAR, BoxNode, ScoringNode) as robot:
        heard = robot.listen("scored_3d", DETECTIONS_3D)
        box_node = robot.nodes[0]
        robot.connect(detected(still))

        def whole(now):
            return detected(at(still, now))

        assert feed(robot, whole, lambda: len(heard) > 5 and sources(heard) == {"lidar"})

        def silent():
            return "LiDAR 'lidar' is silent" in robot.says("box_node") and sources(heard) == {
                "prior"
            }

        assert feed(robot, lambda now: whole(now) | {"points": None}, silent)

        robot.nodes.remove(box_node)  # it hangs, so its publishers stay
        assert feed(
            robot,
            whole,
            lambda: (
                "/tracks has stopped" in robot.says("scoring_node") and sources(heard) == {"lidar"}
            ),
        )
        robot.nodes.append(box_node)
        assert feed(robot, whole, lambda: robot.value("scoring_node", "boxes") == "tracks")

        robot.until(lambda: False, 1.2)
        before = len(heard)

        def blind():
            return "/detections_2d has a publisher, but nothing has come" in robot.says(
                "scoring_node"
            )

        assert (
            feed(robot, lambda now: whole(now) | {"detections_2d": None}, blind)
            and len(heard) == before
        )
        assert feed(robot, whole, lambda: len(heard) > before + 3)
    stamps = [stamp_of(message) for message in heard]
    assert stamps == sorted(set(stamps))
    assert_as_clean(heard[-1], still)
