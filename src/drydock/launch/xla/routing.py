"""Decides whether a call is JAX's. The extension asks only once `jax` is imported."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from drydock.schema.errors import DrydockError

_OLDEST = (0, 10)


def call(function: Any, first: object, inputs: Sequence[Any]) -> Any:
    """Return the list of outputs, or else None. NotImplemented is None for all whose `first` tensor has this type."""
    jax, numpy = sys.modules["jax"], sys.modules.get("numpy")
    if not numpy or not hasattr(jax, "core"):  # it is still being imported, or has been blocked with None
        return None
    own, plain = (jax.Array, jax.core.Tracer, getattr(jax, "Ref", ())), (int, float, numpy.ndarray, numpy.generic)
    if not isinstance(first, (own, plain)):
        return NotImplemented
    is_traced = any(isinstance(one, jax.core.Tracer) for one in inputs)
    is_own = any(isinstance(one, own) for one in inputs) and all(isinstance(one, (own, plain)) for one in inputs)
    if jax.__version_info__ < _OLDEST:
        if is_traced:
            raise DrydockError(f"{function.name} can be traced by JAX 0.10 or later, and this is {jax.__version__}.")
        return None
    if not (is_traced or is_own):
        return None
    if not (found := vars(function).get("_in_jax")):
        from drydock.launch.xla.function import JaxFunction

        found = vars(function).setdefault("_in_jax", JaxFunction(function, inputs))
    return found(inputs)
