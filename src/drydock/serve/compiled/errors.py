"""Raises the error that Triton raised for the same call in the build, so that a script's probes need no compile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from drydock.compiler import live
from drydock.compiler.adapters import Adapter, adapter_for
from drydock.compiler.jit.calls import Call
from drydock.compiler.jit.compiled import CompiledStandIn, Parts
from drydock.compiler.jit.direct import call_from
from drydock.compiler.jit.keys import key_of, question_of
from drydock.compiler.outcomes.errors import is_raised_on_loading, rebuilt
from drydock.schema.errors import Refusal
from drydock.schema.target import any_target
from drydock.serve.compiled.handles import bound
from drydock.serve.compiled.kernels import Serving

_OPTIONS_AS_ARGUMENTS = ("num_warps", "num_stages", "num_ctas")


@dataclass(frozen=True)
class Foreseen:
    server: Serving
    function: Any
    question: str
    outcome: Mapping[str, Any]

    def raise_(self) -> NoReturn:
        error = rebuilt(self.outcome["raised"])
        raise error from error.__cause__

    def compiled(self, compile_now: Callable[[], Any]) -> Any:
        """Do as the compiler does. A kernel that only fails to fit raises when it is loaded."""
        return _Unfit(self, compile_now) if is_raised_on_loading(self.outcome["raised"]) else self.raise_()


def _adapter() -> Adapter:
    architecture = live.current_architecture()
    return adapter_for(any_target(f"sm_{architecture}" if isinstance(architecture, int) else architecture))


class _Unfit(CompiledStandIn):
    """The bundle has its metadata, and not its code."""

    def __init__(self, foreseen: Foreseen, compile_now: Callable[[], Any]) -> None:
        super().__init__(_adapter(), foreseen.function)
        self._foreseen, self._compile_now, self.hash = foreseen, compile_now, foreseen.question

    def _read(self) -> Parts:
        outcome = self._foreseen.outcome
        return Parts(outcome["metadata"], {}, b"", *outcome["resources"])

    @cached_property
    def _compiled(self) -> Any:
        refusal = Refusal(f"{self.fn.__name__}: the bundle lacks the code of this call, which does not fit the GPU.")
        self._foreseen.server.miss(self.fn, refusal)
        return self._compile_now()

    @cached_property
    def asm(self) -> Any:
        return self._compiled.asm

    @cached_property
    def kernel(self) -> Any:
        return self._compiled.kernel

    def _source(self) -> Any:
        return self._compiled.src

    def _load(self) -> NoReturn:
        self._foreseen.raise_()

    def _launch(self, grid: tuple[int, int, int], stream: int | None, args: Sequence[Any]) -> None:
        self._foreseen.raise_()


def _foreseen(server: Serving, make_call: Callable[[], Call | None]) -> Foreseen | None:
    if not (outcomes := server.bundle.outcomes()):
        return None
    try:
        if not (call := make_call()) or not (key := key_of(call)):
            return None
        outcome = outcomes[question := question_of(key, live.current_architecture())]
        rebuilt(outcome["raised"])
    except Exception:  # a call that is wrong in itself, or a damaged note, is a plain miss
        return None
    return Foreseen(server, call.function, question, outcome)


def of_launch(server: Serving, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Foreseen | None:
    names = (name for name in kwargs if name not in function.arg_names or name in _OPTIONS_AS_ARGUMENTS)
    options = {name: kwargs[name] for name in names if kwargs[name] is not None}
    return _foreseen(server, lambda: Call(function, bound(function, args, kwargs), options))


def of_source(
    server: Serving, src: Any = None, target: Any = None, options: Any = None, *_: Any, **__: Any
) -> Foreseen | None:
    def make_call() -> Call | None:
        is_here = target is None or target.arch == live.current_architecture()
        return call_from(_adapter(), src, options or {}) if is_here else None

    return _foreseen(server, make_call)
