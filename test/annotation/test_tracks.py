from dataclasses import replace

import numpy as np
import pytest
from annotation.labelling import annotator_of, best_iou, label
from scenes import LIDAR, drive, nearest

from occ_perception import Detections, Pipeline
from occ_perception.annotation.jobs.job import Job
from occ_perception.annotation.method import Method
from occ_perception.geometry.projection import image_boxes
from occ_perception.geometry.transforms import from_euler
from occ_perception.simulation import Actor

PARKED, PASSING, CYCLIST = range(3)
STREET = [
    Actor("hatchback", 16, -3.5, size=(3.7, 1.65, 1.45)),
    Actor("saloon", 11, 0.5, velocity=(8.0, 0.0)),
    Actor("cyclist", 9, 3.5, velocity=(6.0, 0.0)),
    Actor("suv", 19, 6.5),
    *(Actor("pole", x, y) for x in (-6, 4, 13, 27) for y in (-7, 9)),
    Actor("wall", 32, -6, yaw=1.2),
]


@pytest.fixture(scope="module")
def street():
    """Two of the cars go undetected at first and in the middle, and the cyclist is taken for a
    walker."""
    frames, truths = zip(*drive(STREET, 8, speed=5.0, rate=5.0), strict=True)
    spoiled = []
    for i, (frame, truth) in enumerate(zip(frames, truths, strict=True)):
        seen = [
            o
            for o in truth
            if o.box2d is not None and (int(o.track) > PASSING or i not in (0, 3, 4))
        ]
        names = [o.label.replace("cyclist", "pedestrian") for o in seen]
        found = Detections([o.box2d for o in seen], np.full(len(seen), 0.93), names)
        spoiled.append(replace(frame, views=(replace(frame.views[0], detections=found),)))
    return spoiled, truths


def followed(labels, truths, actor):
    true = [next(o for o in truth if o.track == str(actor)) for truth in truths]
    ious = np.array([best_iou(objects, one.box) for objects, one in zip(labels, true, strict=True)])
    return [nearest(objects, one) for objects, one in zip(labels, true, strict=True)], ious


@pytest.mark.parametrize("pose", ["recorded", "drifting", "none"])
def test_each_track_has_one_size_its_state_and_a_box_in_undetected_frames(street, tmp_path, pose):
    frames, truths = street
    if pose == "drifting":
        drift = [from_euler(0, 0, 0, (0.05 * i + 0.1 * (i % 2), 0, 0)) for i in range(len(frames))]
        frames = [
            replace(f, odom_from_output=d @ f.odom_from_output)
            for f, d in zip(frames, drift, strict=True)
        ]
    labels = label(frames, tmp_path, pose=pose != "none")
    for actor, speed in ((PARKED, 0), (PASSING, 8)):
        items, ious = followed(labels, truths, actor)
        assert ious.min() > 0.75
        assert len({(item.track, item.moving, *item.box[3:6]) for item in items}) == 1 and items[
            0
        ].moving == (speed > 0)
        assert np.allclose([item.velocity for item in items], (speed, 0, 0), atol=0.6)
        assert items[3].box2d is None and items[3].time_since_seen > 0
    assert followed(labels, truths, CYCLIST)[0][4].label == "cyclist"
    assert {len(objects) for objects in labels} == {4}


def test_whole_tracks_beat_the_live_path_and_points_alone(street, tmp_path):
    frames, truths = street
    pipeline = Pipeline(LIDAR)
    rivals = (
        [pipeline(frame) for frame in frames],
        label(frames, tmp_path, Job(Method(shapes=False, motion=False))),
    )
    ours, live, points = (
        np.mean([followed(labels, truths, actor)[1] for actor in (PARKED, PASSING)])
        for labels in (label(frames, tmp_path), *rivals)
    )
    assert ours > live + 0.05 and live > points > 0.2


def test_a_track_is_joined_across_a_gap_longer_than_the_live_hold(street, tmp_path):
    frames, truths = street
    labels = label(frames, tmp_path, settings=LIDAR.updated({"hold_time": 0.0}))
    for actor in (PARKED, PASSING):
        assert len({item.track for item in followed(labels, truths, actor)[0]}) == 1


def test_an_object_seen_too_briefly_to_tell_counts_as_moving(tmp_path):
    frames = [frame for frame, _ in drive([Actor("saloon", 45, 0)], 2, rate=30.0, beams=16)]
    (track,) = annotator_of(frames, tmp_path, settings=LIDAR.updated({"min_existence": 0.1})).kept
    assert track.moving and track.sparse


def test_two_cameras_give_one_box_only_with_cross_view_nms(tmp_path):
    ((frame, _),) = drive([Actor("saloon", 10, 3)], cameras=(("front", 0.0), ("left", 0.5)))
    box = np.array([[10, 3, 0.72, 4.55, 1.8, 1.44, 0]])
    views = [
        replace(
            v,
            detections=Detections(
                image_boxes(box, v.camera, v.output_from_camera)[0], [0.93], ["car"]
            ),
        )
        for v in frame.views
    ]
    frame = replace(frame, views=tuple(views))
    ((item,),) = label([frame], tmp_path)
    assert set(item.detections) == {"front", "left"} and item.moving is None
    assert len(label([frame], tmp_path, Job(Method(cross_view=False)))[0]) == 2
