"""KITTI's labels and result files: a file a frame, a file a sequence, and raw tracklets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.kitti.folder import (
    CAMERA_BODY,
    LIDAR,
    KittiFolder,
    Record,
    object_records,
)
from occ_perception.datasets.kitti.text import Row, read_numbers, read_rows
from occ_perception.datasets.labels import Labels
from occ_perception.datasets.table import Table
from occ_perception.datasets.text import expecting
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.columns import SIZE
from occ_perception.geometry.projection import image_boxes
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

RECTIFIED = "rectified"
"""KITTI's label frame, turned so that x is forward and z up."""
NEIGHBOURS = {"van": "car", "person_sitting": "pedestrian"}
_SPELLINGS = {"person": "person_sitting", "person_(sitting)": "person_sitting"}
_TRACKLETS = "tracklet_labels.xml"


def read_objects(
    rows: Sequence[Row], frames: Sequence[int], tracks: Sequence[str] | str = ""
) -> Table:
    """Lines of the object format, with boxes in `RECTIFIED`."""
    try:
        with_scores = [(*words, "1") if len(words) == 15 else words for _, words in rows]
        values = np.array([words[1:] for words in with_scores], float)
        values = values.reshape(len(rows), 15)
    except ValueError:
        values = np.full((len(rows), 15), np.nan)
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
        read_numbers(rows[row][0], rows[row][1][1:], (14, 15))
    for row in np.flatnonzero((values[:, 5:7] < values[:, 3:5]).any(axis=1)).tolist():
        raise InputError(
            f"{rows[row][0]} has a box that ends before it starts; write left, top, right, bottom"
        )
    truncation, level, _, *_, height, width, length, x, y, z, rotation, score = values.T
    boxes = np.column_stack([z, -x, height / 2 - y, length, width, height, -rotation - np.pi / 2])
    return Table.of(
        len(rows),
        frame=frames,
        track=tracks,
        **_classes([words[0] for _, words in rows]),
        score=score,
        box=np.where(
            (boxes[:, SIZE] > 0).all(axis=1, keepdims=True) & (z[:, None] > -1000), boxes, np.nan
        ),
        amodal_box2d=np.where(values[:, 5:6] > 0, values[:, 3:7], np.nan),
        truncation=np.where(truncation < 0, np.nan, np.minimum(truncation, 1)),
        occlusion_level=np.where(level < 0, np.nan, level),
    )


def read_tracks(rows: Sequence[Row]) -> Table:
    """Lines of the tracking format. `frame` is KITTI's frame number."""
    for place, words in rows:
        if len(words) < 3 or not words[0].isdecimal():
            raise InputError(
                f"{place} does not start with a frame number, a track and a class; correct it"
            )
    tracks = ["" if words[1] == "-1" else words[1] for _, words in rows]
    frames = [int(words[0]) for _, words in rows]
    return read_objects([(place, words[2:]) for place, words in rows], frames, tracks)


def labels_alone(folder: Path) -> KittiFolder | None:
    """An object folder that has labels and calibration but no images."""
    for root in (root for root in (folder, folder / "training") if (root / "label_2").is_dir()):
        images = [root / "image_2" / f"{path.stem}.png" for path in text_files(root / "label_2")]
        return KittiFolder(object_records(root, images))
    return None


def text_files(folder: Path) -> list[Path]:
    """Those that are not hidden, in order."""
    files = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=str)
    return [path for path in files if path.name.lower().endswith(".txt")]


def read_kitti_labels(dataset: KittiFolder) -> Labels | None:
    """Of the frames that have labels, if any do."""
    records: list[Record] = []
    tables = []
    frame_ids = list[str]()
    for sequence, group in groupby(dataset.records, lambda record: record.sequence):
        part = list(group)
        frame_id = RECTIFIED
        root = part[0].image.parents[1 if sequence is None else 2]
        if sequence is None and (root / "label_2").is_dir():
            files = {path.stem: path for path in text_files(root / "label_2")}
            part = [record for record in part if record.image.stem in files]
            rows = [read_rows(files[record.image.stem]) for record in part]
            frame_of_row = [number for number, lines in enumerate(rows) for _ in lines]
            table = read_objects([row for lines in rows for row in lines], frame_of_row)
        elif (path := root / "label_02" / f"{sequence}.txt").is_file():
            table = _of_records(read_tracks(read_rows(path)), part)
        elif (root / _TRACKLETS).is_file():
            table = _with_image_boxes(
                _of_records(_read_tracklets(root / _TRACKLETS), part), part[0]
            )
            frame_id = LIDAR
        else:
            continue
        tables.append(replace(table, frame=table.frame + len(records)))
        records = records + part
        frame_ids = frame_ids + [frame_id] * len(part)
    if not records:
        return None
    return Labels(
        [r.key for r in records],
        Table.join(tables),
        partial(_labels_from, records, frame_ids, {}),
        lambda: dataset,
    )


def _labels_from(
    records: list[Record],
    frame_ids: list[str],
    cache: dict[tuple[int, str], Array | None],
    index: int,
    key: FrameKey,
) -> Array | None:
    record = records[index]
    if (entry := (id(record.calibration), key.frame_id)) not in cache:
        rectified_from = {
            RECTIFIED: BODY_FROM_OPTICAL.T,
            LIDAR: record.calibration.rectified_from_lidar,
            CAMERA_BODY: np.linalg.inv(replace(record, cloud=None).output_from_rectified),
        }
        target = rectified_from[frame_ids[index]]
        source = rectified_from.get(key.frame_id)
        cache[entry] = None if target is None or source is None else np.linalg.inv(target) @ source
    return cache[entry]


def _classes(names: Sequence[str]) -> dict[str, list[str]]:
    spelt = {name: "_".join(name.lower().split()) for name in set(names)}
    kinds = {name: _SPELLINGS.get(word, word) for name, word in spelt.items()}
    return {
        "label": [NEIGHBOURS.get(kinds[name], kinds[name]) for name in names],
        "kind": [kinds[name] if kinds[name] in NEIGHBOURS else "" for name in names],
    }


def _of_records(table: Table, records: Sequence[Record]) -> Table:
    """The rows whose frame number has an image, with that image's place as their frame."""
    places = {int(record.image.stem): i for i, record in enumerate(records)}
    table = replace(
        table, frame=np.array([places.get(number, -1) for number in table.frame.tolist()], int)
    )
    return table[table.frame >= 0]


def _read_tracklets(path: Path) -> Table:
    """Each pose is a box's bottom centre in the LiDAR's frame."""
    rows = []
    with expecting(path, "a KITTI tracklet file"):
        try:
            tracklets = ElementTree.parse(path).findall("tracklets/item")
        except ElementTree.ParseError as error:
            raise ValueError(error) from error
        for track, tracklet in enumerate(tracklets):
            fixed = {child.tag: child.text or "" for child in tracklet}
            size = [float(fixed[side]) for side in "lwh"]
            names = _classes([fixed["objectType"]])
            for frame, element in enumerate(
                tracklet.findall("poses/item"), int(fixed["first_frame"])
            ):
                pose = {child.tag: float(child.text or "") for child in element}
                box = [pose["tx"], pose["ty"], pose["tz"] + size[2] / 2, *size, pose["rz"]]
                level = pose["occlusion"] if 0 <= pose["occlusion"] <= 2 else None
                row = {"frame": frame, "track": str(track), "box": box, "occlusion_level": level}
                rows.append(row | {column: values[0] for column, values in names.items()})
    return Table.from_rows(sorted(rows, key=itemgetter("frame")))


def _with_image_boxes(table: Table, record: Record) -> Table:
    if record.calibration.rectified_from_lidar is None:
        raise InputError(
            f"the tracklets of {record.sequence} are in the LiDAR's frame; "
            "add calib_velo_to_cam.txt"
        )
    view = record.load().views[0]
    lidar_from_output = np.linalg.inv(
        record.output_from_rectified @ record.calibration.rectified_from_lidar
    )
    boxes, truncation = image_boxes(
        table.box, view.camera, lidar_from_output @ view.output_from_camera
    )
    return replace(table, amodal_box2d=boxes, truncation=truncation)
