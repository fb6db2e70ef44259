"""Runs a function in eager torch and, operator by operator beside it, in float64.

The second run is the reference. It keeps a shadow of each storage, so it needs nothing from the function: casts,
closures and state are followed wherever they are. A Triton kernel or a custom operator keeps its own dtypes, and gets
the reference's values rounded to them. Afterwards all that the function changed is put back.
"""

import copy
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from drydock.compiler import live
from drydock.plan.export.values.objects import reachable_from
from drydock.plan.export.values.snapshot import Snapshot
from drydock.serve.models.layouts import assign

Tensor = torch.Tensor
_WIDER = dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64) | {
    torch.complex64: torch.complex128
}
_STEPPED = {"floor", "ceil", "round", "trunc", "sign", "sgn", "frac", "remainder", "fmod", "floor_divide", "heaviside"}
_FREE_TIES = {"topk", "sort", "argsort", "kthvalue", "median", "nanmedian", "mode"}
_PRODUCTS = {"linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "addbmm", "einsum", "tensordot"}


class InvalidIndex(Exception):
    """Eager torch rejects the data."""


class Pair(NamedTuple):
    eager: Any
    reference: Any


class Held(NamedTuple):
    """A storage that outlives a call, with the values that the calls so far have left in it."""

    whole: Tensor
    values: Pair


def _with_flags_of(tensor: Tensor, view: Tensor) -> Tensor:
    """Conjugation and negation are flags of a view, and are not in its storage. Each undoes itself."""
    view = view.conj() if tensor.is_conj() else view
    return torch._neg_view(view) if tensor.is_neg() else view


def _whole(tensor: Tensor) -> Tensor:
    length = tensor.untyped_storage().nbytes() // tensor.itemsize
    return _with_flags_of(tensor, tensor.detach().as_strided((length,), (1,), 0))


def _like(flat: Tensor, tensor: Tensor) -> Tensor:
    return _with_flags_of(tensor, flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()))


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _allows_tf32(name: str) -> bool:
    backends: Any = torch.backends
    is_convolution, is_cell = name.startswith("conv"), name in ("lstm", "gru", "rnn_tanh", "rnn_relu")
    settings = backends.cudnn.conv if is_convolution else backends.cudnn.rnn if is_cell else backends.cuda.matmul
    return (is_convolution or is_cell or name in _PRODUCTS) and settings.fp32_precision == "tf32"


def _as_tf32(tensor: Tensor) -> Tensor:
    if tensor.dtype != torch.float32 or tensor.dim() < 2:
        return tensor
    return torch.where(tensor.isnan(), tensor, (tensor.view(torch.int32) + 2**12 & -(2**13)).view(torch.float32))


def _with_first_config(stock_run: Callable[..., Any]) -> Callable[..., Any]:
    """Any config is as right as another, and to time them all would take minutes."""

    def run(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        with live.patched(tuner, "nargs", dict(zip(tuner.arg_names, args, strict=False))):
            *others, last = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        for config in (*others, last):
            try:
                with live.patched(tuner, "configs", [config]):
                    return stock_run(tuner, *args, **kwargs)
            except Exception as error:
                if config is last or type(error).__name__ != "OutOfResources":
                    raise
        return None

    return run


def _cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Any = ()) -> Any:
    """torch's own would compile the branches, even in eager mode."""
    return (true_fn if pred else false_fn)(*operands)


class Lockstep(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """`noise` makes the reference one of the runs that eager's own errors could have given.

    "ties" moves what is about to be compared, sorted or rounded by about eager's error in it, and "all" also rounds
    each result at random. `watch` is shown each operator, with its arguments and a result, as the reference has them.
    """

    supports_higher_order_operators = True

    def __init__(
        self,
        noise: tuple[str, int] | None = None,
        checks_indices: bool = False,
        watch: Callable[[Any, Any, Pair], None] | None = None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._noise, self._checks_indices, self._watch = noise[0] if noise else "", checks_indices, watch
        self._generator = torch.Generator().manual_seed(noise[1] if noise else 0)
        self._shadows: WeakKeyDictionary[Any, tuple[torch.dtype, Tensor]] = WeakKeyDictionary()
        self._made: WeakSet[Any] = WeakSet()
        self._originals: dict[Any, tuple[Tensor, Tensor]] = {}  # each older storage that was written, and its values
        self._is_inside = False
        self.has_ties = False  # whether anything was compared, sorted or rounded
        self.held: dict[Any, Held] = {}  # by storage, after the run

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import it

    def _flat(self, tensor: Tensor) -> Tensor:
        storage, wide = tensor.untyped_storage(), _WIDER.get(tensor.dtype, tensor.dtype)
        dtype, flat = self._shadows.get(storage, (tensor.dtype, None))
        if flat is None or flat.numel() * dtype.itemsize + 16 <= storage.nbytes():  # or it was resized
            flat = _whole(tensor).to(wide, copy=True)
        elif dtype != tensor.dtype and dtype.to_real() == tensor.dtype.to_real():
            flat = flat.view(wide)
        elif dtype != tensor.dtype:  # its bits are read as another type
            bits = flat.to(dtype).view(torch.uint8)
            flat = bits[: len(bits) - len(bits) % tensor.itemsize].view(tensor.dtype).to(wide)
        self._shadows[storage] = (tensor.dtype, flat)
        return flat

    def _shadow(self, tensor: Tensor) -> Tensor:
        if tensor.untyped_storage() in self._shadows:
            return _like(self._flat(tensor), tensor)
        return tensor.to(_WIDER.get(tensor.dtype, tensor.dtype))  # a weight is widened only while it is needed

    def _before_write(self, tensor: Tensor) -> Tensor:
        if (storage := tensor.untyped_storage()) not in self._made and storage not in self._originals:
            self._originals[storage] = (_whole(tensor), _whole(tensor).clone())
        return self._flat(tensor)

    def _random(self, like: Tensor) -> Tensor:
        """From -1 to 1. The script's own generators are left alone."""
        return torch.rand(like.shape, generator=self._generator, device="cpu").to(like.device, like.dtype) * 2 - 1

    def _moved(self, tensor: Tensor, has_free_ties: bool) -> Tensor:
        shadow = self._shadow(tensor)
        if shadow.dtype != torch.float64:
            return shadow
        error = (tensor - shadow).nan_to_num(0, 0, 0)
        reach = torch.where(error != 0, 4 * error.square().sum().div(error.count_nonzero()).sqrt(), 0)
        if has_free_ties:
            reach += (shadow.abs() * 1e-13 + 1e-300).nan_to_num(0, 0, 0)
        return shadow + reach * self._random(shadow)

    def _run_rounded(self, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        copies: dict[Any, tuple[Tensor, Tensor]] = {}

        def rounded_whole(tensor: Tensor) -> Tensor:
            return self._shadow(_whole(tensor)).to(tensor.dtype, copy=True)

        def rounded(value: Any) -> Any:
            if isinstance(value, Tensor):
                if (storage := value.untyped_storage()) not in copies:
                    copies[storage] = (value, rounded_whole(value))
                return _like(copies[storage][1].view(value.dtype), value)
            if isinstance(getattr(value, "base", None), Tensor):  # a descriptor
                value = copy.copy(value)
                value.base = rounded(value.base)
            return value

        result = run(*tree_map(rounded, args), **tree_map(rounded, kwargs))
        for tensor, after in copies.values():
            differs = after.view(torch.uint8) != rounded_whole(tensor).view(torch.uint8)
            if differs.any():
                flat = self._before_write(tensor)
                flat.copy_(torch.where(differs.view(-1, tensor.itemsize).any(1), after.to(flat.dtype), flat))
        return result

    def _run_wide(self, operator: Any, args: Any, kwargs: Any, shadow: Callable[[Tensor], Tensor]) -> Any:
        def widened(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return _WIDER.get(value, value)
            return shadow(value) if isinstance(value, Tensor) else value

        default = torch.get_default_dtype()
        try:
            torch.set_default_dtype(torch.float64)
            with torch._C._DisableAutocast():
                return operator(*tree_map(widened, args), **tree_map(widened, kwargs))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:  # it has no kernel for float64
            pass
        finally:
            torch.set_default_dtype(default)
        return self._run_rounded(operator, args, kwargs)

    def _check_indices(self, operator: Any, args: Any, kwargs: Any) -> None:
        """On a GPU a bad index ends the process's use of it. The CPU only raises."""
        if "device" not in kwargs and any(one.dtype in (torch.int32, torch.int64) for one in _tensors((args, kwargs))):
            args, kwargs = tree_map_only(Tensor, lambda one: one.to("cpu", copy=True), (args, kwargs))
            try:
                operator(*args, **kwargs)
            except NotImplementedError:
                pass
            except (IndexError, RuntimeError) as error:
                raise InvalidIndex(f"{operator._opname}: {str(error).splitlines()[0]}") from None

    def _follow(self, operator: Any, args: Any, kwargs: Any) -> Any:
        name, schema = operator._opname, operator._schema
        if torch.Tag.inplace_view in operator.tags:
            return operator(*args, **kwargs)
        if self._checks_indices and operator.namespace == "aten":
            self._check_indices(operator, args, kwargs)
        given = dict(zip((argument.name for argument in schema.arguments), args, strict=False)) | kwargs
        written = [given.get(one.name) for one in schema.arguments if one.alias_info and one.alias_info.is_write]
        for tensor in _tensors(written):
            self._before_write(tensor)
        inputs, reference = _tensors((args, kwargs)), None
        if operator.namespace != "aten":
            reference = self._run_rounded(operator, args, kwargs)
        elif written:
            reference = self._run_wide(operator, args, kwargs, self._shadow)
        # Where TF32 is allowed, its error counts as eager's, whichever kernel cuDNN picks at this size.
        result = operator(*(tree_map_only(Tensor, _as_tf32, args) if _allows_tf32(name) else args), **kwargs)
        older = set() if name == "lift_fresh" else {tensor.untyped_storage() for tensor in inputs}
        outputs = _tensors(result)
        if any(tensor.untyped_storage() not in older for tensor in outputs):
            is_float = any(tensor.dtype in _WIDER for tensor in inputs)
            has_ties = is_float and (name in _STEPPED or any(tensor.dtype not in _WIDER for tensor in outputs))
            self.has_ties |= has_ties
            if reference is None:
                is_free = name in _FREE_TIES and not given.get("stable")
                shadow = (lambda one: self._moved(one, is_free)) if has_ties and self._noise else self._shadow
                reference = self._run_wide(operator, args, kwargs, shadow)
            for tensor, value in zip(outputs, _tensors(reference), strict=False):
                if tensor.untyped_storage() not in older:
                    self._keep(tensor, value)
        for tensor in outputs if self._watch else ():
            self._watch(operator, given, Pair(tensor, self._shadow(tensor)))  # type: ignore[misc]
        return result

    def _keep(self, tensor: Tensor, value: Tensor) -> None:
        self._made.add(tensor.untyped_storage())
        if value.shape != tensor.shape:  # a library's scratch
            return
        if self._noise == "all" and tensor.dtype in _WIDER and tensor.is_floating_point():
            moved = value * (1 + self._random(value) * torch.finfo(tensor.dtype).eps / 2)
            value = torch.where(value.to(tensor.dtype) == value, value, moved)
        assign(_like(self._flat(tensor), tensor), value)

    @contextmanager
    def _inside(self) -> Iterator[None]:
        with live.patched(self, "_is_inside", True):
            yield

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._is_inside:
            return func(*args, **kwargs or {})
        if not hasattr(func, "_schema"):
            if func.name() != "cond":
                raise NotImplementedError(f"{func.name()} has no reference of higher precision")
            with self:
                return _cond(*args, **kwargs or {})
        if set(types) - {Tensor, torch.nn.Parameter}:  # a subclass first turns this into operators on plain tensors
            return NotImplemented
        with self._inside():
            return self._follow(func, args, kwargs or {})

    def pair(self, value: Any) -> Pair:
        """Copies of what the two runs now have for it."""
        if not isinstance(value, Tensor):
            return Pair(value, value)
        with self._inside():
            return Pair(value.detach().clone(), self._shadow(value.detach()).clone())

    def _follow_kernels(self, undo: ExitStack) -> None:
        functions, tuners = live.launch_classes()
        stock_run = functions.run
        live.patch(undo, tuners, "run", _with_first_config(tuners.run))

        def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self._is_inside:
                with self._inside():
                    self._run_rounded(lambda *args, **kwargs: stock_run(function, *args, **kwargs), args, kwargs)
                    result = stock_run(function, *args, **kwargs)
                    for tensor in _tensors((args, kwargs)) if self._watch else ():
                        self._watch(function, {}, Pair(tensor, self._shadow(tensor)))  # type: ignore[misc]
                    return result
            return stock_run(function, *args, **kwargs)

        live.patch(undo, functions, "run", run)

    def call(self, function: Callable[[], Any], declared: object) -> Any:
        """To bind a new tensor in the place of one that `declared` reaches is to write it, as it is for a plan."""
        snapshot = Snapshot(reachable_from(declared))
        try:
            result = function()
            pairs = [pair for change in snapshot.changes() for pair in change.pairs() or ()]
            if pairs:  # a result or a new value may be a view of an old one
                result, values = tree_map_only(Tensor, Tensor.clone, (result, [new for _, new in pairs]))
                for (old, _), value in zip(pairs, values, strict=True):
                    old.copy_(value)
            return result
        finally:
            snapshot.restore()

    @contextmanager
    def running(self, held: Mapping[Any, Held]) -> Iterator[None]:
        """Start from the state that an earlier run left in its `held`."""
        with ExitStack() as undo:
            undo.enter_context(torch.no_grad())
            undo.callback(self._put_back)
            for storage, (whole, values) in held.items():
                self._originals[storage] = (whole, whole.clone())
                whole.copy_(values.eager)
                self._shadows[storage] = (whole.dtype, values.reference.clone())
            self._follow_kernels(undo)
            live.patch(undo, torch, "cond", _cond)
            if "torch._dynamo" in sys.modules:
                undo.enter_context(torch.compiler.set_stance("force_eager"))
            # Below autograd, attention and recurrent cells arrive whole, before a kernel is picked for their dtype.
            undo.enter_context(torch._C._AutoDispatchBelowAutograd())
            undo.enter_context(self)
            yield

    def _put_back(self) -> None:
        try:
            self.held = {storage: Held(whole, self.pair(whole)) for storage, (whole, _) in self._originals.items()}
        finally:
            for whole, original in self._originals.values():
                whole.copy_(original)
