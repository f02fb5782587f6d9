"""Floors within 3 points of the measured figures. They run where the real data is."""

import json
from collections import Counter

import cv2
import numpy as np
import pytest
from scenes import rows_of

from occ_perception import Camera, Frame, Scan, View
from occ_perception.cli import main
from occ_perception.datasets.bag.reader import BagReader
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.evaluation import Key, evaluate, open_labels, open_results
from occ_perception.geometry.transforms import apply
from occ_perception.messages.images import read_image
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.types import COMPRESSED_IMAGE, IMAGE

LIDAR = ["run", "--profile", "lidar"]
CAMERA = ["run", "--profile", "camera", "--depth-model", "none"]
GIVEN = ["--detections", "{data}/label_2"]
ANNOTATE = ["annotate", "--no-video", "--mask-model", "none", "--set", "detector_megapixels=0"]
FLOORS = {
    "detector": (
        "kitti_object",
        LIDAR,
        {
            "car ap_3d_0.7": 78.3,
            "car ap_3d_0.5": 91.5,
            "car precision": 0.875,
            "car occlusion_auc_any": 0.97,
            "pedestrian recall_3d_0.25": 0.705,
            "pedestrian precision": 0.66,
            "pedestrian iou_3d": 0.49,
        },
    ),
    "given": (
        "kitti_object",
        LIDAR + GIVEN,
        {
            "car ap_3d_0.7": 93.6,
            "car occlusion_auc_any": 0.98,
            "pedestrian recall_3d_0.25": 0.905,
        },
    ),
    "another rig": ("astyx", LIDAR + GIVEN, {"car ap_3d_0.5": 45.1, "car occlusion_auc_any": 0.89}),
    "camera": (
        "kitti_object",
        CAMERA,
        {"car coverage": 0.57, "car iou_3d": 0.27, "car occlusion_auc_any": 0.89},
    ),
    "camera, given": (
        "kitti_images",
        CAMERA + GIVEN,
        {
            "pedestrian coverage": 0.725,
            "pedestrian occlusion_auc_heavy": 0.93,
            "pedestrian occlusion_auc_any": 0.83,
        },
    ),
    "annotate": (
        "kitti_tracking",
        ANNOTATE,
        {"car recall_3d_0.7": 0.925, "car precision": 0.875, "car hota": 0.75},
    ),
}


@pytest.fixture(scope="module")
def network_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize(("name", "words", "floors"), FLOORS.values(), ids=FLOORS)
def test_figures(shared, tmp_path, network_cache, name, words, floors):
    data = shared / "data" / name
    command, *options = (word.format(data=data) for word in words)
    options += ["--out", str(tmp_path / "out"), "--cache", str(network_cache)]
    assert main([command, str(data), *options]) == 0
    figures = evaluate(open_results(tmp_path / "out"), open_labels(data), clouds=0).figures
    values = {}
    for text in floors:
        label, metric = text.split()
        group = "difficulty: moderate" if metric.startswith("ap_") else "all"
        values[text] = figures[Key(label, metric, group)].value
    assert all(values[text] >= floor for text, floor in floors.items()), values


def test_parked_cars_stand_still(raw_run):
    cars = [row for row in rows_of(raw_run) if row["class"] == "car" and row["velocity"]]
    assert (
        len(cars) > 150 and np.mean([np.linalg.norm(row["velocity"]) < 0.3 for row in cars]) > 0.93
    )


def test_ros_1_image_bags_decode(shared):
    for name in ("raw.bag", "compressed.bag"):
        bag = BagReader(shared / "data/bags/ctu_vras" / name)
        colour = [topic for topic in bag.topics(IMAGE, COMPRESSED_IMAGE) if "depth" not in topic]
        assert colour and all(read_image(bag.first(topic)).std() > 1 for topic in colour)


def write_keyframe(folder, out):
    """The nuScenes keyframe as a bag, with each camera at its own stamp.

    Returns the labels' centres and sizes.
    """
    (info,) = json.loads((folder / "info.json").read_text())["data_list"]
    base_from_lidar = np.array(info["lidar_points"]["lidar2ego"])
    stamp = round(info["timestamp"] * 1e9)
    views = []
    for name, entry in info["images"].items():
        (fx, _, cx), (_, fy, cy), _ = entry["cam2img"]
        image = cv2.imread(str(folder / entry["img_path"]))[..., ::-1]
        pose = base_from_lidar @ np.linalg.inv(entry["lidar2cam"])
        views.append(
            View(
                Camera(1600, 900, fx, fy, cx, cy),
                pose,
                image,
                name=name,
                frame_id=name,
                stamp_ns=round(entry["timestamp"] * 1e9),
            )
        )
    scan = Scan(
        np.fromfile(folder / info["lidar_points"]["lidar_path"], "<f4").reshape(-1, 5)[:, :4],
        base_from_lidar,
        stamp_ns=stamp,
    )
    with write_bag(out) as write:
        for topic, message in frame_messages(
            Frame(tuple(views), (scan,), stamp), first=True, compressed=True
        ):
            write(topic, stamp, message)
    boxes = np.array([item["bbox_3d"] for item in info["instances"] if 0 <= item["bbox_label"] < 8])
    return list(info["images"]), apply(base_from_lidar, boxes[:, :3]), boxes[:, 3:6]


def test_six_cameras_give_no_object_two_tracks(shared, tmp_path):
    cameras, centres, sizes = write_keyframe(shared / "data/nuscenes_keyframe", tmp_path / "bag")
    options = ["--set", f"cameras={cameras}", "--profile", "lidar", "--runtime", "torch"]
    assert main(["run", str(tmp_path / "bag"), "--out", str(tmp_path / "out"), *options]) == 0
    rows = rows_of(tmp_path / "out")
    tracks = Counter()
    for row in rows:
        gaps = np.linalg.norm(centres[:, :2] - row["box3d"]["center"][:2], axis=1)
        tracks[gaps.argmin()] += gaps.min() < max(sizes[gaps.argmin(), 0] / 2, 0.5)
    assert len({row["frame"] for row in rows}) == 1 and len({row["camera"] for row in rows}) >= 4
    assert sum(tracks.values()) >= 10 and max(tracks.values()) == 1
