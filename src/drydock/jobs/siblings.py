"""Keeps apart the variants that one identity gave for the same call, under other settings or from other state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from drydock.schema.basis import sibling_id, source_digest
from drydock.schema.kernel import ArgumentFlag, Kernel, Option, Variant, joined_literals
from drydock.schema.values import Kind, Value


def calls_taken(variant: Variant) -> object:
    chosen = tuple(option for option in variant.options if option.chosen)
    return variant.target, variant.guards, chosen, variant.config and variant.config.values


def _is_same_code(one: Variant, other: Variant) -> bool:
    """Two binaries of the same code differ if they hold other source lines."""
    if one.binary.read() == other.binary.read():
        return True
    digests = {source_digest(variant.basis, variant.stages) for variant in (one, other)}
    return one.basis.settings[0] in other.basis.settings and len(digests) == 1


class _Sibling:
    def __init__(self) -> None:
        self.variants: list[Variant] = []
        self._by_call: dict[object, list[int]] = defaultdict(list)

    def _twins(self, variant: Variant) -> list[int]:
        return [at for at in self._by_call[calls_taken(variant)] if self.variants[at].options == variant.options]

    def admits(self, group: Sequence[Variant]) -> bool:
        """Whether no call would have to choose between different code."""
        contested = {calls_taken(variant) for variant in group if self._by_call[calls_taken(variant)]}
        pairs = [(variant, self.variants[at]) for variant in group for at in self._twins(variant)]
        shared = {calls_taken(variant) for variant, _ in pairs}
        return shared == contested and all(_is_same_code(*pair) for pair in pairs)

    def add(self, group: Sequence[Variant]) -> None:
        for variant, twins in [(variant, self._twins(variant)) for variant in group]:
            if twins:  # it keeps its own tier and config, which are merged later
                twin = self.variants[twins[0]]
                settings = tuple(dict.fromkeys((*twin.basis.settings, *variant.basis.settings)))
                hides_code = twin.basis.hides_code or variant.basis.hides_code
                needs_proof = twin.basis.needs_proof or variant.basis.needs_proof
                basis = replace(twin.basis, settings=settings, hides_code=hides_code, needs_proof=needs_proof)
                for at in twins:
                    self.variants[at] = replace(self.variants[at], basis=basis)
                variant = replace(twin, tier=variant.tier, config=variant.config, basis=basis)
            self._by_call[calls_taken(variant)].append(len(self.variants))
            self.variants.append(variant)


def _files_in(value: Value) -> Iterator[str]:
    if value.kind == Kind.SYMBOL:
        yield value.text
    for item in value.items:
        yield from _files_in(item)


def with_full_file_names(variants: Sequence[Variant]) -> tuple[Variant, ...]:
    """Where two files share a name, the name alone selects neither: a string, unlike a symbol, is matched whole."""
    texts: dict[tuple[str, str], set[str]] = defaultdict(set)
    for variant in variants:
        for text in (text for option in variant.options for text in _files_in(option.value)):
            texts[variant.target, text.rpartition("@")[0]].add(text)
    shared = {text for found in texts.values() if len(found) > 1 for text in found}

    def whole(value: Value) -> Value:
        kind = Kind.STRING if value.text in shared else value.kind
        return replace(value, kind=kind, items=tuple(map(whole, value.items)))

    def options(variant: Variant) -> tuple[Option, ...]:
        return tuple(replace(option, value=whole(option.value)) for option in variant.options)

    return tuple(replace(variant, options=options(variant)) if shared else variant for variant in variants)


def _with_one_binary_each(variants: Iterable[Variant]) -> Iterator[Variant]:
    """Two processes that compile the same code give other binaries if its file or its module's name differs."""
    firsts: dict[object, Variant] = {}
    for variant in variants:
        code = source_digest(variant.basis, variant.stages) or variant.binary.read()
        first = firsts.setdefault((variant.guards, variant.options, variant.basis.settings, code), variant)
        yield replace(first, tier=variant.tier, config=variant.config, basis=variant.basis)


def joined_records(records: Sequence[Kernel]) -> Kernel:
    """One record of a kernel from those of a run's processes. It is still to be split."""
    arguments = tuple(
        next((one for one in same if one.flags & ArgumentFlag.COMPUTED), same[0])
        for same in zip(*(record.arguments for record in records), strict=True)
    )
    variants = _with_one_binary_each(variant for record in records for variant in record.variants)
    literals = joined_literals([record.literals for record in records])
    return replace(records[0], arguments=arguments, variants=tuple(variants), literals=literals)


def split(kernel: Kernel) -> list[Kernel]:
    """The kernel, or several with ids of their own if a call could not choose between its variants."""
    groups: dict[object, list[Variant]] = defaultdict(list)
    for variant in kernel.variants:
        groups[variant.basis.settings, variant.basis.state].append(variant)
    siblings: list[_Sibling] = []
    for group in groups.values():
        if not (sibling := next((one for one in siblings if one.admits(group)), None)):
            siblings.append(sibling := _Sibling())
        sibling.add(group)
    ids = [sibling_id(kernel.id, number) for number in range(len(siblings))] if len(siblings) > 1 else [kernel.id]
    return [
        replace(kernel, id=own, variants=with_full_file_names(sibling.variants))
        for own, sibling in zip(ids, siblings, strict=True)
    ]
