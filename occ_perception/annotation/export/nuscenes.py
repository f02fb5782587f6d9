"""A nuScenes dataset with our labels, and the same boxes with their scores as a result file."""

import hashlib
import json
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from occ_perception.annotation.export.frame import ExportFrame
from occ_perception.data.objects import Object, best_views
from occ_perception.datasets.exported_labels import SAMPLES
from occ_perception.datasets.labels import points_in
from occ_perception.datasets.nuscenes.folder import Sample
from occ_perception.datasets.nuscenes.labels import CLASSES
from occ_perception.datasets.nuscenes.tables import Tables
from occ_perception.geometry.columns import CENTRE, HEIGHT, LENGTH, WIDTH, YAW
from occ_perception.geometry.transforms import from_euler, inverse, rigid
from occ_perception.support.arrays import Array
from occ_perception.support.pictures import jpeg_bytes, png_bytes

_CATEGORIES = {name: category for category, name in reversed(CLASSES.items())}
_CATEGORIES |= {
    "cyclist": "vehicle.bicycle",
    "dog": "animal",
    "stroller": "human.pedestrian.stroller",
}
_CHANNELS = {"CAM_FRONT": 0, "CAM_FRONT_LEFT": 55, "CAM_BACK_LEFT": 110, "CAM_BACK": 180}
_CHANNELS |= {"CAM_FRONT_RIGHT": -55, "CAM_BACK_RIGHT": -110}
"""Training code wants all six.

Each takes the camera that faces nearest to its direction, in degrees.
"""
_LIDAR = "LIDAR_TOP"
_SCENES = ("scene-0061", "scene-0103")
"""Training code tells training from validation by the names of nuScenes' own scenes."""
_LEVELS = ("v0-40", "v40-60", "v60-80", "v80-100")
_STATES = {
    "vehicle": ("parked", "moving"),
    "pedestrian": ("standing", "moving"),
    "cycle": ("without_rider", "with_rider"),
}
_Entry = dict[str, Any]


class NuScenesExport:
    """With the `source` tables of a nuScenes input, its sensor data is linked and not copied,
    sweeps included."""

    def __init__(
        self, folder: Path, source: Tables | None = None, samples: dict[str, Sample] | None = None
    ) -> None:
        self._folder = folder
        self._source = source
        self._samples = samples or {}
        self._tables: dict[str, dict[str, _Entry]] = defaultdict(dict)
        self._last: dict[object, _Entry] = {}
        self._results: dict[str, list[_Entry]] = {}
        self._scene = ""
        self._segment = 0
        self._stamp = 0
        self._delay = 0
        (folder / "samples" if source is None else folder).mkdir(parents=True)

    def add(self, finished: ExportFrame) -> None:
        if self._source is None:
            token = self._add_sensors(finished)
            pose = finished.world_from_output
        else:
            token = finished.frame.name
            pose = self._samples[finished.frame.name].global_from_base()
        with (self._folder / SAMPLES).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"sample": token} | finished.source()) + "\n")
        objects = best_views(finished.by_camera)
        self._results[token] = []
        boxes = np.reshape([item.box for item in objects], (-1, 7))
        for item, count in zip(
            objects, np.nan_to_num(points_in(boxes, finished.frame.scans, np.eye(4))), strict=True
        ):
            self._add_object(item, int(count), token, pose, finished.frame.sequence)

    def close(self) -> None:
        self._tables["visibility"] = {
            level: {"token": str(i), "level": level, "description": ""}
            for i, level in enumerate(_LEVELS, 1)
        }
        for name in (f"{kind}.{state}" for kind, states in _STATES.items() for state in states):
            self._row("attribute", name, name=name, description="")
        for name in _CATEGORIES.values():
            self._row("category", name, name=name, description="")
        tables = self._folder / ("v1.0-mini" if self._source is None else self._source.folder.name)
        tables.mkdir()
        self._add_map() if self._source is None else self._take_over(self._source, tables)
        for name in {*self._tables, "instance", "sample_annotation"}:
            (tables / f"{name}.json").write_text(json.dumps(list(self._tables[name].values())))
        meta = {
            "use_camera": True,
            "use_lidar": True,
            "use_radar": False,
            "use_map": False,
            "use_external": True,
        }
        submission = {"meta": meta, "results": self._results}
        (self._folder / "results.json").write_text(json.dumps(submission))

    def _row(self, table: str, key: object, **values: Any) -> _Entry:
        """The entry with this key, made from these values if it is new."""
        token = hashlib.md5(repr((table, key)).encode(), usedforsecurity=False).hexdigest()
        return self._tables[table].setdefault(token, {"token": token} | values)

    def _chain(self, key: object, entry: _Entry) -> None:
        before = self._last.get(key)
        self._last[key] = entry
        entry |= {"prev": "" if before is None else before["token"], "next": ""}
        if before is not None:
            before["next"] = entry["token"]

    def _add_sensors(self, finished: ExportFrame) -> str:
        frame = finished.frame
        name = _SCENES[finished.validation]
        self._segment = self._segment + (finished.begins or name != self._scene)
        self._scene = name
        if frame.stamp_ns // 1000 + self._delay <= self._stamp:  # sequences may share their stamps
            self._delay = self._stamp + 10**7 - frame.stamp_ns // 1000
        self._stamp = stamp = frame.stamp_ns // 1000 + self._delay
        log = self._row("log", "", logfile="", vehicle="", date_captured="", location="")
        scene = self._row(
            "scene", name, name=name, description="", log_token=log["token"], nbr_samples=0
        )
        sample = self._row("sample", stamp, timestamp=stamp, scene_token=scene["token"])
        self._chain(name, sample)
        scene.setdefault("first_sample_token", sample["token"])
        scene |= {"last_sample_token": sample["token"], "nbr_samples": scene["nbr_samples"] + 1}
        pose = self._row("ego_pose", stamp, timestamp=stamp, **_pose(finished.world_from_output))

        def reading(
            channel: str, file: str, mounting: Array, lens: list[Any], size: tuple[int, int]
        ) -> None:
            sensor = self._row(
                "sensor", channel, channel=channel, modality="camera" if lens else "lidar"
            )
            facts = {"sensor_token": sensor["token"], "camera_intrinsic": lens} | _pose(mounting)
            links = {
                "calibrated_sensor_token": self._row("calibrated_sensor", facts, **facts)["token"]
            }
            links |= {"sample_token": sample["token"], "ego_pose_token": pose["token"]}
            entry = self._row(
                "sample_data",
                (stamp, channel),
                timestamp=stamp,
                is_key_frame=True,
                filename=file,
                **links,
            )
            entry |= {"fileformat": "jpg" if lens else "pcd", "width": size[0], "height": size[1]}
            self._chain((self._segment, channel), entry)

        mounting = rigid(np.eye(3), finished.lidar_place)
        cloud = finished.cloud(inverse(mounting))
        file = f"samples/{stamp}.pcd.bin"
        scaled = cloud * np.array((1, 1, 1, 255), "<f4")
        with_ring = np.pad(scaled, ((0, 0), (0, 1)))
        with_ring.tofile(self._folder / file)
        reading(_LIDAR, file, mounting, [], (0, 0))
        for channel, degrees in _CHANNELS.items():
            facing = from_euler(0, 0, np.radians(degrees))[:3, 0]
            index = int(
                np.argmax([view.output_from_camera[:3, 2] @ facing for view in frame.views])
            )
            view = frame.views[index]
            file = f"samples/{stamp}-{index}.jpg"
            if not (self._folder / file).exists():
                assert view.image is not None
                (self._folder / file).write_bytes(jpeg_bytes(view.image))
            reading(
                channel,
                file,
                view.output_from_camera,
                view.camera.matrix.tolist(),
                (view.camera.width, view.camera.height),
            )
        return sample["token"]

    def _add_object(
        self, item: Object, count: int, sample: str, pose: Array, sequence: str | None
    ) -> None:
        assert item.box is not None
        name = _CATEGORIES.get(item.label, item.label)
        category = self._row("category", name, name=name, description="")
        instance = self._row(
            "instance",
            (self._segment, sequence, item.track),
            category_token=category["token"],
            nbr_annotations=0,
        )
        solid = _pose(pose @ from_euler(0, 0, item.box[YAW], item.box[CENTRE]))
        solid["size"] = item.box[[WIDTH, LENGTH, HEIGHT]].tolist()
        state = _attribute(item, name)
        shown = (item.visible_fraction or 0) * (1 - (item.truncation or 0))
        entry = self._row(
            "sample_annotation",
            (sample, item.track),
            sample_token=sample,
            instance_token=instance["token"],
            **solid,
        )
        entry |= {
            "visibility_token": str(np.digitize(shown, (0.4, 0.6, 0.8)) + 1),
            "score": item.score,
        }
        entry |= {
            "attribute_tokens": [self._row("attribute", state, name=state, description="")["token"]]
            if state
            else []
        }
        entry |= {"num_lidar_pts": count, "num_radar_pts": 0}
        self._chain(instance["token"], entry)
        instance.setdefault("first_annotation_token", entry["token"])
        instance |= {
            "last_annotation_token": entry["token"],
            "nbr_annotations": instance["nbr_annotations"] + 1,
        }
        if name in CLASSES:
            if item.velocity is None:
                velocity = [0.0, 0.0]
            else:
                velocity = (pose[:2, :3] @ item.velocity).tolist()
            result = {
                "sample_token": sample,
                "velocity": velocity,
                "attribute_name": state,
                "detection_score": item.score,
            }
            self._results[sample].append(solid | result | {"detection_name": CLASSES[name]})

    def _add_map(self) -> None:
        """The devkit insists on one."""
        (self._folder / "maps").mkdir()
        (self._folder / "maps/blank.png").write_bytes(png_bytes(np.zeros((8, 8), np.uint8)))
        self._row(
            "map",
            "",
            log_tokens=list(self._tables["log"]),
            category="semantic_prior",
            filename="maps/blank.png",
        )

    def _take_over(self, source: Tables, tables: Path) -> None:
        """All of the input's tables but its labels, for the scenes that we labelled."""
        scenes = {source["sample"][token]["scene_token"] for token in self._results}
        self._tables["scene"] = {
            token: dict(entry) for token, entry in source["scene"].items() if token in scenes
        }
        self._tables["sample"] = {token: dict(source["sample"][token]) for token in self._results}
        self._tables["sample_data"] = {
            t: dict(e)
            for t, e in source["sample_data"].items()
            if e["sample_token"] in self._results
        }
        for name in ("sensor", "calibrated_sensor", "ego_pose", "log", "map"):
            shutil.copyfile(source.folder / f"{name}.json", tables / f"{name}.json")
        for name in {
            Path(entry["filename"]).parts[0]
            for table in ("sample_data", "map")
            for entry in source[table].values()
        }:
            (self._folder / name).symlink_to(source.folder.parent / name)


def _attribute(item: Object, category: str) -> str:
    if category.endswith("cycle"):
        kind = "cycle"
    elif item.label == "pedestrian":
        kind = "pedestrian"
    else:
        kind = category.split(".")[0]
    active = item.label == "cyclist" or item.moving
    return f"{kind}.{_STATES[kind][active]}" if kind in _STATES and active is not None else ""


def _pose(transform: Array) -> _Entry:
    rotation = np.roll(Rotation.from_matrix(transform[:3, :3]).as_quat(), 1)
    return {"translation": transform[:3, 3].tolist(), "rotation": rotation.tolist()}
