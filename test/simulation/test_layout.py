from itertools import combinations

import numpy as np
import pytest

from occ_perception.config import Settings
from occ_perception.geometry.boxes import footprint_overlap, iou_2d
from occ_perception.models.detector import Detector
from occ_perception.simulation import Actor, Rig, Scene, simulate, street

SMALL = Rig(width=64, height=32, beams=4, columns=100)


def test_a_seed_gives_one_drive():
    def record(seed):
        frame, truth = next(simulate(street(seed, 1), SMALL, 1))
        return (
            frame.views[0].image.tobytes(),
            frame.scans[0].points.tobytes(),
            [item.box.tolist() for item in truth],
        )

    first, again, other = record(3), record(3), record(4)
    assert first == again
    assert all(ours != theirs for ours, theirs in zip(first, other, strict=True))


def test_a_street_has_every_class_and_some_of_it_moves():
    actors = street(0, 30).actors
    assert {actor.label for actor in actors} == {
        "car",
        "truck",
        "bus",
        "pedestrian",
        "cyclist",
        None,
    }
    assert {"wall", "pole"} <= {actor.kind for actor in actors}
    for label in ("car", "pedestrian"):
        assert {any(actor.velocity) for actor in actors if actor.label == label} == {True, False}


@pytest.mark.parametrize("time", [0, 2.5, 5])
def test_no_two_actors_overlap(time):
    boxes = [
        np.array([*actor.position_at(time), 0, *actor.extent, actor.yaw])
        for actor in street(1, 5).actors
    ]
    assert max(footprint_overlap(a, b) for a, b in combinations(boxes, 2)) == 0


def test_the_fleet_takes_its_size_and_parking_angle():
    cars = [
        actor
        for actor in street(2, car_size=(3.9, 1.6, 1.55), car_yaw=0.8).actors
        if actor.label == "car"
    ]
    assert np.mean([car.extent for car in cars], axis=0) == pytest.approx(
        (3.9, 1.6, 1.55), rel=0.03
    )
    assert [car.yaw % np.pi for car in cars if not any(car.velocity)] == pytest.approx(
        [0.8] * sum(not any(car.velocity) for car in cars), abs=0.08
    )


def test_on_a_road_the_rig_runs_into_nothing():
    scene = Scene([Actor("saloon", 8, 0), Actor("saloon", 8, 3.2)], street(0, 1).road)
    _, truth = next(simulate(scene, SMALL, 20))
    assert [item.track for item in truth] == ["1"]


def test_the_real_detector_finds_most_unhidden_objects_within_30_m():
    detector = Detector(Settings())
    hits = []
    for seed in range(3):
        for frame, truth in simulate(street(seed, 12), Rig(beams=0, rate=0.25), 3):
            found = detector(frame.views[0].image)
            for item in truth:
                if (
                    item.truncation <= 0.1
                    and item.visible_fraction >= 0.9
                    and np.hypot(*item.box[:2]) <= 30
                ):
                    overlaps = iou_2d(item.box2d[None], found.boxes)[0]
                    hits.append((overlaps[np.array(found.classes) == item.label] >= 0.5).any())
    assert len(hits) >= 30
    assert np.mean(hits) >= 0.8
