"""A run's folder: objects.jsonl, frames.jsonl, run.json and, for KITTI input, kitti/.

`docs/outputs.md` defines them.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from occ_perception import __version__
from occ_perception.config import Settings
from occ_perception.data.frames import Frame
from occ_perception.data.objects import SCORES, Object
from occ_perception.data.published import has_sound_box, objects_out
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.kitti.folder import Record
from occ_perception.geometry.columns import CENTRE, SIZE, YAW
from occ_perception.results.kitti_lines import result_line
from occ_perception.support.arrays import Array

FORMAT_VERSION = 1
_POSITION_AND_YAW = np.ix_([0, 1, 2, 5], [0, 1, 2, 5])


def object_row(frame: Frame, item: Object) -> dict[str, Any]:
    """One line of objects.jsonl."""
    (item,) = objects_out(
        next((view.optics for view in frame.views if view.name == item.camera), None), [item]
    )
    assert item.box is not None
    return {
        "frame": frame.name,
        "sequence": frame.sequence,
        "camera": item.camera,
        "stamp_ns": frame.stamp_ns,
        "track": item.track,
        "class": item.label,
        "score": _rounded(item.score, 6),
        "box2d": _rounded(item.box2d, 2),
        "amodal_box2d": _rounded(item.amodal_box2d, 2),
        "box3d": {
            "frame_id": frame.frame_id,
            "center": _rounded(item.box[CENTRE]),
            "size": _rounded(item.box[SIZE]),
            "yaw": _rounded(item.box[YAW]),
        },
        "covariance": None
        if item.covariance is None
        else _rounded(item.covariance[_POSITION_AND_YAW], 7),
        "range_source": item.range_source,
        "velocity": _rounded(item.velocity),
        "moving": item.moving,
        "time_since_seen": _rounded(item.time_since_seen),
        **{key: _rounded(getattr(item, key), 5) for key in SCORES},
        "occluded_by": item.occluded_by,
    }


def write_objects(folder: Path, frame: Frame, objects: Sequence[Object]) -> None:
    """Append a frame's objects, and the frame itself: an empty one has no other trace."""
    with (folder / "frames.jsonl").open("a", encoding="utf-8") as file:
        file.write(json.dumps(FrameKey.of(frame)._asdict()) + "\n")
    with (folder / "objects.jsonl").open("a", encoding="utf-8") as file:
        for item in filter(has_sound_box, objects):
            file.write(json.dumps(object_row(frame, item), allow_nan=False) + "\n")


def write_kitti(folder: Path, record: Record, frame: Frame, objects: Sequence[Object]) -> None:
    """One frame's result file. A given box keeps the class that it came with."""
    view = frame.views[0]
    rectified_from_output = np.linalg.inv(record.output_from_rectified)
    lines = []
    for item in objects:
        row = item.detections.get(view.name)
        given = record.boxes is not None and view.detections is not None and row is not None
        kind = view.detections.classes[row] if given else item.label  # type: ignore[union-attr, index]
        lines += (
            [] if item.amodal_box2d is None else [result_line(item, kind, rectified_from_output)]
        )
    path = folder / "kitti" / (record.sequence or "") / f"{frame.name}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")


def write_summary(
    folder: Path, settings: Settings, models: Mapping[str, Any], **facts: Any
) -> None:
    """What made the results."""
    summary = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "settings": asdict(settings),
        "models": models,
    }
    (folder / "run.json").write_text(json.dumps(summary | facts, indent=2) + "\n", encoding="utf-8")


def _rounded(value: Array | float | None, digits: int = 4) -> Any:
    return None if value is None else (np.round(np.asarray(value, float), digits) + 0.0).tolist()
