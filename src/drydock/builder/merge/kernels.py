"""Joins the inputs' variants for one target. Kernels stay apart where a call could not choose between their code."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from drydock.builder.merge.parts import Conflicts, Input
from drydock.jobs.siblings import calls_taken, with_full_file_names
from drydock.schema.basis import family_of, sibling_id, source_digest
from drydock.schema.errors import DrydockError
from drydock.schema.kernel import Guard, GuardFlag, GuardKind, Kernel, Variant, Win
from drydock.schema.stages import EDITED_TIER
from drydock.schema.values import NONE

_CONFIG_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")


def _config_of(variant: Variant) -> object:
    """Equal for one autotune config under any release of Triton."""
    options = {option.name: option.value for option in variant.options}
    return variant.config and (variant.config.values, *(options.get(name, NONE) for name in _CONFIG_OPTIONS))


def _plain(guard: Guard) -> Guard:
    """Which constants need their full names is worked out again for the result."""
    return replace(guard, flags=guard.flags & ~GuardFlag.FULL_NAME, items=tuple(map(_plain, guard.items)))


def _is_same_code(one: Variant, other: Variant) -> bool:
    """Two binaries of the same code differ if they hold other source lines."""
    if one.binary.read() == other.binary.read():
        return True
    digest = source_digest(one.basis, one.stages)
    return bool(digest) and digest == source_digest(other.basis, other.stages) and _share_settings(one, other)


def _share_settings(one: Variant, other: Variant) -> bool:
    return not set(one.basis.settings).isdisjoint(other.basis.settings)


def _as_twin(variant: Variant, twin: Variant) -> Variant:
    """The variant with the code of an earlier one, and with what either knows. Tiers and configs are joined later."""
    ours, theirs = variant.basis, twin.basis
    basis = replace(
        theirs,
        settings=tuple(dict.fromkeys((*theirs.settings, *ours.settings))),
        hides_code=theirs.hides_code or ours.hides_code,
        needs_proof=theirs.needs_proof or ours.needs_proof,
    )
    code = variant if variant.stages and not twin.stages else twin
    return replace(code, basis=basis, tier=variant.tier, config=variant.config)


class _Joined:
    """One kernel of the result, as a part from each input that has it."""

    def __init__(self, kernel_id: str) -> None:
        self.id = kernel_id
        self.sources: list[Input] = []
        self._parts: list[Kernel] = []
        self._variants: list[Variant] = []
        self._by_call: dict[object, list[tuple[int, Input]]] = defaultdict(list)

    def _rivals(self, variant: Variant) -> Iterator[tuple[int, Variant, Input]]:
        """The variants that take the same calls. Another config under the same settings is only one more choice."""
        for at, source in self._by_call[calls_taken(variant)]:
            rival = self._variants[at]
            if _config_of(rival) == _config_of(variant) or not _share_settings(rival, variant):
                yield at, rival, source

    def admits(self, kernel: Kernel) -> bool:
        return all(
            rival.triton != variant.triton or (rival.options == variant.options and _is_same_code(rival, variant))
            for variant in kernel.variants
            for _, rival, _ in self._rivals(variant)
            if _config_of(rival) == _config_of(variant) or not self._has_config_of(variant)
        )

    def _has_config_of(self, variant: Variant) -> bool:
        return any(_config_of(rival) == _config_of(variant) for _, rival, _ in self._rivals(variant))

    def add(self, kernel: Kernel, source: Input, conflicts: Conflicts) -> None:
        added = []
        for variant in kernel.variants:
            twins = [found for found in self._rivals(variant) if _config_of(found[1]) == _config_of(variant)]
            if twins and (first := twins[0])[1].triton != variant.triton:
                if source.is_borrowed:
                    continue
                conflicts.add(
                    f"{kernel.name} has the same call for {variant.target} from Triton {first[1].triton} in "
                    f"{first[2].name}, and from Triton {variant.triton} in {source.name}.",
                    f"That of {first[2].name} is kept.",
                )
                continue
            added.append(_as_twin(variant, twins[0][1]) if twins else variant)
            for at, twin, _ in twins:
                self._variants[at] = replace(added[-1], tier=twin.tier, config=twin.config)
        for variant in added:
            self._by_call[calls_taken(variant)].append((len(self._variants), source))
            self._variants.append(variant)
        self._parts.append(replace(kernel, variants=tuple(added)))
        self.sources.append(source)

    def parts(self) -> list[Kernel]:
        """The first has all the variants. The others say how their scripts passed the arguments."""
        variants = _with_one_winner([len(part.variants) for part in self._parts], self._variants)
        first, *others = (replace(part, id=self.id, variants=()) for part in self._parts)
        return [replace(first, variants=with_full_file_names(variants)), *others]


def _tuning_group(variant: Variant) -> tuple[str, ...]:
    tensors = (GuardKind.POINTER, GuardKind.DESCRIPTOR)
    return tuple(guard.dtype if guard.kind in tensors else "" for guard in variant.guards)


def _with_one_winner(counts: Sequence[int], variants: Sequence[Variant]) -> list[Variant]:
    """For each key on each GPU, the first input that was tuned says which config wins, in every input's variants."""
    winners: dict[tuple[str, ...], dict[Win, tuple[int, set[object]]]] = defaultdict(dict)
    numbers = [number for number, count in enumerate(counts) for _ in range(count)]
    for number, variant in zip(numbers, variants, strict=True):
        for win in variant.config.wins if variant.config else ():
            first, configs = winners[_tuning_group(variant)].setdefault(win, (number, set()))
            configs |= {_config_of(variant)} if first == number else set()

    def settled(number: int, variant: Variant) -> Variant:
        if not (config := variant.config):
            return variant
        known, own = winners[_tuning_group(variant)], _config_of(variant)
        taken = (win for win, (first, _) in known.items() if first != number and win.key in (config.keys or [win.key]))
        wins = tuple(win for win in dict.fromkeys((*config.wins, *taken)) if own in known[win][1])
        return replace(variant, config=replace(config, wins=wins, untuned=config.untuned and not wins))

    return list(map(settled, numbers, variants))


def check_edits(inputs: Sequence[Input]) -> None:
    """An edited kernel runs only its edits, and the plans that launch it know what those write."""
    by_family: dict[tuple[str, str], list[tuple[Input, Kernel]]] = defaultdict(list)
    for one in inputs:
        for kernel in one.contents.kernels:
            for own in dict.fromkeys((kernel.id, *kernel.other_ids.values())):
                by_family[kernel.name, family_of(own)].append((one, kernel))
    for found in by_family.values():
        for editor, edited in (pair for pair in found if any(one.tier == EDITED_TIER for one in pair[1].variants)):
            for other, kernel in found:
                if other is not editor and _binaries_of(kernel) != _binaries_of(edited):
                    raise DrydockError(
                        f"{kernel.name} was edited with `drydock resume` in {editor.name}, and is other code in "
                        f"{other.name}. Merge the bundles as they were built, and then resume the result."
                    )


def _binaries_of(kernel: Kernel) -> list[tuple[str, bytes]]:
    return [(variant.tier, variant.binary.read()) for variant in kernel.variants]


def join_kernels(
    parts: Sequence[Input], conflicts: Conflicts
) -> tuple[list[list[Kernel]], dict[Input, dict[str, str]]]:
    """Return the parts of each kernel of the result, and the name that each input's kernels have there."""
    families: dict[tuple[str, str], list[_Joined]] = defaultdict(list)
    names: dict[Input, dict[str, str]] = defaultdict(dict)
    for part in parts:
        for stored in part.contents.kernels:
            variants = tuple(replace(one, guards=tuple(map(_plain, one.guards))) for one in stored.variants)
            kernel, family = replace(stored, variants=variants), families[stored.name, family_of(stored.id)]
            candidates = sorted(family, key=lambda joined: joined.id != stored.id)
            if not (
                joined := next((one for one in candidates if part not in one.sources and one.admits(kernel)), None)
            ):
                ids = itertools.chain([stored.id], (sibling_id(stored.id, number) for number in itertools.count()))
                family.append(joined := _Joined(next(own for own in ids if all(own != one.id for one in family))))
            joined.add(kernel, part, conflicts)
            names[part][stored.qualified_name] = replace(stored, id=joined.id).qualified_name
    return [joined.parts() for family in families.values() for joined in family], names
