"""Records Python that computes with fake tensors as a graph of ATen operators, as non-strict `torch.export` does.

The modes here are what export lacks: tensors that are reached by any route, Triton launches, and one device for all.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn
from unittest import mock

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.fx import GraphModule
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from drydock.capture.fake_gpu.patching import GPU, native
from drydock.capture.journal import journal
from drydock.jobs.recorder import Recorder
from drydock.plan import ir
from drydock.plan.export import scalars
from drydock.plan.export.control import CONTROL_FLOW
from drydock.plan.export.nodes import (
    REPORTED,
    ROOT,
    Line,
    at_line,
    aten,
    current_line,
    storages,
    track_size,
    written_storages,
)
from drydock.plan.export.problems import Problems
from drydock.plan.export.steps import GraphMemory, Steps
from drydock.plan.export.tensors import Declaration, Reached
from drydock.plan.export.values.views import view_of
from drydock.plan.operators.table import REPLACEMENTS, Unsupported
from drydock.plan.tracer.memory import Address, Untraceable
from drydock.plan.tracer.operators import holds_tensors, python_kernel
from drydock.plan.tracer.side_table import SideTable
from drydock.plan.tracer.symbols import Symbols

_NUMBER_READS = {"item", "__bool__", "__int__", "__float__", "__index__", "tolist"}
_MEMORY_READS = {"numpy", "__array__", "__dlpack__"}
_MULTIPLYING = re.compile("mm|matmul|linear|einsum|conv|attention|lstm|gru|rnn")
_TF32_SETTINGS = (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn)  # type: ignore[attr-defined]
_HOST_READ = (
    "it reads a tensor's data on the host ({}), which would have to wait for the GPU. Keep the value in a tensor, as "
    "with torch.where, or pass it as an argument."
)
_VIEW_FROM_DATA = (
    "an index with no axes gives a view, whose memory is later written, and a plan cannot know where that lies. "
    "Give the index an axis, as in x[i[None]], which copies."
)
_DYNAMIC_SHAPE = (
    "the shape that {} gives depends on the data, which a plan cannot know. Use a form of fixed size, such as "
    "torch.where, masked_fill or topk."
)


def is_composite(operator: Any) -> bool:
    name = operator.name()
    return bool(
        native._dispatch_has_kernel(name)
        and native._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")
        and not native._dispatch_has_kernel_for_dispatch_key(name, "CUDA")
    )


def _needs_replacement_for_shapes(operator: Any) -> bool:
    """With no kernel for the meta device, fake tensors would run the operator on a GPU."""
    keys = "Meta", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"
    has_meta = any(native._dispatch_has_kernel_for_dispatch_key(operator.name(), key) for key in keys)
    return is_composite(operator) or torch.Tag.dynamic_output_shape in operator.tags or not has_meta


@contextmanager
def untraced() -> Iterator[None]:
    with native.DisableTorchFunction(), _disable_current_modes():
        yield


class _Functions(TorchFunctionMode):
    def __init__(self, recording: "Recording") -> None:
        self._recording = recording

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recording, name = self._recording, getattr(func, "__name__", "")
        if isinstance(func, torch._ops.HigherOrderOperator) and name in CONTROL_FLOW:
            with self:
                return CONTROL_FLOW[name](*args, **kwargs or {})
        if func in (torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward):
            recording.stop("it takes a gradient, and autograd's engine needs a GPU. Write the derivative out.")
        if name in _NUMBER_READS | _MEMORY_READS and isinstance(args[0], torch.Tensor):
            if not is_fake(args[0]) and name in _NUMBER_READS:
                with untraced():
                    return func(recording.declaration.value_on_host(args[0], journal.current_location()))
            if name in _MEMORY_READS:
                recording.stop(_HOST_READ.format(name))
        args, kwargs = tree_map_only(torch.Tensor, recording.traced, (args, kwargs or {}))
        if func in (torch.tensor, torch.as_tensor) and args and holds_tensors(args[0]):
            return scalars.stacked(*args, **kwargs)
        if name == "__setitem__":
            return scalars.assign(*args)
        if name == "__getitem__":
            return self._indexed(*args)
        if name == "as_strided" and (*args[3:], kwargs.get("storage_offset"))[0] is not None:
            recording.counted_from_start |= storages(args[0])
        recording.has_read_offset |= name == "storage_offset"
        if name == "data_ptr":
            return Address(recording.steps.memory, args[0])
        if name == "__set__" and func.__self__.__name__ == "data":
            args[0].copy_(args[1])
            return None
        if name == "tolist" and args[0].constant is None:
            recording.has_read_data = True
            recording.stop(_HOST_READ.format(name))
        return func(*args, **kwargs)

    def _indexed(self, tensor: torch.Tensor, index: Any) -> Any:
        while found := scalars.scalar_index(tensor, index):
            axis, indices, index = found
            source, tensor = tensor, scalars.selected(tensor, axis, indices)
            self._recording.copied_views |= dict.fromkeys(storages((source, tensor)), current_line())
        return tensor[index]


def _on_one_device(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A plan has only the GPU. Constants stay on the host while they are alone, so that torch can fold them."""
    if kwargs.get("device") is not None:
        kwargs = kwargs | {"device": GPU} | ({"pin_memory": False} if "pin_memory" in kwargs else {})
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    if len({tensor.device.type for tensor in tensors}) < 2:
        return args, kwargs
    target = kwargs.get("out", args[0]) if func._schema.is_mutable else None
    device = target.device if isinstance(target, torch.Tensor) else GPU

    def moved(tensor: torch.Tensor) -> Any:
        return tensor if tensor.device.type == device.type else aten._to_copy.default(tensor, device=device)

    args, kwargs = tree_map_only(torch.Tensor, moved, (args, kwargs))
    return args, kwargs


class _Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, recording: "Recording") -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._recording = recording

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recording, kwargs = self._recording, kwargs or {}
        if not hasattr(func, "_schema"):
            recording.stop(f"it calls {func}, which a plan cannot hold. Write it with ordinary operators.")
        if func.namespace == "prim":
            return func(*args, **kwargs)
        with at_line(recording.line or current_line()), native.DisableTorchFunction():
            if func is aten.lift_fresh.default:
                return func(*args)
            args, kwargs = _on_one_device(func, *tree_map_only(torch.Tensor, recording.traced, (args, kwargs)))
            return self._run(func, args, kwargs)

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        recording = self._recording
        if func._schema.is_mutable:
            for storage in written_storages(func, args, kwargs) & recording.copied_views.keys():
                recording.problems.add(recording.copied_views[storage], _VIEW_FROM_DATA)
        if _MULTIPLYING.search(func._opname):
            recording.exact |= {setting for setting in _TF32_SETTINGS if setting.fp32_precision != "tf32"}
        if func._schema.is_mutable and recording.steps.is_choosing and func._opname not in ("zero_", "fill_"):
            recording.stop("an autotune config's pre_hook computes with torch. Do that before the launch.")
        if torch.Tag.data_dependent_output in func.tags and getattr(args[0], "constant", None) is None:
            return recording.made_up_number(func, args[0])
        try:
            is_open = func in REPLACEMENTS and _needs_replacement_for_shapes(func)
            if is_open and (kept := self._kept_whole(func, args, kwargs)) is not NotImplemented:
                return kept
            return self._as_torch_would(func, args, kwargs)
        except Unsupported as error:
            recording.problems.add(recording.line or current_line(), f"{func.overloadpacket}: {error}")
        with recording.replacing(REPORTED), at_line(REPORTED):
            return self._as_torch_would(func, args, kwargs)

    def _as_torch_would(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        recording = self._recording
        if is_composite(func):
            with self:
                return func.decompose(*args, **kwargs)
        if func.namespace not in ("aten", "prims") and func not in REPLACEMENTS and (kernel := python_kernel(func)):
            with self, native._EnableTorchFunction(), _Functions(recording):
                return kernel(*args, **kwargs)
        try:
            result = func(*args, **kwargs)
        except RuntimeError:  # torch's shape function may take less than its kernel does
            if func not in REPLACEMENTS or (result := self._kept_whole(func, args, kwargs)) is NotImplemented:
                raise
        if torch.Tag.dynamic_output_shape in func.tags and free_unbacked_symbols(result):
            recording.problems.add(recording.line or current_line(), _DYNAMIC_SHAPE.format(func.overloadpacket))
        return result

    def _kept_whole(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """One node for an operator that torch would take apart. Its replacement says what the results are like."""
        mode = proxy_tensor.get_proxy_mode()
        with proxy_tensor.disable_proxy_modes_tracing(), self:
            result = REPLACEMENTS[func](*args, **kwargs)
        if result is NotImplemented or not mode:
            return result
        tracer: Any = mode.tracer
        proxy = tracer.create_proxy("call_function", func, *tree_map(tracer.unwrap_proxy, (args, kwargs)))
        return proxy_tensor.track_tensor_tree(result, proxy, constant=None, tracer=tracer)


class Recording:
    """Of one region."""

    def __init__(
        self, symbols: Symbols, point: ir.Point, declaration: Declaration, side_table: SideTable, recorder: Recorder
    ) -> None:
        self.declaration = declaration
        self.problems = Problems(current_line())
        self.steps = Steps(GraphMemory(symbols, self.traced), point, side_table, recorder)
        self.line: Line | None = None  # that of the node which is being replaced
        self._twins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # by `id`; the real one is held
        self._roots: dict[int, torch.Tensor] = {}
        self._mode: Any = None
        self.has_read_data = self.has_read_offset = False
        self.counted_from_start: set[Any] = set()  # the storages in which `as_strided` was given an offset
        self.copied_views: dict[Any, Line] = {}  # the storages of each view that became a copy, and of its base
        self.exact: set[Any] = set()  # the settings that forbade TF32 to some product, as a model may for a while

    @contextmanager
    def replacing(self, line: Line | None) -> Iterator[None]:
        outer, self.line = self.line, line
        try:
            yield
        finally:
            self.line = outer

    def stop(self, text: str) -> NoReturn:
        self.problems.add(current_line(), text)
        raise Untraceable

    def made_up_number(self, func: Any, tensor: torch.Tensor) -> Any:
        """The trace goes on, to find what else cannot be built. A second read at one line may be a loop."""
        self.has_read_data = True
        if not self.problems.add(
            current_line(), _HOST_READ.format(func._opname.replace("_local_scalar_dense", "item"))
        ):
            raise Untraceable
        is_truth = func is not aten._local_scalar_dense.default or tensor.dtype == torch.bool
        return True if is_truth else 1.0 if tensor.is_floating_point() else 1

    def traced(self, tensor: torch.Tensor) -> torch.Tensor:
        """The fake twin of a real tensor."""
        if is_fake(tensor):
            return tensor
        if id(tensor) not in self._twins:
            with untraced():
                reached = self.declaration.reach(tensor, journal.current_location())
            with native.DisableTorchFunction(), self._within_graph():
                self._twins[id(tensor)] = (tensor, self._twin(reached, tensor.dtype))
        return self._twins[id(tensor)][1]

    def _within_graph(self) -> AbstractContextManager[Any]:
        """A twin that is first needed outside the graph may be needed within it later."""
        return nullcontext() if proxy_tensor.get_proxy_mode() else self._mode

    def _twin(self, reached: Reached, dtype: torch.dtype) -> torch.Tensor:
        if reached.root not in self._roots:
            self._roots[reached.root] = ROOT(reached.root, reached.shape, reached.strides, reached.dtype)
        root = self._roots[reached.root]
        return view_of(root, dtype, reached.view) if reached.view else root

    def graph(self, fn: Callable[..., Any], args: Sequence[Any]) -> GraphModule:
        """`args` are tensors and symbolic numbers."""
        self._twins, self._roots, self.copied_views = {}, {}, {}

        def run(*given: Any) -> Any:
            self._mode = proxy_tensor.get_proxy_mode()
            with _Functions(self), _Operators(self):
                return fn(*given)

        return trace(run, args)


def trace(fn: Callable[..., Any], args: Sequence[Any], decompositions: Any = None) -> GraphModule:
    # make_fx reads the names of parameters from the code, which a partial does not have.
    flat = functools.partial(fn)
    with (
        torch.fx.traceback.preserve_node_meta(),
        mock.patch.object(proxy_tensor, "_build_proxy_for_sym_expr", track_size),
        mock.patch.object(proxy_tensor, "TorchFunctionMetadataMode", nullcontext),  # it only labels nodes
    ):
        return proxy_tensor.make_fx(flat, decompositions)(*args)
