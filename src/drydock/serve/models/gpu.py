"""A plan's launches on the GPU, through the bundle's kernels."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch

from drydock import _native
from drydock.launch.loaded import LITERAL_CALL, SKIP_PRE_HOOK, Bundle, Kernel, load
from drydock.schema.errors import Refusal
from drydock.schema.function import Function
from drydock.schema.target import any_target, architecture_of
from drydock.serve.models.layouts import torch_dtype
from drydock.serve.models.stored import Choice, Descriptor, PlannedCall, PlannedLaunch, Pointer, Run, constant

_REPEATS = 7
_FLUSH_BYTES = 2**28  # more than any L2 cache. The time that it takes to fill also hides the host's
_HEAD_START = 200_000  # cycles that the GPU idles for, so that the host's time to queue a graph does not count
_MEMORY_SHARE = 64  # the reference has float64, and attention that is quadratic in memory


def _on_gpu(value: Any, run: Run) -> Any:
    if isinstance(value, Pointer):
        memory, dtype = run.memories[value.memory][value.offset :][: value.size], torch_dtype(value.dtype)
        if len(memory) < dtype.itemsize:  # nothing is read there, but a kernel is still given an address
            return torch.empty(1, dtype=dtype, device="cuda")
        return memory[: len(memory) - len(memory) % dtype.itemsize].view(dtype)
    if isinstance(value, Descriptor):
        return replace(value, base=_on_gpu(value.base, run))
    return tuple(_on_gpu(item, run) for item in value) if isinstance(value, tuple) else value


class GpuLauncher:
    def __init__(self, path: str) -> None:
        self._path = path
        self._bundle = Bundle(path, None, LITERAL_CALL | SKIP_PRE_HOOK)
        self.device_name = ""  # as the runtime knows it, once a launch has been ranked

    def choose_target(self, targets: Sequence[str]) -> str:
        """The GPU's own card, or its architecture, or else the nearest below it."""
        architecture, name, _ = _native.present_target() or ("", "", 0)
        own = any_target(architecture)

        def nearness(target: str) -> tuple[object, ...]:
            other = any_target(target)
            is_below = other.backend == own.backend and other.capability <= own.capability
            return architecture_of(target) == architecture, f"({name}," in target, is_below, other.capability

        return max(targets, key=nearness)

    def affords(self, call: PlannedCall, example: PlannedCall) -> bool:
        most = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory // _MEMORY_SHARE
        return sum(call.sizes) <= max(most, 2 * sum(example.sizes))

    def _call(self, launch: PlannedLaunch, run: Run) -> tuple[Kernel, dict[str, Any]]:
        arguments = {name: _on_gpu(value, run) for name, value in launch.arguments.items()}
        options = {name: constant(value) for name, value in launch.stored.options}
        return self._bundle[launch.stored.kernel], options | arguments

    def rank(self, launch: PlannedLaunch, run: Run) -> tuple[float, int] | None:
        kernel, keywords = self._call(launch, run)
        try:
            variant, distance, self.device_name = kernel._select(**keywords)
        except Refusal:
            return None
        return distance, variant

    def _bound(self, launch: PlannedLaunch, run: Run) -> Callable[[], None]:
        kernel, keywords = self._call(launch, run)
        return partial(kernel[launch.grid], **keywords)

    def launch(self, launch: PlannedLaunch, run: Run) -> None:
        self._bound(launch, run)()

    def instance(self, function: Function, weights: Mapping[str, torch.Tensor]) -> Any:
        torch.cuda.synchronize()
        if not function.model:
            return load(self._path)
        return load(self._path, weights=weights or None, device=torch.cuda.current_device(), model=function.model.name)

    @cached_property
    def _flushed(self) -> torch.Tensor:
        return torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device="cuda")

    def milliseconds(self, choice: Choice, run: Run, restore: Callable[[], None]) -> float:
        """The median, from a cold cache as weights are in a real call."""
        launches = [self._bound(launch, run) for launch in choice if all(launch.grid)]
        timer: Any = partial(torch.cuda.Event, enable_timing=True)
        events = [(timer(), timer()) for _ in range(1 + _REPEATS)]
        for start, end in events:
            restore()
            self._flushed.zero_()
            start.record()
            for launch in launches:
                launch()
            end.record()
        torch.cuda.synchronize()
        return float(statistics.median(start.elapsed_time(end) for start, end in events[1:]))

    def _graph(self, launches: Sequence[Callable[[], None]]) -> Any:
        """`torch.cuda.graph` would collect garbage and empty the allocator's cache each time."""
        graph: Any = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                for launch in launches:
                    launch()
            finally:
                graph.capture_end()
        return graph

    def call_milliseconds(
        self, calls: Sequence[Sequence[PlannedLaunch]], run: Run, restore: Callable[[], None]
    ) -> list[float]:
        """Each is replayed as a graph, as an instance would. They take turns, so that a drift meets them all.

        The least time counts, since another process on the GPU only ever adds to it.
        """
        distinct = {id(launch): launch for call in calls for launch in call}
        bound = {key: self._bound(launch, run) for key, launch in distinct.items()}
        graphs = [self._graph([bound[id(launch)] for launch in call]) for call in calls]
        timer: Any = partial(torch.cuda.Event, enable_timing=True)
        rounds = [[(timer(), timer()) for _ in graphs] for _ in range(2 + _REPEATS)]
        for events in rounds:
            for graph, (start, end) in zip(graphs, events, strict=True):
                restore()
                torch.cuda._sleep(_HEAD_START)  # type: ignore[no-untyped-call]
                start.record()
                graph.replay()
                end.record()
        torch.cuda.synchronize()
        return [min(start.elapsed_time(end) for start, end in one) for one in zip(*rounds[2:], strict=True)]
