"""A training run's state on disk, so that it resumes after a kill."""

import time
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from occ_perception.support.errors import InputError
from occ_perception.support.files import UNFINISHED, replace_file

_SAVE_SECONDS = 10.0


def progress_file(out: Path) -> Path:
    """Where a run that makes this folder keeps its state: beside it, or inside one that exists."""
    out = out.resolve()
    beside = out.parent / f"{out.name}{UNFINISHED}"
    return out / f"{UNFINISHED}.safetensors" if out.is_dir() and not beside.exists() else beside


class Progress:
    """The weights and the optimiser's moments, in one file that is replaced atomically.

    Nothing is pickled.
    """

    def __init__(
        self,
        path: Path,
        fingerprint: str,
        module: torch.nn.Module,
        optimiser: torch.optim.Optimizer,
    ) -> None:
        self.path = path
        self._fingerprint = fingerprint
        self._module = module
        self._optimiser = optimiser
        self._saved = 0.0

    def restore(self) -> int:
        """The number of steps that were done."""
        if not self.path.exists() or not self.path.stat().st_size:
            return 0
        try:
            return self._read()
        except (SafetensorError, ValueError, KeyError, RuntimeError) as error:
            raise InputError(f"the unfinished run {self.path} is damaged; remove it") from error

    def note(self, step: int) -> None:
        """Say that so many steps are done. It is written now and again."""
        if time.monotonic() - self._saved < _SAVE_SECONDS:
            return
        tensors = dict(self._module.state_dict())
        for number, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"moments/{number}/{key}": moment for key, moment in moments.items()}
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(
            self.path, save(tensors, {"fingerprint": self._fingerprint, "step": str(step)})
        )
        self._saved = time.monotonic()

    def _read(self) -> int:
        with safe_open(self.path, "pt") as file:
            facts = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if facts.get("fingerprint") != self._fingerprint:
            raise InputError(
                f"{self.path} is an unfinished run with other data or options; "
                "repeat those, or remove it"
            )
        state = self._optimiser.state_dict()
        for name in [name for name in tensors if name.startswith("moments/")]:
            _, number, key = name.split("/")
            state["state"].setdefault(int(number), {})[key] = tensors.pop(name)
        self._optimiser.load_state_dict(state)
        self._module.load_state_dict(tensors)
        return int(facts["step"])
