"""Names the inputs' targets as one build of them all would: by card, where an architecture has several."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from drydock.builder.merge.parts import Input, declaration_of, with_kernels
from drydock.schema.function import Function, Plan
from drydock.schema.kernel import Contents, Kernel
from drydock.schema.target import architecture_of, card_label


def targets_of(contents: Contents) -> list[str]:
    variants = (variant.target for kernel in contents.kernels for variant in kernel.variants)
    plans = (plan.target for function in contents.functions for plan in function.plans)
    return list(dict.fromkeys((*contents.profiles, *variants, *plans)))


def _card_of(target: str, profile: Mapping[str, Any]) -> str | None:
    """An imported bundle knows of no card."""
    if target != architecture_of(target):
        return target
    known = isinstance(profile.get("device"), str) and isinstance(profile.get("multiprocessors"), int)
    return card_label(target, profile["device"], profile["multiprocessors"]) if known else None


def _part_for(contents: Contents, target: str, name: str) -> Contents:
    """What the bundle has for one target, under a new name. Each kernel has the id that it has there."""
    ids = {kernel.qualified_name: kernel.other_ids.get(target, kernel.id) for kernel in contents.kernels}
    kernels = [
        replace(kernel, id=ids[kernel.qualified_name], other_ids={}, variants=variants)
        for kernel in contents.kernels
        if (variants := tuple(replace(one, target=name) for one in kernel.variants if one.target == target))
    ]
    names = {old: f"{old.rpartition('@')[0]}@{own}" for old, own in ids.items()}
    functions = [
        replace(function, plans=plans)
        for function in contents.functions
        if (
            plans := tuple(
                replace(with_kernels(one, names), target=name) for one in function.plans if one.target == target
            )
        )
    ]
    profiles = {name: contents.profiles[target]} if target in contents.profiles else {}
    return Contents(tuple(kernels), profiles, tuple(functions))


def _definition(kernel: Kernel) -> tuple[str, str]:
    return kernel.name, kernel.origin.rpartition(":")[0]


def _calls_of(function: Function, plan: Plan) -> object:
    return function.name, declaration_of(plan)


def _lacking(part: Contents, present: Sequence[Contents]) -> Contents:
    """What a card needs of another's part. Its own kernels and functions may be other code of the same name."""
    declared = {_calls_of(one, plan) for other in present for one in other.functions for plan in one.plans}
    functions = tuple(
        replace(function, plans=plans)
        for function in part.functions
        if (plans := tuple(plan for plan in function.plans if _calls_of(function, plan) not in declared))
    )
    launched = {launch.kernel for function in functions for plan in function.plans for launch in plan.launches}
    own = [kernel for other in present for kernel in other.kernels]
    wanted, defined = launched | {kernel.qualified_name for kernel in own}, set(map(_definition, own))
    kernels = tuple(one for one in part.kernels if one.qualified_name in wanted or _definition(one) not in defined)
    return Contents(kernels, {}, functions)


def by_target(inputs: Sequence[Input]) -> Iterator[tuple[str, list[Input]]]:
    """Each target of the result, and what each input has for it.

    A bundle with one card of an architecture serves every such card. So it goes on serving the others' cards.
    """
    by_architecture: dict[str, list[tuple[Input, str, str | None]]] = defaultdict(list)
    for one in inputs:
        for target in targets_of(one.contents):
            card = _card_of(target, one.contents.profiles.get(target, {}))
            by_architecture[architecture_of(target)].append((one, target, card))
    for architecture, entries in by_architecture.items():
        cards = sorted({card for _, _, card in entries if card})
        for name in cards if len(cards) > 1 else [architecture]:
            parts = [
                Input(one.name, _part_for(one.contents, target, name))
                for one, target, card in entries
                if name in (card, architecture)
            ]
            for one, target, card in entries:
                if target == architecture and name not in (card, architecture):
                    present = [part.contents for part in parts]
                    parts.append(Input(one.name, _lacking(_part_for(one.contents, target, name), present), True))
            yield name, parts
