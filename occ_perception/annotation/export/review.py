"""What a person looks at afterwards: a video, and a list of doubtful tracks."""

import csv
import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from occ_perception.annotation.export.frame import ExportFrame
from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object, best_views
from occ_perception.datasets.text import inert
from occ_perception.drawing.birds_eye import draw_birds_eye
from occ_perception.drawing.overlay import draw_overlay
from occ_perception.drawing.style import draw_tag
from occ_perception.drawing.video import Video, width_for

_HEIGHT = 384
_RATE, _STILLS_RATE = 10, 2
_COLUMNS = (
    "sequence",
    "track",
    "class",
    "first_frame",
    "last_frame",
    "existence",
    "labelled",
    "reasons",
)


def doubtful_tracks(summaries: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """One row for each, the labelled ones first and the least likely of them at the top.

    A track may span windows.
    """
    tracks: dict[tuple[Any, Any], dict[str, Any]] = {}
    for row in summaries:
        first = tracks.setdefault((row["sequence"], row["track"]), row)
        first |= {"last_frame": row["last_frame"], "labelled": first["labelled"] or row["labelled"]}
        first |= {
            "existence": min(first["existence"], row["existence"]),
            "reasons": sorted({*first["reasons"], *row["reasons"]}),
        }
    doubtful = [row for row in tracks.values() if row["reasons"] or not row["labelled"]]
    return sorted(doubtful, key=lambda row: (not row["labelled"], row["existence"]))


def write_doubtful(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    """As CSV. A name that a spreadsheet would take for a formula gets an apostrophe."""
    with path.open("w", encoding="utf-8", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(_COLUMNS)
        for row in rows:
            row = row | {
                "labelled": "yes" if row["labelled"] else "no",
                "reasons": "; ".join(row["reasons"]),
            }
            cells = (str("" if row[column] is None else row[column]) for column in _COLUMNS)
            sheet.writerow(map(inert, cells))


class ReviewVideo:
    """Every camera beside a bird's-eye view.

    A doubtful track, given by sequence and name, has a question mark.
    """

    def __init__(self, path: Path, doubtful: Collection[tuple[str | None, str]]) -> None:
        self._video = Video(path)
        self._doubtful = doubtful
        self._grid: tuple[int, int, int] | None = None

    def add(self, finished: ExportFrame) -> None:
        frame = finished.frame
        marked = {
            camera: [self._marked(frame.sequence, item) for item in items]
            for camera, items in finished.by_camera.items()
        }
        objects = best_views(marked)
        boxes = {item.track: item.box for item in objects}
        rows, columns, width = self._grid = self._grid or _grid_for(frame)
        tiles = np.zeros((rows * columns, _HEIGHT, width, 3), np.uint8)
        for tile, view in zip(tiles, frame.views, strict=False):
            overlay = draw_overlay(view, marked[view.name], boxes)
            tile[:] = cv2.resize(overlay, (width, _HEIGHT), interpolation=cv2.INTER_AREA)
        cameras = np.vstack([np.hstack(list(row)) for row in np.split(tiles, rows)])
        picture = np.hstack([cameras, draw_birds_eye(frame, objects, rows * _HEIGHT)])
        draw_tag(picture, f"{frame.sequence or ''} {frame.name}", 4, 18, (255, 255, 255), [])
        self._video.add(picture, _STILLS_RATE if frame.standalone else _RATE)

    def close(self) -> None:
        self._video.close()

    def _marked(self, sequence: str | None, item: Object) -> Object:
        is_doubtful = (sequence, item.track) in self._doubtful
        return replace(item, track=f"{item.track}?") if is_doubtful else item


def _grid_for(frame: Frame) -> tuple[int, int, int]:
    """The rows and columns of cameras, and the width of each."""
    lens = frame.views[0].camera
    columns = math.ceil(math.sqrt(len(frame.views)))
    rows = math.ceil(len(frame.views) / columns)
    return rows, columns, width_for(lens.width / lens.height, _HEIGHT)
