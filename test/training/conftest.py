from dataclasses import replace

import pytest
from models.box_files import backbone_folder
from scenes import RIG

from occ_perception.simulation import Actor, Scene, write_drive


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    return backbone_folder(tmp_path_factory.mktemp("resnet"))


@pytest.fixture(scope="session")
def car_bags(tmp_path_factory):
    """Two drives past cars at several headings, of which some hide others."""
    folder = tmp_path_factory.mktemp("cars")
    places = [(10, 3.5), (17, 4.5), (12, -4), (19, -4.5), (22, 0), (14, 9), (27, 3)]
    for drive in (0, 1):
        cars = [
            Actor("saloon", x, y, 0.9 * i + drive, look=i + 9 * drive)
            for i, (x, y) in enumerate(places)
        ]
        write_drive(
            folder / f"drive {drive}",
            Scene(cars),
            replace(RIG, speed=4.0, rate=2.0, columns=500),
            2,
        )
    return [folder / "drive 0", folder / "drive 1"]
