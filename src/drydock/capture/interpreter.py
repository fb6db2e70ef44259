"""Says so when a script turns on Triton's interpreter, under which a launch compiles nothing."""

import functools
import sys
from types import ModuleType
from typing import Any

from drydock.capture.imports import after_import
from drydock.capture.journal import journal

_MESSAGE = (
    "TRITON_INTERPRET is set here, so the kernels that are defined meanwhile run in Triton's interpreter and are not "
    "built. Set it only where torch.cuda.is_available() is false."
)


@functools.cache
def watch_interpreter() -> None:
    after_import("triton.runtime.interpreter", _watch_definitions)


def _watch_definitions(interpreter: ModuleType) -> None:
    initialise = interpreter.InterpretedFunction.__init__

    def warn_and_initialise(*args: Any, **kwargs: Any) -> None:
        if sys._getframe(1).f_globals["__name__"] == "triton.runtime.jit" and not journal.interpreted:
            journal.interpreted = f"{journal.current_location()}: note: {_MESSAGE}"
            journal.warn(_MESSAGE)
        initialise(*args, **kwargs)

    interpreter.InterpretedFunction.__init__ = warn_and_initialise
