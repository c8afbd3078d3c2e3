"""PyTorch's best path: torch.compile, channels-last, inside a CUDA graph.

Like pliant, each call takes the declared fp32 inputs and returns dense fp32 outputs, whatever it computes in.
"""

import copy
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import networks
from cases import EXACT, Arrays

WARM_UPS = 3


def as_list(result: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else list(result)


class TorchPeer:
    def __init__(self, name: str, model: str, device: str, precision: str, weights: str) -> None:
        torch.set_grad_enabled(False)
        torch.backends.cudnn.allow_tf32 = False
        self._device = torch.device(device)
        self._type = torch.half if precision == "fp16" else torch.float
        if self._device.index is not None:
            torch.cuda.set_device(self._device)

        start = time.perf_counter()
        self._network = networks.build(model, weights == "seeded", attention="sdpa")
        self._network.module.to(self._device)
        module = copy.deepcopy(self._network.module).to(self._type, memory_format=torch.channels_last)
        self.load_seconds = time.perf_counter() - start

        def call(*inputs: Tensor) -> list[Tensor]:
            outputs = as_list(module(*[self._prepared(x) for x in inputs]))
            return [y.to(torch.float, memory_format=torch.contiguous_format) for y in outputs]

        # Freezing folds batch norms and constants. It is faster on some models and slower on others.
        options = {"freezing": True} if name == "frozen" else None
        self._compiled = (
            call if name == "eager" else torch.compile(call, options=options, dynamic=name == "dynamic" or None)
        )
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []
        self._replay: Callable[[], None] = self._launch

    def _prepared(self, x: Tensor) -> Tensor:
        return x.to(self._type, memory_format=torch.channels_last) if x.dim() == 4 else x.to(self._type)

    def _launch(self) -> None:
        self._outputs = self._compiled(*self._inputs)

    def _capture(self) -> Callable[[], None]:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UPS):
                self._launch()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self._launch()
        return graph.replay

    def _named(self, outputs: list[Tensor], prefix: str = "") -> Arrays:
        return {prefix + name: y.cpu().numpy() for name, y in zip(self._network.outputs, outputs, strict=True)}

    def run(self, inputs: Arrays) -> Arrays:
        self._inputs = [torch.from_numpy(inputs[name]).to(self._device) for name in self._network.inputs]
        torch.backends.cudnn.benchmark = False
        exact = self._named(as_list(self._network.module(*self._inputs)), EXACT)
        torch.backends.cudnn.benchmark = True
        self._launch()
        if self._device.type == "cuda":
            self._replay = self._capture()
            self._replay()
        return self._named(self._outputs) | exact

    def stream(self, request: Arrays) -> list[float]:
        """The milliseconds of one call at each of the sizes, on the host's clock."""
        torch.backends.cudnn.benchmark = False  # It would search again at every size.
        pixels = torch.from_numpy(request["pixels"]).to(self._device)
        times = []
        for height, width in request["sizes"].tolist():
            self._inputs = [pixels[: 3 * height * width].view(1, 3, height, width).clone()]
            self._wait()
            started = time.perf_counter()
            self._launch()
            self._wait()
            times.append(1e3 * (time.perf_counter() - started))
        return times

    def _wait(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize()

    def once(self) -> float:
        if self._device.type != "cuda":
            started = time.perf_counter()
            self._replay()
            return 1e3 * (time.perf_counter() - started)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        self._replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))
