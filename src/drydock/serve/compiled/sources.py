"""`triton.compile` of an ASTSource: the variant that was built with the same source, types, hints and options."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from drydock.compiler.adapters import adapter_for
from drydock.compiler.jit.calls import TIERS, specialise
from drydock.compiler.jit.direct import call_from
from drydock.schema.errors import DrydockError, Refusal
from drydock.schema.kernel import Guard, GuardFlag, Option
from drydock.schema.target import any_target
from drydock.serve.compiled.kernels import ServedKernel, Serving, as_call


def _comparable(guards: Sequence[Guard], options: Sequence[Option], ignored: GuardFlag) -> object:
    flat = (inner for guard in guards for _, inner in guard.walk())
    return (
        [replace(guard, flags=guard.flags & ~ignored, items=()) for guard in flat],
        {option.name: option.value for option in options},
    )


def _built_for(
    server: Serving,
    compile_now: Callable[[], Any],
    target: str,
    src: Any,
    options: Mapping[str, Any],
    ignored: GuardFlag,
) -> list[ServedKernel]:
    adapter = adapter_for(any_target(target))
    call = call_from(adapter, src, options)
    if not call or not (wanted := specialise(adapter, call, TIERS[0])):
        return []
    found, needed = [], _comparable(wanted.guards, wanted.options, ignored)
    served, kwargs = server.lookup.find(src.fn, (), {**call.options, **call.values})
    for index, variant in enumerate(served._decoded().variants):
        if variant.target == target and _comparable(variant.guards, variant.options, ignored) == needed:
            server.lookup.confirm(src.fn, server.bundle.pinned(served, index), (), kwargs)
            # The others are at their defaults, and each would add to every launch.
            required = server.bundle.owner_of(served).required_options(served, index)
            given = {name: value for name, value in call.options.items() if name in required}
            example = list(call.values.values()), given
            found.append(ServedKernel(server, src.fn, (served, index), example, compile_now, src))
    return found


def _runs_here(kernel: ServedKernel) -> bool:
    args, kwargs = as_call(kernel.fn, kernel._values, kernel._options)
    with suppress(DrydockError):
        return bool(kernel._pinned._select(*args, **kwargs))
    return False


def served_source(
    server: Serving,
    compile_now: Callable[[], Any],
    src: Any,
    target: Any = None,
    options: Any = None,
    *,
    is_preloaded: bool = False,
) -> ServedKernel:
    """Takes the arguments of `triton.compile`. Of several targets, the first that the device runs is chosen."""
    function, candidates = src.fn, []
    # A preloaded source stands for a launch, whose integers have no declared types.
    ignored = GuardFlag.FULL_NAME | GuardFlag.DECLARED if is_preloaded else GuardFlag.FULL_NAME
    server.check_hooks(function)
    for name in server.bundle.targets_of(function.__name__):
        own = any_target(name)
        if not target or (target.backend, target.arch) == (own.backend, own.arch):
            with suppress(Refusal):  # it may be built for another GPU than this one
                candidates += _built_for(server, compile_now, name, src, options or {}, ignored)
    # The launcher takes what the signature lists, in its order.
    names = [function.arg_names[key] if isinstance(key, int) else key for key in src.signature]
    if not candidates or names != sorted(names, key=function.arg_names.index):
        route = "preload" if is_preloaded else "triton.compile"
        raise Refusal(
            f"{function.__name__}: the bundle has no variant for this call of {route}. "
            "Build with one that has the same source, signature, constants, hints, options and settings."
        )
    return next(filter(_runs_here, candidates[:-1]), candidates[-1])
