import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from shapely import affinity, box, intersection

from occ_perception.geometry.boxes import contains, paired_iou_3d

# Round values make edges touch and coincide, and sides may be zero.
PLACE = st.integers(-6, 6).map(lambda n: n / 2) | st.floats(-3, 3)
SIDE = st.integers(0, 5).map(float) | st.floats(0.01, 12)
YAW = st.integers(-8, 8).map(lambda n: n * np.pi / 4) | st.floats(-7, 7)
BOX = st.tuples(PLACE, PLACE, PLACE, SIDE, SIDE, SIDE, YAW).map(np.array)
CAR = np.array([0, 0, 0, 4, 2, 1.5, 0.3])


def footprint(b):
    outline = box(-b[3] / 2, -b[4] / 2, b[3] / 2, b[4] / 2)
    return affinity.translate(affinity.rotate(outline, b[6], (0, 0), use_radians=True), b[0], b[1])


@settings(max_examples=400)
@given(BOX, BOX)
@example(CAR, CAR)
@example(CAR, CAR + np.eye(7)[6] * np.pi)
@example(CAR, CAR + np.eye(7)[6] * 1e-13)
@example(CAR, CAR * (1, 1, 1, 0.5, 1, 1, 1))
@example(np.zeros(7), np.zeros(7))
def test_iou_agrees_with_shapely(a, b):
    areas = a[3] * a[4], b[3] * b[4]
    shared = intersection(footprint(a), footprint(b), grid_size=1e-10).area if min(areas) else 0
    rise = max(0, min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2))
    solid = shared * rise and shared * rise / (areas[0] * a[5] + areas[1] * b[5] - shared * rise)
    expected = pytest.approx((solid, shared and shared / (sum(areas) - shared)), abs=1e-6)
    far = np.array([5e5, 4e6, 0, 0, 0, 0, 0])
    assert paired_iou_3d(a, b) == expected and paired_iou_3d(b, a) == expected
    assert np.ravel(paired_iou_3d(a[None] + far, b[None] + far)) == expected


def test_no_boxes():
    assert [part.shape for part in paired_iou_3d(np.zeros((0, 7)), np.zeros((0, 7)))] == [
        (0,),
        (0,),
    ]


def test_points_in_a_turned_box():
    points = np.array([[10, 1.9, 0], [11.05, 0, 0], [11.9, 0, 0], [10, 0, 0.8]])
    turned = np.array([10, 0, 0, 4, 2, 1.5, np.pi / 2])
    assert contains(turned, points).tolist() == [True, False, False, False]
    assert contains(turned, points, 0.1).tolist() == [True, True, False, False]
