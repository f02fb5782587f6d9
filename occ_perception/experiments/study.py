"""Whether weighting the loss by occlusion helps: each model and weighting, over several seeds, on
drives kept apart."""

import json
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from occ_perception.config import Settings
from occ_perception.datasets.table import DONT_CARE
from occ_perception.datasets.text import expecting, read_json
from occ_perception.evaluation import evaluate, open_results, write_report
from occ_perception.evaluation.groups import LEVELS, levels_of
from occ_perception.experiments.study_figures import over_seeds, summary
from occ_perception.models.boxes.spec import MODELS
from occ_perception.pipeline import Pipeline
from occ_perception.results.run_folder import write_objects
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.files import new_folder
from occ_perception.training.boxes.examples import of_classes, read_examples
from occ_perception.training.boxes.measures import MEASURES, Measurer, given_boxes, labels_in
from occ_perception.training.boxes.train import Plan, train_boxes
from occ_perception.training.corpus import Corpus
from occ_perception.training.drives import choose_test_drives, drives_of

_log = logging.getLogger(__name__)
FORMAT_VERSION = 2
"""Version 1 has a checksum of the examples in place of `data`.

It changes with the scorer, so it is not compared.
"""
WEIGHTINGS = ("none", *MEASURES)
DESIGN, SUMMARY = "study.json", "study.md"


@dataclass(frozen=True)
class Study:
    """What to train on, and how."""

    corpus: Corpus
    classes: Sequence[str]
    backbone: str
    images: int
    steps: int
    seeds: int
    split_seed: int

    def run(self, measurer: Measurer, out: Path) -> str:
        """Do what is not yet done in the folder, and return the table."""
        tested, split = self._split()
        examples, sizes = read_examples(
            self.corpus, np.flatnonzero(~tested), self.classes, self.images, measurer
        )
        design = {
            "format_version": FORMAT_VERSION,
            "from": self.backbone,
            "steps": self.steps,
            "classes": list(self.classes),
        }
        labels = zlib.crc32(self.corpus.labels.objects.box.round(3).tobytes())
        _claim(
            out,
            design | split | {"data": {"labels": labels, "images": self.images, **measurer.models}},
        )
        runs = list(product(range(self.seeds), MODELS, WEIGHTINGS))
        for number, (seed, model, weighting) in enumerate(runs, 1):
            trained, results = (
                out / part / f"{model}-{weighting}-{seed}" for part in ("models", "results")
            )
            if not trained.is_dir():
                _log.info("run %d of %d: %s", number, len(runs), trained.name)
                train_boxes(
                    examples,
                    sizes,
                    Plan(model, weighting, self.backbone, self.steps, seed),
                    trained,
                )
            if not results.is_dir():
                self._predict(trained, np.flatnonzero(tested), results)
        return self._report(out, split)

    def _split(self) -> tuple[Array, dict[str, Any]]:
        """Which frames are tested on, and what each side holds."""
        table = self.corpus.labels.objects
        drives = drives_of(self.corpus)
        table = of_classes(table, self.classes)
        table = table[table.kind == ""]
        levels = np.nan_to_num(levels_of(table)).astype(int)
        tested = np.isin(drives, choose_test_drives(drives[table.frame], levels, self.split_seed))
        split = {}
        for side, frames in (("training", ~tested), ("test", tested)):
            counts = np.bincount(levels[frames[table.frame]], minlength=len(LEVELS)).tolist()
            split[side] = {
                "drives": np.unique(drives[frames]).tolist(),
                "frames": int(frames.sum()),
            }
            split[side]["labels"] = dict(zip(LEVELS, counts, strict=True))
        return tested, split

    def _predict(self, model: Path, frames: Array, out: Path) -> None:
        """As `run --box-model` does, with the labels' own 2D boxes and the camera alone."""
        settings = Settings(
            lidars=(), depth_model="none", full_extent_boxes=True, runtime="torch", precision="fp32"
        )
        pipeline = Pipeline(settings.updated({"box_model": model}))
        with new_folder(out) as folder:
            folder.mkdir()
            for _, frame, table in self.corpus.read(frames.tolist()):
                table = table[np.isin(table.label, self.classes)]
                views = tuple(
                    replace(view, detections=given_boxes(labels_in(view, table)))
                    for view in frame.views
                )
                write_objects(folder, frame, pipeline(replace(frame, views=views)))

    def _report(self, out: Path, split: dict[str, Any]) -> str:
        table = self.corpus.labels.objects
        evaluations = {}
        labels = replace(
            self.corpus.labels, objects=table[np.isin(table.label, [*self.classes, DONT_CARE])]
        )
        for model in MODELS:
            names = [
                f"{model}-{weighting}-{seed}"
                for weighting in WEIGHTINGS
                for seed in range(self.seeds)
            ]
            every = evaluate(
                [open_results(out / "results" / name) for name in names],
                labels,
                clouds=0,
                seed=self.split_seed,
            )
            evaluations[model] = over_seeds(every, WEIGHTINGS, self.split_seed)
            write_report(evaluations[model], out / model)
        text = summary(evaluations, self.classes, split, self.seeds)
        (out / SUMMARY).write_text(text + "\n", encoding="utf-8")
        return text


def _claim(out: Path, design: dict[str, Any]) -> None:
    """Start a study in the folder, unless it holds this one."""
    if not (out / DESIGN).is_file():
        with new_folder(out) as folder:
            folder.mkdir()
            (folder / DESIGN).write_text(json.dumps(design, indent=2) + "\n", encoding="utf-8")
        return
    with expecting(out / DESIGN, "a study's design"):
        stored = dict(read_json(out / DESIGN))
    if stored.get("format_version") == 1:
        stored |= {"format_version": FORMAT_VERSION, "data": design["data"]}
        stored.pop("examples", None)
    if stored != design:
        raise InputError(
            f"{out} holds a study with other data or options; repeat those, or choose another --out"
        )
