"""What a served launch or `warmup` returns, and what Triton's caches then hold."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from drydock import _native
from drydock.compiler import live
from drydock.compiler.jit.calls import Call, without_tensors
from drydock.compiler.jit.compiled import compiled_kernel_class
from drydock.compiler.jit.fakes import FakeTensor, NamedDtype, dtype_named
from drydock.launch.loaded import Kernel
from drydock.schema.constants import Symbol
from drydock.schema.copies import PACKAGE
from drydock.schema.errors import Refusal
from drydock.schema.kernel import Guard, GuardKind
from drydock.schema.values import Kind, Value
from drydock.serve.compiled.kernels import ServedKernel, Serving, as_call

# The extension keeps a call of JITFunction.run as the server, the kernel, the keywords' names, the function, and then
# all values.
PackedCall = tuple[Any, ...]
_PLAIN = (type(None), bool, int, float, str)


def unpacked(call: PackedCall) -> tuple[Any, Sequence[Any], dict[str, Any], Any]:
    """The function, arguments, keywords and grid."""
    _, _, names, function, *values = call
    positional = len(values) - len(names)
    kwargs = dict(zip(names, values[positional:], strict=True))
    kwargs.pop("warmup", None)
    return function, values[:positional], kwargs, kwargs.pop("grid", None)


def bound(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument by name, as a grid function gets them."""
    found = function.signature.bind(*args, **{name: kwargs[name] for name in kwargs.keys() & function.arg_names})
    found.apply_defaults()
    return dict(found.arguments)


class LaunchHandle:
    """Most callers drop a launch's result, so this only keeps the call until it is used.

    Until then, or until it is dropped, it keeps the call's tensors alive.
    """

    __slots__ = ("__weakref__", "_call", "_found")
    _call: PackedCall
    _found: Any

    def __init__(self, call: PackedCall) -> None:
        object.__setattr__(self, "_call", call)  # the extension sets this attribute without calling __init__

    def _kernel(self) -> Any:
        if call := self._call:
            server, kernel = call[:2]
            function, args, kwargs, _ = unpacked(call)
            if isinstance(kernel, Refusal):  # of a strict `warmup`
                server.miss(function, kernel)
            object.__setattr__(self, "_found", server.handles.of_call(function, kernel, args, kwargs))
            object.__setattr__(self, "_call", ())  # lets the call's tensors go
        return self._found

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return compiled_kernel_class()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._kernel(), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._kernel(), name, value)

    def __getitem__(self, grid: Any) -> Any:
        return self._kernel()[grid]

    def __eq__(self, other: object) -> bool:
        return self._kernel() is (other._kernel() if type(other) is LaunchHandle else other)

    def __hash__(self) -> int:
        return hash(self._kernel())


def _object_for(value: Value) -> Any:
    if value.kind == Kind.TUPLE:
        return tuple(map(_object_for, value.items))
    return dtype_named(value.text) or Symbol(value.text) if value.kind == Kind.SYMBOL else value.plain


def _example_for(guard: Guard) -> Any:
    if guard.kind == GuardKind.TUPLE:
        return tuple(map(_example_for, guard.items))
    if guard.kind == GuardKind.POINTER:
        return FakeTensor(NamedDtype(guard.dtype), 0)
    return _object_for(guard.value) if guard.kind == GuardKind.CONSTANT else 0


class Handles:
    """One for each function, variant and device, as in the JIT."""

    def __init__(self, server: Serving) -> None:
        self._server = server
        self._made: dict[tuple[int, Kernel, int, int], ServedKernel] = {}
        self._used: dict[int, dict[Kernel, Any]] = {}  # by the function's id; the values keep the function alive
        self._shown: dict[int, tuple[dict[Any, Any], str]] = {}  # by the handle's id, its cache and its key there

    def note_use(self, function: Any, kernel: Kernel) -> None:
        self._used.setdefault(id(function), {})[kernel] = function

    def of_call(self, function: Any, kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ServedKernel:
        """The call has been served by that kernel, or would be."""
        values = bound(function, args, kwargs)
        omitted = (name for name in function.arg_names[len(args) :] if name not in kwargs)
        kwargs = {**kwargs, **{name: values[name] for name in omitted if type(values[name]) not in (*_PLAIN, tuple)}}
        chosen = self._server.bundle.choose(kernel, function, args, kwargs)
        try:
            index = chosen._select(*args, **kwargs)[0]
        except Refusal:  # another device has become current since
            index = chosen._dry_run((_native.present_target() or (None,))[0], (0,), *args, **kwargs)[0]
        if (key := (id(function), kernel, index, live.current_device())) not in self._made:
            known = {option.name for option in kernel._decoded().variants[index].options}
            options = {name: value for name, value in kwargs.items() if name in known or name not in values}
            example = list(without_tensors(Call(function, values, {})).values.values())
            self._add(key, function, example, options)
        return self._made[key]

    def _add(self, key: tuple[int, Kernel, int, int], function: Any, values: list[Any], options: Any) -> None:
        compile_now = partial(self._server.unhooked_jit_run, function, (1,), *as_call(function, values, options), True)
        self._made[key] = ServedKernel(self._server, function, key[1:3], (values, options), compile_now)

    def _in_use(self, function: Any, device: int) -> list[ServedKernel]:
        """The extension tells nobody of a launch, but it has loaded each variant that it launched."""
        found = []
        for kernel in list(self._used.get(id(function), ())):
            for index, variant in enumerate(kernel._decoded().variants):
                key = (id(function), kernel, index, device)
                if key not in self._made and kernel._handles(index, False):
                    required = self._server.bundle.owner_of(kernel).required_options(kernel, index)
                    options = {one.name: _object_for(one.value) for one in variant.options if one.name in required}
                    self._add(key, function, list(map(_example_for, variant.guards)), options)
                found += [self._made[key]] if key in self._made else []
        return found

    def show_in_caches(self, undo: ExitStack) -> None:
        """Code that reads a function's caches finds the kernels that it was served, under keys that no JIT makes."""
        functions, name = live.launch_classes()[0], live.name_of_caches()

        def read(function: Any) -> Any:
            if name not in vars(function):
                raise AttributeError(name)
            caches, caller = vars(function)[name], str(sys._getframe(1).f_globals.get("__name__"))
            if id(function) in self._used and not caller.startswith(("triton.", f"{PACKAGE}.")):
                device = live.current_device()
                for handle in self._in_use(function, device):
                    if id(handle) not in self._shown:
                        cache = caches[device][0] if isinstance(caches[device], tuple) else caches[device]
                        self._shown[id(handle)] = cache, (key := f"drydock {len(self._shown)}")
                        cache[key] = handle
            return caches

        def remove() -> None:
            delattr(functions, name)
            for cache, key in self._shown.values():
                cache.pop(key, None)

        setattr(functions, name, property(read, lambda function, caches: vars(function).update({name: caches})))
        undo.callback(remove)
