import numpy as np
import pytest
from models.checkpoints import sam_checkpoint
from models.support import refused
from scenes import drive

from occ_perception import Detections, InputError, Settings
from occ_perception.models.hub import fetch
from occ_perception.models.recipe import PROMPTS
from occ_perception.models.segmenter import Segmenter
from occ_perception.simulation import Actor

SAM = "facebook/sam2.1-hiera-tiny"


def test_real_sam_masks_follow_the_boxes_and_the_nearer_object_owns_the_overlap():
    try:
        fetch(SAM)
    except InputError as error:
        pytest.skip(str(error))
    frame, truth = next(
        drive([Actor("hatchback", 8, 1.3), Actor("saloon", 13, 0, yaw=1.5)], beams=0)
    )
    segment = Segmenter(Settings(mask_model=SAM, runtime="torch"))
    image = frame.views[0].image
    assert not segment(image, Detections()).masks.any()
    masks = segment(
        image, Detections([true.amodal_box2d for true in truth], [1, 1], ["car", "car"])
    ).masks
    for number, true in enumerate(truth, 1):
        rows, columns = np.nonzero(masks == number)
        assert (columns.min(), rows.min(), columns.max(), rows.max()) == pytest.approx(
            true.box2d, abs=8
        )


def test_openvino_agrees_with_pytorch_on_more_boxes_than_an_engine_takes(
    tmp_path, tiny_cache, street_image
):
    corners = np.column_stack([np.arange(PROMPTS + 3) * 35, np.arange(PROMPTS + 3) * 5])
    found = Detections(
        np.hstack([corners, np.add(corners, (28, 150))]),
        np.ones(len(corners)),
        ["car"] * len(corners),
    )
    settings = Settings(mask_model=sam_checkpoint(tmp_path, 256), precision="fp32")
    ours, true = (
        Segmenter(settings.updated({"runtime": name}))(street_image, found).masks
        for name in ("openvino", "torch")
    )
    assert true.max() > PROMPTS
    assert (ours == true)[(ours > 0) | (true > 0)].mean() > 0.98


def test_another_kind_of_model_is_refused(depth_folder):
    with refused("no SAM 2 model"):
        Segmenter(Settings(mask_model=depth_folder))
