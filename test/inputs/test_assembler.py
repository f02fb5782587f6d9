import numpy as np
import pytest

from occ_perception import Camera, Settings
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.transforms import from_euler
from occ_perception.inputs.assembler import Assembler
from occ_perception.inputs.sync import Bundle
from occ_perception.messages.calibration import camera_info_message
from occ_perception.messages.clouds import cloud_message
from occ_perception.messages.images import image_message
from occ_perception.messages.types import header

SECOND = 10**9


def assemble(links, lidar=True, width=8, **settings):
    faults = []
    head = header(SECOND, "/optical")
    assembler = Assembler(Settings(**settings), "image", lambda fault, _: faults.append(fault))
    assembler.cameras.add("camera", camera_info_message(head, Camera(8, 6, 5.0, 5.0, 4.0, 3.0)))
    for link in links:
        assembler.tree.add(*link)
    messages = {("image", "camera"): image_message(head, np.zeros((6, width, 3), np.uint8))}
    if lidar:
        messages["points", "lidar"] = cloud_message(
            header(SECOND - 50_000_000, "velo"), np.array([[9.0, 1, 1]])
        )
    return assembler(Bundle(SECOND, messages)), faults


CAMERA = ("velo", "optical", BODY_FROM_OPTICAL)
MOUNT = ("base_link", "velo", np.eye(4))


@pytest.mark.parametrize(
    ("links", "options", "expected"),
    [
        ([], {"lidar": False}, "optical_body"),
        ([("camera_link", "optical", BODY_FROM_OPTICAL)], {"lidar": False}, "camera_link"),
        ([("other_optical", "optical", np.eye(4))], {"lidar": False}, "optical_body"),
        ([CAMERA], {}, "velo"),
        ([CAMERA, MOUNT], {}, "base_link"),
        ([CAMERA, MOUNT], {"output_frame": "velo"}, "velo"),
    ],
)
def test_the_output_frame_is_z_up(links, options, expected):
    frame, faults = assemble(links, **options)
    assert (frame.frame_id, faults, frame.odom_from_output) == (expected, [], None)
    assert frame.views[0].output_from_camera == pytest.approx(BODY_FROM_OPTICAL)


def test_an_older_cloud_is_moved_by_the_rigs_motion():
    poses = [("odom", "base_link", from_euler(0, 0, 0, (10 * t, 0, 0)), t * SECOND) for t in (0, 2)]
    frame, _ = assemble([CAMERA, MOUNT, *poses])
    assert frame.scans[0].output_from_lidar[:3, 3] == pytest.approx((-0.5, 0, 0))
    assert frame.odom_from_output[0, 3] == pytest.approx(10)


def test_a_sensor_that_cannot_be_used_is_left_out_and_named():
    frame, (fault,) = assemble([])
    assert frame.scans == () and "no transform from 'velo'" in fault
    frame, (fault,) = assemble([CAMERA], width=9)
    assert frame is None and "9x6 but its calibration is for 8x6" in fault
