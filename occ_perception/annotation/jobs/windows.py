"""Label one part of a recording, a window at a time. What is on disk is never done again."""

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

from occ_perception.annotation.annotator import Labelled, WindowAnnotator
from occ_perception.annotation.detecting import FrameDetector
from occ_perception.annotation.jobs.job import Job, Part
from occ_perception.annotation.tracks.merging import OtherLabels
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.window import Window
from occ_perception.config import Settings
from occ_perception.data.frames import Frame
from occ_perception.data.objects import best_views
from occ_perception.datasets.kitti.folder import Record
from occ_perception.datasets.text import expecting, read_json, read_json_lines
from occ_perception.geometry.transforms import inverse
from occ_perception.results.run_folder import object_row, write_kitti, write_objects
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.files import new_folder, replace_file

_log = logging.getLogger(__name__)
CORE, CONTEXT = 200, 40
"""The frames of a window, and those on each side of it that are looked at too."""
_FRAMES, _DETECTIONS = "frames", "cues"
_START: dict[str, Any] = {
    "tracks": [],
    "number": 1,
    "pose": None,
    "models": {},
    "estimated": False,
    "merged": 0,
    "last": False,
}


def windows_in(folder: Path) -> list[Path]:
    """The folders of those that are finished."""
    return sorted(folder.glob("stretch-*"))


def state_of(folder: Path) -> dict[str, Any]:
    """What the last finished window left for the next."""
    done = windows_in(folder)
    return read_json(done[-1] / "state.json") if done else _START


def has_returns(frame: Frame) -> bool:
    """Whether any LiDAR measured anything."""
    points = (scan.points[:, :3] for scan in frame.scans)
    return any((np.isfinite(each).all(axis=1) & each.any(axis=1)).any() for each in points)


def _drop_damaged(folder: Path) -> None:
    """A power cut can leave empty files.

    The window that has one is labelled again, with those after it.
    """
    windows = windows_in(folder)
    whole = len(list(takewhile(_is_whole, windows)))
    for window in reversed(windows[whole:]):
        _log.warning("%s is damaged, so it is labelled again", window)
        shutil.rmtree(window)


def _is_whole(window: Path) -> bool:
    try:
        with expecting(window, "a finished window"):
            state = read_json(window / "state.json")
            views = read_json_lines(window / "views.jsonl")
            frames = read_json_lines(window / "frames.jsonl")
            objects = read_json_lines(window / "objects.jsonl")
            lists = [
                window / "tracks.json",
                *([window.parent / "faults.json"] if state["last"] else []),
            ]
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
    """Write a folder for each window. Until that is done, its frames' detections lie beside it."""
    _drop_damaged(folder)
    if not state_of(folder)["last"]:
        _PartLabeller(part, settings, job, folder).run(show)


class _PartLabeller:
    """Reads the recording once, and holds one window of it at a time."""

    def __init__(self, part: Part, settings: Settings, job: Job, folder: Path) -> None:
        self._recording = part.open()
        self._job = job
        self._folder = folder
        self._detector = FrameDetector(settings, job)
        self._others = OtherLabels(job.merge) if job.merge else None
        shutil.rmtree(folder / _FRAMES, ignore_errors=True)
        (folder / _DETECTIONS).mkdir(parents=True, exist_ok=True)
        self._window = Window(folder / _FRAMES, settings)
        self._done = len(windows_in(folder)) * CORE
        """The frames that have their labels."""
        self._read = 0
        self._without_returns = 0

    def run(self, show: bool) -> None:
        last_stamp_ns = None
        total = len(self._recording)
        for frame in tqdm(
            self._recording, total=total, unit="frame", disable=None if show else True
        ):
            index = self._read
            self._read += 1
            self._without_returns += not has_returns(frame)
            if index >= self._done + CORE + CONTEXT:
                self._move_on()
            if index >= self._first:
                path = self._detections_file(index)
                self._window.append(self._detector(frame, index, last_stamp_ns, path))
            last_stamp_ns = frame.stamp_ns
        if not self._read:
            raise InputError("the recording has no frame; check its topics")
        self._write_faults()
        self._write_window(self._read, last=True)
        for scratch in (_FRAMES, _DETECTIONS):
            shutil.rmtree(self._folder / scratch)

    @property
    def _first(self) -> int:
        """The frame with which the window begins."""
        return max(self._done - CONTEXT, 0)

    def _detections_file(self, index: int) -> Path:
        return self._folder / _DETECTIONS / f"{index}.npz"

    def _move_on(self) -> None:
        self._write_window(self._done + CORE, last=False)
        self._window.keep_last(2 * CONTEXT)
        for index in range(self._first, self._done + CORE - CONTEXT):
            self._detections_file(index).unlink()
        self._done += CORE

    def _missing_returns(self) -> str:
        return f"{self._without_returns} of {self._read} frames have no LiDAR returns"

    def _write_faults(self) -> None:
        faults = list(getattr(self._recording, "faults", []))
        if 0 < 2 * self._without_returns <= self._read:
            faults.append(f"{self._missing_returns()}, and are in no exported dataset")
            _log.warning("%s", faults[-1])
        replace_file(self._folder / "faults.json", json.dumps(faults).encode())

    def _write_window(self, stop: int, last: bool) -> None:
        if 2 * self._without_returns > self._read:
            raise InputError(
                f"{self._missing_returns()}, so their labels would be guesses; "
                "restore the clouds, or choose a part that has them with --start and --duration"
            )
        window = self._window
        core = range(self._done - self._first, stop - self._first)
        records = getattr(self._recording, "records", [None] * stop)[self._done : stop]
        state = state_of(self._folder)

        annotator = WindowAnnotator(window, Route.of(window), core, self._detector, self._job)
        route = annotator.route
        is_continued = route.segment_of(core.start).start < core.start
        earlier = state["tracks"] if is_continued else []
        number = annotator.name(earlier, state["number"])
        poses = route.world_from_output
        if state["pose"] is not None:
            poses = np.array(state["pose"]) @ inverse(poses[core.start]) @ poses
        frames = window.frames[core.start : core.stop]
        theirs = self._others(frames, records) if self._others else []

        with new_folder(self._folder / f"stretch-{len(windows_in(self._folder)):06d}") as out:
            out.mkdir()
            assets = out / "assets" if "assets" in self._job.exports else None
            annotator.align(frames[0].sequence or "", assets, [entry["name"] for entry in earlier])
            for index, record, labelled in zip(
                core, records, annotator.frames(theirs), strict=True
            ):
                begins = route.segment_of(index).start == index
                _write_frame(out, labelled, record, poses[index], begins)
            state = {
                "tracks": annotator.carried_on(),
                "number": number,
                "pose": None if last else poses[core.stop].tolist(),
                "models": state["models"] | self._detector.models,
                "estimated": state["estimated"] or route.estimated,
                "merged": state["merged"] + sum(objects is not None for objects in theirs),
                "last": last,
            }
            summaries = [annotator.summary(track) for track in annotator.tracks]
            (out / "state.json").write_text(json.dumps(state), encoding="utf-8")
            (out / "tracks.json").write_text(json.dumps(summaries), encoding="utf-8")


def _write_frame(out: Path, labelled: Labelled, record: object, pose: Array, begins: bool) -> None:
    frame = labelled.frame
    objects = best_views(labelled.by_camera)
    write_objects(out, frame, objects)
    if isinstance(record, Record):
        write_kitti(out, record, frame, objects)
    # The exports are made from these rows, and their images are upright.
    upright = replace(frame, views=tuple(replace(view, optics=None) for view in frame.views))
    rows = {
        camera: [object_row(upright, item) for item in items]
        for camera, items in labelled.by_camera.items()
    }
    left_out = [box.tolist() for box in labelled.left_out]
    entry = {"pose": pose.tolist(), "begins": begins, "views": rows, "left_out": left_out}
    with (out / "views.jsonl").open("a", encoding="utf-8") as views:
        views.write(json.dumps(entry) + "\n")


def views_in(folder: Path) -> Iterator[dict[str, Any]]:
    """For each frame of a finished part: its pose, whether a segment begins with it, each camera's
    rows, and left-out boxes."""
    for window in windows_in(folder):
        with (window / "views.jsonl").open(encoding="utf-8") as file:
            yield from map(json.loads, file)
