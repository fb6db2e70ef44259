"""Makes one record of those of the script's processes. It must not depend on which worker took which task."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from drydock.jobs.request import Captured
from drydock.schema.basis import source_digest
from drydock.schema.kernel import ArgumentFlag, Kernel, Variant, joined_literals


def _call_of(variant: Variant) -> str:
    """Equal for the configs of one call, whose order says which comes first."""
    tuned = variant.config.values if variant.config else ()
    guards = [guard for at, guard in enumerate(variant.guards) if not (tuned and tuned[at].kind)]
    return repr((guards, [option for option in variant.options if option.chosen], variant.basis.settings))


def _with_one_binary_each(variants: Iterable[Variant]) -> Iterator[Variant]:
    """Two processes that compile the same code give other binaries if its file or its module's name differs."""
    firsts: dict[object, Variant] = {}
    for variant in variants:
        basis = variant.basis
        key = (variant.guards, variant.options, basis.settings, source_digest(basis, variant.stages))
        first = firsts.setdefault(key, variant)
        yield replace(first, tier=variant.tier, config=variant.config, basis=basis)


def _joined(own: Sequence[Kernel], others: Sequence[Kernel]) -> Kernel:
    parts = [*own, *sorted(others, key=lambda kernel: kernel.origin)]
    later = sorted((variant for part in parts[len(own) :] for variant in part.variants), key=_call_of)
    variants = _with_one_binary_each([*(variant for part in own for variant in part.variants), *later])
    arguments = tuple(
        next((one for one in same if one.flags & ArgumentFlag.COMPUTED), same[0])
        for same in zip(*(part.arguments for part in parts), strict=True)
    )
    literals = joined_literals([part.literals for part in parts])
    return replace(parts[0], arguments=arguments, variants=tuple(variants), literals=literals)


def merged(own: Captured, reports: Sequence[Captured], warnings: Sequence[str]) -> Captured:
    theirs: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in (kernel for report in reports for kernel in report.kernels):
        theirs[kernel.id].append(kernel)
    kernels = {kernel.id: kernel for kernel in own.kernels}
    for identity in sorted(theirs):
        kernels[identity] = _joined([kernels[identity]] if identity in kernels else [], theirs[identity])

    def ours_then_theirs(field: str) -> tuple:  # type: ignore[type-arg]
        later = sorted(item for report in reports for item in getattr(report, field))
        return tuple(dict.fromkeys((*getattr(own, field), *later)))

    functions = sorted((one for report in reports for one in report.functions), key=lambda one: (one.origin, one.name))
    return replace(
        own,
        kernels=tuple(kernels.values()),
        warnings=tuple(dict.fromkeys((*ours_then_theirs("warnings"), *warnings))),
        waived_checks=ours_then_theirs("waived_checks"),
        imported_files=ours_then_theirs("imported_files"),
        functions=(*own.functions, *functions),
        outcomes={key: outcome for report in (*reports, own) for key, outcome in report.outcomes.items()},
        seen=own.seen.union(*(report.seen for report in reports)),
    )
