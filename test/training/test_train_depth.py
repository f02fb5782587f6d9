import json

import numpy as np
import pytest
import transformers
from models.checkpoints import tiny_depth_checkpoint

from occ_perception import Settings
from occ_perception.cli import main
from occ_perception.datasets.recording import open_recording
from occ_perception.models.depth import DepthEstimator
from occ_perception.training import progress
from occ_perception.training.depth import train as depth
from occ_perception.training.depth.examples import read_examples


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    transformers.set_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=32,
        num_hidden_layers=4,
        num_attention_heads=1,
        image_size=518,
        initializer_range=0.1,
    )
    transformers.Dinov2Model(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text("{}")
    return folder


def train(bag, start, out, steps):
    return main(
        [
            "train",
            "depth",
            str(bag),
            "--from",
            str(start),
            "--out",
            str(out),
            "--images",
            "2",
            "--steps",
            str(steps),
        ]
    )


def held_back_error(folder):
    return json.loads((folder / "training.json").read_text())["held_back"]["abs_rel"]


def test_it_learns_and_writes_a_standard_checkpoint(street_bag, backbone, tmp_path):
    assert (
        train(street_bag, backbone, tmp_path / "untaught", 1)
        == train(street_bag, backbone, tmp_path / "taught", 80)
        == 0
    )
    assert held_back_error(tmp_path / "taught") < 0.75 * held_back_error(tmp_path / "untaught")
    assert transformers.AutoImageProcessor.from_pretrained(tmp_path / "taught").keep_aspect_ratio
    example = read_examples(open_recording(street_bag), 2)[1]
    found = DepthEstimator(Settings(depth_model=tmp_path / "taught", runtime="torch"))(
        example.image
    )
    true = example.depth_map()
    known = np.isfinite(true)
    assert np.mean(abs(found[known] / true[known] - 1)) == pytest.approx(
        held_back_error(tmp_path / "taught"), abs=0.005
    )


def test_an_interrupted_run_resumes_to_the_same_weights(street_bag, tmp_path, monkeypatch, capsys):
    start = tiny_depth_checkpoint(tmp_path / "start")
    batch = depth._batch
    made = []

    def interrupted(*arguments):
        made.append(None)
        if len(made) == 4:
            raise KeyboardInterrupt
        return batch(*arguments)

    assert train(street_bag, start, tmp_path / "whole", 6) == 0
    monkeypatch.setattr(progress, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(depth, "_batch", interrupted)
    assert (
        train(street_bag, start, tmp_path / "resumed", 6) == 130
        and not (tmp_path / "resumed").exists()
    )
    assert train(street_bag, start, tmp_path / "resumed", 7) == 2
    assert train(street_bag, start, tmp_path / "resumed", 6) == 0
    assert "resuming after step 3 of 6" in capsys.readouterr().err and len(made) == 7
    assert (tmp_path / "resumed/model.safetensors").read_bytes() == (
        tmp_path / "whole/model.safetensors"
    ).read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"start", "whole", "resumed"}
