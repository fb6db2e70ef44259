"""Lets one thread's call of the stock JIT compile by a function of ours. It is for the capture process only."""

import contextvars
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_compiler = contextvars.ContextVar[Callable[..., Any] | None]("compiler", default=None)


@functools.cache
def _reroute() -> None:
    import triton

    if hasattr(triton.JITFunction, "create_binder"):  # from 3.0 each function keeps the `compile` that it first saw
        triton.JITFunction.compile = property(lambda _: _compiler.get() or triton.compiler.compile, lambda *_: None)
    else:
        stock = triton.compiler.compile
        triton.compiler.compile = functools.wraps(stock)(lambda *a, **k: (_compiler.get() or stock)(*a, **k))
    if mode := getattr(triton, "AsyncCompileMode", None):
        submit = mode.submit

        def submit_in_context(self: Any, key: object, work: Callable[[], Any], *rest: Any) -> Any:
            return submit(self, key, functools.partial(contextvars.copy_context().run, work), *rest)

        mode.submit = submit_in_context


@contextmanager
def compiling_by(compiler: Callable[..., Any]) -> Iterator[None]:
    _reroute()
    token = _compiler.set(compiler)
    try:
        yield
    finally:
        _compiler.reset(token)
