"""Teach a box network from labelled objects."""

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from occ_perception.models.boxes.network import BoxNetwork
from occ_perception.models.boxes.spec import BoxSpec
from occ_perception.models.export.torch_graph import IMAGENET_MEAN, IMAGENET_STD
from occ_perception.models.hub import fetch
from occ_perception.support.errors import InputError
from occ_perception.support.files import new_folder
from occ_perception.training.boxes.batches import batch_rows, varied
from occ_perception.training.boxes.examples import Examples
from occ_perception.training.boxes.loss import box_loss, example_weights
from occ_perception.training.progress import Progress, progress_file

_log = logging.getLogger(__name__)
_RATE, _WARM_UP, _DECAY = 4e-3, 0.05, 0.05
_CHECK_STEPS = 4


@dataclass(frozen=True)
class Plan:
    """One training run."""

    model: str
    weighting: str
    backbone: str
    steps: int
    seed: int


def train_boxes(
    examples: Examples, sizes: dict[str, list[float]], plan: Plan, out: Path
) -> dict[str, float]:
    """Write a checkpoint folder, and return the mean loss on the first few batches before and
    after."""
    torch.manual_seed(plan.seed)
    spec = BoxSpec(plan.model, sizes, round(float(np.median(examples.foot)), 3))
    learner = _Learner(BoxNetwork(spec, fetch(plan.backbone)), examples, plan)
    losses = {"before": learner.check()}
    path = progress_file(out)
    progress = Progress(
        path, f"{plan} {spec} {examples.checksum()}", learner.network, learner.optimiser
    )
    if done := progress.restore():
        learner.align_moments()
        _log.info("resuming after step %d of %d", done, plan.steps)
    for step in (
        bar := tqdm(
            range(done, plan.steps), "training", plan.steps, initial=done, unit="step", disable=None
        )
    ):
        bar.set_postfix(loss=f"{learner.step(step):.3f}", refresh=False)
        progress.note(step + 1)
    losses["after"] = learner.check()
    if not np.isfinite(losses["after"]):
        path.unlink(missing_ok=True)
        raise InputError(
            "the loss is not finite, so no model was written; check the labels and --from"
        )
    with new_folder(out) as folder:
        learner.network.save(folder)
        facts = asdict(plan) | {"objects": int(examples.full_extent.sum()), "loss": losses}
        (folder / "training.json").write_text(json.dumps(facts, indent=2) + "\n")
    path.unlink(missing_ok=True)
    return losses


class _Learner:
    """A step depends only on the seed and its number, so a run that resumes is the run that would
    have been."""

    def __init__(self, network: BoxNetwork, examples: Examples, plan: Plan) -> None:
        self._examples = examples
        self._plan = plan
        self._weights = example_weights(examples, plan.weighting)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        if self._device == "cuda":
            self._in_bf16 = torch.cuda.is_bf16_supported(False)
        else:
            self._in_bf16 = torch.cpu._is_avx512_bf16_supported()
        self.network = network.to(self._device, memory_format=torch.channels_last)
        network.stem.requires_grad_(False)
        self._taught = [weight for weight in network.parameters() if weight.requires_grad]
        self.optimiser = torch.optim.AdamW(self._taught, weight_decay=_DECAY, fused=True)
        self._mean, self._std = (
            255 * torch.tensor(each, device=self._device) for each in (IMAGENET_MEAN, IMAGENET_STD)
        )

    def step(self, number: int) -> float:
        """Learn from one batch, and return its loss."""
        share = (number + 1) / self._plan.steps
        self.optimiser.param_groups[0]["lr"] = _RATE * min(share / _WARM_UP, 1.01 - share)
        self.network.train().stem.eval()
        loss = self._loss(number)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.item()

    @torch.no_grad()
    def check(self) -> float:
        """The mean loss on the first few batches."""
        self.network.eval()
        batches = range(min(_CHECK_STEPS, self._plan.steps))
        return float(np.mean([self._loss(number).item() for number in batches]))

    def align_moments(self) -> None:
        """The fused optimiser pairs numbers by their place in memory, and a file's order is not
        that of the weights."""
        for weight in self._taught:
            state = self.optimiser.state[weight]
            state |= {
                name: torch.empty_like(weight).copy_(state[name])
                for name in ("exp_avg", "exp_avg_sq")
            }

    def _loss(self, number: int) -> torch.Tensor:
        random = np.random.default_rng([self._plan.seed, 0, number])
        rows = batch_rows(len(self._examples), self._plan.seed, number)
        torch.manual_seed(int(random.integers(2**31)))
        batch = varied(self._examples[rows], random)
        crops, cues = (
            torch.from_numpy(each).to(self._device) for each in (batch.patches, batch.cues)
        )
        with torch.autocast(self._device, torch.bfloat16, enabled=self._in_bf16):
            outputs = self.network(((crops - self._mean) / self._std).permute(0, 3, 1, 2), cues)
        return box_loss(self._plan.model, outputs.float(), batch, self._weights[rows])
