import cv2
import numpy as np
import pytest
import torch
import transformers
from models.checkpoints import tiny_segmentation_checkpoint
from models.support import assert_same_objects, refused

from occ_perception.config import Settings
from occ_perception.models.detection.candidates import Candidates, Chooser
from occ_perception.models.detector import Detector


def stock(folder, kind, image):
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    with torch.no_grad():
        return processor, kind.from_pretrained(folder)(**processor(image, return_tensors="pt"))


def test_the_real_detector_on_openvino_agrees_with_pytorch(street_image):
    found = Detector(Settings(runtime="openvino"))(street_image)
    reference = Detector(Settings(runtime="torch", precision="fp32"))(street_image)
    assert {"car", "pedestrian"} <= set(reference.classes)
    assert_same_objects(found, reference, iou=0.85)


@pytest.mark.usefixtures("tiny_cache")
@pytest.mark.parametrize("runtime", ["openvino", "torch"])
class TestSigmoidHead:
    @pytest.fixture
    def settings(self, detector_folder, runtime):
        return Settings(
            detector_model=detector_folder,
            runtime=runtime,
            precision="fp32",
            min_detection_score=0.0,
        )

    def test_it_agrees_with_stock_transformers(self, settings, detector_folder, street_image):
        image = cv2.resize(street_image, (128, 96), interpolation=cv2.INTER_AREA)
        processor, outputs = stock(detector_folder, transformers.AutoModelForObjectDetection, image)
        (expected,) = processor.post_process_object_detection(
            outputs, threshold=0, target_sizes=[(96, 128)]
        )
        table = np.column_stack(
            [expected["boxes"].numpy().clip(0, (128, 96, 128, 96)), expected["scores"]]
        )
        found = Detector(settings.updated({"custom_classes": ["Forklift=2 1 2"]}))(image)
        compared = 0
        for box, score, name in zip(found.boxes, found.scores, found.classes, strict=True):
            if score > table[:, 4].min():
                # The stock processor keeps only as many results as there are queries.
                rows = table[
                    expected["labels"].numpy() == {"pedestrian": 0, "Forklift": 1, "dog": 2}[name]
                ]
                assert (abs(rows - [*box, score]) < [0.2, 0.2, 0.2, 0.2, 2e-3]).all(axis=1).any()
                compared += 1
        assert compared >= 2

    @pytest.mark.parametrize("size", [(1, 1), (37, 53), (640, 480), (8, 3000), (2160, 3840)])
    def test_boxes_scale_with_an_image_of_any_size(self, settings, size):
        detector = Detector(settings)
        native, found = (
            detector(np.full((*shape, 3), 200, np.uint8)) for shape in ((96, 128), size)
        )
        assert len(found) == len(native) > 0
        assert found.boxes / np.tile(size[::-1], 2) == pytest.approx(
            native.boxes / (128, 96, 128, 96), abs=1e-3
        )


@pytest.mark.usefixtures("tiny_cache")
@pytest.mark.parametrize("runtime", ["openvino", "torch"])
@pytest.mark.parametrize("family", ["detr", "mask2former"])
def test_a_segmentation_checkpoint_gives_the_masks_of_stock_transformers(
    family, runtime, street_image, tmp_path
):
    folder = tiny_segmentation_checkpoint(tmp_path, family)
    image = cv2.resize(street_image, (128, 96))
    found = Detector(
        Settings(detector_model=folder, runtime=runtime, precision="fp32", min_detection_score=0.0)
    )(image)
    kind = (
        transformers.DetrForSegmentation
        if family == "detr"
        else transformers.Mask2FormerForUniversalSegmentation
    )
    processor, outputs = stock(folder, kind, image)
    logits = outputs.pred_masks if family == "detr" else outputs.masks_queries_logits
    masks = torch.nn.functional.interpolate(logits, (96, 128), mode="bilinear")[0].numpy() > 0
    nearest = len(found) - 1 - found.boxes[::-1, 3].argmax()  # which no other mask is painted over
    left, top, right, bottom = found.boxes[nearest].round().astype(int)
    ours = (found.masks == nearest + 1)[top:bottom, left:right]
    theirs = masks[:, top:bottom, left:right]
    assert 0.02 < ours.mean() < 0.98
    assert (ours == theirs).mean(axis=(1, 2)).max() > 0.95
    if family == "mask2former":
        (result,) = processor.post_process_instance_segmentation(
            outputs, 0.0, target_sizes=[(96, 128)]
        )
        assert (
            min(abs(segment["score"] - found.scores[0]) for segment in result["segments_info"])
            < 0.02
        )


def chooser(labels):
    return Chooser("ours", dict(enumerate(labels)), Settings())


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
    candidates = Candidates(
        np.array([[140.0, 40, 220, 60]]), np.array([probabilities]), len(probabilities) == 5
    )
    found = chooser(["car", "truck", "person", "kite"])(candidates, 0.5, (100, 200))
    assert list(zip(found.classes, found.scores.round(6), strict=True)) == expected
    assert found.boxes.tolist() == [[140, 40, 200, 60]] * len(expected)


def test_a_checkpoint_with_no_known_label_is_refused():
    with refused("'class_map'.*'kite=car'"):
        chooser(["kite"])


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((0, 8, 3), np.uint8),
        np.zeros((8, 8), np.uint8),
        np.zeros((8, 8, 4), np.uint8),
        np.zeros((8, 8, 3)),
    ],
)
def test_only_rgb_bytes_are_an_image(detector_folder, image):
    with refused("the image is"):
        Detector(Settings(detector_model=detector_folder, runtime="torch"))(image)


@pytest.mark.parametrize(
    ("megapixels", "size"), [(0, (320, 1056)), (0.77, (480, 1600)), (1e-5, (32, 32))]
)
def test_the_network_size_is_settable(megapixels, size):
    assert (
        Detector(Settings(runtime="openvino", detector_megapixels=megapixels))
        .recipe(375, 1242)
        .network_size
        == size
    )
