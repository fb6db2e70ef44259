"""What every adapter does, and the part that is the same on all releases."""

import contextvars
import copy
import functools
import threading
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from drydock.compiler.adapters.compiles import compiling_by
from drydock.compiler.job import Compiled
from drydock.compiler.releases import Release
from drydock.compiler.settings import current_settings, for_backend, unsupported_setting
from drydock.schema.identity.watch import Watched, watched
from drydock.schema.target import Target

Path = tuple[int, ...]  # an argument's index, then an index into each nested tuple


@dataclass
class Request:
    """What the JIT asked the compiler for, in one form for all releases."""

    function: Any
    types: dict[Path, Any]  # by argument: a type's name, or a tuple of them
    constants: dict[Path, Any]
    hints: dict[Path, dict[str, int]]  # "tt.divisibility": 16 and the like
    options: dict[str, Any]
    native: Any  # the release's own form, which the front end takes
    foldable: frozenset[Path] = frozenset()  # the integers to check, which the JIT would make constants at 1


class _CompileCalled(BaseException):
    """Carries the compiler's arguments out of the JIT, past any `except Exception`."""


def _stop_at_compile(*args: Any, **kwargs: Any) -> NoReturn:
    raise _CompileCalled(args, kwargs)


@functools.lru_cache(maxsize=4096)
def _probe_of(function: Watched) -> Any:
    """A copy to ask the JIT with. A hit in the function's own caches would hide the answer, and hooks would see it."""
    probe = copy.copy(function.value)
    has_devices = "device_caches" in vars(probe)
    vars(probe).update(
        {"device_caches": defaultdict(probe.create_binder)} if has_devices else {"cache": defaultdict(dict)},
        binder=None,
        pre_run_hooks=[],
        _call_hook=lambda *args, **kwargs: None,
    )
    return probe


def path_of(function: Any, key: int | str | Path) -> Path:
    if isinstance(key, tuple):
        return key
    return (function.arg_names.index(key) if isinstance(key, str) else key,)


def read_hints(attrs: Any) -> dict[Path, dict[str, int]]:
    """From 3.3 the hints are a dict, in 3.2 an object's method gives them, and before that they are sets of indices."""
    if isinstance(attrs, dict):
        return {path: dict(pairs) for path, pairs in attrs.items()}
    if hasattr(attrs, "get_fn_attrs"):
        return {(index,): dict(pairs) for index, pairs in attrs.filter_out_constants().get_fn_attrs().items()}
    hints = {(index,): {"tt.divisibility": 8} for index in getattr(attrs, "divisible_by_8", ())}
    return hints | {(index,): {"tt.divisibility": 16} for index in attrs.divisible_by_16}


def by_path(function: Any, mapping: Mapping[Any, Any]) -> dict[Path, Any]:
    return {path_of(function, key): value for key, value in mapping.items()}


class Adapter(ABC):
    _asking = threading.RLock()

    def __init__(self, release: Release, target: Target) -> None:
        import triton

        self.release = release
        self.target = target
        self.stock_run: Callable[..., Any] = triton.JITFunction.run

    @abstractmethod
    def install_fake_driver(self, driver_parts: Mapping[str, Any]) -> None:
        """Make Triton believe that it has the target's GPU. `driver_parts` are the fake driver's attributes."""

    @abstractmethod
    def parse_options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every option that the release has, with its default where none is given."""

    @abstractmethod
    def front_end(self, request: Request) -> str:
        """The MLIR before any pass."""

    @abstractmethod
    def back_end(self, path: str, after_stage: str, is_gluon: bool, options: Mapping[str, Any]) -> Compiled:
        """Run the stages after the one that the file holds."""

    def read_request(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Request:
        """Read the arguments with which the JIT called `compile`. From 2.3 the first is an ASTSource."""
        source = args[0]
        types, constants = by_path(function, source.signature), by_path(function, source.constants)
        return Request(function, types, constants, read_hints(source.attrs), dict(kwargs["options"]), source)

    def native_tables(self, request: Request) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """The signature and constants that the front end will read."""
        return request.native.signature, request.native.constants

    def set_up_process(self, as_first: bool) -> None:  # noqa: B027  (2.x has no such settings)
        """Apply the LLVM settings that stages leave behind, so that no job depends on what ran before it."""

    def jit_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The subset of `options` that the release's JIT takes at a launch."""
        return dict(options)

    def hook_fault(self) -> str | None:
        """An error message if the script set a hook that changes the code. The back end would not see the hook."""
        return unsupported_setting(for_backend(current_settings()[0], self.target.backend))

    def ask(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Request | None:
        """Let the stock JIT specialise the call, and stop it where it would compile."""

        def run() -> None:
            with compiling_by(_stop_at_compile):
                self.stock_run(_probe_of(watched(function)), *args, grid=(1,), warmup=True, **kwargs)

        with self._asking, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                contextvars.Context().run(run)  # outside any AsyncCompileMode
            except _CompileCalled as stopped:
                request = self.read_request(function, *stopped.args)
                if hasattr(request.native, "fn"):
                    request.native.fn = function
                return request
        return None

    def pin_type(self, request: Request, index: int, type_name: str) -> None:
        """Give an argument a type that no Python value would."""
        signature, _ = self.native_tables(request)
        key = next(key for key in signature if path_of(request.function, key) == (index,))
        signature[key] = request.types[index,] = type_name

    def pin_constant(self, request: Request, index: int, value: object) -> None:
        """Fix the value of an argument that is not declared constexpr."""
        _, constants = self.native_tables(request)
        number = self.release.number
        key = (index,) if number >= (3, 3) else request.function.arg_names[index] if number >= (3, 0) else index
        constants[key] = request.constants[index,] = value
        if number >= (3, 3):
            self.pin_type(request, index, "constexpr")


def run_stage_table(
    table: Mapping[str, Callable[[Any, dict[str, Any]], Any]],
    module: Any,
    after_stage: str,
    metadata: dict[str, Any],
) -> Compiled:
    names = list(table)
    texts = {}
    for name in names[names.index(after_stage) + 1 if after_stage in table else 0 :]:
        module = table[name](module, metadata)
        if not isinstance(module, bytes):
            texts[name] = str(module)
    return Compiled(metadata, texts, module)
