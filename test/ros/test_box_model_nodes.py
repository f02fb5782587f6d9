"""A box model in the live nodes."""

import numpy as np
import pytest
from models.box_files import box_checkpoint
from scenes import drive

from occ_perception import Pipeline, Settings, read_objects
from occ_perception.messages.objects import detections_message
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.types import DETECTIONS_3D, header
from occ_perception.ros.processes import NodeProcesses
from occ_perception.ros.tools.player import LOCK_STEP_TIMEOUT, playing
from occ_perception.simulation import Actor


def messages(frame, first):
    view = frame.views[0]
    return [
        (
            "detections_2d",
            detections_message(header(view.stamp_ns, view.frame_id), view.detections),
        ),
        *frame_messages(frame, first),
    ]


@pytest.mark.parametrize(("node", "topic"), [("box_node", "tracks"), ("scoring_node", "scored_3d")])
def test_a_node_that_fits_waits_for_the_image_and_gives_the_boxes_of_the_pipeline(
    node, topic, tmp_path_factory
):
    model = box_checkpoint(tmp_path_factory.mktemp("model"))
    settings = Settings(
        lidars=(),
        depth_model="none",
        box_model=model,
        runtime="torch",
        sync_timeout=LOCK_STEP_TIMEOUT,
    )
    frames = [
        frame
        for frame, _ in drive([Actor("saloon", 10, 2.4), Actor("hatchback", 16, -3.0)], 2, beams=0)
    ]
    pipeline = Pipeline(settings)
    heard = []
    with playing(settings, NodeProcesses(settings, nodes=(node,))) as player:
        player.listen(topic, DETECTIONS_3D, heard.append)
        player.connect(messages(frames[0], True))
        for count, frame in enumerate(frames, 1):
            for name, message in messages(frame, count == 1):
                player.publish(name, message)
            assert player.spin_until(lambda count=count: len(heard) == count, 60)
            live = read_objects(heard[-1])
            direct = pipeline(frame)
            assert [item.range_source for item in live] == ["model"] * 2
            assert np.array([item.box for item in live]) == pytest.approx(
                np.array([item.box for item in direct]), abs=1e-3
            )
