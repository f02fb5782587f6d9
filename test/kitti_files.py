"""Simulated frames, saved in each of KITTI's three layouts."""

import cv2
import numpy as np
from scenes import drive

from occ_perception.geometry.transforms import apply, inverse
from occ_perception.simulation import Actor

ACTORS = [Actor("saloon", 12, 2.5), Actor("van", 18, -3), Actor("pedestrian", 9, -0.5)]
_KINDS = ("Car", "Van", "Pedestrian")
_METRES_PER_DEGREE = np.radians(6378137.0)


def write_kitti(root, layout, frames=2):
    """Returns the folder to run on, and the frames with their truth.

    Full-extent boxes go to `root/boxes`.
    """
    simulated = list(drive(ACTORS, frames, speed=5.0))
    view = simulated[0][0].views[0]
    scan = simulated[0][0].scans[0]
    projection = view.camera.matrix @ np.eye(3, 4)
    mount = (inverse(view.output_from_camera) @ scan.output_from_lidar)[:3]
    folder = root / "day/drive_sync" if layout == "raw" else root
    if layout == "raw":
        _text(
            folder.parent / "calib_cam_to_cam.txt",
            _line("P_rect_02:", projection) + _line("R_rect_00:", np.eye(3)),
        )
        _text(
            folder.parent / "calib_velo_to_cam.txt",
            _line("R:", mount[:, :3]) + _line("T:", mount[:, 3]),
        )
        _text(
            folder.parent / "calib_imu_to_velo.txt",
            _line("R:", np.eye(3)) + _line("T:", np.zeros(3)),
        )
    keys = (
        ("R0_rect:", "Tr_velo_to_cam:", "Tr_imu_to_velo:")
        if layout == "object"
        else ("R_rect", "Tr_velo_cam", "Tr_imu_velo")
    )
    calibration = "".join(map(_line, ("P2:", *keys), (projection, np.eye(3), mount, np.eye(3, 4))))
    for i, (frame, truth) in enumerate(simulated):
        name = f"{i:06d}"
        oxts = _line("0", [frame.odom_from_output[0, 3] / _METRES_PER_DEGREE] + [0] * 28)
        if layout == "object":
            images, clouds = "image_2", "velodyne"
            _text(folder / f"calib/{name}.txt", calibration)
        elif layout == "tracking":
            images, clouds = "image_02/0003", "velodyne/0003"
            _text(folder / "calib/0003.txt", calibration * (i == 0))
            _text(folder / "oxts/0003.txt", oxts)
        else:
            images, clouds = "image_02/data", "velodyne_points/data"
            _text(folder / "image_02/timestamps.txt", f"2011-09-26 13:02:25.{i}00000001\n")
            _text(folder / f"oxts/data/{name}.txt", oxts)
        for path in (images, clouds):
            (folder / path).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / images / f"{name}.png"), frame.views[0].image[..., ::-1])
        frame.scans[0].points.astype("<f4").tofile(folder / clouds / f"{name}.bin")
        boxes = [
            _line(f"{kind} -1 -1 -10", [*o.amodal_box2d, *[-1] * 7])
            for kind, o in zip(_KINDS, truth, strict=True)
        ]
        labels = [
            _label(kind, item, inverse(view.output_from_camera))
            for kind, item in zip(_KINDS, truth, strict=True)
        ]
        labels.append(
            _line("DontCare -1 -1 -10", [500, 100, 560, 130, -1, -1, -1, -1000, -1000, -1000, -10])
        )
        if layout == "object":
            _text(folder / f"label_2/{name}.txt", "".join(labels))
        elif layout == "tracking":
            _text(
                folder / "label_02/0003.txt",
                "".join(f"{i} {t} {x}" for t, x in zip((0, 1, 2, -1), labels, strict=True)),
            )
        _text(root / f"boxes/{name}.txt", "".join(boxes) + _line("DontCare", [-1] * 14))
    if layout == "raw":
        tracks = zip(_KINDS, zip(*(truth for _, truth in simulated), strict=True), strict=True)
        items = "".join(
            _tracklet(kind, track, inverse(scan.output_from_lidar)) for kind, track in tracks
        )
        _text(
            folder / "tracklet_labels.xml",
            f"<boost_serialization><tracklets>{items}</tracklets></boost_serialization>",
        )
    return folder, simulated


def _label(kind, item, camera_from_base):
    bottom = apply(camera_from_base, item.box[:3] - (0, 0, item.box[5] / 2))
    return _line(
        f"{kind} 0 1 0", [*item.amodal_box2d, *item.box[5:2:-1], *bottom, -item.box[6] - np.pi / 2]
    )


def _tracklet(kind, track, lidar_from_base):
    def tags(names, values):
        return "".join(
            f"<{name}>{value}</{name}>" for name, value in zip(names, values, strict=True)
        )

    bottoms = [apply(lidar_from_base, item.box[:3] - (0, 0, item.box[5] / 2)) for item in track]
    poses = [
        tags(("tx", "ty", "tz", "rz", "occlusion"), (*bottom, track[0].box[6], 1))
        for bottom in bottoms
    ]
    values = (kind, *track[0].box[3:6], 0, tags(["item"] * len(poses), poses))
    return f"<item>{tags(('objectType', *'lwh', 'first_frame', 'poses'), values)}</item>"


def _line(key, values):
    return f"{key} {' '.join(map(str, np.ravel(values).tolist()))}\n"


def _text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)
