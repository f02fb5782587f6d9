"""Datasets as ROS 2 bags, with their ground truth."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from occ_perception.data.frames import Frame
from occ_perception.datasets.bag.writer import write_bag
from occ_perception.datasets.dataset import FrameFiles
from occ_perception.datasets.kitti.folder import KittiFolder
from occ_perception.datasets.kitti.labels import read_kitti_labels
from occ_perception.datasets.labels import Labels, points_in
from occ_perception.datasets.nuscenes.labels import read_nuscenes_labels
from occ_perception.datasets.recording import existing, find_dataset
from occ_perception.datasets.table import Table, known
from occ_perception.messages.labels import truth_messages
from occ_perception.support.errors import InputError
from occ_perception.support.files import new_folder


def convert(
    path: str | Path, out: Path, sequences: Sequence[str] = (), storage: str = "sqlite3"
) -> dict[Path, int]:
    """Write a bag, or for several sequences a folder with a bag for each.

    Returns the frames in each bag.
    """
    with new_folder(out) as folder:
        dataset = find_dataset(existing(path))
        if dataset is None:
            raise InputError(
                f"{path} is neither a KITTI folder nor a nuScenes folder; check the path"
            )
        records: Sequence[FrameFiles] = dataset.records
        groups = {
            name or "": list(group)
            for name, group in groupby(records, lambda record: record.key.sequence)
        }
        for name in (name for name in sequences if name not in groups):
            raise InputError(
                f"{path} has no sequence '{name}'; choose from: {', '.join(groups) or 'none'}"
            )
        groups = {
            name: group for name, group in groups.items() if name in sequences or not sequences
        }
        if isinstance(dataset, KittiFolder):
            labels = read_kitti_labels(dataset)
        else:
            labels = read_nuscenes_labels(dataset.tables, dataset.records)
        written = {}
        for name, group in groups.items():
            if Path(name).name != name or name == "..":
                raise InputError(f"the sequence name '{name}' cannot name a folder; rename it")
            part = name if len(groups) > 1 else ""
            _write(folder / part, group, labels, storage)
            written[out / part] = len(group)
    return written


def _write(
    folder: Path, records: Sequence[FrameFiles], labels: Labels | None, storage: str
) -> None:
    places = {key: i for i, key in enumerate(labels.frames)} if labels else {}
    rows = labels.objects.by_frame(len(places)) if labels else []
    rig = None
    with write_bag(folder, storage) as write:
        for record in tqdm(records, folder.name, unit="frame", disable=None):
            frame = record.load()
            messages = list(record.messages(frame, record.rig is not rig, compressed=True))
            if labels and (index := places.get(record.key)) is not None:
                table = labels.objects[rows[index]].moved(
                    np.linalg.inv(labels.placing(index, record.key))
                )
                table = _completed(table, frame)
                messages += truth_messages(frame, table.objects(), table.rows())
            for topic, message in messages:
                write(topic, frame.stamp_ns, message)
            rig = record.rig


def _completed(table: Table, frame: Frame) -> Table:
    """With points counted, and with the ids that join a label's 2D and 3D messages."""
    counts = np.where(
        known(table.lidar_points), table.lidar_points, points_in(table.box, frame.scans, np.eye(4))
    )
    ids = np.array(
        [track or f"{frame.name}-{row}" for row, track in enumerate(table.track.tolist())], str
    )
    return replace(table, lidar_points=counts, track=ids)
