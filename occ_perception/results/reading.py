"""Read results: a run's folder, a recorded bag, or another detector's KITTI or nuScenes files."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from occ_perception.config import Settings
from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object
from occ_perception.datasets.bag.objects import choose_topic, read_topic
from occ_perception.datasets.bag.reader import BagReader, bag_files
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.kitti.labels import RECTIFIED, read_objects, read_tracks, text_files
from occ_perception.datasets.kitti.text import Row, read_rows
from occ_perception.datasets.nuscenes.tables import GLOBAL, boxes_of
from occ_perception.datasets.recording import existing
from occ_perception.datasets.table import Table
from occ_perception.datasets.text import expecting, read_json, read_json_lines, uncollected
from occ_perception.messages.types import DIAGNOSTICS, TEXT
from occ_perception.results.run_folder import FORMAT_VERSION
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError


@dataclass(frozen=True)
class Results:
    """Each frame's boxes are in its key's `frame_id`."""

    name: str
    frames: list[FrameKey]
    objects: Table
    lists_empty_frames: bool = True
    """If not, a labelled frame that is absent from one of its sequences counts as processed."""
    source: Path | None = None
    """Where its images may be."""
    calibration: tuple[float, float] | None = None
    """The `occlusion_gain` and `occlusion_bias` that made it; NaN if they were changed on the
    way."""
    milliseconds: dict[str, Array] = field(default_factory=dict)
    """Measures of latency, by what they time."""

    @classmethod
    def of(cls, name: str, stream: Iterable[tuple[Frame, Sequence[Object]]]) -> "Results":
        """From frames and their objects, as `Pipeline.stream` gives them."""
        kept = [(FrameKey.of(frame), objects) for frame, objects in stream]
        return cls(
            name, [key for key, _ in kept], Table.from_objects(objects for _, objects in kept)
        )


@uncollected()
def open_results(path: str | Path, topic: str | None = None) -> Results:
    """Whichever kind the path holds. `topic` names a bag's Detection3DArray topic."""
    path = existing(path)
    if topic is not None and not bag_files(path):
        raise InputError(
            f"{path} is no bag, so it has no topic '{topic}'; leave out --results-topic"
        )
    if path.suffix.lower() == ".jsonl" or (path / "objects.jsonl").is_file():
        results = _read_run(path if path.is_file() else path / "objects.jsonl")
    elif path.suffix.lower() == ".json":
        results = _read_nuscenes(path)
    elif bag_files(path):
        results = _read_recording(path, topic)
    else:
        results = _read_kitti(path)
    table = results.objects
    for name in ("occlusion", "visible_fraction", "pixel_ratio"):
        if (abs(getattr(table, name) - 0.5) > 0.5 + 1e-6).any():
            raise InputError(f"{path} has a value of {name} outside 0 to 1; correct it")
    solid = table.box[~np.isnan(table.box).all(axis=1)]
    if not (
        np.isfinite(table.score).all() and np.isfinite(solid).all() and (solid[:, 3:6] >= 0).all()
    ):
        raise InputError(
            f"{path} has a score or a box that is not finite, or a size under zero; correct it"
        )
    return results


def _read_run(path: Path) -> Results:
    listing = path.with_name("frames.jsonl")
    summary = path.with_name("run.json")
    with expecting(listing, "a list of frames"):
        listed = [FrameKey(**row) for row in read_json_lines(listing)] if listing.is_file() else []
    rows = read_json_lines(path)
    keys: dict[tuple[Any, ...], FrameKey] = {(k.sequence, k.name or k.stamp_ns): k for k in listed}
    places = {identity: i for i, identity in enumerate(keys)}
    named = not listed or listed[0].name is not None
    with expecting(path, "a file of objects as `run` writes it"):
        for row in rows:
            solid = row.get("box3d")
            identity = (row.get("sequence"), row["frame"] if named else row["stamp_ns"])
            if identity not in keys or (solid and not keys[identity].frame_id):
                name = str(row["frame"]) if named else None
                frame_id = solid["frame_id"] if solid else ""
                keys[identity] = FrameKey(name, identity[0], row.get("stamp_ns"), frame_id)
            row.update(frame=places.setdefault(identity, len(places)), label=row["class"].lower())
            row["box"] = solid and [*solid["center"], *solid["size"], solid["yaw"]]
        results = Results(
            path.resolve().parent.name, list(keys.values()), Table.from_rows(rows), bool(listed)
        )
    return _with_summary(results, summary) if summary.is_file() else results


def _with_summary(results: Results, path: Path) -> Results:
    facts = read_json(path)
    with expecting(path, "a run's summary"):
        if facts.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {facts['format_version']}; "
                "update occ_perception to read it"
            )
        settings = facts.get("settings", {})
        timed = facts.get("seconds") and facts.get("frames")
        pace = {}
        if timed:
            pace["whole run, per frame"] = np.array([1e3 * facts["seconds"] / facts["frames"]])
        calibration = _calibration(settings)
        source = Path(facts["input"]) if "input" in facts else None
    return replace(results, source=source, calibration=calibration, milliseconds=pace)


def _calibration(settings: Mapping[str, Any]) -> tuple[float, float]:
    return float(settings.get("occlusion_gain", 1)), float(settings.get("occlusion_bias", 0))


def _read_recording(path: Path, topic: str | None) -> Results:
    bag = BagReader(path)
    topic = choose_topic(bag, ["scored_3d", "detections_3d"], topic, "--results-topic")
    if topic is None:
        raise InputError(
            f"the bag {path} has no scored_3d or detections_3d; record one, or give --results-topic"
        )
    keys, table, recorded = read_topic(bag, topic, "scored_2d", "detections_2d")
    delays = 1e3 * (recorded - np.array([key.stamp_ns for key in keys]) / 1e9)
    # Other delays are on another clock.
    milliseconds = {"image to recorded result": delays} if 0.01 < np.median(delays) < 60_000 else {}
    times = defaultdict[str, dict[str, float]](dict)
    for _, _, message in bag.read(bag.topics(DIAGNOSTICS)):
        for status in (
            status for status in message.status if status.hardware_id == "occ_perception"
        ):
            facts = {entry.key: entry.value for entry in status.values}
            if "milliseconds" in facts:  # an idle node repeats its last frame's time
                times[status.name.lstrip("/")][facts["frames"]] = float(facts["milliseconds"])
    milliseconds |= {
        node: np.array(list(samples.values())) for node, samples in sorted(times.items())
    }
    file = (path if path.is_dir() else path.parent) / "settings.yaml"
    calibration = _calibration(asdict(Settings.load(file))) if file.is_file() else None
    tuned = bag.read([name for name in bag.topics(TEXT) if name.endswith("/tuning")])
    if any("occlusion_" in message.data for _, _, message in tuned):
        calibration = np.nan, np.nan
    return Results(path.resolve().name, keys, table, True, path, calibration, milliseconds)


def _read_kitti(path: Path) -> Results:
    folder = path / "data" if (path / "data").is_dir() else path
    files = [("", path)] if path.is_file() else [("", file) for file in text_files(folder)]
    if not files:
        subfolders = filter(Path.is_dir, sorted(folder.iterdir()))
        files = [(sub.name, file) for sub in subfolders for file in text_files(sub)]
    if not files:
        raise InputError(
            f"{path} holds no results; "
            "give a run's folder, a recording, a folder of KITTI results or a nuScenes .json"
        )
    lines = [read_rows(file) for _, file in files]
    if next((rows[0][1][0].isdecimal() for rows in lines if rows), False):
        return _kitti_tracks(path, [file.stem for _, file in files], lines)
    keys = [FrameKey(file.stem, sequence or None, None, RECTIFIED) for sequence, file in files]
    frame_of_row = [number for number, rows in enumerate(lines) for _ in rows]
    table = read_objects([row for rows in lines for row in rows], frame_of_row)
    return Results(path.resolve().name, keys, table)


def _kitti_tracks(path: Path, sequences: list[str], lines: list[list[Row]]) -> Results:
    keys = list[FrameKey]()
    tables = []
    for sequence, table in zip(sequences, map(read_tracks, lines), strict=True):
        numbers, places = np.unique(np.append(table.frame, 0), return_inverse=True)
        tables.append(replace(table, frame=places[:-1] + len(keys)))
        keys += [FrameKey(f"{number:06d}", sequence, None, RECTIFIED) for number in numbers]
    return Results(path.resolve().name, keys, Table.join(tables), lists_empty_frames=False)


def _read_nuscenes(path: Path) -> Results:
    content = read_json(path)
    with expecting(path, "a nuScenes result file"):
        samples = content["results"]
        entries = [entry for boxes in samples.values() for entry in boxes]
        task = "tracking" if entries and "tracking_name" in entries[0] else "detection"
        table = Table.of(
            len(entries),
            frame=[i for i, boxes in enumerate(samples.values()) for _ in boxes],
            label=[entry[f"{task}_name"].lower() for entry in entries],
            score=[entry[f"{task}_score"] for entry in entries],
            track=[entry.get("tracking_id", "") for entry in entries],
            attribute=[entry.get("attribute_name") or "" for entry in entries],
            velocity=[[*(entry.get("velocity") or (np.nan, np.nan))[:2], 0] for entry in entries],
            box=boxes_of(entries),
        )
    return Results(path.stem, [FrameKey(token, frame_id=GLOBAL) for token in samples], table)
