"""One variant of a bundle as Triton's CompiledKernel."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Protocol

from drydock.compiler.adapters import adapter_for
from drydock.compiler.jit.compiled import CompiledStandIn, Parts
from drydock.compiler.jit.fakes import FakeTensor, NamedDtype
from drydock.compiler.stages.rerun import source_of
from drydock.launch.loaded import Kernel
from drydock.launch.streams import ambient_stream
from drydock.schema.errors import DrydockError, Refusal
from drydock.schema.kernel import GuardKind
from drydock.schema.target import any_target
from drydock.schema.tensors import allocation_size, dtype_name
from drydock.serve.bundles import Bundles
from drydock.serve.lookup import Lookup


class Serving(Protocol):
    bundle: Bundles
    lookup: Lookup
    is_strict: bool

    def miss(self, function: Any, refusal: Refusal) -> None: ...
    def still_has(self, kernel: Kernel, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool: ...
    def check_hooks(self, function: Any) -> None: ...
    def launch_kernel(
        self, function: Any, kernel: Kernel, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> bool: ...
    def unhooked_jit_run(
        self, function: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], warmup: bool = False
    ) -> Any: ...


def as_call(function: Any, values: Sequence[Any], options: Mapping[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """All of a function's arguments, in order, as a call passes them. A keyword sets an option of its name too."""
    args: list[Any] = []
    for at, declared in enumerate(function.signature.parameters.values()):
        if declared.kind == declared.KEYWORD_ONLY or declared.name in options:
            return args, {**options, **dict(zip(function.arg_names[at:], values[at:], strict=True))}
        args += values[at] if declared.kind == declared.VAR_POSITIONAL else [values[at]]
    return args, dict(options)


def _as_pointer(value: Any, dtype: str) -> Any:
    if value is None or isinstance(value, int):
        return FakeTensor(NamedDtype(dtype), value or 0)
    if not hasattr(value, "data_ptr"):
        return value
    size = allocation_size(value)
    return FakeTensor(NamedDtype(dtype), value.data_ptr(), *([size] if size else []))


class ServedKernel(CompiledStandIn):
    """Its launcher takes what Triton's does, and still holds each call to the variant's guards.

    `module` and `function` are the driver's handles of the bundle's binary. Once `module` has been read, a miss raises.
    `metadata`, `src` and `asm` describe the variant, so a fallback has fewer hints, and `src` has its hints only from
    Triton 3.3. A stripped bundle has only the binary, any PTX, the options and the launch's sizes. `hash` is that of
    the binary, and is not the key of Triton's cache.
    """

    def __init__(
        self,
        server: Serving,
        function: Any,
        variant: tuple[Kernel, int],
        example: tuple[Sequence[Any], Mapping[str, Any]],
        compile_now: Callable[[], Any],
        source: Any = None,
    ) -> None:
        """`example` has all arguments of a call that the variant takes, and its options."""
        self._kernel, self._index = variant
        self._variant = self._kernel._decoded().variants[self._index]
        super().__init__(adapter_for(any_target(self._variant.target)), function)
        self._server, self._compile_now, self._given_source = server, compile_now, source
        self._pinned = server.bundle.pinned(*variant)
        self._values, self._options = example
        guards = self._variant.guards
        if source:
            taken = [function.arg_names.index(key) if isinstance(key, str) else key for key in source.signature]
        else:
            taken = [one.num for one in function.params if self._release >= (3, 3) or not one.is_constexpr]
        self._count = len(taken)
        # Triton's launcher ignores what it is given for a constant.
        varying = [at for at in taken if guards[at].kind != GuardKind.CONSTANT]
        self._moves = [(at, taken.index(at)) for at in varying]
        self._pointers = [
            (at, guards[at].dtype, set[object]()) for at in varying if guards[at].kind == GuardKind.POINTER
        ]
        self._floats = [at for at in varying if guards[at].kind == GuardKind.FLOAT]
        args, kwargs = as_call(function, self._values, self._options)
        is_variadic = any(one.kind == one.VAR_POSITIONAL for one in function.signature.parameters.values())
        self._is_positional = len(args) == len(guards) and kwargs.keys() == self._options.keys() and not is_variadic
        self._takes_stream = "stream" not in function.arg_names

    def _read(self) -> Parts:
        variant, contract = self._variant, self._variant.contract
        metadata: dict[str, Any] = {}
        with suppress(Exception):  # this release cannot compile for the target
            metadata = self._adapter.parse_options({})
        metadata |= {option.name: option.value.plain for option in variant.options}
        # This is all that a stripped bundle knows.
        metadata |= {
            "name": contract.symbol,
            "shared": contract.shared,
            "num_warps": contract.threads // self._adapter.target.warp_size,
            "num_ctas": math.prod(contract.cluster),
            "triton_version": variant.triton,
        }
        if "json" in variant.stages:
            metadata |= json.loads(variant.stages["json"])
        stages = variant.stages if variant.stages or not variant.ptx else {"ptx": variant.ptx.read()}
        return Parts(metadata, stages, variant.binary.read(), variant.registers, variant.spill_bytes)

    @cached_property
    def name(self) -> str:
        return self._variant.contract.symbol

    def _source(self) -> Any:
        return self._given_source or source_of(self.fn, self._variant, self._values)

    def _is_loaded(self) -> bool:
        return self._kernel._handles(self._index, False) is not None

    def _load(self) -> tuple[int, int]:
        handles = self._kernel._handles(self._index, True)
        assert handles
        return handles

    def _current_stream(self) -> int:
        return ambient_stream()

    def _launch(self, grid: tuple[int, int, int], stream: int | None, args: Sequence[Any]) -> None:
        if len(args) != self._count:
            raise TypeError(f"the compiled {self.name} takes {self._count} arguments, and {len(args)} were given")
        values = list(self._values)
        for at, position in self._moves:
            values[at] = args[position]
        for at, dtype, equivalents in self._pointers:  # it takes an address, None, or a tensor of any dtype
            if (own := getattr(values[at], "dtype", None)) not in equivalents:
                if own is not None and dtype_name(own) == dtype:
                    equivalents.add(own)
                else:
                    values[at] = _as_pointer(values[at], dtype)
        for at in self._floats:
            values[at] = float(values[at])
        given, kwargs = (values, {**self._options}) if self._is_positional else as_call(self.fn, values, self._options)
        if stream is not None and self._takes_stream:
            kwargs["stream"] = stream
        if not self._server.launch_kernel(self.fn, self._pinned, grid, given, kwargs):
            self._launch_in_jit(grid, self._current_stream() if stream is None else stream, args)

    @cached_property
    def _compiled(self) -> Any:
        """A compile that was put off must give the code that it would have given at the time."""
        if not self._server.still_has(self._kernel, self.fn, *as_call(self.fn, self._values, self._options)):
            raise DrydockError(
                f"{self.name}: its source, a global or a setting has changed since this kernel was served, so the JIT "
                "cannot compile it now. Get the kernel again, or build with this call."
            )
        return self._compile_now()

    def _launch_in_jit(self, grid: tuple[int, int, int], stream: int, args: Sequence[Any]) -> None:
        if "module" in vars(self):
            raise Refusal(f"{self.name}: the caller may have set up its module, so the JIT's cannot take this call.")
        compiled = self._compiled
        if self._release < (3, 0):
            return compiled[grid](*args, stream=stream)  # type: ignore[no-any-return]
        compiled._init_handles()
        hooks = (None, None, None)  # they have been called
        return compiled.run(*grid, stream, compiled.function, compiled.packed_metadata, *hooks, *args)  # type: ignore[no-any-return]
