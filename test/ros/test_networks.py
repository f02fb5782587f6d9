"""The nodes that run networks, when those are slow or not yet built."""

from itertools import islice

import filelock
import numpy as np
import pytest
from models.yolo_files import yolo_file

from occ_perception import Settings
from occ_perception.datasets.recording import open_recording
from occ_perception.geometry.boxes import iou_2d
from occ_perception.messages.images import image_message, read_masks
from occ_perception.messages.objects import read_detections
from occ_perception.messages.types import DETECTIONS_2D, DIAGNOSTICS, IMAGE, header, stamp_of
from occ_perception.models.detector import Detector
from occ_perception.ros.processes import NodeProcesses
from occ_perception.ros.tools.player import playing


def listen(player, topic, kind):
    heard = []
    player.listen(topic, kind, heard.append)
    return heard


def counts(statuses):
    return {
        v.key: int(v.value)
        for v in statuses[-1].status[0].values
        if v.key in ("frames", "dropped", "followed")
    }


@pytest.mark.parametrize("follow", [True, False])
def test_images_that_overrun_the_detector_are_followed_or_else_dropped_and_counted(
    street_bag, follow
):
    """Four images come at once, so the detector is busy with the first when the others arrive."""
    views = [frame.views[0] for frame in islice(open_recording(street_bag), 5)]
    first, *burst = (
        image_message(header(view.stamp_ns, view.frame_id), view.image) for view in views
    )
    settings = Settings(profile="lidar", runtime="openvino", follow_boxes=follow)
    with playing(settings, NodeProcesses(settings, nodes=("detection_node",))) as player:
        heard = listen(player, "detections_2d", DETECTIONS_2D)
        statuses = listen(player, "/diagnostics", DIAGNOSTICS)
        player.connect([("image", first)])
        player.publish("image", first)
        assert player.spin_until(lambda: bool(heard), 300)
        for message in burst:
            player.publish("image", message)
        assert player.spin_until(
            lambda: counts(statuses)["frames"] + counts(statuses)["dropped"] == 5, 60
        )
        assert player.spin_until(lambda: len(heard) == counts(statuses)["frames"], 60)
    stamps = [stamp_of(message) for message in heard]
    tally = counts(statuses)
    assert stamps == sorted(set(stamps)) and stamps[-1] == views[-1].stamp_ns
    assert (tally["followed"] > 0, tally["dropped"] > 0) == (follow, not follow)
    last = read_detections(heard[-1], {})
    true = Detector(settings)(views[-1].image)
    assert np.median(iou_2d(true.boxes[true.scores > 0.75], last.boxes).max(axis=1)) > 0.7


def test_a_node_says_that_it_is_building_and_then_publishes_its_detectors_masks(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("OCC_PERCEPTION_CACHE", str(tmp_path))
    settings = Settings(
        profile="lidar", runtime="openvino", detector_model=yolo_file(tmp_path, masks=True)
    )
    image = np.zeros((320, 320, 3), np.uint8)
    image[100:148, 60:108, 0] = 255
    message = image_message(header(10**9, "camera"), image)
    Detector(settings).prepare(320, 320)
    (engine,) = tmp_path.glob("*.engine")
    engine.unlink()
    with playing(settings, NodeProcesses(settings, nodes=("detection_node",))) as player:
        masks = listen(player, "masks", IMAGE)
        statuses = listen(player, "/diagnostics", DIAGNOSTICS)
        player.connect([("image", message)])
        with filelock.FileLock(engine.with_suffix(".lock")):
            player.publish("image", message)
            assert player.spin_until(
                lambda: "build-engines --size 320x320" in statuses[-1].status[0].message, 60
            )
        assert player.spin_until(lambda: bool(masks), 120)
    assert ((read_masks(masks[0]) > 0) == (image[..., 0] > 0)).mean() > 0.999
