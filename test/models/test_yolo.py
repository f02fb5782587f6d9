import numpy as np
import pytest
from models.support import refused
from models.yolo_files import yolo_file

from occ_perception.config import Settings
from occ_perception.models.detector import Detector

pytestmark = pytest.mark.usefixtures("tiny_cache")
SQUARES = {"pedestrian": (64, 40, 160, 136), "truck": (400, 120, 496, 216)}


def picture(height=256, width=640, squares=SQUARES):
    image = np.zeros((height, width, 3), np.uint8)
    for channel, (left, top, right, bottom) in zip((0, 2), squares.values(), strict=True):
        image[top:bottom, left:right, channel] = 255
    return image


def detector(path, **settings):
    return Detector(
        Settings(
            detector_model=path, class_map=["forklift=truck"], min_detection_score=0.8, **settings
        )
    )


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize(("layout", "opset"), [("anchors", 19), ("objectness", 12), ("final", 17)])
def test_each_layout_gives_boxes_and_masks_in_the_images_pixels(tmp_path, layout, opset, masks):
    found = detector(yolo_file(tmp_path, layout, masks, opset), precision="fp32")(picture())
    assert sorted(found.classes) == sorted(SQUARES)
    assert found.boxes == pytest.approx(
        np.array([SQUARES[name] for name in found.classes]), abs=0.5
    )
    assert (found.masks is not None) == masks
    for row, name in enumerate(found.classes if masks else ()):
        assert ((found.masks == row + 1) != (picture()[..., 2 * (name == "truck")] > 0)).sum() < 100


def test_a_file_of_free_size_gets_the_images_aspect(tmp_path):
    squares = {"pedestrian": (64, 40, 112, 88), "truck": (900, 200, 948, 248)}
    network = detector(yolo_file(tmp_path, dynamic=True), runtime="openvino")
    found = network(picture(320, 1056, squares))
    assert network.recipe(320, 1056).network_size == (320, 1056)
    assert found.boxes == pytest.approx(
        np.array([squares[name] for name in found.classes]), abs=4.5
    )
    assert set(found.classes) == set(squares)


@pytest.mark.parametrize("notes", [{"task": "pose"}, {"names": "{}"}])
def test_another_kind_of_file_is_refused(tmp_path, notes):
    with refused("no YOLO detection or segmentation model"):
        detector(yolo_file(tmp_path, **notes))


@pytest.mark.parametrize("content", [None, b"", b"<html>not found</html>"])
def test_a_missing_or_damaged_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "best.onnx").write_bytes(content)
    with refused("best.onnx"):
        detector(tmp_path / "best.onnx")


def test_pytorch_is_refused(tmp_path):
    with refused("PyTorch cannot run an ONNX file"):
        detector(yolo_file(tmp_path), runtime="torch")
