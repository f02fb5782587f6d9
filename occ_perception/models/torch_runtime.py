"""Runs networks in PyTorch: the reference for the other runtimes."""

import torch

from occ_perception.arrays import Array
from occ_perception.models.graph import Graph, load_model
from occ_perception.models.recipe import Recipe
from occ_perception.models.runtime import Engine


class TorchRuntime:
    """FP32 on the CPU, and mixed FP16 on CUDA. Nothing is exported or cached."""

    name = "torch"

    def __init__(self) -> None:
        self.on_gpu: bool = torch.cuda.is_available()
        self._device = "cuda" if self.on_gpu else "cpu"
        self._models: dict[str, torch.nn.Module] = {}

    def fastest_precision(self, task: str) -> str:
        return "fp16" if self.on_gpu else "fp32"

    def load(self, recipe: Recipe) -> Engine:
        if recipe.folder not in self._models:
            self._models[recipe.folder] = load_model(recipe.task, recipe.folder)
        graph = Graph(self._models[recipe.folder], recipe).to(self._device)

        def run(image: Array) -> list[Array]:
            with torch.no_grad(), torch.autocast(self._device, torch.float16, enabled=recipe.precision == "fp16"):
                return [output.cpu().numpy() for output in graph(torch.tensor(image, device=self._device))]

        return run
