"""The torch operators that a wrapper's plan holds: allocations, views, fills and copies. Any other needs Inductor."""

from collections.abc import Callable
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.overrides import TorchFunctionMode
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

from drydock.capture.fake_gpu.execution import python_kernels
from drydock.capture.fake_gpu.patching import by_name, native
from drydock.capture.storage import tensors_in
from drydock.plan.tracer import layouts
from drydock.plan.tracer.memory import Address, Memory
from drydock.plan.tracer.symbols import specialised
from drydock.schema.tensors import dtype_name

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_FILLS = {"empty": None, "empty_strided": None, "empty_permuted": None, "zeros": 0, "ones": 1, "full": "fill_value"}
_METADATA_QUERIES = {
    *("sym_size", "sym_stride", "sym_numel", "sym_storage_offset", "is_contiguous", "sym_is_contiguous", "dim"),
    *("is_non_overlapping_and_dense", "is_strides_like_format", "is_same_size", "is_pinned", "record_stream"),
}
_NO_PLAIN_VIEWS = {"_conj", "_neg_view", "resize_", "resize_as_", "set_", "view_as_complex"}
_LAYOUTS: dict[str, Callable[..., tuple[list[Any], list[Any]]]] = {
    "view.default": layouts.view_layout,
    "_unsafe_view.default": layouts.view_layout,
    "unsqueeze.default": layouts.unsqueezed_layout,
    "expand.default": layouts.expanded_layout,
}
_HOST_READS = {"tolist", "numpy", "__array__", "__dlpack__", "item", "__bool__", "__int__", "__float__", "__index__"}

_RAW_MEMORY = {"untyped_storage", "storage", "const_data_ptr"}


def holds_tensors(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(isinstance(one, torch.Tensor) or holds_tensors(one) for one in data)


def _refuse_host_read(memory: Memory, name: str) -> None:
    memory.refuse(f"it reads a tensor's data on the host ({name})", "Pass that value as an argument instead.")


class HostReads(TorchFunctionMode):
    """Refuses the methods that reach a tensor's memory without an operator."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _HOST_READS:
            _refuse_host_read(self._memory, name)
        if func in (torch.tensor, torch.as_tensor) and args and holds_tensors(args[0]):
            self._memory.leave_to_inductor("it makes a tensor from a list of tensors")
        if name in _RAW_MEMORY:
            self._memory.refuse(
                f"it looks at a tensor's memory ({name}), which differs by call", "Use the tensor itself."
            )
        return Address(self._memory, args[0]) if name == "data_ptr" else func(*args, **kwargs or {})


def python_kernel(operator: Any) -> Any:
    name = operator.name()
    if definition := torch._library.custom_ops.OPDEFS.get(name):
        return definition._backend_fns.get("cuda") or definition._backend_fns.get(None)
    keys = ("CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    return next((python_kernels[name, key] for key in keys if (name, key) in python_kernels), None)


class Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, memory: Memory) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._memory = memory
        self._scalars: dict[int, tuple[torch.Tensor, Any]] = {}  # `x[...] = 0` wraps its number in a host tensor

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not hasattr(func, "_schema"):
            self._memory.leave_to_inductor(f"it calls {func}")
        name = func._opname
        if func.namespace in ("prim", "profiler") or (func.namespace == "aten" and name in _METADATA_QUERIES):
            return None if name == "record_stream" else func(*args, **kwargs)
        if native._dispatch_has_kernel_for_dispatch_key(func.name(), "CompositeImplicitAutograd"):
            with self:
                return func._op_dk(native.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        if func.namespace != "aten" and (kernel := python_kernel(func)):
            with self, native._EnableTorchFunction(), HostReads(self._memory):
                return kernel(*args, **kwargs)
        if func.namespace == "aten":

            def stock() -> Any:
                with enable_python_dispatcher():  # some shape functions in C++ would fix a symbolic size
                    return func(*args, **kwargs)

            given = by_name(func, args, kwargs)
            if (result := self._run(func, given, stock)) is not NotImplemented:
                return result
        if torch.Tag.data_dependent_output in func.tags:
            _refuse_host_read(self._memory, name.strip("_").replace("local_scalar_dense", "item"))
        return self._memory.leave_to_inductor(f"it computes with torch ({func.name()})")

    def _run(self, func: Any, given: dict[str, Any], stock: Callable[[], Any]) -> Any:
        name = func._opname
        source: Any = given.get("self")
        if name in ("lift_fresh", "scalar_tensor") and (scalar := self._host_scalar(given, stock)) is not None:
            return scalar
        for tensor in tensors_in(given.values()):
            if id(tensor) not in self._scalars or name not in ("fill_", "copy_") or tensor is source:
                self._memory.buffer_of(tensor)
        if func.__name__ in _LAYOUTS:
            layout = _LAYOUTS[func.__name__](source.shape, source.stride(), given.get("size", given.get("dim")))
            return source.as_strided(*layout, source.storage_offset())
        if (
            func.is_view or torch.Tag.inplace_view in func.tags or name.startswith("unsafe_split")
        ) and name not in _NO_PLAIN_VIEWS:
            return stock()
        if "out" in given:
            return NotImplemented
        family = name.removeprefix("new_").removesuffix("_like")
        if family in _FILLS:
            result, value = self._allocate(func, given, stock), given.get("fill_value", _FILLS[family])
            return result if value is None else self._assign(result, value)
        if name in ("clone", "_to_copy"):
            return self._assign(self._allocate(func, given, stock), source)
        if name in ("zero_", "fill_", "copy_"):
            return self._assign(source, given.get("value", given.get("src", 0)))
        if name in ("cat", "stack"):
            result, axis = self._track(stock()), given.get("dim", 0)
            parts = given["tensors"] if name == "cat" else [part.unsqueeze(axis) for part in given["tensors"]]
            return self._concatenate(result, parts, axis)
        return (
            self._pad(self._track(stock()), source, given["pad"], given.get("value", 0))
            if name == "constant_pad_nd"
            else NotImplemented
        )

    def _host_scalar(self, given: dict[str, Any], stock: Callable[[], Any]) -> Any:
        if "self" in given and (given["self"].dim() or not given["self"].is_cpu):
            return None
        with no_dispatch(), native.DisableTorchFunction():
            value = given["self"].item() if "self" in given else given["s"]
        result = stock()
        if result.device.type == "cuda":
            return self._assign(self._track(result), value)
        self._scalars[id(result)] = (result, value)
        return result

    def _track(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_cuda or tensor.layout is not torch.strided or not dtype_name(tensor.dtype):
            self._memory.leave_to_inductor(f"it makes a {tensor.dtype} tensor on {tensor.device.type}")
        return self._memory.add(tensor)

    def _allocate(self, func: Any, given: dict[str, Any], stock: Callable[[], Any]) -> torch.Tensor:
        name, memory_format = func._opname, given.get("memory_format")
        is_like = name.endswith("_like") or name in ("clone", "_to_copy")
        if (
            "stride" in given
            or "physical_layout" in given
            or memory_format not in (None, torch.preserve_format, torch.contiguous_format)
        ):
            return self._track(stock())
        source = given.get("self")
        shape = given["self"].shape if is_like else given["size"]
        if any(size < 0 for size in shape):
            raise RuntimeError(f"Trying to create tensor with negative dimension: {list(shape)}")
        keeps_order = is_like and memory_format != torch.contiguous_format
        strides = (
            layouts.like_strides(shape, given["self"].stride()) if keeps_order else layouts.contiguous_strides(shape)
        )
        like = stock() if source is None else source
        dtype, device = given.get("dtype") or like.dtype, given.get("device") or like.device
        return self._track(torch.empty_strided(shape, strides, dtype=dtype, device=device))

    def _assign(self, target: torch.Tensor, source: Any) -> torch.Tensor:
        bits = _INTEGERS[target.element_size()]
        source = self._scalars[id(source)][1] if id(source) in self._scalars else source
        if isinstance(source, torch.Tensor):
            if source.dtype != target.dtype:
                self._memory.leave_to_inductor(f"it converts {source.dtype} to {target.dtype} with torch")
            steps = layouts.expanded_layout(source.shape, source.stride(), target.shape)[1]
            source = source.view(bits)
        else:
            steps = [0] * target.dim()
            if not (isinstance(source, torch.SymInt) and target.dtype in _INTEGERS.values()):
                with no_dispatch(), native.DisableTorchFunction():
                    source = torch.full((1,), specialised(source), dtype=target.dtype, device="cpu").view(bits).item()
        if any(size == 0 for size in target.shape):
            return target
        axes = layouts.coalesced_axes(target.shape, target.stride(), steps)
        if isinstance(source, torch.Tensor) and axes and axes[0][1] == 0:
            raise RuntimeError("more than one element of the written-to tensor refers to a single memory location")
        if isinstance(source, torch.Tensor):
            self._check_overlap(target, source, steps)
        from drydock.plan.kernels.copy import launch_copy  # which defines a kernel, and so only where one is needed

        launch_copy(target.view(bits), source, axes)
        return target

    def _check_overlap(self, target: torch.Tensor, source: torch.Tensor, steps: list[Any]) -> None:
        numbers = [self._memory.buffer_of(one) for one in (target, source)]
        if numbers[0] == numbers[1]:
            distance = target.storage_offset() - source.storage_offset()
            if layouts.overlap_in_part(target.shape, target.stride(), steps, distance):
                raise RuntimeError("the input and the written-to tensor overlap, so clone the input first")
        elif all(self._memory.buffers[number].input is not None for number in numbers) and all(
            layouts.is_dense(one.shape, one.stride()) for one in (target, source)
        ):
            self._memory.assume_apart(target, source, layouts.step_alike(target.shape, target.stride(), steps))

    def _concatenate(self, result: torch.Tensor, parts: list[torch.Tensor], axis: int) -> torch.Tensor:
        start: Any = 0
        for part in parts:
            if part.dim() == result.dim():  # torch skips an empty vector
                self._assign(result.narrow(axis, start, part.shape[axis]), part)
                start += part.shape[axis]
        return result

    def _pad(self, result: torch.Tensor, source: torch.Tensor, widths: list[Any], value: Any) -> torch.Tensor:
        inner = self._assign(result, value)
        for axis, before, after in zip(reversed(range(source.dim())), widths[::2], widths[1::2], strict=False):
            cut_before, cut_after = max(-before, 0), max(-after, 0)
            source = source.narrow(axis, cut_before, source.shape[axis] - cut_before - cut_after)
            inner = inner.narrow(axis, max(before, 0), source.shape[axis])
        self._assign(inner, source)
        return result
