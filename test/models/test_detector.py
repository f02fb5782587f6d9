import cv2
import numpy as np
import pytest
import torch
import transformers
from models.support import assert_same_objects, refused

from occ_perception.config import Settings
from occ_perception.models.detector import Decoder, Detector
from occ_perception.models.hub import Checkpoint
from occ_perception.models.labels import tidy


def test_the_real_detector_on_openvino_agrees_with_pytorch(street_image):
    found = Detector(Settings(runtime="openvino"))(street_image)
    reference = Detector(Settings(runtime="torch", precision="fp32"))(street_image)
    assert {"car", "pedestrian"} <= set(reference.classes)
    assert_same_objects(found, reference, iou=0.7)


@pytest.mark.usefixtures("tiny_cache")
@pytest.mark.parametrize("runtime", ["openvino", "torch"])
class TestSigmoidHead:
    @pytest.fixture
    def settings(self, detector_folder, runtime):
        return Settings(detector_model=detector_folder, runtime=runtime, precision="fp32", min_detection_score=0.0)

    def test_it_agrees_with_stock_transformers(self, settings, detector_folder, street_image):
        image = cv2.resize(street_image, (128, 96), interpolation=cv2.INTER_AREA)
        processor = transformers.AutoImageProcessor.from_pretrained(detector_folder)
        model = transformers.AutoModelForObjectDetection.from_pretrained(detector_folder)
        with torch.no_grad():
            stock = model(**processor(image, return_tensors="pt"))
        decode = Decoder(Checkpoint.open(str(detector_folder)), settings)
        expected = tidy(decode(stock.logits[0].numpy(), stock.pred_boxes[0].numpy(), (96, 128)))
        found = Detector(settings)(image)
        assert len(expected) >= 3
        assert found.classes == expected.classes
        assert found.scores == pytest.approx(expected.scores, abs=2e-3)
        assert found.boxes == pytest.approx(expected.boxes, abs=0.2)

    @pytest.mark.parametrize("size", [(1, 1), (37, 53), (640, 480), (8, 3000), (2160, 3840)])
    def test_boxes_scale_with_an_image_of_any_size(self, settings, size):
        detector = Detector(settings)
        native, found = (detector(np.full((*shape, 3), 200, np.uint8)) for shape in ((96, 128), size))
        assert len(found) == len(native) > 0
        assert found.boxes / np.tile(size[::-1], 2) == pytest.approx(native.boxes / (128, 96, 128, 96), abs=1e-3)


def decoder(labels, **settings):
    return Decoder(Checkpoint("ours", None, "", {"id2label": dict(enumerate(labels))}, {}), Settings(**settings))


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([0.02, 0.02, 0.02, 0.02, 0.92], []),
        ([0.02, 0.02, 0.02, 0.92, 0.02], []),
        ([0.02, 0.02, 0.92, 0.02, 0.02], [("pedestrian", 0.92)]),
        ([0.35, 0.3, 0.02, 0.02, 0.31], [("car", 0.65)]),
        ([0.2, 0.7, 0.02, 0.02, 0.06], [("car", 0.9)]),
        ([0.02, 0.9, 0.02, 0.02, 0.04], [("truck", 0.92)]),
        ([0.1, 0.1, 0.1, 0.1], []),
        ([0.4, 0.4, 0.1, 0.9], []),
        ([0.1, 0.1, 0.8, 0.9], [("pedestrian", 0.8)]),
    ],
)
def test_a_query_gives_at_most_one_class(probabilities, expected):
    """Five values are a softmax head's, whose last is 'no object'; four are a sigmoid head's."""
    values = np.array([probabilities])
    logits = np.log(values if len(probabilities) == 5 else values / (1 - values))
    found = decoder(["car", "truck", "person", "kite"])(logits, np.array([[0.9, 0.5, 0.4, 0.2]]), (100, 200))
    assert list(zip(found.classes, found.scores.round(6), strict=True)) == expected
    assert found.boxes.tolist() == [[140, 40, 200, 60]] * len(expected)


def test_a_checkpoint_with_no_known_label_is_refused():
    with refused("'class_map'.*'kite=car'"):
        decoder(["kite"])


@pytest.mark.parametrize(
    "image", [np.zeros((0, 8, 3), np.uint8), np.zeros((8, 8), np.uint8), np.zeros((8, 8, 4), np.uint8), np.zeros((8, 8, 3))]
)
def test_only_rgb_bytes_are_an_image(detector_folder, image):
    with refused("the image is"):
        Detector(Settings(detector_model=detector_folder, runtime="torch"))(image)
