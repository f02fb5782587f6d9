"""Drive a rig through a scene."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from occ_perception.data.frames import Frame, Scan, View
from occ_perception.data.objects import Object
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.datasets.labels import points_in
from occ_perception.datasets.table import Table
from occ_perception.geometry.transforms import inverse, rigid
from occ_perception.messages.labels import truth_messages
from occ_perception.messages.sensors import frame_messages
from occ_perception.simulation.checks import check_number
from occ_perception.simulation.render.sensors import photograph, sweep
from occ_perception.simulation.rig import Rig
from occ_perception.simulation.truth import Shot, true_objects
from occ_perception.simulation.world.collisions import actor_path, rig_path, touches
from occ_perception.simulation.world.scene import Scene
from occ_perception.simulation.world.stage import Stage

START_NS = 1_700_000_000 * 10**9


def simulate(scene: Scene, rig: Rig, frames: int) -> Iterator[tuple[Frame, list[Object]]]:
    """Each frame, with the truth in `base_link`.

    An object that no camera faces has truncation 1 and no image values.
    """
    check_number("frames", frames, 1, whole=True)
    route = rig_path(rig, frames / rig.rate)
    stage = Stage(
        scene,
        (
            i
            for i, actor in enumerate(scene.actors)
            if not (scene.road and touches(actor_path(actor), route))
        ),
    )
    return (_capture(scene, stage, rig, index) for index in range(frames))


def write_drive(out: Path, scene: Scene, rig: Rig, frames: int) -> None:
    """Write the sensors' messages and the truth to a new MCAP bag."""
    drive = simulate(scene, rig, frames)
    with write_bag(Path(out)) as write:
        for index, (frame, truth) in enumerate(
            tqdm(drive, "simulating", frames, unit="frame", disable=None)
        ):
            counts = points_in(Table.from_objects([truth]).box, frame.scans, np.eye(4))
            facts = [{"lidar_points": count} if frame.scans else {} for count in counts]
            for topic, message in (
                *frame_messages(frame, index == 0, compressed=True),
                *truth_messages(frame, truth, facts),
            ):
                write(topic, frame.stamp_ns, message)


def _capture(scene: Scene, stage: Stage, rig: Rig, index: int) -> tuple[Frame, list[Object]]:
    time = index / rig.rate
    stamp = START_NS + round(time * 1e9)
    rng = np.random.default_rng([scene.seed, index])
    odom_from_base = rig.odom_from_base(time)
    moment = stage.at(time, odom_from_base[:2, 3])
    stage_from_base = rigid(odom_from_base[:3, :3])
    views, shots, scans = [], [], []
    if rig.beams:
        points = sweep(moment, rig, stage_from_base @ rig.base_from_lidar, rng)
        scans.append(Scan(points, rig.base_from_lidar, stamp_ns=stamp))
    for name, yaw in rig.cameras:
        mounting = rig.base_from_camera(yaw)
        image, owners = photograph(moment, rig.lens, stage_from_base @ mounting, rng)
        views.append(
            View(rig.lens, mounting, image, name=name, frame_id=f"{name}_optical", stamp_ns=stamp)
        )
        shots.append(Shot(name, rig.lens, stage_from_base @ mounting, owners))
    frame = Frame(
        tuple(views), tuple(scans), stamp, odom_from_output=odom_from_base, name=f"{index:06d}"
    )
    return frame, true_objects(scene, moment, time, inverse(stage_from_base), shots)
