import cv2
import numpy as np
import pytest
from drivers import LENSES, raw_info, through_lens
from hypothesis import given
from hypothesis import strategies as st

from occ_perception import Camera
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.optics import Optics, quarter_turns
from occ_perception.geometry.transforms import apply, from_euler
from occ_perception.messages.calibration import read_camera_info
from occ_perception.messages.types import header

CAMERA = Camera(160, 120, 110.0, 112.0, 81.0, 58.0)
INFOS = {model: raw_info(header(1, "camera"), CAMERA, model) for model in LENSES}
MODELS = st.sampled_from([None, *LENSES])
TURNS = st.integers(0, 3)


def optics_of(model, turns):
    return Optics(CAMERA, model and read_camera_info(INFOS[model])[0].lens, turns)


@given(MODELS, TURNS, st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_boxes_come_back_exactly(model, turns, shares):
    optics = optics_of(model, turns)
    room = np.array([optics.camera.width, optics.camera.height]) - 3
    start = room * shares[:2]
    box = np.array([[*start, *(start + 2 + (room - start) * shares[2:])]])
    assert optics.boxes_in(optics.boxes_out(box)) == pytest.approx(box, abs=1e-3)


@given(MODELS, TURNS, st.integers(15, 145), st.integers(15, 105))
def test_a_spot_lands_where_the_upright_camera_projects_it(model, turns, u, v):
    optics = optics_of(model, turns)
    image = cv2.circle(np.zeros((120, 160), np.uint8), (u, v), 4, 255, cv2.FILLED)
    raw = image if model is None else through_lens(image, INFOS[model])
    expected = optics.camera.project(
        apply(optics.optical_from_upright.T, CAMERA.rays(np.array([u, v])))
    )

    def centre(layer):
        return np.argwhere(layer > 127).mean(axis=0)[::-1]

    assert centre(optics.image_in(raw)) == pytest.approx(expected, abs=0.6)
    assert centre(optics.layer_in(raw)) == pytest.approx(expected, abs=0.6)
    assert centre(optics.layer_out(optics.image_in(raw))) == pytest.approx(centre(raw), abs=0.6)
    half = optics.layer_in(cv2.resize(raw, (80, 60), interpolation=cv2.INTER_AREA))
    assert 2 * centre(half) + 0.5 == pytest.approx(expected, abs=1.5)
    box = optics.boxes_in(np.array([[*centre(raw) - 2, *centre(raw) + 2]]))[0]
    assert (box[:2] + box[2:]) / 2 == pytest.approx(expected, abs=0.6)


@given(st.floats(-np.pi, np.pi), st.floats(-1.2, 1.2), st.floats(-np.pi, np.pi))
def test_any_mounting_is_turned_to_within_45_degrees_of_upright(roll, pitch, yaw):
    pose = from_euler(roll, pitch, yaw) @ BODY_FROM_OPTICAL
    up = (pose @ Optics(CAMERA, None, quarter_turns(pose[2, :3])).optical_from_upright)[2, :3]
    assert -up[1] >= abs(up[0]) - 1e-9


def test_a_box_that_a_fisheye_sees_beyond_the_pinholes_view_is_nan():
    boxes = optics_of("equidistant", 0).boxes_in(
        np.array([[0, 50, 6, 60], [0, 50, 40, 60], [np.nan] * 4])
    )
    assert np.isnan(boxes).all(axis=1).tolist() == [True, False, True]
