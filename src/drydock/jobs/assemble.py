"""Puts the variants of all calls and targets into kernels, in the order in which the runtime tries them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from drydock.compiler.jit.calls import TIERS
from drydock.jobs.siblings import split
from drydock.schema.dtypes import DTYPE_SIZES
from drydock.schema.errors import DrydockError
from drydock.schema.kernel import ArgumentFlag, Guard, GuardFlag, GuardKind, Kernel, Variant, joined_literals
from drydock.schema.stages import EDITED_TIER
from drydock.schema.target import architecture_of, backend_of
from drydock.schema.values import OMITTED, Kind, Value


def _specialisation_score(guard: Guard) -> int:
    """Higher for each thing assumed. Of the variants that take a call, the JIT's own scores highest."""
    if guard.kind == GuardKind.CONSTANT:
        return 8
    hints = guard.divisor.bit_length() - 1 + bool(guard.flags & GuardFlag.UNDER_2_GIB)
    return hints + sum(map(_specialisation_score, guard.items))


def _symbols(value: Value) -> Iterator[str]:
    if value.kind == Kind.SYMBOL:
        yield value.text
    for item in value.items:
        yield from _symbols(item)


def target_order(target: str) -> tuple[str, int, str]:
    """The newest GPU first, since an older one's code may also run there."""
    backend = backend_of(target)
    return backend, -int(architecture_of(target).removeprefix("sm_")) if backend == "cuda" else 0, target


def _selection_order(variant: Variant) -> tuple[object, ...]:
    guards = [inner for guard in variant.guards for _, inner in guard.walk()]
    return (
        target_order(variant.target),
        not variant.arch_specific,
        sum(1 for guard in guards for _ in _symbols(guard.value)),  # a string constant is tried before a symbol
        -sum(map(_specialisation_score, variant.guards)),
        # Where both take a number, an inferred type comes before a declared one, and narrow before wide.
        sum(bool(guard.flags & GuardFlag.DECLARED) * (2 if guard.kind == GuardKind.FLOAT else 1) for guard in guards),
        sum(DTYPE_SIZES[guard.dtype] for guard in guards if guard.kind == GuardKind.INTEGER),
    )


def _merge_duplicates(name: str, variants: Iterable[Variant]) -> list[Variant]:
    """Variants that differ only in the keys and wins of their config become one."""
    merged: dict[object, Variant] = {}
    for variant in variants:
        config = variant.config
        key = (
            variant.target,
            variant.guards,
            variant.options,
            config and (replace(config, keys=None, wins=(), untuned=False), config.keys is None),
        )
        first = merged.setdefault(key, variant)
        if first is variant:
            continue
        if first.binary.read() != variant.binary.read():
            raise DrydockError(
                f"{name} was compiled to two binaries for calls that look the same, so a bundle could not choose. "
                "Keep all that the kernel reads the same throughout the script."
            )
        if first.config and config:
            keys = None if config.keys is None else tuple(dict.fromkeys((*(first.config.keys or ()), *config.keys)))
            wins = tuple(dict.fromkeys((*first.config.wins, *config.wins)))
            config = replace(config, keys=keys, wins=wins, untuned=config.untuned and first.config.untuned)
        merged[key] = replace(first, config=config, tier=min(first.tier, variant.tier, key=(*TIERS, EDITED_TIER).index))
    return list(merged.values())


def _require_full_names(variants: Sequence[Variant]) -> list[Variant]:
    """Where two constants, such as JIT functions, share a short name, make their guards ask for the full one."""
    texts: dict[tuple[str, str, str], set[str]] = defaultdict(set)

    def names(variant: Variant, path: str, guard: Guard) -> list[tuple[tuple[str, str, str], str]]:
        return [((variant.target, path, text.partition("@")[0]), text) for text in _symbols(guard.value)]

    def marked(variant: Variant, path: str, guard: Guard) -> Guard:
        if any(len(texts[name]) > 1 for name, _ in names(variant, path, guard)):
            return replace(guard, flags=guard.flags | GuardFlag.FULL_NAME)
        return replace(
            guard, items=tuple(marked(variant, f"{path}[{at}]", item) for at, item in enumerate(guard.items))
        )

    for variant in variants:
        for index, argument in enumerate(variant.guards):
            for path, guard in argument.walk(str(index)):
                for name, text in names(variant, path, guard):
                    texts[name].add(text)
    if all(len(found) == 1 for found in texts.values()):
        return list(variants)
    return [
        replace(variant, guards=tuple(marked(variant, str(index), guard) for index, guard in enumerate(variant.guards)))
        for variant in variants
    ]


def _is_omission_ambiguous(variants: Sequence[Variant], index: int, default: Value) -> bool:
    """Whether leaving the argument out could mean its default as well as a config's value."""
    tuned = [variant.config.values[index] if variant.config else OMITTED for variant in variants]
    plain = [variant.guards[index] for variant, value in zip(variants, tuned, strict=True) if value == OMITTED]
    takes_default = default != OMITTED and any(
        guard.kind != GuardKind.CONSTANT or guard.value == default for guard in plain
    )
    return takes_default and any(value not in (OMITTED, default) for value in tuned)


def joined_parts(parts: Sequence[Kernel]) -> Kernel:
    first = parts[0]
    variants = _merge_duplicates(first.name, (variant for part in parts for variant in part.variants))
    arguments = tuple(
        replace(same[0], flags=same[0].flags | ArgumentFlag.COMPUTED)
        if any(one.flags & ArgumentFlag.COMPUTED for one in same)
        or _is_omission_ambiguous(variants, index, same[0].default)
        else same[0]
        for index, same in enumerate(zip(*(part.arguments for part in parts), strict=True))
    )
    other_ids = {part.variants[0].target: part.id for part in parts if part.id != first.id}
    ordered = sorted(_require_full_names(variants), key=_selection_order)
    literals = joined_literals([part.literals for part in parts])
    return replace(first, arguments=arguments, variants=tuple(ordered), other_ids=other_ids, literals=literals)


def assemble(parts: Iterable[Kernel]) -> tuple[Kernel, ...]:
    """Each part holds one target's variants of a kernel."""
    return join_targets(sibling for whole in parts for sibling in split(whole))


def join_targets(parts: Iterable[Kernel]) -> tuple[Kernel, ...]:
    """As `assemble`, for parts in which no two variants of different code take one call."""
    by_definition: dict[object, list[Kernel]] = defaultdict(list)
    for part in parts:
        declared = tuple((argument.name, argument.default) for argument in part.arguments)
        by_definition[part.name, part.origin, declared].append(part)
    by_identity: dict[str, list[Kernel]] = defaultdict(list)
    for siblings in by_definition.values():
        # A global such as IS_HIP changes the identity from target to target, yet it is one kernel to its callers.
        is_one_kernel = len({part.variants[0].target for part in siblings}) == len(siblings)
        for part in siblings:
            by_identity[siblings[0].id if is_one_kernel else part.id].append(part)
    return tuple(sorted(map(joined_parts, by_identity.values()), key=lambda kernel: (kernel.name, kernel.id)))
