"""The labels of a dataset that `annotate` exported, on the frames of the recording that it came
from.

An export renumbers its frames and moves their axes. Its samples.jsonl says how.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from occ_perception.data.frames import Frame, Scan
from occ_perception.datasets.dataset import Dataset
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.kitti.labels import RECTIFIED
from occ_perception.datasets.labels import Export, Labels
from occ_perception.datasets.table import DONT_CARE, Table, known
from occ_perception.datasets.text import expecting, read_json_lines
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.columns import CENTRE, SIZE, YAW
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

SAMPLES = "samples.jsonl"
_SAME_OBJECT = 0.2
"""Metres. Two cameras' labels of one class with centres this near are one object."""
_OUR_CLASSES = {"animal": "dog", "human.pedestrian.stroller": "stroller"}
_Row = dict[str, Any]


def with_source(labels: Labels | None, *folders: Path) -> Labels | None:
    """The labels, knowing that they are an export if one of these folders says so."""
    for folder in folders:
        if labels is not None and (folder / SAMPLES).is_file():
            return replace(
                labels, export=Export(folder, partial(_on_source_frames, labels, folder / SAMPLES))
            )
    return labels


@dataclass(frozen=True)
class _SourceFrame:
    """One frame of the recording, read from the export's files."""

    key: FrameKey
    load: Callable[[], Frame]

    def scans(self) -> tuple[Scan, ...]:
        return self.load().scans


def _on_source_frames(labels: Labels, path: Path) -> Labels:
    places = {key.name: place for place, key in enumerate(labels.frames)}
    frames: dict[FrameKey, list[_Row]] = defaultdict(list)
    with expecting(path, "a list of samples"):
        for row in read_json_lines(path):
            if row["sample"] in places:
                frames[_source_key(row)].append(row | {"place": places[row["sample"]]})
        groups = list(frames.values())
        is_kitti = any("camera" in rows[0] for rows in groups)
        if is_kitti and any("output_from_camera" not in rows[0] for rows in groups):
            return Labels(
                list(frames), Table.of(0), partial(_refuse_placing, path), labels.recording
            )
        table = _kitti_table(labels, groups) if is_kitti else _nuscenes_table(labels, groups)

    def labels_from(index: int, key: FrameKey) -> Array | None:
        row = groups[index][0]
        output_from = {row["frame_id"]: np.eye(4)}
        if row.get("output_from_rectified") is not None:
            output_from[RECTIFIED] = np.array(row["output_from_rectified"]) @ BODY_FROM_OPTICAL.T
        if key.frame_id not in output_from:
            return None
        place = row["place"]
        labels_from_output = np.eye(4) if is_kitti else labels.placing(place, labels.frames[place])
        return labels_from_output @ output_from[key.frame_id]

    def recording() -> Any:
        samples = {record.key.name: record for record in labels.recording().records}  # type: ignore[union-attr]
        records: list[Any] = [
            _SourceFrame(key, partial(_load, samples, key, rows)) for key, rows in frames.items()
        ]
        return Dataset(records, table.cameras, ["lidar"])

    return Labels(list(frames), table, labels_from, recording)


def _source_key(row: _Row) -> FrameKey:
    is_named = row["sequence"] is not None or row.get("standalone", True)
    return FrameKey(
        row["frame"] if is_named else None,
        row["sequence"],
        row["stamp_ns"],
        row.get("frame_id", ""),
    )


def _refuse_placing(path: Path, index: int, key: FrameKey) -> Array:
    raise InputError(
        f"{path} is from version 0.1.0, which did not say where the cameras were; "
        "annotate the recording again, to another --out"
    )


def _camera_name(row: _Row) -> str:
    """An export's images are rectified and upright, so its image boxes may not compare with a
    run's."""
    return row["camera"] if row["same_pixels"] else f"{row['camera']}, rectified"


def _kitti_table(labels: Labels, groups: Sequence[Sequence[_Row]]) -> Table:
    """The samples of each frame together, in the output frame."""
    rows_of = labels.objects.by_frame(len(labels.frames))
    tables = []
    for index, samples in enumerate(groups):
        views = []
        for sample in samples:
            table = labels.objects[rows_of[sample["place"]]]
            boxes = _in_output_frame(table.box, np.array(sample["output_from_camera"]))
            cameras = np.full(len(table), _camera_name(sample))
            views.append(
                replace(table, frame=np.full(len(table), index), box=boxes, camera=cameras)
            )
        tables.append(_each_object_once(Table.join(views)))
    return Table.join(tables)


def _in_output_frame(boxes: Array, output_from_camera: Array) -> Array:
    """KITTI gives a box's foot and its heading as a level camera would see them.

    This one may look down.
    """
    output_from_label = output_from_camera @ BODY_FROM_OPTICAL.T
    half_height = boxes[:, 5:6] / 2 * (0, 0, 1)
    centres = apply(output_from_label, boxes[:, CENTRE] - half_height) + half_height
    axes = output_from_label[:3, :3]
    headings = np.column_stack([np.cos(boxes[:, YAW]), np.sin(boxes[:, YAW])]) @ axes[:, :2].T
    headings -= headings[:, 2:] * axes[:, 2] / axes[2, 2]
    return np.column_stack([centres, boxes[:, SIZE], np.arctan2(headings[:, 1], headings[:, 0])])


def _each_object_once(table: Table) -> Table:
    """An object that several cameras see keeps its least truncated label."""
    table = table[np.argsort(table.truncation, kind="stable")]
    near = np.linalg.norm(table.box[:, None, :3] - table.box[:, CENTRE], axis=2) < _SAME_OBJECT
    same = near & (table.label[:, None] == table.label) & (table.camera[:, None] != table.camera)
    is_repeat = np.tril(same, -1).any(axis=1)
    is_filler = (table.label == DONT_CARE) & ~known(table.amodal_box2d)
    return table[~is_repeat & ~is_filler]


def _nuscenes_table(labels: Labels, groups: Sequence[Sequence[_Row]]) -> Table:
    """Under our own class names, and without the radar counts that would call for the benchmark's
    filters."""
    frame_of_place = np.full(len(labels.frames), -1)
    frame_of_place[[rows[0]["place"] for rows in groups]] = np.arange(len(groups))
    table = labels.objects
    names = [_OUR_CLASSES.get(name, name) for name in table.label.tolist()]
    is_ridden = (table.label == "bicycle") & (table.attribute == "cycle.with_rider")
    table = replace(
        table,
        frame=frame_of_place[table.frame],
        label=np.where(is_ridden, "cyclist", names),
        radar_points=np.full(len(table), np.nan),
    )
    return table[table.frame >= 0]


def _load(samples: dict[Any, Any], key: FrameKey, rows: Sequence[_Row]) -> Frame:
    frames = [samples[row["sample"]].load() for row in rows]
    frame = frames[0]
    if "camera" in rows[0]:
        poses = [np.array(row["output_from_camera"]) for row in rows]
        views = tuple(
            replace(each.views[0], output_from_camera=pose, name=_camera_name(row))
            for each, pose, row in zip(frames, poses, rows, strict=True)
        )
        output_from_lidar = poses[0] @ inverse(frame.views[0].output_from_camera)
        scans = tuple(replace(scan, output_from_lidar=output_from_lidar) for scan in frame.scans)
        frame = replace(frame, views=views, scans=scans)
    return replace(
        frame,
        name=key.name or "",
        sequence=key.sequence,
        stamp_ns=key.stamp_ns or 0,
        frame_id=key.frame_id,
    )
