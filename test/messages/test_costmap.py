from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from occ_perception.data.objects import Object
from occ_perception.geometry.boxes import contains
from occ_perception.messages.clouds import clearing_message, obstacles_message, read_cloud
from occ_perception.messages.types import header

FILE = Path(__file__).parents[2] / "config/nav2_costmap.yaml"


@pytest.mark.parametrize("yaw", [0, 0.3, 2.0])
def test_the_clearing_rays_cross_every_cell_that_can_be_marked(yaw):
    costmap = yaml.safe_load(FILE.read_text())["local_costmap"]["local_costmap"]["ros__parameters"]
    layer = costmap["amodal_layer"]
    cells = round(costmap["width"] / costmap["resolution"])
    assert (
        layer["sweep"]["raytrace_max_range"]
        > layer["footprints"]["obstacle_max_range"]
        > costmap["width"] / 2**0.5
    )
    ring = read_cloud(clearing_message(header(0, "base_link"))) @ (1, 1j, 0) * np.exp(1j * yaw)
    ends = ring / np.maximum(abs(ring.real), abs(ring.imag)) * (cells / 2 - 0.01) + cells / 2 * (
        1 + 1j
    )
    marks = np.ones((cells, cells), np.uint8)
    for end in ends:
        cv2.line(marks, (cells // 2, cells // 2), (int(end.real), int(end.imag)), 0)
    assert not marks.any()


@pytest.mark.parametrize("yaw", [0, 0.3, np.pi / 4])
def test_a_footprint_marks_every_cell_inside_it(yaw):
    cell = yaml.safe_load(FILE.read_text())["local_costmap"]["local_costmap"]["ros__parameters"][
        "resolution"
    ]
    box = np.array([9.01, 2.02, 0, 4.4, 1.8, 1.5, yaw])
    points = read_cloud(obstacles_message(header(0, "base_link"), [Object("1", "car", 1.0, box)]))
    marked = set(map(tuple, np.floor(points[:, :2] / cell).astype(int).tolist()))
    cells = np.mgrid[100:260, -40:120, 0:1].reshape(3, -1).T
    inside = cells[contains(box, (cells + 0.5) * cell, -cell), :2]
    assert len(inside) > 2500
    assert set(map(tuple, inside.tolist())) <= marked
