"""With small random models, which show that the plumbing is right and nothing of accuracy."""

import json
import string

import numpy as np
import pytest
import torch
import transformers
from annotation.labelling import annotator_of
from models.support import refused
from scenes import drive

from occ_perception.annotation.jobs.job import Job
from occ_perception.geometry.boxes import iou_2d
from occ_perception.models.zero_shot import ZeroShotDetector
from occ_perception.simulation import Actor

CLASSES = ("stroller", "big_stone")
_SMALL = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def owl(folder):
    words = [
        *(letter + end for end in ("", "</w>") for letter in string.ascii_lowercase),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    (folder / "vocab.json").write_text(
        json.dumps({word: i for i, word in enumerate(["!", *words])})
    )
    (folder / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = transformers.CLIPTokenizer.from_pretrained(
        folder, pad_token="!", model_max_length=32
    )
    text = _SMALL | {"vocab_size": len(words) + 1, "max_position_embeddings": 32}
    config = transformers.Owlv2Config(
        text_config=text,
        vision_config=_SMALL | {"image_size": 96, "patch_size": 16},
        projection_dim=32,
    )
    images = transformers.Owlv2ImageProcessor(size={"height": 96, "width": 96})
    return (
        transformers.Owlv2ForObjectDetection(config),
        transformers.Owlv2Processor(images, tokenizer),
        images,
    )


def grounding_dino(folder):
    # The model knows the full stop and the ends by their numbers in BERT.
    words = [f"[unused{i}]" for i in range(1030)]
    for place, word in {
        0: "[PAD]",
        100: "[UNK]",
        101: "[CLS]",
        102: "[SEP]",
        103: "[MASK]",
        1012: ".",
    }.items():
        words[place] = word
    (folder / "vocab.txt").write_text("\n".join([*words, "stroll", "##er", "big", "stone"]))
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4]
    )
    sizes = {
        "d_model": 32,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
        "encoder_layers": 1,
        "decoder_layers": 2,
    }
    text = _SMALL | {"model_type": "bert", "vocab_size": 1040}
    config = transformers.GroundingDinoConfig(
        backbone_config=backbone, text_config=text, num_queries=20, **sizes
    )
    images = transformers.GroundingDinoImageProcessor(
        size={"shortest_edge": 96, "longest_edge": 256}
    )
    processor = transformers.GroundingDinoProcessor(
        images, transformers.BertTokenizer.from_pretrained(folder)
    )
    return transformers.GroundingDinoForObjectDetection(config), processor, images


@pytest.fixture(scope="module")
def frame():
    return next(drive([Actor("wall", 8, 0, size=(1, 0.8, 1))]))[0]


@pytest.mark.parametrize("make", [owl, grounding_dino])
def test_boxes_and_scores_are_those_of_the_models_own_post_processing(make, frame, tmp_path):
    torch.manual_seed(0)
    model, processor, images = make(tmp_path)
    for parameter in model.parameters():
        parameter.data.clamp_(-0.1, 0.1) if parameter.ndim > 1 else None
    for part in (model, processor, images):
        part.save_pretrained(tmp_path)
    image = frame.views[0].image
    found = ZeroShotDetector(str(tmp_path), CLASSES, 0.0)(image)
    text = (
        [["a photo of a stroller", "a photo of a big stone"]]
        if make is owl
        else "stroller . big stone ."
    )
    with torch.no_grad():
        outputs = model.eval()(**processor(images=image, text=text, return_tensors="pt"))
    (theirs,) = processor.post_process_grounded_object_detection(
        outputs, threshold=0, target_sizes=[image.shape[:2]]
    )
    overlaps = iou_2d(found.boxes, theirs["boxes"].numpy().clip(0, image.shape[1::-1] * 2))
    rows = overlaps.argmax(axis=1)
    assert len(found) > 3 and (overlaps.max(axis=1) > 0.99).all()
    if make is owl:
        assert np.allclose(found.scores, theirs["scores"][rows], atol=1e-4)
        assert found.classes == tuple(CLASSES[label] for label in theirs["labels"][rows])
    else:
        tokens = outputs.logits[0, rows].sigmoid().numpy()
        assert np.allclose(found.scores, tokens[:, (1, 2, 4, 5)].max(axis=1), atol=1e-4)
        assert found.classes == tuple(
            CLASSES[best // 2] for best in tokens[:, (1, 2, 4, 5)].argmax(axis=1)
        )
    job = Job(classes=CLASSES, zero_shot_model=str(tmp_path), min_zero_shot_score=0.0)
    labels = {track.kind.label for track in annotator_of([frame], tmp_path, job).tracks}
    assert labels and labels <= set(CLASSES)


def test_another_kind_of_model_is_refused(tmp_path):
    for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
        (tmp_path / name).write_text('{"model_type": "detr"}')
    with refused("OWL or a Grounding DINO"):
        ZeroShotDetector(str(tmp_path), CLASSES, 0.2)
