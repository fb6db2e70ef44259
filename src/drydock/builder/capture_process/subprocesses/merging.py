"""Makes one record of those of the script's processes. It must not depend on which worker took which task."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from drydock.jobs.request import Captured
from drydock.jobs.siblings import joined_records
from drydock.schema.kernel import Kernel, Variant

T = TypeVar("T")


def _call_of(variant: Variant) -> str:
    """Equal for the configs of one call, whose order says which comes first."""
    tuned = variant.config.values if variant.config else ()
    guards = [guard for at, guard in enumerate(variant.guards) if not (tuned and tuned[at].kind)]
    return repr((guards, [option for option in variant.options if option.chosen], variant.basis.settings))


def _in_fixed_order(records: Sequence[Kernel]) -> Kernel:
    whole = joined_records(sorted(records, key=lambda kernel: kernel.origin))
    return replace(whole, variants=tuple(sorted(whole.variants, key=_call_of)))


def _ours_then_theirs(ours: Iterable[T], theirs: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys((*ours, *sorted(itertools.chain(*theirs), key=str))))


def merged(own: Captured, reports: Sequence[Captured], warnings: Sequence[str]) -> Captured:
    theirs: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in (kernel for report in reports for kernel in report.kernels):
        theirs[kernel.id].append(kernel)
    kernels = {kernel.id: kernel for kernel in own.kernels}
    for identity in sorted(theirs):
        later = _in_fixed_order(theirs[identity])
        kernels[identity] = joined_records([kernels[identity], later]) if identity in kernels else later
    functions = sorted((one for report in reports for one in report.functions), key=lambda one: (one.origin, one.name))
    return replace(
        own,
        kernels=tuple(kernels.values()),
        warnings=_ours_then_theirs(own.warnings, [warnings, *(report.warnings for report in reports)]),
        waived_checks=_ours_then_theirs(own.waived_checks, (report.waived_checks for report in reports)),
        imported_files=_ours_then_theirs(own.imported_files, (report.imported_files for report in reports)),
        functions=(*own.functions, *functions),
        outcomes={key: outcome for report in (*reports, own) for key, outcome in report.outcomes.items()},
        seen=own.seen.union(*(report.seen for report in reports)),
    )
