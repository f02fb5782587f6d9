"""Training on CUDA, from random weights on a simulated street.

It needs no download, data or ROS:  pytest --noconftest -s test/training/test_gpu.py
"""

import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from models.box_files import SIZES, backbone_folder

from occ_perception import Settings
from occ_perception.datasets.table import Table
from occ_perception.geometry.projection import image_boxes
from occ_perception.models.boxes.estimator import BoxEstimator
from occ_perception.models.boxes.spec import MODELS
from occ_perception.simulation import Actor, Rig, Scene, simulate
from occ_perception.training import progress
from occ_perception.training.boxes import train as boxes
from occ_perception.training.boxes.examples import _examples
from occ_perception.training.boxes.measures import given_boxes, labels_in

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="PyTorch has no NVIDIA GPU, so nothing trained on one"
)
STEPS = 200


@pytest.mark.parametrize("model", MODELS)
def test_it_learns_on_cuda_through_an_interruption(model, tmp_path, monkeypatch, capsys):
    cars = [Actor("saloon", 12 + 2 * i, 7 - 3 * i, 1.1 * i, look=i) for i in range(6)]
    frame, truth = next(simulate(Scene(cars), Rig(beams=0), 1))
    view = frame.views[0]
    step = boxes._Learner.step
    times = []
    table = labels_in(view, Table.from_objects([truth]))
    whole = image_boxes(table.box, view.camera, view.output_from_camera)[0]
    table = replace(table, amodal_box2d=whole, pixel_ratio=table.visible_fraction)

    def interrupted(learner, number):
        assert next(learner.network.parameters()).is_cuda
        monkeypatch.setattr(progress, "_SAVE_SECONDS", 0 if number == STEPS // 2 else 1e9)
        times.append(time.perf_counter())
        if len(times) == STEPS // 2 + 2:
            raise KeyboardInterrupt
        return step(learner, number)

    monkeypatch.setattr(boxes._Learner, "step", interrupted)
    plan = boxes.Plan(model, "pixel_ratio", str(backbone_folder(tmp_path)), STEPS, 0)
    arguments = next(_examples(view, table, SIZES)), SIZES, plan, tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        boxes.train_boxes(*arguments)
    losses = boxes.train_boxes(*arguments)
    with capsys.disabled():
        print(
            f"\n{model} on {torch.cuda.get_device_name()}: "
            f"{1e3 * np.median(np.diff(times)):.1f} ms a step; loss {losses}"
        )
    assert len(times) == STEPS + 1 and losses["after"] < 0.3 * losses["before"]
    estimator = BoxEstimator(
        Settings(box_model=tmp_path / "model", runtime="torch", full_extent_boxes=True)
    )
    found = np.array(
        [
            box
            for box, _ in estimator(replace(view, detections=given_boxes(table))).estimates.values()
        ]
    )
    assert np.median(np.hypot(*(found - table.box)[:, :2].T)) < 1
    assert np.median(np.cos(found[:, 6] - table.box[:, 6])) > 0.95
