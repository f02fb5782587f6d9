"""Measure the tables in docs/results.md again, and write them between that page's markers.

DATA holds the public frames that the page lists, in folders with the names that it gives.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from occ_perception.evaluation import Key, evaluate, open_labels, open_results
from occ_perception.evaluation.figures import Figures

PAGE = Path(__file__).parents[1] / "docs/results.md"
MODERATE = "difficulty: moderate"
VARIANTS = {
    "detector": ("run", "--profile", "lidar"),
    "given boxes": ("run", "--profile", "lidar", "--detections", "{data}/label_2"),
    "detector at 0.77 MP": ("run", "--profile", "lidar", "--set", "detector_megapixels=0.77"),
    "`min_existence` 0.3": ("run", "--profile", "lidar", "--set", "min_existence=0.3"),
    "`min_existence` 0.7": ("run", "--profile", "lidar", "--set", "min_existence=0.7"),
    "camera only": ("run", "--profile", "camera", "--depth-model", "none"),
    "camera only, given boxes": (
        *("run", "--profile", "camera", "--depth-model", "none"),
        *("--detections", "{data}/label_2"),
    ),
    "`annotate`": ("annotate", "--no-video"),
}
BOX_ROWS = [
    ("kitti_object", "detector", "car"),
    ("kitti_object", "given boxes", "car"),
    ("kitti_object", "detector at 0.77 MP", "car"),
    ("kitti_object", "`min_existence` 0.3", "car"),
    ("kitti_object", "`min_existence` 0.7", "car"),
    ("kitti_object", "camera only", "car"),
    ("kitti_object", "`annotate`", "car"),
    ("astyx", "given boxes", "car"),
    ("kitti_object", "detector", "pedestrian"),
    ("kitti_object", "given boxes", "pedestrian"),
]
OCCLUSION_ROWS = [
    ("kitti_object", "detector", "car"),
    ("kitti_object", "given boxes", "car"),
    ("astyx", "given boxes", "car"),
    ("kitti_images", "camera only", "car"),
    ("kitti_images", "camera only", "pedestrian"),
    ("kitti_images", "camera only, given boxes", "pedestrian"),
]
TRACK_ROWS = [
    (data, variant, "car")
    for data in ("kitti_tracking", "kitti_raw")
    for variant in ("detector", "`annotate`")
]

Row = tuple[str, str, str]


class Measurements:
    """Runs each command once, and has `evaluate` judge its results."""

    def __init__(self, data: Path, scratch: Path, network_cache: Path | None) -> None:
        self._data = data
        self._scratch = scratch
        self._network_cache = network_cache or scratch / "cache"
        self._figures = cache(self._measure)

    def value(self, row: Row, metric: str, digits: int = 2, group: str = "all") -> str:
        """One figure as text, or n/a where there are too few labels for it."""
        data, variant, label = row
        figure = self._figures(data, variant).get(Key(label, metric, group))
        return "n/a" if figure is None or figure.value is None else f"{figure.value:.{digits}f}"

    def with_interval(self, row: Row, metric: str, group: str) -> str:
        """A percentage, with its 95% interval."""
        data, variant, label = row
        figure = self._figures(data, variant)[Key(label, metric, group)]
        if figure.value is None:
            return "n/a"
        return f"{figure.value:.1f} ({figure.low:.0f} to {figure.high:.0f})"

    def title(self, row: Row) -> list[str]:
        """The first cells of a row."""
        data, variant, label = row
        labels = self._figures(data, variant)[Key(label, "miss_rate")].cases
        return [f"`{data}`", variant, f"{labels} {label}s"]

    def _measure(self, name: str, variant: str) -> Figures:
        data = self._data / name
        out = Path(tempfile.mkdtemp(dir=self._scratch))
        command, *options = (word.format(data=data) for word in VARIANTS[variant])
        occ_perception(command, data, "--out", out, "--cache", self._network_cache, *options)
        return evaluate(open_results(out), open_labels(data)).figures


def occ_perception(*words: object) -> None:
    """Run one of the package's commands."""
    subprocess.run([sys.executable, "-m", "occ_perception", *map(str, words)], check=True)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """In Markdown."""
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def boxes(measured: Measurements) -> str:
    """Vehicles are judged at an IoU of 0.7 and 0.5, and people at 0.5 and 0.25."""
    rows = []
    for row in BOX_ROWS:
        strict, loose = (0.7, 0.5) if row[-1] == "car" else (0.5, 0.25)
        cells = [
            measured.with_interval(row, f"ap_3d_{strict}", MODERATE),
            measured.value(row, f"ap_3d_{loose}", 1, MODERATE),
            measured.value(row, f"recall_3d_{loose}"),
            measured.value(row, "precision"),
            measured.value(row, "iou_3d"),
        ]
        rows.append(measured.title(row) + cells)
    head = ["Data", "Run", "Labels", "AP, strict", "AP, loose", "Recall, loose", "Precision", "IoU"]
    return table(head, rows)


def occlusion(measured: Measurements) -> str:
    """Our score, the two-cue paper's, and the best baseline."""
    rows = []
    for row in OCCLUSION_ROWS:
        cells = [
            ", ".join(measured.value(row, f"{cue}_auc_{level}", 3) for level in ("heavy", "any"))
            for cue in ("occlusion", "two_cue", "box_overlap")
        ]
        rows.append([*measured.title(row), measured.value(row, "miss_rate"), *cells])
    return table(
        ["Data", "Run", "Labels", "Missed", "`occlusion`", "`two_cue`", "Box overlap"], rows
    )


def tracks(measured: Measurements) -> str:
    """The live pipeline and `annotate`, on the two clips."""
    rows = []
    for row in TRACK_ROWS:
        cells = [
            measured.value(row, name) for name in ("recall_3d_0.7", "precision", "iou_3d", "hota")
        ]
        rows.append([*measured.title(row), *cells, measured.value(row, "id_switches", 0)])
    head = ["Data", "Run", "Labels", "Recall at 0.7", "Precision", "IoU", "HOTA", "Id switches"]
    return table(head, rows)


def speed(data: Path, scratch: Path) -> str:
    """All that `bench` can time with the default models."""
    file = scratch / "bench.json"
    cases = ("lidar", "two_cue", "scaling", "live")
    occ_perception("bench", data / "kitti_full", "--json", file, "--cases", *cases)
    rows = []
    for row in json.loads(file.read_bytes()):
        if row["samples"]:
            scored = row["facts"].get("scored")
            name = row["name"].strip() + (f"; scored {scored}" if scored else "")
            ratio = f"{row['ratio']:.1f}x" if row["ratio"] else ""
            rows.append([name, f"{row['p50_ms']:.1f}", f"{row['p99_ms']:.1f}", ratio])
    return table(["What", "Median, ms", "99th percentile", "Against its baseline"], rows)


def frames(data: Path) -> str:
    """The names of the unrelated frames."""
    lists = []
    for name in ("kitti_object", "kitti_images", "kitti_full", "astyx"):
        numbers = sorted(int(key.name or 0) for key in open_labels(data / name).frames)
        lists.append(textwrap.fill(f"- `{name}`: {_ranges(numbers)}", 100, subsequent_indent="  "))
    return "\n".join(lists)


def _ranges(numbers: Sequence[int]) -> str:
    firsts = [number for number in numbers if number - 1 not in numbers]
    lasts = [number for number in numbers if number + 1 not in numbers]
    return ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def main() -> None:
    """Nothing else should run while speed is measured."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--cache", type=Path, help="keep the networks' outputs here")
    parser.add_argument("--only", nargs="+", metavar="TABLE", help="such as boxes, or speed")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measured = Measurements(args.data, Path(scratch), args.cache)
        makers = {
            "boxes": lambda: boxes(measured),
            "occlusion": lambda: occlusion(measured),
            "tracks": lambda: tracks(measured),
            "speed": lambda: speed(args.data, Path(scratch)),
            "frames": lambda: frames(args.data),
        }
        for name in args.only or makers:
            text = makers[name]()
            before, marker, rest = PAGE.read_text(encoding="utf-8").partition(f"<!-- {name} -->\n")
            after = rest[rest.index("<!-- end -->") :]
            PAGE.write_text(f"{before}{marker}{text}\n{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
