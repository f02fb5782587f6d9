"""Other people's rigs, as real bags. Each gives the clean rig's objects, or names what is wrong."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from datasets.test_bag import SMALL
from drivers import LENSES, encoded, laid_out, raw_info, rolled, sent, through_lens
from models.support import refused
from scenes import LIDAR, drive, iou_3d, nearest

from occ_perception import Pipeline, Settings
from occ_perception.checks.placement import in_image
from occ_perception.config import is_rectified, with_own_depth
from occ_perception.datasets.bag.calibration import Calibration
from occ_perception.datasets.bag.frames import Bag
from occ_perception.datasets.bag.topics import Topics
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.datasets.recording import open_recording
from occ_perception.geometry.boxes import iou_2d, transform_box
from occ_perception.geometry.transforms import apply, from_euler, inverse
from occ_perception.messages.calibration import camera_info_message, tf_message
from occ_perception.messages.images import image_message
from occ_perception.messages.types import TF, header, new
from occ_perception.models.detector import Detector
from occ_perception.results.run_folder import object_row
from occ_perception.scene.body import RobotBody
from occ_perception.simulation import Actor

ACTORS = [Actor("saloon", 10, 2), Actor("pedestrian", 8, -2)]
FLIP = from_euler(np.pi, 0, 0)


@pytest.fixture(scope="module")
def street(street_bag):
    return next(iter(open_recording(street_bag)))


@pytest.fixture(scope="module")
def small():
    return [frame for frame, _ in drive(ACTORS, 4, columns=600)]


@pytest.fixture(scope="module")
def detect():
    detector = Detector(LIDAR)
    return lambda frame: Pipeline(LIDAR)(
        replace(frame, views=(replace(frame.views[0], detections=detector(frame.views[0].image)),))
    )


@pytest.fixture(scope="module")
def clean(street, detect):
    return sorted(
        (item for item in detect(street) if item.label == "car"), key=lambda item: item.box[0]
    )[:3]


def bag_of(folder, *frames, settings=LIDAR, **options):
    """Each frame is its messages by topic. They are recorded a tenth of a second apart."""
    with write_bag(folder / "bag") as write:
        for number, messages in enumerate(frames):
            for topic, message in messages.items():
                if message is not None:
                    write(topic, 10**9 + number * 10**8, message)
    return Bag(folder / "bag", settings, **options)


def assert_same_cars(objects, clean):
    assert (
        len(clean) == 3 and min(iou_3d(nearest(objects, car).box, car.box) for car in clean) > 0.7
    )


@pytest.mark.parametrize("model", LENSES)
def test_a_raw_camera_gives_the_same_cars_with_boxes_in_its_own_pixels(
    tmp_path, street, detect, clean, model
):
    messages, head = sent(street)
    info = raw_info(head, street.views[0].camera, model)
    raw = {
        "camera_info": info,
        "image": image_message(head, through_lens(street.views[0].image, info)),
    }
    (frame,) = bag_of(tmp_path, messages | raw)
    assert_same_cars(objects := detect(frame), clean)
    left, top, right, bottom = (car := nearest(objects, clean[0])).box2d.tolist()
    oval = cv2.ellipse(
        np.zeros((375, 1242), "u1"),
        (((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top), 0),
        1,
        -1,
    )
    x, y, width, height = cv2.boundingRect(through_lens(oval, info, cv2.INTER_NEAREST))
    assert (
        iou_2d(
            np.array([object_row(frame, car)["box2d"]]), np.array([[x, y, x + width, y + height]])
        )
        > 0.9
    )


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_camera_on_its_side_or_upside_down(tmp_path, street, detect, clean, turns):
    (frame,) = bag_of(tmp_path, sent(replace(street, views=(rolled(street.views[0], turns),)))[0])
    assert np.array_equal(frame.views[0].image, street.views[0].image)
    assert frame.views[0].output_from_camera == pytest.approx(street.views[0].output_from_camera)
    assert frame.views[0].camera == street.views[0].camera
    if turns == 2:
        car = nearest(detect(frame), clean[0])
        assert car.box == pytest.approx(clean[0].box, abs=0.05)
        assert object_row(frame, car)["box2d"] == pytest.approx(
            (1241, 374) * 2 - np.roll(car.box2d, 2), abs=0.01
        )


def test_a_rectified_topic_is_left_alone_whatever_its_camera_info_says(tmp_path, small):
    messages, head = sent(small[0])
    info = replace(
        raw_info(head, small[0].views[0].camera, "plumb_bob"), distortion_model="double_sphere"
    )
    messages |= {
        "image": None,
        "camera_info": None,
        "/cam/image_rect": messages["image"],
        "/cam/camera_info": info,
    }
    (frame,) = bag_of(tmp_path, messages)
    assert frame.views[0].optics is None and np.array_equal(
        frame.views[0].image, small[0].views[0].image
    )
    with refused("unknown distortion model 'double_sphere'"):
        list(Bag(tmp_path / "bag", LIDAR.updated({"image_geometry": "raw"})))
    names = {
        "/a/image_rect_color": True,
        "/left/undistorted": True,
        "/direct/image_raw": False,
        "/unrectified": False,
    }
    assert {name: is_rectified(LIDAR, name) for name in names} == names


def test_a_calibration_file_with_a_lens(tmp_path, small):
    messages, head = sent(small[0])
    info = raw_info(head, small[0].views[0].camera, "equidistant")
    matrices = {
        "camera_matrix": info.k,
        "distortion_coefficients": info.d,
        "rectification_matrix": info.r,
        "projection_matrix": info.p,
    }
    lines = ["image_width: 620", "image_height: 240", "distortion_model: equidistant"]
    (tmp_path / "ost.yaml").write_text(
        "\n".join(lines + [f"{key}: {{data: {v.tolist()}}}" for key, v in matrices.items()])
    )
    (told,) = bag_of(tmp_path / "a", messages | {"camera_info": info})
    (frame,) = bag_of(tmp_path, messages, calibration=Calibration.load([tmp_path / "ost.yaml"]))
    assert frame.views[0].optics == told.views[0].optics is not None


@pytest.mark.parametrize("model", [None, "plumb_bob"])
def test_binning_and_a_region_of_interest(tmp_path, small, model):
    view = small[0].views[0]
    messages, head = sent(small[0])
    info = messages["camera_info"] if model is None else raw_info(head, view.camera, model)
    whole = view.image if model is None else through_lens(view.image, info)
    roi = new("sensor_msgs/msg/RegionOfInterest", x_offset=100, y_offset=40, width=400, height=180)
    messages["camera_info"] = replace(info, roi=roi, binning_x=2, binning_y=2)
    messages["image"] = image_message(head, whole[40:220:2, 100:500:2])
    (frame,) = bag_of(tmp_path, messages)
    point = np.array([1.0, 0.5, 9])
    assert frame.views[0].camera.project(point) == pytest.approx(
        (view.camera.project(point) - (100, 40)) / 2
    )
    assert (
        abs(frame.views[0].image.astype(int) - view.image[40:220:2, 100:500:2])[9:-9, 9:-9].mean()
        < 5
    )


@pytest.mark.parametrize("frame_id", ["left_optical", "right_optical"])
def test_a_right_stereo_camera_in_the_left_ones_frame_or_its_own(tmp_path, small, frame_id):
    view = small[0].views[0]
    scan = small[0].scans[0]
    messages, _ = sent(replace(small[0], views=(replace(view, frame_id=frame_id),)))
    links = {
        "left_optical": view.output_from_camera @ from_euler(0, 0, 0, (-0.5, 0, 0)),
        "right_optical": view.output_from_camera,
    }
    messages["/tf_static"] = tf_message(
        0, [("base_link", *link) for link in (*links.items(), ("lidar", scan.output_from_lidar))]
    )
    messages["camera_info"].p[3] = -0.5 * view.camera.fx
    (frame,) = bag_of(tmp_path, messages)
    assert frame.views[0].output_from_camera == pytest.approx(view.output_from_camera)


def test_a_change_of_size_and_encoding_with_camera_info_sent_once_for_each(tmp_path, small):
    frames = []
    for number, frame in enumerate(small):
        view = frame.views[0]
        messages, head = sent(frame, not number)
        if number >= 2:
            camera = replace(
                view.camera, width=310, height=120, fx=185.0, fy=185.0, cx=154.5, cy=59.5
            )
            messages |= {
                "image": encoded(head, view.image[::2, ::2], "nv12"),
                "camera_info": camera_info_message(head, camera),
            }
        frames.append(messages | ({"camera_info": None} if number % 2 else {}))
    bag = bag_of(tmp_path, *frames)
    assert [(f.views[0].camera.width, f.views[0].image.shape[1]) for f in bag] == [
        (620, 620)
    ] * 2 + [(310, 310)] * 2
    assert bag.faults == []


def with_lidar_turned(frame, turn):
    scan = frame.scans[0]
    points = np.vstack(
        [apply(inverse(turn), scan.points[:, :3]), np.zeros((50, 3)), np.full((50, 3), np.nan)]
    )
    return replace(
        frame,
        scans=(replace(scan, points=points, output_from_lidar=scan.output_from_lidar @ turn),),
    )


@pytest.mark.parametrize("root", ["base_link", "chassis", "lidar", "camera_optical"])
@pytest.mark.parametrize(
    ("turn", "turns"), [(FLIP, 0), (from_euler(0, 0.45, 0), 0), (np.eye(4), 2), (np.eye(4), 1)]
)
def test_a_tilted_or_upside_down_sensor_with_any_root_frame(tmp_path, small, root, turn, turns):
    frame = replace(
        with_lidar_turned(small[0], turn),
        views=(rolled(small[0].views[0], turns),),
        odom_from_output=None,
    )
    poses = {
        "camera_optical": frame.views[0].output_from_camera,
        "lidar": frame.scans[0].output_from_lidar,
    }
    links = [
        ("/" + root, "/" + name, inverse(poses.get(root, np.eye(4))) @ pose)
        for name, pose in poses.items()
        if name != root
    ]
    cloud = laid_out(header(frame.stamp_ns, "/lidar"), frame.scans[0].points, "livox")
    (read,) = bag_of(
        tmp_path, sent(frame)[0] | {"/tf_static": tf_message(0, links), "points": cloud}
    )
    base_from_output = small[0].views[0].output_from_camera @ inverse(
        read.views[0].output_from_camera
    )
    assert base_from_output[:3, :3] == pytest.approx(np.eye(3), abs=1e-6)
    objects = Pipeline(LIDAR)(
        replace(read, views=(replace(read.views[0], detections=small[0].views[0].detections),))
    )
    moved = [replace(item, box=transform_box(base_from_output, item.box)) for item in objects]
    for item in Pipeline(LIDAR)(small[0]):
        assert nearest(moved, item).box[:6] == pytest.approx(item.box[:6], abs=0.25)


@cache
def true_depth():
    """At half the image's size, from a dense scanner in the camera's place, with each of REP 117's
    special values."""
    ((frame, _),) = drive(ACTORS, beams=100, columns=1400, lidar_x=0.0, lidar_height=1.65)
    pixels, metres = in_image(
        frame.views[0], frame.scans[0].points, frame.scans[0].output_from_lidar
    )
    depth = np.full((120, 310), np.inf, "f4")
    depth[tuple(((pixels + 0.5) // 2).astype(int).T[::-1])] = metres
    depth[::7, ::5], depth[3::7, ::5] = np.nan, -np.inf
    return depth


def assert_from_depth(objects):
    assert [item.range_source for item in objects] == ["depth"] * 2
    assert sorted(item.box[0] for item in objects) == pytest.approx([8, 10], abs=0.8)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("encoding", ["32FC1", "16UC1"])
def test_the_users_own_depth(tmp_path, small, encoding, named):
    messages, head = sent(small[0])
    depth = true_depth()
    pixels = (
        depth
        if encoding == "32FC1"
        else np.where((depth > 0) & (depth < 60), depth * 1000, 0).astype("u2")
    )
    messages |= {
        "points": None,
        "/d455/aligned_depth": replace(image_message(head, pixels), encoding=encoding),
    }
    settings = with_own_depth(Settings(lidars=()))
    (frame,) = bag_of(
        tmp_path, messages, settings=settings, topics=Topics(depth=["/d455/aligned_depth"] * named)
    )
    objects = Pipeline(settings)(
        replace(frame, views=(replace(frame.views[0], detections=small[0].views[0].detections),))
    )
    assert_from_depth(objects)


@pytest.mark.parametrize("with_depth", [True, False])
def test_without_lidar_boxes_say_so_and_widen_and_depth_keeps_its_scale(small, with_depth):
    pipeline = Pipeline(Settings(profile="fusion", depth_model="none"))
    cars = []
    for number, frame in enumerate(small * 3):
        view = replace(frame.views[0], depth=0.6 * true_depth() if with_depth else None)
        objects = pipeline(
            replace(
                frame, views=(view,), scans=frame.scans[: number < 4], stamp_ns=(number + 1) * 10**8
            )
        )
        cars += [item for item in objects if item.label == "car" and item.detections]
    assert [car.range_source for car in cars] == ["lidar"] * 4 + [
        "depth" if with_depth else "prior"
    ] * 8
    assert cars[4].covariance[0, 0] > 1.5 * cars[3].covariance[0, 0]
    assert cars[-1].box[0] == pytest.approx(10, abs=0.8)


def test_zero_stamps_give_way_to_the_times_of_recording(tmp_path, small):
    frames = [sent(replace(f, odom_from_output=None), f is small[0])[0] for f in small]
    for messages in frames:
        messages |= {
            topic: replace(messages[topic], header=header(0, messages[topic].header.frame_id))
            for topic in ("image", "points")
        }
    bag = bag_of(tmp_path, *frames)
    assert [(frame.stamp_ns, frame.scans[0].stamp_ns) for frame in bag] == [
        (10**9 + n * 10**8,) * 2 for n in range(4)
    ]
    assert any("/image has zero stamps" in fault for fault in bag.faults)


def body_frame(frame):
    return sent(
        replace(frame, views=(replace(frame.views[0], output_from_camera=from_euler(0, 0.2, 0)),))
    )[0]


def facing_backwards(frame):
    scan = frame.scans[0]
    return sent(replace(frame, scans=(replace(scan, points=scan.points[scan.points[:, 0] < 0]),)))[
        0
    ]


def changed(topic, **fields):
    return lambda frame: (messages := sent(frame)[0]) | {topic: replace(messages[topic], **fields)}


BROKEN = {
    "not an optical frame.*rpy": body_frame,
    "LiDAR 'lidar' never falls in the image": facing_backwards,
    "no valid return": lambda f: sent(
        replace(f, scans=(replace(f.scans[0], points=np.zeros((9, 3))),))
    )[0],
    "no focal length.*calibrate": changed("camera_info", k=np.zeros(9), p=np.zeros(12)),
    "620x240 but its calibration is for 1240x480": changed("camera_info", width=1240, height=480),
    "unknown distortion model 'omni'": changed(
        "camera_info", distortion_model="omni", d=np.ones(5)
    ),
    "unknown image encoding 'rgb565'": changed("image", encoding="rgb565"),
    "no transform from 'velodyne' to 'base_link'.*lidar": lambda f: changed(
        "points", header=header(f.stamp_ns, "velodyne")
    )(f),
    "500 s after the image, so they are on different clocks": lambda f: changed(
        "points", header=header(f.stamp_ns + 500 * 10**9, "lidar")
    )(f),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_rig_that_cannot_work_is_refused_with_its_cause(tmp_path, small, fault, caplog):
    bag = bag_of(tmp_path, *map(BROKEN[fault], small))
    with refused(fault):
        list(bag)
    assert any("; " in line for line in caplog.messages), "it is said before the end, too"


def test_odometry_that_stops_and_a_bad_transform_are_told_and_do_not_end_the_run(tmp_path, small):
    frames = [sent(frame)[0] | ({"/tf": None} if frame is not small[0] else {}) for frame in small]
    frames[1]["/tf"] = new(
        TF, transforms=[new("geometry_msgs/msg/TransformStamped", child_frame_id="arm")]
    )
    frames[1]["/tf"].transforms[0].transform = replace(
        frames[0]["/tf"].transforms[0].transform,
        rotation=new("geometry_msgs/msg/Quaternion", w=0.0),
    )
    bag = bag_of(tmp_path, *frames)
    assert [frame.odom_from_output is None for frame in bag] == [False, False, False, True]
    assert sorted(fault.split(", ")[1][:18] for fault in bag.faults) == [
        "no ego pose: the t",
        "the transform to '",
    ]


def test_a_lidar_on_another_clock_that_also_starts_late_is_still_refused(tmp_path):
    frames = [frame for frame, _ in drive([], 16, **SMALL)]
    late = [
        changed("points", header=header(frame.stamp_ns - 10**12, "lidar"))(frame)
        for frame in frames
    ]
    with refused("different clocks"):
        list(bag_of(tmp_path, *(messages | {"points": None} for messages in late[:7]), *late[7:]))


def test_cameras_on_different_clocks(tmp_path):
    frames = [
        frame
        for frame, _ in drive(
            [], 4, cameras=(("front", 0.0), ("left", 1.5)), beams=0, width=64, height=48
        )
    ]
    apart = [
        replace(f, views=(f.views[0], replace(f.views[1], stamp_ns=f.stamp_ns + 37 * 10**9)))
        for f in frames
    ]
    bag = bag_of(
        tmp_path,
        *(sent(frame)[0] for frame in apart),
        settings=Settings(cameras=("front", "left"), lidars=()),
    )
    list(bag.attempts())
    assert any(
        "camera 'left' is stamped 37 s after the image, so they are on different clocks" in f
        for f in bag.faults
    )


def test_an_ignore_mask_is_drawn_on_the_published_image(tmp_path, small):
    mask = np.zeros((240, 620), np.uint8)
    mask[200:, :99] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), np.rot90(mask, -1))
    (frame,) = bag_of(tmp_path, sent(replace(small[0], views=(rolled(small[0].views[0], 1),)))[0])
    assert np.array_equal(
        RobotBody(Settings(ignore_masks=[f"camera={tmp_path}/mask.png"]))
        .mark(frame)
        .views[0]
        .ignored,
        mask > 0,
    )
