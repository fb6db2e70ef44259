"""What differs between two bundles, or between two variants."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from difflib import SequenceMatcher

from drydock.bundle.binary import read_binary
from drydock.schema.errors import DrydockError, UsageError
from drydock.schema.kernel import Contents, Kernel, Variant
from drydock.views import stages
from drydock.views.code_diff import code_diff, diff_size
from drydock.views.diff.columns import side_by_side
from drydock.views.diff.models import model_changes
from drydock.views.diff.pairing import pair_kernels, pair_variants
from drydock.views.inspect.advice.api import advice_changes
from drydock.views.inspect.facts import declaration, guard_text, variant_terms, wins_of
from drydock.views.inspect.functions import plan_outline, signature_text
from drydock.views.inspect.resources import resource_facts, resource_texts
from drydock.views.printing import one_line
from drydock.views.selection import find_kernel, find_variants, kernel_labels, kernels_text
from drydock.views.tables import counted

_ABSENT = "none"


@dataclass
class Report:
    lines: list[str] = field(default_factory=list)
    compared: int = 0
    differing: int = 0
    contracts: int = 0  # changed, or gone
    spills: int = 0  # new or larger
    advised: int = 0  # the variants that have new advice
    stripped: int = 0  # those whose advice could not be compared

    @property
    def failure(self) -> str | None:
        """Why --check fails, if it does."""
        reasons = [f"{counted(self.contracts, 'contract')} changed or removed"] * bool(self.contracts)
        for what, count in (("spills", self.spills), ("advice", self.advised)):
            reasons += [f"new {what} in {counted(count, 'variant')}"] * bool(count)
        return "; ".join(reasons) or None


@dataclass(frozen=True)
class _Side:
    label: str
    kernel: Kernel
    number: int

    @property
    def variant(self) -> Variant:
        return self.kernel.variants[self.number]

    def __str__(self) -> str:
        return f"variant {self.number} ({self.variant.target}, {self.variant.tier}, Triton {self.variant.triton})"


def _contract(side: _Side, chosen: set[str]) -> dict[str, object]:
    """How the variant is launched, and which calls it accepts. A call set the `chosen` options, on either side."""
    variant, contract = side.variant, side.variant.contract
    guards = zip(side.kernel.arguments, variant.guards, strict=True)
    return {
        "symbol": contract.symbol,
        "threads": contract.threads,
        "shared": contract.shared,
        "static shared": contract.static_shared,
        "cluster": contract.cluster,
        "cooperative": contract.cooperative,
        "dependent launch": contract.dependent,
        "scratch per program": contract.scratch_per_program,
        "scratch alignment": contract.scratch_alignment,
        **{
            f"tensor map {param.name} {name}": int(value) if isinstance(value, int) else value
            for param in contract.params
            for name, value in (asdict(param.tensor_map) if param.tensor_map else {}).items()
        },
        **{f"guard {argument.name}": guard_text(guard) for argument, guard in guards},
        **{f"option {option.name}": str(option.value) for option in variant.options if option.name in chosen},
    }


def _resources(variant: Variant) -> dict[str, object]:
    facts = resource_facts(variant)
    texts = resource_texts(facts)
    matrix = ", ".join(f"{count} {name}" for name, count in sorted((facts["matrix_instructions"] or {}).items()))
    return {
        "registers": variant.registers,
        "spills": variant.spill_bytes,
        "occupancy": texts["occupancy"],
        "load": texts["load"],
        "store": texts["store"],
        "matrix instructions": matrix or texts["matrix"],
        "TMA instructions": texts["tma"],
    }


def _tuning(side: _Side) -> dict[str, object]:
    return {"wins": "; ".join(sorted(wins_of(side.kernel, side.variant))) or _ABSENT}


def _changes(kind: str, old: Mapping[str, object], new: Mapping[str, object], names: Iterable[str]) -> list[str]:
    values = {name: (old.get(name, _ABSENT), new.get(name, _ABSENT)) for name in names}
    return [f"  {kind:9} {name}: {one} -> {other}" for name, (one, other) in values.items() if one != other]


def _param_changes(old: Variant, new: Variant) -> Iterator[str]:
    ours, theirs = ([f"{param.name} ({param.type})" for param in side.contract.params] for side in (old, new))
    for change, start, end, new_start, new_end in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        if change != "equal":
            was, now = ", ".join(ours[start:end]) or _ABSENT, ", ".join(theirs[new_start:new_end]) or _ABSENT
            yield f"  {'contract':9} param {new_start}: {was} -> {now}"


def _default_changes(old: Variant, new: Variant) -> list[str]:
    """Compare the options that no call set. Between two targets, skip those that only restate the target."""
    ours, theirs = (
        {option.name: str(option.value) for option in side.options if not option.chosen} for side in (old, new)
    )
    names = [name for name in ours if name in theirs and (old.target == new.target or name.startswith("num_"))]
    return _changes("options", ours, theirs, names)


def _same_code(old: Variant, new: Variant) -> bool:
    ours, theirs = old.binary.read(), new.binary.read()
    return ours == theirs or read_binary(ours).text == read_binary(theirs).text  # line tables aside


def _stage_diffs(pairs: list[tuple[_Side, _Side]], stage: str | None, tools: stages.Tools) -> list[list[str] | None]:
    """Return each pair's diff, or None if either side lacks the stage."""
    if stage is None:
        return [[] for _ in pairs]
    if stage in stages.BINARY_STAGES:
        raise UsageError(f"a {stage} is binary. Compare {'sass' if stage == 'cubin' else 'amdgcn'} instead.")
    having = [pair for pair in pairs if all(stage in stages.stages_of(side.variant) for side in pair)]
    if pairs and not having:
        lacking = next(side for side in pairs[0] if stage not in stages.stages_of(side.variant))
        raise stages.missing_stage(lacking.label, lacking.variant, stage)
    texts = iter(stages.stage_texts([(side.kernel, side.variant) for pair in having for side in pair], stage, tools))
    diffs = {pair: code_diff(stage, next(texts), next(texts)) for pair in having}
    return [diffs.get(pair) for pair in pairs]


def _advice(report: Report, old: _Side | None, new: _Side) -> list[str]:
    gone, added = advice_changes((old.kernel, old.variant) if old else None, (new.kernel, new.variant))
    report.advised += bool(added)
    report.stripped += any("ttgir" not in side.variant.stages for side in (old, new) if side)
    changes = (*(("gone", one) for one in gone), *(("new", one) for one in added))
    return [f"  {'advice':9} {change}: {one.place}{': ' * bool(one.place)}{one.text}" for change, one in changes]


def _compare_pair(
    report: Report, old: _Side, new: _Side, stage: str | None, diff: list[str] | None, width: int | None
) -> None:
    ours, theirs = _resources(old.variant), _resources(new.variant)
    known = [name for name in ours if "unknown" not in (ours[name], theirs[name])]
    chosen = {option.name for side in (old, new) for option in side.variant.options if option.chosen}
    before, after = _contract(old, chosen), _contract(new, chosen)
    contract = [*_changes("contract", before, after, before | after), *_param_changes(old.variant, new.variant)]
    lines = contract + _changes("resources", ours, theirs, known)
    lines += _default_changes(old.variant, new.variant)
    lines += _changes("tuning", _tuning(old), _tuning(new), ["wins"])
    lines += _advice(report, old, new)
    lines += [] if _same_code(old.variant, new.variant) else [f"  {'code':9} the machine code differs"]
    lines += [f"  {stage:9} {diff_size(diff)}"] if diff else []
    report.compared += 1
    report.contracts += bool(contract)
    report.spills += new.variant.spill_bytes > old.variant.spill_bytes
    if lines or old.variant.target != new.variant.target:
        report.differing += 1
        lines += [f"  {stage:9} {'not in both' if diff is None else 'the same'}"] if stage and not diff else []
        code = side_by_side(diff or (), width) if width else diff or ()
        report.lines += [*map(one_line, [f"{new.label}: {old} -> {new}", *lines]), *code, ""]


def _sides(labelled: tuple[str, Kernel] | None) -> list[_Side]:
    return [_Side(*labelled, number) for number in range(len(labelled[1].variants))] if labelled else []


def _kernel_pairs(old: Contents, new: Contents, only: str | None) -> Iterator[tuple[list[_Side], list[_Side]]]:
    ours, theirs = (list(zip(kernel_labels(side), side.kernels, strict=True)) for side in (old, new))
    wanted = None
    if only is not None:
        try:
            wanted = find_kernel(old, only)[1]
        except DrydockError:
            wanted = find_kernel(new, only)[1]
    for one, other in pair_kernels(old.kernels, new.kernels):
        pair = (None if one is None else ours[one], None if other is None else theirs[other])
        if wanted is None or any(side and side[1] is wanted for side in pair):
            yield _sides(pair[0]), _sides(pair[1])


def _function_changes(report: Report, old: Contents, new: Contents) -> Iterator[str]:
    """A function's inputs, the structure of its result and what it needs of a checkpoint count as its contract."""

    def plans_of(contents: Contents) -> dict[str, tuple[object, object]]:
        return {
            f"{signature_text(function, plan)} on {plan.target}": (
                (
                    function.parameters,
                    function.result,
                    plan.inputs,
                    plan.multiprocessors,
                    function.model and function.model.name,
                ),
                plan_outline(function, plan),
            )
            for function in contents.functions
            for plan in function.plans
        }

    ours, theirs = plans_of(old), plans_of(new)
    for label in ours | theirs:
        if label not in ours:
            yield f"added function {label}"
        elif label not in theirs or ours[label][0] != theirs[label][0]:
            report.contracts += 1
            yield f"{'changed the contract of' if label in theirs else 'removed'} function {label}"
        elif ours[label] != theirs[label]:
            yield f"changed the plan of function {label}"
    for line, is_contract in model_changes(old, new):
        report.contracts += is_contract
        yield line


def _named_pair(old: Contents, new: Contents, kernel: str | None, numbers: Sequence[int]) -> tuple[_Side, _Side]:
    if len(numbers) > 2:
        raise UsageError("a diff has two sides. Pass --variant twice, or once for the same number in both bundles.")
    found = list(_kernel_pairs(old, new, kernel))
    if len(found) != 1:
        raise UsageError(f"--variant needs a kernel. Name one with --kernel: {kernels_text(old)}.")
    sides = []
    for variants, number, which in zip(found[0], (numbers[0], numbers[-1]), ("first", "second"), strict=True):
        if not variants:
            raise UsageError(f"the {which} bundle has no variant of that kernel. Leave out --variant.")
        sides.append(variants[find_variants(variants[0].kernel, number, None)[0]])
    return sides[0], sides[1]


def compare(
    old: Contents,
    new: Contents,
    kernel: str | None,
    stage: str | None,
    tools: stages.Tools,
    variants: Sequence[int] = (),
    width: int | None = None,
) -> Report:
    """`variants` names the only pair to compare. With a `width`, the stage is shown in two columns."""
    stage = None if stage is None else stages.check_stage(stage)
    report, others, remarks = Report(), [], dict[str, list[str]]()
    pairs = [_named_pair(old, new, kernel, variants)] if variants else []
    for ours, theirs in () if variants else _kernel_pairs(old, new, kernel):
        if ours and theirs and ours[0].kernel.arguments != theirs[0].kernel.arguments:
            report.contracts += 1
            others.append(" -> ".join(declaration(side[0].label, side[0].kernel) for side in (ours, theirs)))
        for one, other in pair_variants([side.variant for side in ours], [side.variant for side in theirs]):
            if one is not None and other is not None:
                pairs.append((ours[one], theirs[other]))
                continue
            side, verb = (ours[one], "removed") if one is not None else (theirs[other or 0], "added")
            spills = side.variant.spill_bytes if one is None else 0
            report.contracts += other is None
            report.spills += bool(spills)
            remark = f", which spills {spills} bytes" * bool(spills)
            others.append(f"{side.label}: {verb} {side}{remark}: {variant_terms(side.kernel, side.variant)}")
            remarks[others[-1]] = _advice(report, None, side) if one is None else []
    others += _function_changes(report, old, new) if kernel is None and not variants else ()
    for pair, diff in zip(pairs, _stage_diffs(pairs, stage, tools), strict=True):
        _compare_pair(report, *pair, stage, diff, width)
    report.lines += (one_line(line) for other in others for line in (other, *remarks.get(other, ())))
    unpaired = f", and {counted(len(others), 'other change')}" * bool(others)
    verdict = (
        f"{report.differing} differ{'s' * (report.differing == 1)}" if report.differing or others else "no differences"
    )
    report.lines.append(f"{counted(report.compared, 'variant')} compared: {verdict}{unpaired}.")
    return report
