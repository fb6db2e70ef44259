"""What a kernel's variants have in common, and what sets each apart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from drydock.schema.kernel import Kernel, Variant
from drydock.views.inspect.facts import guard_text, remarks_of

_MAX_HEADING_LENGTH = 24


@dataclass(frozen=True)
class Column:
    """Arguments that differ between variants, and always in the same way; or one such constexpr or option."""

    names: tuple[str, ...]
    values: tuple[str, ...]  # one for each variant, and empty where it has no such option

    @property
    def is_abridged(self) -> bool:
        return len(self.names) > 1 and len(",".join(self.names)) > _MAX_HEADING_LENGTH

    @property
    def heading(self) -> str:
        return f"{self.names[0]},+{len(self.names) - 1}" if self.is_abridged else ",".join(self.names)


@dataclass(frozen=True)
class Differences:
    common: Sequence[str]  # such as `x=*fp32:16` and `(untuned)`
    columns: Sequence[Column]  # constexprs, then options, then the other arguments
    remarks: Sequence[Sequence[str]]  # each variant's own

    def terms(self, number: int) -> list[str]:
        own = [f"{column.heading}={column.values[number]}" for column in self.columns if column.values[number]]
        return [*own, *self.remarks[number]]


def settings_of(kernel: Kernel, variant: Variant) -> dict[str, str]:
    """Each argument's guard, and then each option that is not also an argument."""
    settings = {one.name: guard_text(guard) for one, guard in zip(kernel.arguments, variant.guards, strict=True)}
    return settings | {option.name: str(option.value) for option in variant.options if option.name not in settings}


def _notable_options(kernel: Kernel) -> list[str]:
    """Between targets and releases most options differ, and then they only restate the target or the release."""
    values: dict[tuple[str, str, str], set[object]] = defaultdict(set)
    names = []
    for variant in kernel.variants:
        for option in variant.options:
            seen = values[variant.target, variant.triton, option.name]
            seen.add(option.value)
            is_tuned = variant.config and option.name in ("num_warps", "num_stages")
            names += [option.name] if option.chosen or is_tuned or len(seen) > 1 else []
    return sorted(set(names))


def differences(kernel: Kernel) -> Differences:
    tables = [settings_of(kernel, variant) for variant in kernel.variants]
    is_alone = {one.name: bool(one.flags) for one in kernel.arguments}
    is_alone = dict.fromkeys(_notable_options(kernel), True) | is_alone
    order = dict.fromkeys([*(one.name for one in kernel.arguments), *is_alone])
    common: list[str] = []
    groups: dict[tuple[str | None, tuple[str, ...]], list[str]] = defaultdict(list)
    for name in order if tables else ():
        values = tuple(table.get(name, "") for table in tables)
        if len(set(values)) == 1:
            common.append(f"{name}={values[0]}")
        else:
            groups[name if is_alone[name] else None, values].append(name)
    columns = [Column(tuple(names), values) for (_, values), names in groups.items()]
    remarks = [remarks_of(kernel, variant) for variant in kernel.variants]
    everywhere = [remark for first in remarks[:1] for remark in first if all(remark in own for own in remarks)]
    return Differences(
        [*common, *everywhere],
        sorted(columns, key=lambda column: not is_alone[column.names[0]]),
        [[remark for remark in own if remark not in everywhere] for own in remarks],
    )
