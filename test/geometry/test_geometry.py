import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import Polygon

from occ_perception.geometry.boxes import corners, footprint_overlap, iou_2d, place, transform_box
from occ_perception.geometry.shapes import SHAPES
from occ_perception.geometry.solids import MISS, SOLID_SHAPE, distance, entry
from occ_perception.geometry.transforms import TransformTree, apply, from_euler, inverse
from occ_perception.scene.rays import seen_from

metres = st.floats(-3, 3)
sides = st.floats(0.3, 6)
angles = st.floats(-3.1, 3.1)
boxes = st.tuples(metres, metres, metres, sides, sides, sides, angles).map(np.array)


def test_iou_of_image_boxes():
    assert iou_2d(np.zeros((0, 4)), np.ones((2, 4))).shape == (0, 2)
    others = np.array([[0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 6, 6], [1, 1, 1, 1]])
    assert iou_2d(others[:1], others)[0] == pytest.approx([1, 1 / 3, 0, 0])


@given(boxes, boxes)
def test_footprint_overlap_agrees_with_shapely(a, b):
    first, second = (Polygon(corners(box)[:4, :2]) for box in (a, b))
    assert footprint_overlap(a, b) == pytest.approx(
        first.intersection(second).area / min(first.area, second.area), abs=1e-3
    )


@given(boxes, angles, metres)
def test_a_transformed_box_has_the_transformed_corners(box, yaw, shift):
    pose = from_euler(0, 0, yaw, (shift, 1, 2))
    assert corners(transform_box(pose, box)) == pytest.approx(apply(pose, corners(box)))


@given(boxes, st.sampled_from(sorted(SHAPES)))
def test_a_ray_enters_a_shape_on_its_skin(box, name):
    shape = SHAPES[name]
    origin = np.array([-15.0, 4.0, 2.0])
    solid = np.empty(SOLID_SHAPE, np.float32)
    seen_from(np.ascontiguousarray(shape.planes.T, np.float32), box, origin, 0.0, solid)
    for part in shape.vertices:
        assert np.abs(part).max() <= 0.5 + 1e-6
        ray = (place(part.mean(axis=0), box) - origin).astype(np.float32)
        reach = entry(solid, *ray)
        assert reach < 1
        assert distance(solid, *(origin + reach * ray).astype(np.float32)) == pytest.approx(
            0, abs=2e-3
        )
        assert entry(solid, *-ray) == MISS


def test_the_tree_chains_and_interpolates():
    tree = TransformTree()
    mount = from_euler(0.1, 0.2, 0.3, (1, 0, 2))
    assert tree.lookup("odom", "lidar", 0) is None
    tree.add("/base", "lidar", mount)
    tree.add("odom", "base", np.eye(4), 10**9)
    tree.add("odom", "base", from_euler(0, 0, 1, (2, 0, 0)), 2 * 10**9)
    halfway = from_euler(0, 0, 0.5, (1, 0, 0)) @ mount
    assert tree.lookup("odom", "lidar", 1_500_000_000) == pytest.approx(halfway)
    assert tree.lookup("lidar", "odom", 1_500_000_000) == pytest.approx(inverse(halfway))
    assert tree.lookup("odom", "lidar", 3 * 10**9) is None
    assert tree.lookup("base", "lidar", 3 * 10**9) == pytest.approx(mount)
    assert tree.known_until("odom", "lidar") == 2 * 10**9
