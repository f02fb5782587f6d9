"""Fit sections of fitted.json to labelled data. A section changes only if held-out drives gain."""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from occ_perception.config import Settings
from occ_perception.fitted import FITTED_FILE, trying
from occ_perception.support.errors import InputError
from occ_perception.support.files import replace_file
from occ_perception.training.constants.regression import LOGISTIC_SECTIONS, gather_examples, refit
from occ_perception.training.constants.search import Outcome, Sections, search
from occ_perception.training.constants.trials import LabelledData

_USUAL_SECTIONS = ("cost", "open_bodies", "range_sources.lidar", "fit", "tightness", "occlusion")
"""Not `existence`, which needs labels that leave no real object out."""


def fit_constants(words: Sequence[str] | None = None) -> None:
    """The whole of tools/fit_constants.py."""
    args = _parser().parse_args(words)
    sections = json.loads(args.file.read_bytes())
    if unknown := [name for name in args.sections if name.partition(".")[0] not in sections]:
        raise InputError(f"there is no section '{unknown[0]}'; use: {', '.join(sections)}")
    settings = Settings.load(*args.settings)
    datasets = [LabelledData.load(path, settings, args.cache) for path in args.data]
    datasets += [LabelledData.load(path, settings, args.cache, "label_2") for path in args.given]
    if not datasets:
        raise InputError("there is nothing to fit to; name some labelled data")

    def trial(seed: int) -> Counter[str]:
        gains: Counter[str] = Counter()
        for data in datasets:
            objects = data.annotate() if "annotation" in args.sections else data.run(seed)
            gains.update(data.gains(objects))
        return gains

    if searched := [name for name in args.sections if name not in LOGISTIC_SECTIONS]:
        outcome = search(sections, searched, trial, args.trials)
        sections = _better_of(sections, outcome, ", ".join(searched))
    with trying(sections):
        examples = gather_examples(datasets) if set(LOGISTIC_SECTIONS) & set(args.sections) else {}
    for path, each in examples.items():
        if path[0] in args.sections:
            title = f"{': '.join(path)} ({len(each)} examples)"
            sections = _better_of(sections, refit(sections, path, each), title)
    replace_file(args.file, f"{json.dumps(sections, indent=2)}\n".encode())


def _better_of(sections: Sections, outcome: Outcome, title: str) -> Sections:
    verdict = "refitted" if outcome.is_better else "left as it was"
    gain = f"{outcome.held_out_gain:+.1f} ± {outcome.standard_error:.1f}"
    print(f"{title}: {gain} on held-out drives; {verdict}")
    return outcome.sections if outcome.is_better else sections


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, nargs="*", help="anything with labels that `evaluate` reads")
    add("--given", type=Path, nargs="+", default=[], help="KITTI folders, with their own 2D boxes")
    add("--sections", nargs="+", default=_USUAL_SECTIONS, help="such as range_sources.depth_camera")
    add("--trials", type=int, default=300, help="runs of the pipeline over all the data")
    add("--settings", type=Path, nargs="+", default=[], help="as for `run`")
    add("--cache", type=Path, help="keep the networks' outputs here")
    add("--file", type=Path, default=FITTED_FILE, help="the constants to start from, and replace")
    return parser
