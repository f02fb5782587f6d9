import math

import numpy as np
import pytest
from scenes import drive

from occ_perception import Settings
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.datasets.recording import open_recording
from occ_perception.geometry.transforms import apply, from_euler
from occ_perception.messages.calibration import tf_message
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.sweeps import delayed, read_point_times
from occ_perception.messages.types import CLOUD, header, new
from occ_perception.simulation import Actor

STAMP = 1_700_000_000
SECONDS = np.linspace(0, 0.1, 5000)


@pytest.fixture(scope="module")
def turning(tmp_path_factory):
    """A bag of a rig that turns at 1 rad/s beside a pole, which the end of each sweep reaches."""
    path = tmp_path_factory.mktemp("turning") / "bag"
    rig = {"speed": 2.0, "yaw_rate": 1.0, "sweep_time": 0.1, "beams": 16}
    with write_bag(path) as write:
        for number, (frame, _) in enumerate(
            drive([Actor("pole", 5, -1)], 2, width=64, height=48, **rig)
        ):
            write(
                "/tf_static",
                frame.stamp_ns,
                tf_message(0, [("base_link", "base_footprint", from_euler(0, 0, 0, (0, 0, -1)))]),
            )
            for topic, message in frame_messages(frame, number == 0):
                write(topic, frame.stamp_ns, message)
    return path


@pytest.mark.parametrize(("deskew", "least", "most"), [(True, 0, 0.1), (False, 0.4, 0.7)])
def test_a_pole_stays_in_its_place(turning, deskew, least, most):
    for frame in open_recording(turning, Settings(deskew=deskew)):
        points = apply(
            frame.odom_from_output @ frame.scans[0].output_from_lidar, frame.scans[0].points
        )
        pole = points[points[:, 2] > 0.3]
        assert len(pole) > 20 and least <= math.dist(pole[:, :2].mean(axis=0), (5, -1)) < most


def test_the_floor_comes_from_tf(turning):
    assert [frame.floor for frame in open_recording(turning)] == [-1, -1]


def cloud(name, values):
    field = new(
        "sensor_msgs/msg/PointField",
        name=name,
        datatype={"uint32": 6, "float32": 7, "float64": 8}[values.dtype.name],
    )
    layout = {"height": 1, "width": len(values), "point_step": values.itemsize}
    return new(
        CLOUD,
        header=header(STAMP * 10**9, "lidar"),
        fields=[field],
        data=values.view(np.uint8),
        **layout,
    )


@pytest.mark.parametrize(
    ("name", "values", "start"),
    [
        ("t", (SECONDS * 1e9).astype("u4"), 0),
        ("time", (SECONDS - 0.1).astype("f4"), -0.1),
        ("offset_time", (SECONDS * 1e6).astype("u4"), 0),
        ("timestamp", np.where(np.arange(5000) % 7 == 3, 0, STAMP + SECONDS), 0),
        ("timestamp", (STAMP + SECONDS) * 1e9, 0),
    ],
    ids=[
        "nanoseconds",
        "before the stamp",
        "microseconds",
        "absolute, with gaps",
        "absolute nanoseconds",
    ],
)
@pytest.mark.parametrize("delay", [0, -0.25])
def test_point_times_as_drivers_write_them(name, values, start, delay):
    sweep = read_point_times(delayed(cloud(name, values), delay))
    assert (sweep.first, sweep.last) == pytest.approx((start, start + 0.1), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "values"), [("ring", SECONDS), ("t", 0 * SECONDS), ("timestamp", 5000 + SECONDS)]
)
def test_times_that_cannot_be_placed_are_not_used(name, values):
    assert read_point_times(cloud(name, values)) is None
