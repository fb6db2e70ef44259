"""A bundle as plain data, which `inspect --json` prints."""

import math
from collections.abc import Sequence
from typing import Any

from drydock import _native
from drydock.schema.kernel import Argument, ArgumentFlag, Contents, Guard, GuardFlag, GuardKind, Kernel, Variant
from drydock.schema.values import Kind, Value
from drydock.views.inspect.advice.api import advice_of
from drydock.views.inspect.functions import function_facts
from drydock.views.inspect.models import model_facts, models_and_functions
from drydock.views.inspect.resources import resource_facts


def _json_value(value: Value) -> Any:
    if value.kind == Kind.TUPLE:
        return [_json_value(item) for item in value.items]
    return str(value) if value.kind == Kind.FLOAT and not math.isfinite(value.plain) else value.plain


def guard_text(guard: Guard) -> str:
    """As in a signature: `*fp32:16` is aligned, `i32:16` a multiple of 16, and a constant is itself."""
    if guard.kind == GuardKind.CONSTANT:
        return str(guard.value)
    if guard.kind == GuardKind.TUPLE:
        return f"({', '.join(map(guard_text, guard.items))}{',' * (len(guard.items) == 1)})"
    if guard.kind == GuardKind.DESCRIPTOR:
        return f"tensordesc<{guard.dtype}{list(guard.value.plain)}{guard.layout and ', '}{guard.layout}>"
    hints = f":{guard.divisor}" * (guard.divisor > 1) + ":<2GiB" * (GuardFlag.UNDER_2_GIB in guard.flags)
    hints += ":!=1" * (GuardFlag.NOT_ONE in guard.flags) + f":<={guard.most}" * bool(guard.most)
    return f"{'*' if guard.kind == GuardKind.POINTER else ''}{guard.dtype}{hints}"


def _guard_texts(kernel: Kernel, variant: Variant) -> list[tuple[str, str]]:
    return [(one.name, guard_text(guard)) for one, guard in zip(kernel.arguments, variant.guards, strict=True)]


def _constants_of(kernel: Kernel, variant: Variant) -> dict[str, Value]:
    """The constexprs. A folded 1 or a None is among the guards."""
    pairs = zip(kernel.arguments, variant.guards, strict=True)
    return {argument.name: guard.value for argument, guard in pairs if argument.flags & ArgumentFlag.CONSTEXPR}


def _argument_text(argument: Argument) -> str:
    flags = argument.flags
    role = ": heuristic" if flags & ArgumentFlag.COMPUTED else ": constexpr" if flags & ArgumentFlag.CONSTEXPR else ""
    default = "" if argument.default.kind == Kind.OMITTED else f" = {argument.default}"
    return f"{'*' if flags & ArgumentFlag.VARIADIC else ''}{argument.name}{role}{default}"


def declaration(label: str, kernel: Kernel) -> str:
    return f"{label}({', '.join(map(_argument_text, kernel.arguments))})"


def assignments(kernel: Kernel, values: Sequence[Value]) -> list[str]:
    pairs = zip(kernel.arguments, values, strict=True)
    return [f"{argument.name}={value}" for argument, value in pairs if value.kind != Kind.OMITTED]


def wins_of(kernel: Kernel, variant: Variant) -> list[str]:
    """The GPUs and keys for which the variant's config was the fastest, such as `NVIDIA H200 n=5000`."""
    wins = variant.config.wins if variant.config else ()
    return [" ".join([win.device, *assignments(kernel, win.key)]) for win in wins]


def remarks_of(kernel: Kernel, variant: Variant) -> list[str]:
    """What is known of the variant's autotune config."""
    if not (config := variant.config):
        return []
    wins = [f"(won for {win})" for win in wins_of(kernel, variant)]
    return ["(untuned)"] * config.untuned + ["(pre_hook)"] * config.pre_hook + wins


def variant_terms(kernel: Kernel, variant: Variant) -> str:
    """What a call must look like to get the variant."""
    terms = [f"{name}={text}" for name, text in _guard_texts(kernel, variant)]
    terms += [f"{option.name}={option.value}" for option in variant.options if option.chosen]
    if variant.config:
        terms += [f"{one.name}={one.value}" for one in variant.options if one.name == "num_stages" and not one.chosen]
    return " ".join([*terms, *remarks_of(kernel, variant)])


def _argument_facts(argument: Argument) -> dict[str, Any]:
    return {
        "name": argument.name,
        "constexpr": bool(argument.flags & ArgumentFlag.CONSTEXPR),
        "heuristic": bool(argument.flags & ArgumentFlag.COMPUTED),
        **({} if argument.default.kind == Kind.OMITTED else {"default": _json_value(argument.default)}),
    }


def variant_facts(kernel: Kernel, variant: Variant) -> dict[str, Any]:
    contract, config = variant.contract, variant.config
    return {
        "target": variant.target,
        "triton": variant.triton,
        "tier": variant.tier,
        "symbol": contract.symbol,
        "threads": contract.threads,
        "shared": contract.shared,
        "cluster": list(contract.cluster),
        "cooperative": contract.cooperative,
        "dependent_launch": contract.dependent,
        "scratch_per_program": contract.scratch_per_program,
        "registers": variant.registers,
        "spill_bytes": variant.spill_bytes,
        **resource_facts(variant),
        "advice": [advice.facts for advice in advice_of(kernel, variant)],
        "binary_bytes": variant.binary.size,
        "untuned": bool(config and config.untuned),
        "wins": wins_of(kernel, variant),
        "pre_hook": bool(config and config.pre_hook),
        "constants": {name: _json_value(value) for name, value in _constants_of(kernel, variant).items()},
        "guards": dict(_guard_texts(kernel, variant)),
        "options": {option.name: _json_value(option.value) for option in variant.options},
        "params": [{"name": param.name, "type": param.type, "size": param.size} for param in contract.params],
    }


def bundle_facts(contents: Contents) -> dict[str, Any]:
    kernels = [
        {
            "name": kernel.name,
            "id": kernel.id,
            "origin": kernel.origin,
            "arguments": [_argument_facts(argument) for argument in kernel.arguments],
            "variants": [variant_facts(kernel, variant) for variant in kernel.variants],
        }
        for kernel in contents.kernels
    ]
    return {
        "format": _native.FORMAT,
        "kernels": kernels,
        "functions": list(map(function_facts, contents.functions)),
        "models": [model_facts(*one) for one in models_and_functions(contents)],
        **({"partial": list(contents.partial)} if contents.partial else {}),
    }
