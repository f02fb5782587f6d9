"""Box models and their backbone, with random weights."""

import timm
import torch
from safetensors.torch import save_file

from occ_perception.models.boxes.network import BoxNetwork
from occ_perception.models.boxes.spec import BoxSpec

SIZES = {"car": [4.3, 1.78, 1.48]}


def backbone_folder(folder):
    """A ResNet-18, as timm's are on the hub."""
    torch.manual_seed(0)
    save_file(timm.create_model("resnet18").state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    return folder


def box_checkpoint(folder, model="yolo3d"):
    """Its sizes stay near the class's, and its output varies with the crop."""
    torch.manual_seed(0)
    network = BoxNetwork(BoxSpec(model, SIZES, -1.65))
    torch.nn.init.normal_(network.seen[-1].weight, std=0.03)
    network.save(folder / "boxes")
    return folder / "boxes"
