"""Random labels and faulty results, in memory and as files."""

import json
from dataclasses import replace

import cv2
import numpy as np

from occ_perception import Camera, Frame, Settings
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.labels import Labels
from occ_perception.datasets.table import Table
from occ_perception.evaluation import Results
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.projection import image_boxes
from occ_perception.results.kitti_lines import result_line
from occ_perception.results.run_folder import write_objects, write_summary

CAMERA = Camera(1242, 375, 720.0, 720.0, 620.0, 187.0)


def keys(frames, sequences=1):
    return [
        FrameKey(f"{i:06d}", f"drive{i * sequences // frames}", i * 10**8, "base_link")
        for i in range(frames)
    ]


def labels_of(table, frames, sequences=1):
    return Labels(keys(frames, sequences), table, lambda *_: np.eye(4), recording=None)


def results_of(table, frames, sequences=1, name="results"):
    return Results(name, keys(frames, sequences), table)


def with_image_boxes(table):
    boxes, truncation = image_boxes(table.box, CAMERA, BODY_FROM_OPTICAL)
    return replace(table, amodal_box2d=boxes, truncation=truncation)


def cars(rng, frames, each=6):
    """Unrelated cars ahead of the camera, with occlusion levels."""
    count = frames * each
    ahead = rng.uniform(7, 55, count)
    place = [ahead, ahead * rng.uniform(-0.8, 0.8, count), np.full(count, -0.9)]
    boxes = np.column_stack(
        [*place, rng.normal((4, 1.7, 1.5), 0.1, (count, 3)), rng.uniform(-3, 3, count)]
    )
    levels = rng.choice(4, count, p=(0.45, 0.3, 0.2, 0.05))
    return with_image_boxes(
        Table.of(
            count, frame=np.arange(count) // each, label="car", box=boxes, occlusion_level=levels
        )
    )


def found(rng, labels, error=0.1, copies=(0, 1, 1, 1, 1, 2)):
    """Some labels are missed and some found twice. `occlusion` is informative but overconfident."""
    table = labels[np.repeat(np.arange(len(labels)), rng.choice(copies, len(labels)))]
    count = len(table)
    occluded = table.occlusion_level > 0
    boxes = table.box + error * rng.standard_t(3, (count, 7)).clip(-9, 9) * (
        1,
        1,
        0.3,
        0.5,
        0.3,
        0.3,
        0.3,
    )
    occlusion = 1 / (1 + np.exp(-3 * rng.normal(2 * occluded - 0.3)))
    columns = {
        "score": rng.random(count).round(2),
        "occlusion": occlusion.round(5),
        "two_cue": rng.normal(-1.0 * occluded).round(1),
    }
    return with_image_boxes(
        Table.of(
            count, frame=table.frame, label=table.label, track=table.track, box=boxes, **columns
        )
    )


def write_traffic(root, frames, label="car"):
    """A KITTI object folder and a run's folder."""
    rng = np.random.default_rng(3)
    data = root / "data"
    run = root / "run"
    labels = cars(rng, frames)
    results = found(rng, labels)
    for folder in (*(data / name for name in ("image_2", "calib", "label_2")), run / "kitti"):
        folder.mkdir(parents=True)
    picture = cv2.imencode(".jpg", np.full((CAMERA.height, CAMERA.width, 3), 128, np.uint8))[1]
    for i in range(frames):
        name = f"{i:06d}"
        lines = []
        picture.tofile(data / f"image_2/{name}.jpg")
        (data / f"calib/{name}.txt").write_text(
            "P2: " + " ".join(map(str, (CAMERA.matrix @ np.eye(3, 4)).ravel()))
        )
        for item, level in zip(
            labels[labels.frame == i].objects(),
            labels.occlusion_level[labels.frame == i],
            strict=True,
        ):
            words = result_line(item, label, BODY_FROM_OPTICAL.T).split()
            lines.append(" ".join([*words[:2], str(int(level)), *words[3:15]]) + "\n")
        (data / f"label_2/{name}.txt").write_text("".join(lines))
        objects = [
            replace(item, track=f"{i}.{row}", label=label, box2d=item.amodal_box2d)
            for row, item in enumerate(results[results.frame == i].objects())
            if item.amodal_box2d is not None
        ]
        write_objects(run, Frame((), (), i, "camera_body", name=name, standalone=True), objects)
        (run / f"kitti/{name}.txt").write_text(
            "".join(result_line(item, label, BODY_FROM_OPTICAL.T) for item in objects)
        )
    write_summary(run, Settings(), {}, input=str(data), frames=frames, seconds=10.0)
    return data, run


def figures_in(folder, index=0):
    """The values in a report's metrics.json, by class, metric and group."""
    tree = json.loads((folder / "metrics.json").read_text())["results"][index]["figures"]
    return {
        (c, m, g): figure["value"]
        for c in tree
        for m in tree[c]
        for g, figure in tree[c][m].items()
    }
