"""What a served launch and a served `triton.compile` return in place of a CompiledKernel."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from drydock.compiler.adapters import adapter_for
from drydock.compiler.jit.calls import TIERS, specialise
from drydock.compiler.jit.direct import call_from
from drydock.launch.loaded import Kernel
from drydock.schema.errors import DrydockError, Refusal
from drydock.schema.kernel import Guard, GuardFlag, Option
from drydock.schema.target import any_target
from drydock.serve.bundles import Bundles
from drydock.serve.lookup import Lookup

# The extension keeps a call of JITFunction.run as the server, the kernel, the keywords' names, the function, and then
# all values.
PackedCall = tuple[Any, ...]
_DRIVER_HANDLES = ("module", "function", "cu_module", "cu_function")


class Serving(Protocol):
    bundle: Bundles
    lookup: Lookup

    def miss(self, function: Any, refusal: Refusal) -> None: ...
    def leave_to_jit(self, function: Any) -> None: ...
    def still_has(self, kernel: Kernel, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool: ...
    def check_hooks(self, function: Any) -> None: ...
    def launch_kernel(self, function: Any, kernel: Kernel, grid: Any, kwargs: Mapping[str, Any]) -> bool: ...
    def unhooked_jit_run(
        self, function: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], warmup: bool = False
    ) -> Any: ...


def unpacked(call: PackedCall) -> tuple[Any, Sequence[Any], dict[str, Any], Any]:
    """The function, arguments, keywords and grid."""
    _, _, names, function, *values = call
    positional = len(values) - len(names)
    kwargs = dict(zip(names, values[positional:], strict=True))
    kwargs.pop("warmup", None)
    return function, values[:positional], kwargs, kwargs.pop("grid", None)


def _before_compiling(
    server: Serving, kernel: Kernel | None, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    """A compile that was put off must give the code that it would have given at the time."""
    name = function.__name__
    server.miss(function, Refusal(f"{name}: the caller uses the compiled kernel, which only the JIT has."))
    if kernel is not None and not server.still_has(kernel, function, args, kwargs):
        raise DrydockError(
            f"{name}: its source, a global or a setting has changed since this kernel was served, so the JIT cannot "
            "compile it now. Read one of its attributes before the change."
        )


class LaunchHandle:
    """Reading any attribute compiles the kernel with the JIT."""

    __slots__ = ("_call", "_compiled", "_source")
    _compiled: Any
    _source: tuple[Serving, Any]

    def __init__(self, call: PackedCall) -> None:
        self._call = call  # the extension sets this attribute without calling __init__

    def _kernel(self) -> Any:
        if call := self._call:
            server, (function, args, kwargs, _) = call[0], unpacked(call)
            _before_compiling(server, call[1], function, args, kwargs)
            self._compiled = server.unhooked_jit_run(function, (1,), args, kwargs, warmup=True)
            self._source, self._call = (server, function), ()  # lets the call's tensors go
        return self._compiled

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self._kernel(), name)
        if name in _DRIVER_HANDLES:
            server, function = self._source
            server.leave_to_jit(function)
        return found

    def __getitem__(self, grid: Any) -> Any:
        return self._kernel()[grid]


def _comparable(guards: Sequence[Guard], options: Sequence[Option]) -> object:
    flat = (inner for guard in guards for _, inner in guard.walk())
    return (
        [replace(guard, flags=guard.flags & ~GuardFlag.FULL_NAME, items=()) for guard in flat],
        {option.name: option.value for option in options},
    )


class SourceHandle:
    """It launches the variant that was built from the same source, with the same types, hints and options."""

    def __init__(
        self, server: Serving, compile_now: Callable[[], Any], src: Any, target: Any = None, options: Any = None
    ) -> None:
        self._server, self._compile_now, self._compiled, self._function = server, compile_now, None, src.fn
        server.check_hooks(src.fn)
        self._candidates: list[Kernel] = []
        for name in server.bundle.targets_of(src.fn.__name__):
            own = any_target(name)
            if not target or (target.backend, target.arch) == (own.backend, own.arch):
                with suppress(Refusal):  # it may be built for another GPU than this one
                    self._candidates += self._variants_for(name, src, options or {})
        # The launcher takes what the signature lists, in its order.
        self._names = [src.fn.arg_names[key] if isinstance(key, int) else key for key in src.signature]
        if not self._candidates or self._names != sorted(self._names, key=src.fn.arg_names.index):
            raise Refusal(
                f"{src.fn.__name__}: the bundle has no variant for this call of triton.compile. "
                "Build with one that has the same source, signature, constants, hints, options and settings."
            )

    def _variants_for(self, target: str, src: Any, options: Mapping[str, Any]) -> list[Kernel]:
        adapter, lookup = adapter_for(any_target(target)), self._server.lookup
        call = call_from(adapter, src, options)
        if not call or not (wanted := specialise(adapter, call, TIERS[0])):
            return []
        served, example = lookup.find(src.fn, (), {**call.options, **call.values})
        found = [
            self._server.bundle.pinned(served, index)
            for index, variant in enumerate(served._decoded().variants)
            if variant.target == target
            and _comparable(variant.guards, variant.options) == _comparable(wanted.guards, wanted.options)
        ]
        for pinned in found:
            lookup.confirm(src.fn, pinned, (), example)
            self._served, self._example = served, example
            self._constants = {name for at, name in enumerate(call.values) if (at,) in wanted.request.constants}
        return found

    def _kernel(self) -> Any:
        if self._compiled is None:
            _before_compiling(self._server, self._served, self._function, (), self._example)
            self._compiled = self._compile_now()
        return self._compiled

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._kernel(), name)

    def _candidate_for(self, kwargs: Mapping[str, Any]) -> Kernel:
        """Of several targets, the first that the device runs."""
        for kernel in self._candidates[:-1]:
            try:
                kernel._select(**kwargs)
            except DrydockError:
                continue
            return kernel
        return self._candidates[-1]

    def __getitem__(self, grid: Any) -> Any:
        def launch(*args: Any, stream: Any = None) -> None:
            # Once the caller has seen the JIT's module, it may have set that up.
            if self._compiled is None and len(args) == len(self._names):
                given = {name: arg for name, arg in zip(self._names, args, strict=True) if name not in self._constants}
                kwargs = {**self._example, **given, **({} if stream is None else {"stream": stream})}
                if self._server.launch_kernel(self._function, self._candidate_for(kwargs), grid, kwargs):
                    return
            self._kernel()[grid](*args, stream=stream)

        return launch
