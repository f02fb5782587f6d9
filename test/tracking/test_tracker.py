import math
from dataclasses import replace

import numpy as np
import pytest
from scenes import LIDAR, drive, iou_3d, nearest, perceive

from occ_perception import Detections, Pipeline
from occ_perception.geometry.transforms import apply, from_euler, inverse
from occ_perception.simulation import Actor

STREET = [
    Actor("hatchback", 16, -3.5),
    Actor("saloon", 23, -3.5),
    Actor("suv", 30, 3.5, yaw=math.pi, velocity=(-7, 0)),
]


@pytest.fixture(scope="module")
def passing():
    return list(drive(STREET, 12, speed=6.0, yaw_rate=0.05))


def follow(frames, settings=LIDAR):
    pipeline = Pipeline(settings)
    return [pipeline(frame) for frame in frames]


def test_ids_velocities_and_states_from_a_moving_rig(passing):
    results = follow(frame for frame, _ in passing)
    assert [item.velocity for item in results[0]] == [None] * len(results[0])
    for number, true in enumerate(passing[-1][1]):
        assert (
            len(
                {
                    nearest(found, truth[number]).track
                    for found, (_, truth) in zip(results, passing, strict=True)
                }
            )
            == 1
        )
        found = nearest(results[-1], true)
        assert found.moving == true.moving
        assert found.velocity == pytest.approx(true.velocity, abs=0.7 if true.moving else 0.2)
        assert iou_3d(found.box, true.box) > 0.75
    assert math.cos(found.box[6] - true.box[6]) > 0.99


def test_ids_hold_with_no_ego_pose(passing):
    results = follow(replace(frame, odom_from_output=None) for frame, _ in passing)
    assert len({item.track for found in results for item in found}) == len(STREET)
    assert {(item.velocity, item.moving) for item in results[-1]} == {(None, None)}


def test_tracks_end_when_time_goes_back_or_frames_are_unrelated(passing):
    first = passing[0][0]
    second = passing[1][0]
    for frames in (
        (second, first),
        (first, replace(second, standalone=True)),
        (first, replace(second, sequence="other")),
    ):
        before, after = follow(frames)
        assert after and not {item.track for item in before} & {item.track for item in after}


def test_a_pedestrian_who_passes_behind_a_van_keeps_one_id():
    actors = [Actor("van", 9, 0), Actor("pedestrian", 13, -3, yaw=math.pi / 2, velocity=(0, 1.7))]
    results = perceive(actors, 18, rate=5.0)
    people = [[item for item in found if item.label == "pedestrian"] for found, _ in results]
    assert {len(found) for found in people} == {1} and len(
        {found[0].track for found in people}
    ) == 1
    hidden = [
        person
        for (person,), (_, truth) in zip(people, results, strict=True)
        if truth[1].visible_fraction == 0
    ]
    van = nearest(results[-1][0], results[-1][1][0])
    assert len(hidden) >= 4 and hidden[-1].time_since_seen > hidden[0].time_since_seen > 0
    assert {(p.box2d, p.visible_fraction, p.occlusion, p.occluded_by) for p in hidden[1:-1]} == {
        (None, 0, 1, van.track)
    }
    assert people[-1][0].time_since_seen == 0


def test_an_undetected_object_stays_for_the_hold_time_unless_its_place_is_empty():
    car, empty = (next(drive(actors))[0] for actors in ([Actor("saloon", 12, 0)], []))
    missed = replace(car, views=(replace(car.views[0], detections=Detections()),))

    def counts(later):
        frames = (
            replace(frame, stamp_ns=i * 10**8, scans=(replace(frame.scans[0], stamp_ns=i * 10**8),))
            for i, frame in enumerate([car] * 4 + [later] * 12)
        )
        return [len(found) for found in follow(frames, LIDAR.updated({"hold_time": 1.0}))][4:]

    assert counts(missed) == [1] * 10 + [0] * 2
    assert counts(empty) == [1] * 2 + [0] * 10


def test_two_cameras_and_two_lidars_feed_one_set_of_tracks():
    frame, truth = next(drive([Actor("saloon", 12, 2), Actor("pedestrian", 9, -2)]))
    view = frame.views[0]
    scan = frame.scans[0]
    shift = from_euler(0, 0, 1.0, (0, 0.1, 0))
    other = replace(
        scan,
        name="second",
        points=apply(inverse(shift), scan.points[1::2, :3]),
        output_from_lidar=scan.output_from_lidar @ shift,
    )
    frame = replace(
        frame,
        views=(view, replace(view, name="twin")),
        scans=(replace(scan, points=scan.points[::2]), other),
    )
    objects = Pipeline(LIDAR)(frame)
    assert [item.detections.keys() for item in objects] == [{"camera", "twin"}] * 2
    assert iou_3d(nearest(objects, truth[0]).box, truth[0].box) > 0.75


def test_a_car_that_is_detected_twice_is_one_object():
    frame, (car,) = next(drive([Actor("saloon", 12, 2)]))
    twice = Detections(
        [car.box2d, car.box2d + np.array([25, 0, 0, 0])], [0.99, 0.98], ["car", "truck"]
    )
    assert [
        item.label
        for item in Pipeline(LIDAR)(
            replace(frame, views=(replace(frame.views[0], detections=twice),))
        )
    ] == ["car"]


def test_a_far_detection_with_no_points_does_not_take_a_track_behind_the_camera():
    frames = [
        frame for frame, _ in drive([Actor("saloon", 14, 3.2, yaw=math.pi, velocity=(-12, 0))], 20)
    ]
    far = Detections([[296, 119, 303, 125]], [0.99], ["car"])
    last = replace(frames[-1], views=(replace(frames[-1].views[0], detections=far),), scans=())
    results = follow([*frames[:-1], last])
    passed, new = sorted(results[-1], key=lambda item: item.box[0])
    assert passed.track == results[0][0].track != new.track
    assert passed.box[0] < 0 and not passed.detections and new.detections
