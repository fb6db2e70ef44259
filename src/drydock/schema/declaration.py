"""`drydock.function`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

# A build's capture process adds a listener, which takes the arguments of `function` in order.
listeners: list[Callable[..., None]] = []


def function(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    name: str | None = None,
    weights: Any = None,
) -> None:
    """Have `drydock build` put all of `fn` in the bundle: a model, or a wrapper with its launches.

    `args` and `kwargs` are an example call, and `dynamic_shapes` says what may vary, as for `torch.export.export`.
    `weights` is the module whose `state_dict` names the weights; by default `fn` itself.
    Outside a build this does nothing.
    """
    if name is None:
        name = getattr(fn, "__name__", "forward" if hasattr(fn, "forward") else None)
    for listener in listeners:
        listener(fn, args, kwargs, dynamic_shapes, name, weights)
