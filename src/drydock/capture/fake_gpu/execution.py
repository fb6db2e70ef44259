"""Runs on the CPU an operator that was meant for the GPU."""

import ctypes
import mmap
import re
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from drydock.capture.fake_gpu.patching import GPU, native
from drydock.capture.fake_gpu.processes import for_gloo
from drydock.capture.storage import hand_to_kernel, holds_uncomputed, state_of, storage_of, tensors_in

# The kernels of custom operators that are Python functions, and so can run here, by full name and dispatch key.
python_kernels: dict[tuple[str, str], Callable[..., Any]] = {}
# The Python kernels that libraries have put in the place of torch's own for CUDA, by the operator's full name.
overrides: dict[str, list[tuple[weakref.ref[Any], Callable[..., Any]]]] = {}

# Most CPUs take a hundred times longer over these in 16 bits. A GPU too accumulates them in float32.
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "addbmm", "convolution", "convolution_backward"}
_HALVES = (torch.float16, torch.bfloat16)
_CPU_LIMITATION = re.compile(r"not implemented for|\bCPU\b")
_LAZY_ZEROING_SIZE = 2**24
_MOST_DRAWN = 1_048_573  # for one parameter. It is prime, so that a matrix's rows still differ


def override_of(name: str) -> Callable[..., Any] | None:
    """The newest one whose library has been neither destroyed nor collected."""
    living = (kernel for library, kernel in reversed(overrides.get(name, ())) if getattr(library(), "m", None))
    return next(living, None)


def execute(operator: Any, args: Any, kwargs: dict[str, Any], *, on_gpu: bool, uncomputed: bool) -> tuple[Any, bool]:
    """Return the operator's result, and whether its values were really computed."""
    if on_gpu and (override := override_of(operator.name())):
        result = override(*args, **kwargs | ({"device": GPU} if kwargs.get("device") is not None else {}))
        return result, not holds_uncomputed(result)
    if operator.namespace == "c10d":
        return operator(*for_gloo(args), **kwargs), True
    if operator.namespace != "aten":
        return _execute_custom(operator, args, kwargs, on_gpu)
    try:
        if on_gpu and operator._opname in _PRODUCTS and operator._overloadname == "default":
            return _multiply(operator, args, kwargs), True
        if on_gpu and (product := with_out_dtype(operator, args)):
            return product(*args, **kwargs), True
        if on_gpu and operator._opname in ("normal_", "uniform_") and _is_large_parameter(args[0]):
            return _draw_and_repeat(operator, args, kwargs), True
        return operator(*args, **kwargs), True
    except (RuntimeError, IndexError) as error:
        if on_gpu and (isinstance(error, NotImplementedError) or _CPU_LIMITATION.search(str(error))):
            return _or_raise(error, _shaped_zeros, operator, args, kwargs), False
        if uncomputed:
            return _or_raise(error, _run_on_ones, operator, args, kwargs), False
        raise


def _execute_custom(operator: Any, args: Any, kwargs: dict[str, Any], on_gpu: bool) -> tuple[Any, bool]:
    name = operator.name()
    has_kernel = native._dispatch_has_computed_kernel_for_dispatch_key
    if (name, "CUDA") in python_kernels and (on_gpu or not has_kernel(name, "CPU")):
        return operator._op_dk(native.DispatchKey.CUDA, *args, **kwargs), True
    if on_gpu and native._dispatch_has_kernel(name) and has_kernel(name, "CUDA") and not has_kernel(name, "CPU"):
        if not operator._schema.returns:  # it only writes its arguments, and may not say which
            if not operator._schema.is_mutable:
                hand_to_kernel((*args, *kwargs.values()))
            return None, False
        error = NotImplementedError(
            f"{name} has only a compiled CUDA kernel, which cannot run during a build."
            " Describe its results with torch.library.register_fake."
        )
        return _or_raise(error, _shaped_zeros, operator, args, kwargs), False
    return operator(*args, **kwargs), True


def _or_raise(error: Exception, fallback: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return fallback(*arguments)
    except (RuntimeError, IndexError):
        raise error from None


def _multiply(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    dtypes = {tensor.dtype for tensor in tensors_in(args)}
    if len(dtypes) > 1 or (dtype := dtypes.pop()) not in _HALVES:
        return operator(*args, **kwargs)
    result = operator(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(dtype), result)


def with_out_dtype(operator: Any, args: Any) -> Callable[..., Any] | None:
    """A stand-in for a product whose last argument is `out_dtype`. Neither the CPU nor the meta device has it."""

    def product(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        result = operator.overloadpacket.default(*(tensor.float() for tensor in args[:-1]), **kwargs).to(args[-1])
        if out is not None and out.dtype != result.dtype:
            raise RuntimeError("out_dtype must be the same as the dtype of the provided out tensor")
        return (
            result if out is None else (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)
        )

    is_product = operator._opname in _PRODUCTS and operator._overloadname in ("dtype", "dtype_out")
    return product if is_product and args[-3].dtype == args[-2].dtype else None


def _is_large_parameter(tensor: Any) -> bool:
    return type(tensor) is torch.nn.Parameter and tensor.numel() > 4 * _MOST_DRAWN and tensor.is_contiguous()


def _draw_and_repeat(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The CPU takes a minute to draw a large model's first weights, and a GPU would draw other numbers anyway."""
    first, *others = args[0].detach().view(-1).split(_MOST_DRAWN)
    operator(first, *args[1:], **kwargs)
    for other in others:
        other.copy_(first[: len(other)])
    return args[0]


def _shaped_zeros(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Fake an operator that the CPU lacks, with zeros of the right shapes, strides and dtypes."""
    originals = {}

    def without_data(tensor: torch.Tensor) -> torch.Tensor:
        meta = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
        originals[id(meta)] = tensor
        return meta

    def with_zeros(meta: torch.Tensor) -> torch.Tensor:
        if id(meta) in originals:
            return originals[id(meta)]
        tensor = torch.empty_strided(meta.shape, meta.stride(), dtype=meta.dtype, device="cpu")
        zero_storage(storage_of(tensor))
        return tensor

    args, kwargs = tree_map_only(torch.Tensor, without_data, (args, kwargs))
    if "device" in kwargs:
        kwargs["device"] = torch.device("meta")
    return tree_map_only(torch.Tensor, with_zeros, operator(*args, **kwargs))


def _run_on_ones(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Retry with ones for the uncomputed inputs, whose zeros are not valid as divisors or probabilities."""

    def plausible(tensor: torch.Tensor) -> torch.Tensor:
        is_target = operator._schema.is_mutable and (tensor is args[0] or tensor is kwargs.get("out"))
        return torch.ones_like(tensor) if state_of(tensor).uncomputed and not is_target else tensor

    return operator(*tree_map_only(torch.Tensor, plausible, args), **tree_map_only(torch.Tensor, plausible, kwargs))


def zero_storage(storage: Any, start: int = 0) -> None:
    """Zero a fresh CPU storage from byte `start`. A large one takes no memory until it is written."""
    if storage is None or storage.device.type != "cpu" or storage.nbytes() <= start:
        return
    begin, end = storage.data_ptr() + start, storage.data_ptr() + storage.nbytes()
    if end - begin >= _LAZY_ZEROING_SIZE and not storage.is_shared():
        first_page, last_page = begin + -begin % mmap.PAGESIZE, end - end % mmap.PAGESIZE
        pages = (ctypes.c_void_p(first_page), ctypes.c_size_t(last_page - first_page))
        if ctypes.CDLL(None).madvise(*pages, mmap.MADV_DONTNEED) == 0:
            ctypes.memset(last_page, 0, end - last_page)
            end = first_page
    ctypes.memset(begin, 0, end - begin)
