"""YOLO detection and segmentation models, as Ultralytics exports them to ONNX."""

import ast
from pathlib import Path
from typing import Any

import numpy as np

from occ_perception.models.detection.candidates import Candidates
from occ_perception.models.detection.masks import Mask
from occ_perception.models.recipe import Size, letterbox
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line, require

FIRST_CLASS = {"anchors": 4, "objectness": 5}
"""The column at which class scores start, in YOLOv8's layout and in YOLOv5's.

The `final` layout has a score and a label.
"""


def describe_yolo(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a checkpoint's config.json and preprocessor_config.json would say of the file."""
    require("export", "reading a YOLO file", "onnx")
    import onnx

    try:
        model = onnx.load(path, load_external_data=False)
        notes = {entry.key: entry.value for entry in model.metadata_props}
        names, options = (ast.literal_eval(notes.get(key, "{}")) for key in ("names", "args"))
    except Exception as error:  # A damaged file raises whatever protobuf's reader does.
        raise InputError(
            f"cannot read {path} ({first_line(error)}); give a whole ONNX file"
        ) from error
    if not names or notes.get("task", "detect") not in ("detect", "segment"):
        raise InputError(
            f"{path} is no YOLO detection or segmentation model with class names; "
            "export one with Ultralytics"
        )
    image, rows, *prototypes = (
        [side.dim_value for side in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.output)
    )
    if image[0] > 1:
        raise InputError(f"{path} takes {image[0]} images at once; export it with batch=1")
    mask_weights = sum(shape[1] for shape in prototypes)
    final = notes.get("end2end") == "True" or options.get("nms") or rows[2] == 6 + mask_weights
    config = {
        "model_type": "yolo",
        "architectures": ["YoloForSegmentation" if prototypes else "YoloForObjectDetection"],
        "id2label": dict(enumerate(names)) if isinstance(names, list) else names,
        "layout": "objectness" if "task" not in notes else "final" if final else "anchors",
    }
    return config, {"size": {"height": image[2], "width": image[3]}}  # a free side is 0


def yolo_candidates(
    outputs: list[Array], config: dict[str, Any], image_size: Size, network_size: Size
) -> Candidates:
    """From the best rows of the model's output, and its mask prototypes if it has any."""
    rows = outputs[0].astype(np.float64)
    labels = len(config["id2label"])
    if config["layout"] == "final":
        boxes = rows[:, :4]
        probabilities = rows[:, 4:5] * (rows[:, 5:6] == np.arange(labels))
    else:
        first = FIRST_CLASS[config["layout"]]
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
        objectness = rows[:, 4:first].prod(axis=1, keepdims=True)
        probabilities = rows[:, first : first + labels] * objectness
    content, padding = (np.tile(size[::-1], 2) for size in letterbox(image_size, network_size))
    scale = np.tile(image_size[::-1], 2) / content
    boxes = (boxes - padding) * scale
    whole = (np.array([0, 0, *network_size[::-1]]) - padding) * scale

    def mask_of(row: int) -> Mask:
        prototypes = outputs[1][0]
        return np.tensordot(outputs[0][row, -len(prototypes) :], prototypes, 1), whole, boxes[row]

    return Candidates(boxes, probabilities, mask_of=mask_of if len(outputs) > 1 else None)
