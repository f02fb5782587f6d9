"""nuScenes' annotations, as its detection benchmark reads them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.labels import Labels
from occ_perception.datasets.nuscenes.folder import NuScenesFolder, Sample
from occ_perception.datasets.nuscenes.tables import GLOBAL, Entry, Tables, boxes_of
from occ_perception.datasets.table import Table
from occ_perception.datasets.text import expecting
from occ_perception.geometry.columns import CENTRE
from occ_perception.geometry.projection import image_boxes
from occ_perception.geometry.transforms import rigid
from occ_perception.support.arrays import Array

CLASSES = {
    "vehicle.car": "car",
    "vehicle.truck": "truck",
    "vehicle.bus.rigid": "bus",
    "vehicle.bus.bendy": "bus",
    "vehicle.trailer": "trailer",
    "vehicle.construction": "construction_vehicle",
    **{
        f"human.pedestrian.{who}": "pedestrian"
        for who in ("adult", "child", "construction_worker", "police_officer")
    },
    "vehicle.motorcycle": "motorcycle",
    "vehicle.bicycle": "bicycle",
    "movable_object.trafficcone": "traffic_cone",
    "movable_object.barrier": "barrier",
}
"""The benchmark's class for each category. The others keep their names."""
BICYCLE_RACK = "static_object.bicycle_rack"
_VISIBILITY = {"v0-40": 1, "v40-60": 2, "v60-80": 3, "v80-100": 4}
_LONGEST_STEP = 1.5
"""Seconds between annotations that still give a velocity."""


def read_nuscenes_labels(tables: Tables, samples: list[Sample]) -> Labels | None:
    """Boxes keep the global axes, in which the benchmark measures, but are about the vehicle.

    The test set has none.
    """
    places = {sample.key.name: i for i, sample in enumerate(samples)}
    with expecting(tables.folder, "a whole set of nuScenes tables"):
        entries = [
            entry
            for entry in tables["sample_annotation"].values()
            if entry["sample_token"] in places
        ]
        table = Table.from_rows(
            [_row(tables, entry) | {"frame": places[entry["sample_token"]]} for entry in entries]
        )
        table = replace(table, box=boxes_of(entries))
    if not entries:
        return None
    cameras = np.full(len(table), "", object)
    for sample, rows in zip(samples, table.by_frame(len(samples)), strict=True):
        cameras[rows], table.amodal_box2d[rows], table.truncation[rows] = _best_views(
            table.box[rows], sample
        )
        table.box[rows, CENTRE] -= sample.global_from_base()[:3, 3]
    keys = [sample.key for sample in samples]
    table = replace(table, camera=cameras.astype(str))
    return Labels(
        keys, table, partial(_labels_from, samples), lambda: NuScenesFolder(samples, tables)
    )


def _labels_from(samples: Sequence[Sample], index: int, key: FrameKey) -> Array | None:
    sample = samples[index]
    pose = sample.global_from_base(key.stamp_ns)
    global_from = {GLOBAL: np.eye(4), sample.key.frame_id: pose}
    global_from |= {cloud.channel: pose @ cloud.base_from_sensor for cloud in sample.clouds}
    if key.frame_id not in global_from:
        return None
    return rigid(np.eye(3), -sample.global_from_base()[:3, 3]) @ global_from[key.frame_id]


def _row(tables: Tables, entry: Entry) -> dict[str, object]:
    instance = tables["instance"][entry["instance_token"]]
    category = tables["category"][instance["category_token"]]["name"]
    seen = entry["visibility_token"]
    return {
        "label": CLASSES.get(category, category),
        "track": entry["instance_token"],
        "attribute": next(
            (tables["attribute"][token]["name"] for token in entry["attribute_tokens"]), None
        ),
        "visibility": _VISIBILITY.get(tables["visibility"][seen]["level"]) if seen else None,
        "lidar_points": entry["num_lidar_pts"],
        "radar_points": entry["num_radar_pts"],
        "velocity": _velocity(tables, entry),
    }


def _velocity(tables: Tables, entry: Entry) -> list[float] | None:
    """From the annotations before and after."""
    first, last = (
        tables["sample_annotation"][entry[link]] if entry[link] else entry
        for link in ("prev", "next")
    )
    start, end = (tables["sample"][one["sample_token"]]["timestamp"] for one in (first, last))
    seconds = (end - start) / 1e6
    if not 0 < seconds <= _LONGEST_STEP * (bool(entry["prev"]) + bool(entry["next"])):
        return None
    return [
        (b - a) / seconds for a, b in zip(first["translation"], last["translation"], strict=True)
    ]


def _best_views(boxes: Array, sample: Sample) -> tuple[Array, Array, Array]:
    """For each global box: the camera that cuts off least of it, its image box there, and the share
    cut off."""
    views = [
        image_boxes(boxes, reading.camera, reading.global_from_sensor)
        for reading in sample.images
        if reading.camera
    ]
    bounds, cut = (np.array(part) for part in zip(*views, strict=True))
    best = cut.argmin(axis=0)
    rows = np.arange(len(boxes))
    names = np.array([reading.channel for reading in sample.images])[best]
    return np.where(cut[best, rows] < 1, names, ""), bounds[best, rows], cut[best, rows]
