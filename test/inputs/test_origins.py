"""Rays start at the sensor, whatever frame the cloud is in."""

import numpy as np
import pytest
from models.support import refused

from occ_perception import Camera, Settings
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.transforms import apply, from_euler
from occ_perception.inputs.assembler import Assembler
from occ_perception.inputs.sync import Bundle, Synchroniser
from occ_perception.messages.calibration import camera_info_message
from occ_perception.messages.clouds import cloud_message
from occ_perception.messages.images import image_message
from occ_perception.messages.types import header

STAMP = 10**9
RETURN = np.array([[9.0, 1, 0.5]])
"""In base_link."""
ROOF, WINDSCREEN = (1.0, 0, 2), (1.5, 0, 1.3)
CAMERA = ("base_link", "optical", from_euler(0, 0, 0, WINDSCREEN) @ BODY_FROM_OPTICAL)
ODOM = ("odom", "base_link", from_euler(0, 0, 2, (250, -160, 3)), STAMP)


def mount(name, place=ROOF, parent="base_link"):
    return parent, name, from_euler(0, 0, 0.5 * (parent == "base_link"), place)


def assemble(cloud_frame, links, lead="image", **settings):
    faults = []
    assembler = Assembler(Settings(**settings), lead, lambda fault, _: faults.append(fault))
    for link in (CAMERA, *links):
        assembler.tree.add(*link)
    points = apply(assembler.tree.lookup(cloud_frame, "base_link", STAMP), RETURN)
    cloud = cloud_message(header(STAMP, cloud_frame), np.vstack([points, np.zeros(3)]))
    messages = {("points", "lidar"): cloud}
    if lead == "image":
        head = header(STAMP, "optical")
        assembler.cameras.add("camera", camera_info_message(head, Camera(8, 6, 5.0, 5.0, 4.0, 3.0)))
        messages["image", "camera"] = image_message(head, np.zeros((6, 8, 3), np.uint8))
    return assembler(Bundle(STAMP, messages)), faults


def origin_of(frame):
    """Having checked that the return is where it was, and that 'no return' is still none."""
    (scan,) = frame.scans
    assert frame.frame_id == "base_link"
    assert apply(scan.output_from_lidar, scan.points[:1]) == pytest.approx(RETURN, abs=1e-3)
    assert not np.nan_to_num(scan.points[1]).any()
    return tuple(scan.output_from_lidar[:3, 3])


@pytest.mark.parametrize(
    ("cloud_frame", "links"),
    [
        ("velodyne", [mount("velodyne")]),
        ("top", [mount("top")]),
        ("base_link", [mount("velodyne")]),
        ("base_link", [mount("os_sensor"), mount("os_lidar", (0, 0, 0), "os_sensor")]),
        ("base_link", [mount("hesai"), mount("laser", (2, 0, 0.2))]),
        ("base_link", [mount("lidar"), mount("lidar_camera", (0, 0, 3))]),
        ("base_footprint", [mount("lidar"), ("base_footprint", "base_link", np.eye(4))]),
        ("kit", [mount("kit", (1, 0, 0)), mount("livox_frame", (0, 0, 2), "kit")]),
        ("odom", [mount("up_lidar"), ODOM]),
        ("lidar_odom", [mount("lidar"), ("lidar_odom", "base_link", np.eye(4), STAMP)]),
        ("top", [mount("top"), mount("lidar_imu", (0, 0, -0.1), "top")]),
        ("site", [mount("rslidar"), ("site", *ODOM[1:])]),
    ],
)
def test_tf_tells_where_the_lidar_is(cloud_frame, links):
    frame, faults = assemble(cloud_frame, links)
    assert origin_of(frame) == pytest.approx(ROOF, abs=1e-6) and faults == []


@pytest.mark.parametrize(
    ("links", "guess"),
    [([mount("top")], WINDSCREEN), ([mount("lidar_a", (2, 1, 0.5)), mount("lidar_b")], ROOF)],
)
def test_where_it_cannot_a_message_asks_for_the_setting(links, guess):
    frame, (fault,) = assemble("base_link", links)
    assert origin_of(frame) == pytest.approx(guess) and "set 'lidar_origins'" in fault


@pytest.mark.parametrize("cloud_frame", ["base_link", "odom"])
@pytest.mark.parametrize("entry", ["lidar=top", "lidar=/top", "lidar=1 0 2", "lidar = [1, 0, 2.0]"])
def test_the_setting_says_where_it_is(cloud_frame, entry):
    links = [mount("top"), mount("velodyne", (0, 0, 3)), ODOM]
    frame, faults = assemble(cloud_frame, links, lidar_origins=[entry])
    assert origin_of(frame) == pytest.approx(ROOF, abs=1e-6) and faults == []


@pytest.mark.parametrize(
    ("entry", "message"),
    [("lidar=1 2", "x y z in metres"), ("lidar=1,5 0 2", "x y z"), ("roof=top", "are: lidar")],
)
def test_a_bad_setting_is_refused(entry, message):
    with refused(message):
        assemble("base_link", [], lidar_origins=[entry])


def test_the_setting_does_no_harm_on_a_recording_with_no_lidar():
    settings = Settings(lidars=(), lidar_origins=["lidar=roof"])
    assert Assembler(settings, "image", print)(Bundle(STAMP)) is None


def test_a_frame_that_the_setting_names_and_tf_lacks_is_reported():
    frame, (fault,) = assemble("base_link", [], lidar_origins=["lidar=roof"])
    assert frame.scans == () and "roof" in fault


def test_a_lidar_may_lead_a_frame_that_has_no_image():
    frame, faults = assemble("base_link", [mount("velodyne")], lead="points")
    assert origin_of(frame) == pytest.approx(ROOF) and (frame.views, faults) == ((), [])


def test_a_leading_cloud_takes_the_nearest_image():
    sync = Synchroniser(Settings(), "points", [("image", "camera")])
    images = [
        image_message(header(STAMP + ms * 10**6, ""), np.zeros((1, 1, 3), "u1")) for ms in (-50, 10)
    ]
    for image in images:
        sync.push(("image", "camera"), image, 0.0)
    sync.push(("points", "lidar"), cloud_message(header(STAMP, ""), RETURN), 0.0)
    (bundle,) = sync.pop(0.0)
    assert bundle.stamp_ns == STAMP and bundle.of("image")["camera"] is images[1]
