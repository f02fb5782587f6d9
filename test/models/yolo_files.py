"""ONNX files with YOLO's inputs, outputs and metadata.

They find red squares as people, blue ones as forklifts.
"""

import warnings

import onnx
import torch
from torch import nn

NAMES = {0: "person", 1: "kite", 2: "Forklift"}
SIDE, CELL = 48, 4


class _Yolo(nn.Module):
    """An anchor scores by the share of a SIDE-pixel box round it that has its label's colour."""

    def __init__(self, layout, masks):
        super().__init__()
        self.layout = layout
        self.masks = masks
        self.colour = nn.Conv2d(3, 3, 1, bias=False)
        self.colour.weight.data = (1.5 * torch.eye(3) - 0.5)[..., None, None]

    def forward(self, images):
        colours = self.colour(images)
        shares = nn.functional.avg_pool2d(nn.functional.avg_pool2d(colours, CELL), SIDE // CELL, 1)
        rows, columns = torch.meshgrid(
            torch.arange(shares.shape[2]), torch.arange(shares.shape[3]), indexing="ij"
        )
        centres = torch.stack([columns, rows]).flatten(1) * CELL + SIDE / 2
        scores = (shares[0].flatten(1).relu() ** 4).clamp(max=1)
        ones = torch.ones_like(centres)
        weights = [scores] * self.masks
        if self.layout == "final":
            score, label = scores.max(0, keepdim=True)
            table = torch.cat(
                [centres - SIDE / 2, centres + SIDE / 2, score, label.float(), *weights]
            )
            table = table.T[score[0].topk(300).indices]
        elif self.layout == "objectness":
            table = torch.cat(
                [centres, ones * SIDE, scores.sqrt().amax(0, keepdim=True), scores.sqrt(), *weights]
            ).T
        else:
            table = torch.cat([centres, ones * SIDE, scores, *weights])
        return (
            (table[None], nn.functional.avg_pool2d(colours, CELL) - 0.5)
            if self.masks
            else table[None]
        )


def yolo_file(folder, layout="anchors", masks=False, opset=17, dynamic=False, **notes):
    path = folder / "my yolo.onnx"
    free = {"images": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {
            "input_names": ["images"],
            "opset_version": opset,
            "dynamic_axes": free,
            "dynamo": False,
        }
        torch.onnx.export(_Yolo(layout, masks), (torch.zeros(1, 3, 320, 320),), path, **options)
    model = onnx.load(path)
    task = {} if layout == "objectness" else {"task": "segment" if masks else "detect"}
    onnx.helper.set_model_props(model, {"names": str(NAMES), **task, **notes})
    onnx.save(model, path)
    return path
