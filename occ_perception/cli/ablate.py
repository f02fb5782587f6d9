"""Measure what each stage of `annotate` is worth, on a short recording that has labels."""

import argparse
import json
import tempfile
from pathlib import Path

from occ_perception.cli import annotate
from occ_perception.support.errors import InputError

_WIDTH = 26


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add(
        "input",
        type=Path,
        metavar="INPUT",
        help="a labelled KITTI or nuScenes folder, or a bag with ground truth",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder to create (default: the next free out/ablation-N)",
    )
    add("--only", nargs="+", action="extend", metavar="ROW", help="just these rows of the table")
    annotate.add_cues(parser)


def main(args: argparse.Namespace) -> None:
    """Print a row of car figures for each variant."""
    from occ_perception.support.optional import require

    require("annotation", "ablate", "trimesh", "PIL")
    from occ_perception.annotation.jobs.job import Job
    from occ_perception.datasets.truth import open_labels
    from occ_perception.experiments.ablation import COLUMNS, VARIANTS, ablate
    from occ_perception.support.files import new_folder, next_free

    if unknown := [name for name in args.only or () if name not in VARIANTS]:
        raise InputError(f"there is no row '{unknown[0]}'; choose among: {'; '.join(VARIANTS)}")
    recording, settings = annotate.open_input(args.input, args, annotate.read_settings(args))
    names = args.only or [
        name for name, row in VARIANTS.items() if row.method.cross_view or len(settings.cameras) > 1
    ]
    job = Job(feature_model=args.feature_model or Job.feature_model, cache=args.cache)
    labels = open_labels(args.input)
    columns = (*COLUMNS, "boxes_per_frame")
    rows = []
    out = args.out or next_free("ablation")
    with new_folder(out) as folder, tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        print(f"{'cars':{_WIDTH}}", *columns, sep="  ")
        for row in ablate(
            recording,
            labels,
            settings,
            job,
            Path(scratch),
            {name: VARIANTS[name] for name in names},
        ):
            texts = {name: "-" if row[name] is None else f"{row[name]:.3f}" for name in columns}
            cells = (text.rjust(len(name)) for name, text in texts.items())
            print(f"{row['variant']:{_WIDTH}}", *cells, sep="  ", flush=True)
            rows.append(row)
        folder.mkdir()
        record = {"format_version": 1, "rows": rows}
        (folder / "ablation.json").write_text(json.dumps(record, indent=2) + "\n")
    print(f"Wrote {out / 'ablation.json'}")
