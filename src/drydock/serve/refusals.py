"""Any error while a call is served counts as a miss."""

from typing import Any

from drydock.schema.errors import DrydockError, Refusal


def as_refusal(function: Any, error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    cause = str(error) if isinstance(error, DrydockError) else f"{type(error).__name__}: {error}"
    name = getattr(function, "__name__", "triton.compile")
    refusal = Refusal(cause if cause.startswith(f"{name}: ") else f"{name}: {cause}")
    refusal.__cause__ = error
    return refusal
