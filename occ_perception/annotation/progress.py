"""Label one part of a recording, a stretch at a time. What is on disk is never done again."""

import json
import logging
import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from occ_perception.annotation.annotator import Annotator
from occ_perception.annotation.cues import Cues
from occ_perception.annotation.job import Job, Part
from occ_perception.annotation.merging import OtherLabels
from occ_perception.annotation.odometry import Route
from occ_perception.annotation.stretch import Stretch
from occ_perception.config import Settings
from occ_perception.datasets.kitti import Record
from occ_perception.datasets.results import object_row, write_kitti, write_objects
from occ_perception.datasets.text import expecting, read_json, read_json_lines
from occ_perception.errors import InputError
from occ_perception.frames import Frame
from occ_perception.geometry.transforms import inverse
from occ_perception.occlusion.scorer import best_views
from occ_perception.support.files import new_folder, replace_file

_log = logging.getLogger(__name__)
CORE, CONTEXT = 200, 40
"""The frames of a stretch, and those on each side of it that are looked at too."""
_START: dict[str, Any] = {
    "tracks": [],
    "number": 1,
    "pose": None,
    "models": {},
    "estimated": False,
    "merged": 0,
    "last": False,
}


def stretches_in(folder: Path) -> list[Path]:
    """The folders of those that are finished."""
    return sorted(folder.glob("stretch-*"))


def state_of(folder: Path) -> dict[str, Any]:
    """What the last finished stretch left for the next."""
    done = stretches_in(folder)
    return read_json(done[-1] / "state.json") if done else _START


def has_returns(frame: Frame) -> bool:
    """Whether any LiDAR measured anything."""
    points = (scan.points[:, :3] for scan in frame.scans)
    return any((np.isfinite(each).all(axis=1) & each.any(axis=1)).any() for each in points)


def _drop_damaged(folder: Path) -> None:
    """A power cut can leave empty files. The stretch that has one is labelled again, with those after it."""
    stretches = stretches_in(folder)
    whole = len(list(takewhile(_is_whole, stretches)))
    for stretch in reversed(stretches[whole:]):
        _log.warning("%s is damaged, so it is labelled again", stretch)
        shutil.rmtree(stretch)


def _is_whole(stretch: Path) -> bool:
    try:
        with expecting(stretch, "a finished stretch"):
            state = read_json(stretch / "state.json")
            views = read_json_lines(stretch / "views.jsonl")
            frames = read_json_lines(stretch / "frames.jsonl")
            objects = read_json_lines(stretch / "objects.jsonl")
            lists = [stretch / "tracks.json", *([stretch.parent / "faults.json"] if state["last"] else [])]
            has_objects = any(rows for entry in views for rows in entry["views"].values())
            return (
                state.keys() >= _START.keys()
                and all(isinstance(read_json(path), list) for path in lists)
                and len(views) == len(frames) > 0
                and has_objects == bool(objects)
            )
    except InputError:
        return False


def label_part(part: Part, settings: Settings, job: Job, folder: Path, show: bool = False) -> None:
    """Write a folder for each stretch. Until that is finished, each of its frames' detections are kept beside it."""
    _drop_damaged(folder)
    if state_of(folder)["last"]:
        return
    recording, cues, others = part.open(), Cues(settings, job), OtherLabels(job.merge) if job.merge else None
    records, stamp = getattr(recording, "records", None), None
    shutil.rmtree(folder / "frames", ignore_errors=True)
    (folder / "cues").mkdir(parents=True, exist_ok=True)
    stretch, done = Stretch(folder / "frames", settings), len(stretches_in(folder)) * CORE
    first = max(done - CONTEXT, 0)

    without_returns = 0

    def finish(stop: int, last: bool) -> None:
        if 2 * without_returns > count:
            raise InputError(
                f"{without_returns} of {count} frames have no LiDAR returns, so their labels would be guesses; "
                "restore the clouds, or choose a part that has them with --start and --duration"
            )
        own = [None] * (stop - done) if records is None else records[done:stop]
        _write_stretch(folder, stretch, range(done - first, stop - first), own, cues, job, others, last)

    count = 0
    for count, frame in enumerate(tqdm(recording, total=len(recording), unit="frame", disable=None if show else True), 1):
        without_returns += not has_returns(frame)
        if count > done + CORE + CONTEXT:
            finish(done + CORE, False)
            stretch.keep_last(2 * CONTEXT)
            for index in range(first, done + CORE - CONTEXT):
                (folder / "cues" / f"{index}.npz").unlink()
            done, first = done + CORE, done + CORE - CONTEXT
        if count > first:
            stretch.append(cues(frame, count - 1, stamp, folder / "cues" / f"{count - 1}.npz"))
        stamp = frame.stamp_ns
    if not count:
        raise InputError("the recording has no frame; check its topics")
    faults = list(getattr(recording, "faults", []))
    if 0 < 2 * without_returns <= count:
        faults.append(f"{without_returns} of {count} frames have no LiDAR returns, and are in no exported dataset")
        _log.warning("%s", faults[-1])
    replace_file(folder / "faults.json", json.dumps(faults).encode())
    finish(count, True)
    for scratch in ("frames", "cues"):
        shutil.rmtree(folder / scratch)


def _write_stretch(
    folder: Path,
    stretch: Stretch,
    core: range,
    records: list[Any],
    cues: Cues,
    job: Job,
    others: OtherLabels | None,
    last: bool,
) -> None:
    state, annotator = state_of(folder), Annotator(stretch, Route.of(stretch), core, cues, job)
    earlier = state["tracks"] if annotator.route.shot_of(core.start).start < core.start else []
    number, poses = annotator.name(earlier, state["number"]), annotator.route.world_from_output
    poses = poses if state["pose"] is None else np.array(state["pose"]) @ inverse(poses[core.start]) @ poses
    theirs = others(stretch.frames[core.start : core.stop], records) if others else []
    with new_folder(folder / f"stretch-{len(stretches_in(folder)):06d}") as out:
        out.mkdir()
        assets = out / "assets" if "assets" in job.exports else None
        annotator.align(stretch.frames[core.start].sequence or "", assets, [entry["name"] for entry in earlier])
        with (out / "views.jsonl").open("w", encoding="utf-8") as views:
            for index, record, result in zip(core, records, annotator.frames(theirs), strict=True):
                frame, objects = result.frame, best_views(result.by_camera)
                write_objects(out, frame, objects)
                if isinstance(record, Record):
                    write_kitti(out, record, frame, objects)
                frame = replace(
                    frame, views=tuple(replace(view, optics=None) for view in frame.views)
                )  # exports are upright
                rows = {camera: [object_row(frame, item) for item in items] for camera, items in result.by_camera.items()}
                entry = {
                    "pose": poses[index].tolist(),
                    "begins": annotator.route.shot_of(index).start == index,
                    "views": rows,
                }
                views.write(json.dumps(entry | {"left_out": [box.tolist() for box in result.left_out]}) + "\n")
        state = {
            "tracks": annotator.carried_on(),
            "number": number,
            "pose": None if last else poses[core.stop].tolist(),
            "models": state["models"] | cues.models,
            "estimated": state["estimated"] or annotator.route.estimated,
            "merged": state["merged"] + sum(objects is not None for objects in theirs),
            "last": last,
        }
        (out / "state.json").write_text(json.dumps(state), encoding="utf-8")
        (out / "tracks.json").write_text(
            json.dumps([annotator.summary(track) for track in annotator.tracks]), encoding="utf-8"
        )


def views_in(folder: Path) -> Iterator[dict[str, Any]]:
    """For each frame of a finished part: its pose, whether a shot begins with it, each camera's rows, and left-out boxes."""
    for stretch in stretches_in(folder):
        with (stretch / "views.jsonl").open(encoding="utf-8") as file:
            yield from map(json.loads, file)
