"""Teach a depth network from LiDAR."""

import json
import logging
import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from occ_perception.datasets.recording import Recording
from occ_perception.models.depth import PATCH
from occ_perception.models.hub import Checkpoint
from occ_perception.support.files import new_folder
from occ_perception.training.depth.examples import Example, read_examples
from occ_perception.training.depth.student import Student
from occ_perception.training.progress import Progress, progress_file

_log = logging.getLogger(__name__)
_HELD_BACK = 0.1
_VARIANTS = 4
_BATCH, _CROP_COLUMNS = 4, 14
_RATE, _FINE_TUNING_RATE, _WARM_UP = 1.5e-3, 1e-4, 0.05
_DROPPED_CHANNELS = 0.15

_Pair = tuple[torch.Tensor, torch.Tensor]


def train_depth(
    recording: Recording, start: str, out: Path, images: int, steps: int, seed: int
) -> dict[str, float]:
    """Write a checkpoint folder, and return its errors on the last tenth of the images, which it
    does not learn from."""
    with new_folder(out) as folder:
        checkpoint = Checkpoint.open(start)
        examples = read_examples(recording, images)
        student = Student(checkpoint, seed)
        split = len(examples) - math.ceil(_HELD_BACK * len(examples))
        optimiser = torch.optim.AdamW(student.taught.parameters(), weight_decay=0.05)
        content = zlib.crc32(b"".join(example.depths.tobytes() for example in examples))
        path = progress_file(out)
        progress = Progress(
            path, f"{checkpoint.revision} {content} {steps} {seed}", student.taught, optimiser
        )
        if done := progress.restore():
            _log.info("resuming after step %d of %d", done, steps)
        pairs = _prepare(student, examples[:split], seed)
        for step in (
            bar := tqdm(
                range(done, steps), "training", steps, initial=done, unit="step", disable=None
            )
        ):
            share = (step + 1) / steps
            peak = _FINE_TUNING_RATE if student.knows_depth else _RATE
            optimiser.param_groups[0]["lr"] = peak * min(share / _WARM_UP, 1.02 - share)
            loss = _loss(student, *_batch(pairs, np.random.default_rng([seed, step])))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(student.taught.parameters(), 1.0)
            optimiser.step()
            bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
            progress.note(step + 1)
        errors = depth_errors(student, examples[split:])
        student.save(folder)
        facts = {
            "from": checkpoint.name,
            "revision": checkpoint.revision,
            "steps": steps,
            "seed": seed,
            "images": split,
        }
        record = facts | {"held_back": errors}
        (folder / "training.json").write_text(json.dumps(record, indent=2) + "\n")
    path.unlink(missing_ok=True)
    return errors


@torch.no_grad()
def depth_errors(student: Student, examples: Sequence[Example]) -> dict[str, float]:
    """Against every LiDAR return, averaged over the images."""
    rows = []
    for example in examples:
        true = example.depth_map()
        found = student(student.features(example.image)[None])[0].cpu().numpy()
        true, found = true[np.isfinite(true)], found[np.isfinite(true)]
        ratio = found / true
        relative_error = np.mean(abs(ratio - 1))
        root_mean_square = np.sqrt(np.mean((found - true) ** 2))
        share_close = np.mean(np.maximum(ratio, 1 / ratio) < 1.25)
        rows.append([relative_error, root_mean_square, share_close])
    return {
        "images": len(rows),
        **dict(
            zip(
                ("abs_rel", "rmse", "within_25_percent"),
                np.mean(rows, axis=0).tolist(),
                strict=True,
            )
        ),
    }


def _prepare(student: Student, examples: Sequence[Example], seed: int) -> list[_Pair]:
    """Features and targets of each example as it is, mirrored, and both again with changes."""
    random = np.random.default_rng(seed)
    pairs = []
    for example in tqdm(examples, "reading features", unit="image", disable=None):
        for number in range(_VARIANTS):
            varied = example.varied(number % 2 == 1, random if number > 1 else None)
            pairs.append((student.features(varied.image), torch.tensor(varied.target())))
    return pairs


def _batch(pairs: Sequence[_Pair], random: np.random.Generator) -> _Pair:
    """Upright strips of several images of one size.

    Dropping channels keeps a few images from being learnt by heart.
    """
    shape = pairs[int(random.integers(len(pairs)))][0].shape
    alike = [pair for pair in pairs if pair[0].shape == shape]
    width = min(_CROP_COLUMNS, shape[2])
    features, targets = [], []
    for choice in random.integers(len(alike), size=_BATCH):
        wanted_left = random.integers(-width // 2, shape[2] - width // 2)
        left = int(np.clip(wanted_left, 0, shape[2] - width))
        kept = torch.tensor(random.random((shape[0], 1, 1, shape[3])) > _DROPPED_CHANNELS)
        strip = alike[choice][0][:, :, left : left + width].float()
        features.append(strip * kept / (1 - _DROPPED_CHANNELS))
        targets.append(alike[choice][1][:, left * PATCH : (left + width) * PATCH])
    return torch.stack(features), torch.stack(targets)


def _loss(student: Student, features: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The mean absolute error of log depth, where there is a return."""
    targets = targets.to(student.device)
    known = targets > 0
    ratios = student(features)[known].clamp(min=1e-3) / targets[known]
    return ratios.log().abs().sum() / known.sum().clamp(min=1)
