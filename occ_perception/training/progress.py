"""A training run's state on disk, so that it resumes after a kill."""

import time
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from occ_perception.errors import InputError

_SAVE_SECONDS = 10.0


class Progress:
    """The weights and the optimiser's moments, in one file that is replaced atomically. Nothing is pickled."""

    def __init__(self, path: Path, fingerprint: str, module: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.path, self._fingerprint, self._module, self._optimiser = path, fingerprint, module, optimiser
        self._saved = 0.0

    def restore(self) -> int:
        """The number of steps that were done."""
        if not self.path.exists():
            return 0
        try:
            with safe_open(self.path, "pt") as file:
                facts, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise InputError(f"the unfinished run {self.path} is damaged; remove it") from error
        if facts.get("fingerprint") != self._fingerprint:
            raise InputError(f"{self.path} is an unfinished run with other data or options; repeat those, or remove it")
        state = self._optimiser.state_dict()
        for name in [name for name in tensors if name.startswith("moments/")]:
            _, number, key = name.split("/")
            state["state"].setdefault(int(number), {})[key] = tensors.pop(name)
        self._optimiser.load_state_dict(state)
        self._module.load_state_dict(tensors)
        return int(facts["step"])

    def note(self, step: int) -> None:
        """Say that so many steps are done. It is written now and again."""
        if time.monotonic() - self._saved > _SAVE_SECONDS:
            moments = self._optimiser.state_dict()["state"]
            tensors = self._module.state_dict() | {
                f"moments/{n}/{k}": t for n, kept in moments.items() for k, t in kept.items()
            }
            scratch = self.path.with_suffix(".writing")
            facts = {"fingerprint": self._fingerprint, "step": str(step)}
            save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, scratch, facts)
            scratch.replace(self.path)
            self._saved = time.monotonic()
