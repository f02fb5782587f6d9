"""The two box networks in PyTorch."""

import json
from pathlib import Path

import timm
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from occ_perception.models.boxes.inputs import CROP, CUES
from occ_perception.models.boxes.spec import HEADING, TURNS, BoxSpec
from occ_perception.models.hub import read_json
from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line

WEIGHTS = "model.safetensors"
_HIDDEN = 256
_STEM = ("conv1", "bn1", "act1", "maxpool", "layer1")


class BoxNetwork(nn.Module):
    """From normalised crops and their cues to the rows that `box_spec` lays out."""

    def __init__(self, spec: BoxSpec, backbone: Path | None = None) -> None:
        """`backbone` is the folder of a timm ResNet-18 to start from."""
        super().__init__()
        self.spec = spec
        self.cue_count = len(CUES) + len(spec.sizes)
        resnet = timm.create_model("resnet18")
        if backbone is not None:
            resnet.reset_classifier(0)
            _fill(
                resnet,
                backbone,
                "give --from a ResNet-18 in timm's format",
                unused=("fc.weight", "fc.bias"),
            )
        self.stem = nn.Sequential(*(getattr(resnet, name) for name in _STEM))
        if spec.model == "yolo3d":  # as there, the head sees where each feature lies
            self.body = nn.Sequential(resnet.layer2, resnet.layer3)
            width = 64 * CROP[0] * CROP[1] // 256
            outputs = TURNS.stop
            self.neck = nn.Sequential(
                nn.Conv2d(256, 64, 1, bias=False), nn.BatchNorm2d(64), nn.ReLU()
            )
        else:
            self.body = nn.Sequential(resnet.layer2, resnet.layer3, resnet.layer4)
            width = 512
            outputs = HEADING.stop
            self.neck = nn.AdaptiveAvgPool2d(1)
        self.seen = nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(width, _HIDDEN))
        self.told = nn.Linear(self.cue_count, _HIDDEN)
        self.head = nn.Linear(_HIDDEN, outputs)
        nn.init.normal_(self.head.weight, std=0.003)
        nn.init.zeros_(self.head.bias)

    def forward(self, crops: Tensor, cues: Tensor) -> Tensor:
        features = self.neck(self.body(self.stem(crops)))
        return self.head((self.seen(features) + self.told(cues)).relu())

    def stacked(self, pixels: Tensor, cues: Tensor) -> Tensor:
        """The same for one image of crops, each below the last."""
        return self(pixels.reshape(3, -1, *CROP).transpose(0, 1), cues.to(pixels.dtype)).float()

    def save(self, folder: Path) -> None:
        """Write a checkpoint into a new folder."""
        folder.mkdir()
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        save_file(tensors, folder / WEIGHTS)
        (folder / "config.json").write_text(json.dumps(self.spec.config(), indent=2) + "\n")
        # ImageNet's statistics, which are the default.
        (folder / "preprocessor_config.json").write_text("{}\n")


def load_box_network(folder: Path) -> BoxNetwork:
    """A trained network, ready to run."""
    network = BoxNetwork(BoxSpec.read(str(folder), read_json(folder / "config.json")))
    _fill(network, folder, "restore its files")
    return network.eval().requires_grad_(False)


def _fill(module: nn.Module, folder: Path, fix: str, unused: tuple[str, ...] = ()) -> None:
    try:
        stored = load_file(folder / WEIGHTS)
        module.load_state_dict({name: stored[name] for name in stored if name not in unused})
    except (SafetensorError, RuntimeError, OSError) as error:
        raise InputError(
            f"cannot load the weights in {folder} ({first_line(error).rstrip(':')}); {fix}"
        ) from error
