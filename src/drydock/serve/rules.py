"""Holds a bundle's kernels to the JIT's rules, where those are stricter than a variant's guards."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from drydock import _native
from drydock.bundle import BundleReader
from drydock.compiler import hooks, live
from drydock.compiler.adapters import adapter_for
from drydock.launch.loaded import LITERAL_CALL, SKIP_PRE_HOOK, Bundle, Kernel
from drydock.schema.constants import to_value
from drydock.schema.errors import Refusal
from drydock.schema.kernel import Guard, GuardFlag, GuardKind, Variant, qualified_name
from drydock.schema.target import any_target
from drydock.schema.values import Kind, Value

_PIN_SHIFT = 8  # DD_PIN_SHIFT
_NUMBERS = (Kind.BOOL, Kind.INT, Kind.UINT, Kind.FLOAT)
# A bundle keeps these in another form, or the JIT takes them from a knob. A call that sets one is marked as chosen.
_NOT_COMPARED = ("debug", "extern_libs", "instrumentation_mode", "fpsan_homomorphic_casts")
_FROM_ALLOCATOR = "_raised_by_allocator"


def _allocate(size: int, alignment: int, stream: int) -> Any:
    allocator = hooks.current_allocator()
    try:
        return allocator(size, alignment, stream)
    except Exception as error:
        vars(error)[_FROM_ALLOCATOR] = True
        raise


def came_from_allocator(error: BaseException) -> bool:
    """Such an error is the caller's own, and the JIT would raise it too."""
    return bool(vars(error).pop(_FROM_ALLOCATOR, False))


def _default_options(target: str) -> dict[str, Value] | None:
    try:
        options = adapter_for(any_target(target)).parse_options({})
    except Exception:  # this release cannot compile for the target
        return None
    return {name: to_value(value) for name, value in options.items() if name not in _NOT_COMPARED}


def _required_options(variant: Variant, defaults: Mapping[str, Value] | None) -> Iterator[str]:
    """The options that are not at their defaults, whether a call, a config or the command line set them."""
    is_same_release = variant.triton == live.running_release()
    for option in variant.options:
        # Another release has other lists of dtypes and the like, which no call sets.
        is_comparable = is_same_release or option.value.kind in _NUMBERS
        differs = defaults is None or (is_comparable and defaults.get(option.name, option.value) != option.value)
        if option.chosen or differs:
            yield option.name


def _adds_debug(variant: Variant, function: Any) -> bool:
    """Whether a config or the command line turned on the checks, which the JIT leaves off for this function."""
    names = {name for settings in variant.basis.settings for name, _ in settings}
    is_usual = getattr(function, "debug", None) or names & {"TRITON_DEBUG", "TRITON_INSTRUMENTATION_MODE"}
    return not is_usual and any(option.name == "debug" and option.value.plain for option in variant.options)


def _is_annotated(param: Any) -> bool:
    return bool(getattr(param, "annotation_type", ""))


def _is_inferred(guard: Guard, param: Any, is_item: bool) -> bool:
    """Whether the JIT could derive the guard from a plain value. A `tl.constexpr` or a signature gives any other."""
    if guard.kind != GuardKind.CONSTANT:
        return _is_annotated(param) or not guard.flags & GuardFlag.DECLARED
    if guard.value == to_value(1):
        return is_item or not param.do_not_specialize
    return guard.value.kind not in (*_NUMBERS, Kind.TUPLE)


def _inferred_dtype(value: Any, param: Any, is_item: bool) -> str | None:
    if isinstance(value, bool):
        return "u1"
    if not isinstance(value, int):
        return "fp32"
    if value == 1 and (is_item or not param.do_not_specialize):
        return None
    return "i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64"


class JitBundle(Bundle):
    """Its kernels use Triton's allocator, and take an omitted option to mean Triton's default."""

    def __init__(self, path: str) -> None:
        super().__init__(path, _allocate, SKIP_PRE_HOOK | LITERAL_CALL)
        self._constexpr = hooks.constexpr_class()
        self._required: dict[Kernel, list[Any]] = {}
        self._is_vetted: dict[Kernel, bool] = {}
        self.pinned = functools.cache(self._pinned)

    def _kernel(self, name: str) -> Kernel:
        kernel = super()._kernel(name)
        variants = kernel._decoded().variants
        defaults = {target: _default_options(target) for target in {variant.target for variant in variants}}
        self._required[kernel] = [tuple(_required_options(each, defaults[each.target])) for each in variants]
        _native.Route.apply_rules(kernel, self._required[kernel], True)  # until `choose` has seen its function
        return kernel

    def _pinned(self, kernel: Kernel, variant: int) -> Kernel:
        """The same kernel, with only that variant."""
        pinned = Kernel(self._native, kernel._index, self._allocator, self._flags | (variant + 1) << _PIN_SHIFT)
        vars(pinned).update(vars(kernel))
        return pinned

    def required_options(self, kernel: Kernel, variant: int) -> Sequence[str]:
        names: Sequence[str] = self._required[kernel][variant]
        return names

    @functools.cached_property
    def _ids(self) -> dict[str, list[str]]:
        ids: dict[str, list[str]] = {}
        for name, own, _ in self._native.entries():
            ids.setdefault(name, []).append(own)
        return ids

    def kernels_named(self, name: str) -> list[Kernel]:
        return [self[qualified_name(name, own)] for own in self._ids.get(name, ())]

    @functools.cached_property
    def _outcomes(self) -> Mapping[str, Mapping[str, Any]]:
        return BundleReader(self._native, self._path).outcomes

    def _holds_constant(self, values: Sequence[Any]) -> bool:
        return any(
            self._holds_constant(value) if isinstance(value, tuple) else isinstance(value, self._constexpr)
            for value in values
        )

    def _agrees(self, guard: Guard, value: Any, param: Any, is_item: bool = False) -> bool:
        if isinstance(value, self._constexpr):
            return guard.kind == GuardKind.CONSTANT or _is_annotated(param)
        if guard.kind == GuardKind.TUPLE:
            pairs = zip(guard.items, value, strict=False) if isinstance(value, tuple) else ()
            return all(self._agrees(inner, item, param, True) for inner, item in pairs)
        return _is_inferred(guard, param, is_item) or guard.dtype == _inferred_dtype(value, param, is_item)

    def choose(self, kernel: Kernel, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Kernel:
        """The kernel, pinned to a variant if its guards alone could pick one with other constants or types."""
        variants = kernel._decoded().variants
        if kernel not in self._is_vetted:
            self._is_vetted[kernel] = not all(
                param.is_constexpr or _is_inferred(inner, param, inner is not guard)
                for variant in variants
                for param, guard in zip(function.params, variant.guards, strict=True)
                for _, inner in guard.walk()
            )
            self._required[kernel] = [
                (*names, "debug") if _adds_debug(variant, function) else names
                for names, variant in zip(self._required[kernel], variants, strict=True)
            ]
            _native.Route.apply_rules(kernel, self._required[kernel], self._is_vetted[kernel])
        if not self._is_vetted[kernel] and not self._holds_constant((*args, *kwargs.values())):
            return kernel
        plain = [(param, _value_of(param, args, kwargs)) for param in function.params if not param.is_constexpr]

        def agrees(index: int) -> bool:
            return all(self._agrees(variants[index].guards[param.num], value, param) for param, value in plain)

        try:
            if agrees(kernel._select(*args, **kwargs)[0]):
                return kernel
        except Refusal:
            return kernel  # its launch gives the same refusal, and logs it
        for index in filter(agrees, range(len(variants))):
            try:
                self.pinned(kernel, index)._select(*args, **kwargs)
            except Refusal:
                continue
            return self.pinned(kernel, index)
        raise Refusal(
            f"{kernel.name}: the bundle has the call only with other arguments as tl.constexpr, or with other declared "
            "types. Build with such a call."
        )


def _value_of(param: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if param._param.kind == param._param.VAR_POSITIONAL:
        return tuple(args[param.num :])
    is_positional = param.num < len(args) and param._param.kind != param._param.KEYWORD_ONLY
    return args[param.num] if is_positional else kwargs.get(param.name, param.default)
