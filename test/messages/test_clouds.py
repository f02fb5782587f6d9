from dataclasses import replace

import numpy as np
import pytest
from drivers import LAYOUTS, laid_out
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from models.support import refused

from occ_perception.datasets.bag.reader import BagReader
from occ_perception.messages.clouds import cloud_message, read_cloud, read_field
from occ_perception.messages.types import CLOUD, deserialize, header, serialize

HEAD = header(1, "lidar")


@pytest.mark.parametrize("layout", LAYOUTS)
@given(arrays("f4", (12, 3)), st.sampled_from([1, 3, 12]), st.integers(0, 7), st.booleans())
def test_every_layout_gives_the_points(layout, points, rows, padding, big):
    with np.errstate(invalid="ignore"):
        message = deserialize(serialize(laid_out(HEAD, points, layout, rows, padding, big)), CLOUD)
    assert np.array_equal(read_cloud(message), points, equal_nan=True)


def test_a_row_step_that_a_filter_left_as_it_was():
    points = np.arange(18.0).reshape(6, 3)
    for row_step in (0, 9999):
        assert np.array_equal(
            read_cloud(replace(laid_out(HEAD, points, "hesai", 2), row_step=row_step)), points
        )


def test_a_real_ouster_bag_with_ros_1_messages_in_mcap(shared):
    bag = BagReader(shared / "data/bags/pointcloudset/test.mcap")
    clouds = [message for _, _, message in bag.read(bag.topics(CLOUD))]
    assert len(clouds) == 2 and bag.faults == [] and clouds[0].point_step == 48
    ranges = np.linalg.norm(read_cloud(clouds[0]), axis=1)
    assert (
        np.median(abs(ranges - read_field(clouds[0], ["range"]).ravel() / 1000)[ranges > 0]) < 0.05
    )


def test_a_real_cloud_of_26_byte_points(shared):
    points = read_cloud(
        deserialize((shared / "data/bags/cloudini/dds_message.bin").read_bytes(), CLOUD)
    )
    assert points.shape == (64_000, 3) and 1 < np.median(np.linalg.norm(points, axis=1)) < 50


def test_five_million_points_are_read_and_more_are_refused():
    message = cloud_message(HEAD, np.zeros((5_000_000, 3), "f4"))
    assert len(read_cloud(message)) == 5_000_000
    with refused("over the limit"):
        read_cloud(replace(message, height=4_000_000_000))
