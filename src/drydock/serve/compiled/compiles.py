"""Serves `triton.compile` and `preload` from the bundle, and under strict refuses every other way to compile."""

import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from drydock.compiler import hooks, live
from drydock.schema.copies import PACKAGE
from drydock.schema.errors import Refusal
from drydock.serve.compiled import errors
from drydock.serve.compiled.kernels import Serving
from drydock.serve.compiled.sources import served_source
from drydock.serve.refusals import as_refusal

_COMPILING_PACKAGES = ("triton.", "torch.", f"{PACKAGE}.")  # the JIT and Inductor need what they ask for


class Compiles:
    def __init__(self, server: Serving, undo: ExitStack) -> None:
        self._server = server
        self.stands_aside = False
        self._is_undone = False  # a script may keep its reference to the patched `compile`
        undo.callback(setattr, self, "_is_undone", True)
        functions, modules = live.launch_classes()[0], hooks.modules_with_compile()
        if hasattr(functions, "preload"):
            live.patch(undo, functions, "preload", self._serving_preload(functions.preload, modules[0].compile))
        for module in modules:
            live.patch(undo, module, "compile", self._serving_compile(module.compile))
        hooks.before_each_compile(undo, self._refuse_if_strict)

    def _serving_compile(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def compile_source(*args: Any, **kwargs: Any) -> Any:
            caller = str(sys._getframe(1).f_globals.get("__name__"))
            compile_now = functools.partial(stock, *args, **kwargs)
            function = getattr(args[0] if args else kwargs.get("src"), "fn", None)
            if isinstance(function, hooks.Preloading):
                return function.compile(*args, **kwargs)
            if self._is_undone or caller.startswith(_COMPILING_PACKAGES):
                return compile_now()
            served = self._serve_source(function, compile_now, *args, **kwargs)
            return served() if served else compile_now()

        return compile_source

    def _serving_preload(self, stock: Callable[..., Any], compile_: Callable[..., Any]) -> Callable[..., Any]:
        """What is served stays out of the JIT's cache, where it would outlive `undo`."""

        @functools.wraps(stock)
        def preload(function: Any, specialization_data: str) -> Any:
            try:
                self._server.check_hooks(function)
                request = hooks.preloaded_source(stock, function, specialization_data)
            except Refusal as refusal:
                self._server.miss(function, refusal)
                return stock(function, specialization_data)
            compile_now = functools.partial(compile_, *request)
            served = self._serve_source(function, compile_now, *request, is_preloaded=True)
            return hooks.compiled_as_asked(served) if served else stock(function, specialization_data)

        return preload

    def _serve_source(
        self, function: Any, compile_now: Callable[[], Any], /, *args: Any, **kwargs: Any
    ) -> Callable[[], Any] | None:
        """What does as `triton.compile` of these arguments would, or None after a miss."""
        try:
            if not hasattr(function, "params"):
                raise Refusal("triton.compile: only an ASTSource is served, from Triton 3.0.")
            kernel = served_source(self._server, compile_now, *args, **kwargs)
            return lambda: kernel
        except Exception as error:
            refusal = as_refusal(function, error)
        if foreseen := errors.of_source(self._server, *args, **kwargs):
            return functools.partial(foreseen.compiled, compile_now)
        self._server.miss(function, refusal)
        return None

    def _refuse_if_strict(self, function: Any) -> None:
        """Whatever route has led to Triton's compiler, a strict kernel goes no further."""
        if self._server.is_strict and not self.stands_aside and self._server.lookup.is_strict(function):
            refusal = Refusal(
                f"{getattr(function, '__name__', 'triton.compile')}: Triton's compiler was called by a route that is "
                "not served, such as a reference to `compile` or `JITFunction.run` from before `install`. Install "
                "first, and launch the kernel or call triton.compile."
            )
            self._server.miss(function, refusal)
