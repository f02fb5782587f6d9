"""One recording's output folder, from its first window to its run.json."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from occ_perception.annotation.export.frame import DatasetWriter, ExportFrame
from occ_perception.annotation.export.kitti import KittiExport, sample_names
from occ_perception.annotation.export.nuscenes import NuScenesExport
from occ_perception.annotation.export.review import ReviewVideo, doubtful_tracks, write_doubtful
from occ_perception.annotation.jobs.delivery import SUMMARY, Digests, deliver, digests_of
from occ_perception.annotation.jobs.job import Job, Part
from occ_perception.annotation.jobs.windows import has_returns, state_of, views_in, windows_in
from occ_perception.config import Settings
from occ_perception.datasets.exported_labels import SAMPLES
from occ_perception.datasets.kitti.folder import Record
from occ_perception.datasets.nuscenes.tables import Tables
from occ_perception.datasets.text import read_json
from occ_perception.results.run_folder import write_summary
from occ_perception.support.errors import InputError
from occ_perception.support.files import UNFINISHED, check_free, replace_file

FORMAT_VERSION = 1
"""Of the work folder."""
_JOB, _DELIVERED = "job.json", "delivered.json"


@dataclass(frozen=True)
class OutputFolder:
    """The folder holds the work folder, `.unfinished`, until every part is done."""

    input: Path
    folder: Path
    settings: Settings
    job: Job
    parts: tuple[Part, ...]
    tables: Path | None = None
    """Of a whole nuScenes input."""
    calibration: tuple[Path, ...] = ()

    def work(self, part: Part) -> Path:
        """A part whose files change gets a new one."""
        return self.folder / UNFINISHED / part.fingerprint

    def claim(self) -> bool:
        """Make the folder ours, refusing one that holds anything else.

        Says whether there is work to do.
        """
        note = self.folder / UNFINISHED / _JOB
        ours = {
            "format_version": FORMAT_VERSION,
            "input": str(self.input),
            "job": self.job.fingerprint(self.settings, mendable=True),
        }
        theirs = _read_object(note)
        if theirs == ours:
            return True
        has_work = any((*note.parent.glob("*/stretch-*"), *note.parent.glob("*/cues/*")))
        if has_work and theirs:
            raise InputError(
                f"{self.folder} is an unfinished run with another input or options; "
                "repeat those, or remove it"
            )
        summary = _read_object(self.folder / SUMMARY)
        is_same_job = summary.get("fingerprints") == self._fingerprints()
        if is_same_job and not summary.get("failed_sequences"):
            shutil.rmtree(note.parent, ignore_errors=True)
            return False
        if has_work:
            raise InputError(
                f"{note} is damaged, so the options of the unfinished run are unknown; "
                "choose another --out"
            )
        check_free(self.folder)
        if self.job.anchors:
            try:
                check_free(self.job.anchors)
            except InputError as error:
                raise InputError(f"--export-anchors: {error}") from error
        note.parent.mkdir(parents=True, exist_ok=True)
        replace_file(note, json.dumps(ours).encode())
        return True

    def finish(self, seconds: float) -> dict[str, Any]:
        """Put together the parts that are done. Returns the facts of run.json."""
        done = [part for part in self.parts if state_of(self.work(part))["last"]]
        if self.job.merge and not any(state_of(self.work(part))["merged"] for part in done):
            raise InputError(
                f"no frame of {self.job.merge} is among those of {self.input}; "
                "give --merge labels of this input"
            )
        work = self.folder / UNFINISHED
        delivered = self._delivered()
        facts = self._assemble(done, work / "output", seconds)
        is_whole = len(done) == len(self.parts)
        digests = {} if is_whole else digests_of(work / "output")
        deliver(work / "output", self.folder, delivered)
        if is_whole:
            (work / _JOB).unlink()
            shutil.rmtree(work)
        else:
            replace_file(work / _DELIVERED, json.dumps(digests).encode())
        return facts

    def _delivered(self) -> Digests:
        """What an earlier command put in the folder. Where that was not noted, it is made again."""
        work = self.folder / UNFINISHED
        if noted := _read_object(work / _DELIVERED):
            return noted
        summary = _read_object(self.folder / SUMMARY)
        failed = summary.get("failed_sequences")
        if not failed:
            return {}
        earlier = [
            part
            for part in self.parts
            if part.sequence not in failed and state_of(self.work(part))["last"]
        ]
        self._assemble(earlier, work / "output", 0.0)
        digests = digests_of(work / "output")
        # These differ from one release to the next, and hold nothing to correct.
        for name in (SUMMARY, f"kitti_dataset/{SAMPLES}", f"nuscenes_dataset/{SAMPLES}"):
            digests.pop(name, None)
            digests |= digests_of(self.folder, [name])
        return digests

    def _assemble(self, done: Sequence[Part], stage: Path, seconds: float) -> dict[str, Any]:
        """Write all outputs of these parts to a new folder."""
        windows = [window for part in done for window in windows_in(self.work(part))]
        states = [state_of(self.work(part)) for part in done]
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        frames = _concatenate(
            [window / "frames.jsonl" for window in windows], stage / "frames.jsonl"
        )
        objects = _concatenate(
            [window / "objects.jsonl" for window in windows], stage / "objects.jsonl"
        )
        for window in windows:
            for name in ("kitti", "assets"):
                if (window / name).is_dir():
                    shutil.copytree(window / name, stage / name, dirs_exist_ok=True)
        doubtful = doubtful_tracks(
            row for window in windows for row in read_json(window / "tracks.json")
        )
        write_doubtful(stage / "doubtful.csv", doubtful)
        self._export(done, stage, frames, doubtful)
        facts = {
            "input": str(self.input),
            "frames": frames,
            "objects": objects,
            "doubtful_tracks": len(doubtful),
            "seconds": round(seconds, 2),
            "calibration": [str(path) for path in self.calibration],
            "ego_pose": "estimated"
            if any(state["estimated"] for state in states)
            else "recorded, or not needed",
            "annotation": json.loads(json.dumps(asdict(self.job), default=str)),
            "faults": [
                fault for part in done for fault in read_json(self.work(part) / "faults.json")
            ],
            "failed_sequences": [part.sequence for part in self.parts if part not in done],
            "fingerprints": self._fingerprints(),
        }
        models = {role: model for state in states for role, model in state["models"].items()}
        write_summary(stage, self.settings, models, **facts)
        return facts

    def _fingerprints(self) -> list[str]:
        return [self.job.fingerprint(self.settings), *(part.fingerprint for part in self.parts)]

    def _export(
        self, parts: Sequence[Part], stage: Path, frames: int, doubtful: list[dict[str, Any]]
    ) -> None:
        with ExitStack() as stack:
            video = None
            if self.job.video:
                marked = {(row["sequence"], row["track"]) for row in doubtful}
                video = stack.enter_context(closing(ReviewVideo(stage / "review.mp4", marked)))
            datasets = [stack.enter_context(closing(each)) for each in self._datasets(parts, stage)]
            if video is None and not datasets:
                return
            begins = False
            for finished in self._frames(parts, frames):
                if video is not None:
                    video.add(finished)
                begins |= finished.begins
                if has_returns(finished.frame):
                    # A sample with no cloud would teach a detector to guess.
                    for dataset in datasets:
                        dataset.add(replace(finished, begins=begins))
                    begins = False

    def _datasets(self, parts: Sequence[Part], stage: Path) -> Iterator[DatasetWriter]:
        if "kitti" in self.job.exports:
            yield KittiExport(stage / "kitti_dataset", sample_names(self.folder / "kitti_dataset"))
        if "nuscenes" in self.job.exports and self.tables is None:
            yield NuScenesExport(stage / "nuscenes_dataset")
        elif "nuscenes" in self.job.exports and self.tables is not None:
            samples = {record.token: record for part in parts for record in part.open().records}  # type: ignore[union-attr]
            yield NuScenesExport(stage / "nuscenes_dataset", Tables(self.tables), samples)

    def _frames(self, parts: Sequence[Part], count: int) -> Iterator[ExportFrame]:
        index = 0
        for part in parts:
            recording = part.open()
            records = iter(getattr(recording, "records", ()))
            for frame, entry in zip(recording, views_in(self.work(part)), strict=True):
                finished = ExportFrame.of(frame, entry, index / count)
                if isinstance(record := next(records, None), Record):
                    finished = replace(finished, output_from_rectified=record.output_from_rectified)
                yield finished
                index += 1


def _read_object(path: Path) -> dict[str, Any]:
    """The JSON object in one of our own files, or an empty one if that is absent or damaged."""
    with suppress(InputError):
        if isinstance(content := read_json(path), dict):
            return content
    return {}


def _concatenate(sources: Sequence[Path], target: Path) -> int:
    """Returns the number of lines."""
    lines = 0
    with target.open("wb") as file:
        for source in sources:
            content = source.read_bytes()
            file.write(content)
            lines += content.count(b"\n")
    return lines
