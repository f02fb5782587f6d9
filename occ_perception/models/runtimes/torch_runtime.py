"""Runs networks in PyTorch: the reference for the other runtimes, and a fast path on CUDA where
there is no TensorRT."""

import logging

import torch

from occ_perception.models.export.loading import load_model, quiet
from occ_perception.models.export.torch_graph import Graph
from occ_perception.models.recipe import Recipe
from occ_perception.models.runtimes.engine import Engine
from occ_perception.models.runtimes.reference import Reference, compute_reference
from occ_perception.support.arrays import Array
from occ_perception.support.optional import first_line

_log = logging.getLogger(__name__)
_WARM_RUNS = 3


class TorchRuntime:
    """FP16 in a CUDA graph on a GPU. FP32 runs eagerly, as the model is written.

    Nothing is exported or cached.
    """

    name = "torch"

    def __init__(self) -> None:
        self.on_gpu: bool = torch.cuda.is_available()
        self._device = "cuda" if self.on_gpu else "cpu"
        self._models: dict[tuple[str, str], torch.nn.Module] = {}

    def fastest_precision(self, int8: bool) -> str:
        return "fp16" if self.on_gpu else "fp32"

    def load(self, recipe: Recipe) -> Engine:
        key = (recipe.source, recipe.precision)
        half = recipe.precision == "fp16"
        if key not in self._models:
            model = load_model(recipe.task, recipe.source)
            if half:
                self._models[key] = model.half().to(memory_format=torch.channels_last)
            else:
                self._models[key] = model
        graph = Graph(self._models[key], recipe).to(self._device)
        if half:
            try:
                return _Replay(graph)
            except RuntimeError as error:
                _log.info("the model runs without a CUDA graph: %s", first_line(error))

        @torch.no_grad()
        def run(*inputs: Array) -> list[Array]:
            tensors = [torch.tensor(each, device=self._device) for each in inputs]
            return [output.float().cpu().numpy() for output in graph(*tensors)]

        return run

    def reference(self, recipe: Recipe) -> Reference:
        return compute_reference(recipe)


class _Replay:
    """Upload, network and download as one CUDA graph, between pinned buffers."""

    @torch.no_grad()
    def __init__(self, graph: Graph) -> None:
        self._inputs = [tensor.pin_memory() for tensor in graph.example().values()]
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with quiet(), torch.cuda.stream(self._stream), torch.jit.optimized_execution(False):
            # A trace leaves out the model's Python, which a capture cannot hold; freezing it folds
            # batch norms.
            self._network = torch.jit.freeze(
                torch.jit.trace(graph, self._upload(), check_trace=False, strict=False)
            )
            for _ in range(_WARM_RUNS):
                results = self._network(*self._upload())
            self._outputs = [torch.empty(result.shape, pin_memory=True) for result in results]
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                for output, result in zip(
                    self._outputs, self._network(*self._upload()), strict=True
                ):
                    output.copy_(result, non_blocking=True)

    def __call__(self, *inputs: Array) -> list[Array]:
        for buffer, values in zip(self._inputs, inputs, strict=True):
            buffer.numpy()[...] = values
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        self._stream.synchronize()
        return [output.numpy().copy() for output in self._outputs]

    def _upload(self) -> tuple[torch.Tensor, ...]:
        return tuple(buffer.to("cuda", non_blocking=True) for buffer in self._inputs)
