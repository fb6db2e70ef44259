"""A bundle's functions in words: what each takes, and the regions of its plan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from drydock.schema.expressions import float_of
from drydock.schema.function import Function, IOSpec, Launch, Opcode, Operand, Operation, Plan, Region, ValueKind
from drydock.schema.kernel import Contents
from drydock.views.inspect.costs import launch_count, workspace_range
from drydock.views.inspect.models import model_summary, models_and_functions, short_name
from drydock.views.tables import counted, size_text

_MAX_LISTED_STEPS = 12
_MAX_FORMULA_LENGTH = 200  # registers are shared, so a formula written out in full may be of any length
_INFIX = {
    Opcode.ADD: "+",
    Opcode.MULTIPLY: "*",
    Opcode.FLOOR_DIVIDE: "//",
    Opcode.MODULO: "%",
    Opcode.LESS: "<",
    Opcode.EQUAL: "==",
    Opcode.AND: "&",
    Opcode.OR: "|",
    Opcode.XOR: "^",
    Opcode.POWER: "**",
    Opcode.FLOAT_ADD: "+",
    Opcode.FLOAT_MULTIPLY: "*",
    Opcode.FLOAT_DIVIDE: "/",
}
_CALLS = {
    Opcode.MINIMUM: "min({}, {})",
    Opcode.MAXIMUM: "max({}, {})",
    Opcode.TO_FLOAT: "float({})",
    Opcode.REQUIRE: "{}",
    Opcode.ADDRESS: "inputs[{}].data_ptr()",
}


def formulas(plan: Plan, operations: Sequence[Operation]) -> list[str]:
    """Each register as Python would write it."""
    texts = [dimension.name for dimension in plan.dimensions]
    made_by: list[Operation | None] = [None] * len(texts)

    def operand(register: int, within: Opcode) -> str:
        maker = made_by[register]
        if maker and maker.code == Opcode.CONSTANT and Opcode.FLOAT_ADD <= within <= Opcode.FLOAT_DIVIDE:
            return repr(float_of(maker.constant))
        is_bare = (
            not maker
            or maker.code not in _INFIX
            or within in _CALLS
            or (maker.code == within and within in (Opcode.ADD, Opcode.MULTIPLY))
        )
        is_tighter = maker is not None and maker.code <= Opcode.MODULO and within in (Opcode.LESS, Opcode.EQUAL)
        return texts[register] if is_bare or is_tighter else f"({texts[register]})"

    for operation in operations:
        opcode = operation.code
        if opcode == Opcode.CONSTANT:
            text = str(operation.constant)
        else:
            left, right = operand(operation.left, opcode), operand(operation.right, opcode)
            test = made_by[operation.left]
            is_negation = opcode == Opcode.XOR and right == "1" and test and test.code in (Opcode.LESS, Opcode.EQUAL)
            text = f"{left} {_INFIX[opcode]} {right}" if opcode in _INFIX else _CALLS[opcode].format(left, right)
            text = f"not {left}" if is_negation else text
        texts.append(text if len(text) <= _MAX_FORMULA_LENGTH else f"{text[:_MAX_FORMULA_LENGTH]}...")
        made_by.append(operation)
    return texts


def _io_text(spec: IOSpec, texts: Sequence[str]) -> str:
    """`bf16[tokens, 4096]`, or `int`."""
    shape = ", ".join(texts[size] for size in spec.shape)
    return f"{spec.dtype}[{shape}]" if spec.kind == ValueKind.TENSOR else spec.kind.name.lower()


def _ranges(plan: Plan, bounds: Sequence[tuple[int, int]], *, all_of_them: bool) -> list[str]:
    return [
        f"{one.name} = {least}" if least == most else f"{least} <= {one.name} <= {most}"
        for one, (least, most) in zip(plan.dimensions, bounds, strict=True)
        if plan.inputs[one.input].kind != ValueKind.FLOAT and (all_of_them or (least, most) != (one.least, one.most))
    ]


def condition_text(plan: Plan, region: Region) -> str:
    texts = formulas(plan, region.operations)[len(plan.dimensions) :]
    guards = [text for text, one in zip(texts, region.operations, strict=True) if one.code == Opcode.REQUIRE]
    return ", ".join([*_ranges(plan, region.bounds, all_of_them=False), *guards]) or "any size"


def signature_text(function: Function, plan: Plan) -> str:
    texts = formulas(plan, plan.operations)
    inputs = ", ".join(
        f"{name}: {_io_text(spec, texts)}" for name, spec in zip(function.inputs, plan.inputs, strict=True)
    )
    ranges = _ranges(plan, [(one.least, one.most) for one in plan.dimensions], all_of_them=True)
    return f"{function.name}({inputs})" + f" for {', '.join(ranges)}" * bool(ranges)


def _is_long(function: Function, plan: Plan) -> bool:
    return bool(function.model) or any(len(region.steps) > _MAX_LISTED_STEPS for region in plan.regions)


def _launches_text(count: int) -> str:
    return f"{count} launch{'es' * (count != 1)}"


def _costs_text(plan: Plan) -> str:
    counts = sorted(set(map(launch_count, plan.served_regions))) or [0]
    sizes = dict.fromkeys(map(size_text, workspace_range([plan]) or ()))
    workspace = f", {' to '.join(sizes)} of workspace" * bool(sizes)
    return f"{counts[0]} to " * (len(counts) > 1) + _launches_text(counts[-1]) + workspace


def function_lines(contents: Contents) -> Iterator[str]:
    """The lines that a build's summary prints of each function."""
    for function in contents.functions:
        for plan in function.plans:
            count = len(plan.served_regions)
            needs = f", on a GPU with {plan.multiprocessors} SMs" * bool(plan.multiprocessors)
            costs = f"; {_costs_text(plan)}" if _is_long(function, plan) else ""
            yield f"{signature_text(function, plan)}: {counted(count, 'region')} for {plan.target}{needs}{costs}"
            rejected: dict[str, list[str]] = {}
            for region in plan.regions:
                if region.rejection:
                    rejected.setdefault(region.rejection, []).append(condition_text(plan, region))
            for reason, sizes in rejected.items():
                shown = sizes[: 4 if sum(map(len, sizes[:4])) <= _MAX_FORMULA_LENGTH else 1]
                yield f"  rejects {'; or '.join(shown)}{'; and more' * (shown != sizes)}: {reason}"
    for model, functions in models_and_functions(contents):
        yield model_summary(model, functions)


def operand_text(operand: Operand, texts: Sequence[str], name_of: Callable[[int], str]) -> str:
    if operand.kind == ValueKind.CONSTANT:
        return str(operand.value)
    if operand.kind in (ValueKind.TUPLE, ValueKind.DESCRIPTOR):
        items = ", ".join(operand_text(item, texts, name_of) for item in operand.items)
        return f"{'descriptor' * (operand.kind == ValueKind.DESCRIPTOR)}({items})"
    if operand.kind != ValueKind.POINTER:
        return texts[operand.register]
    return name_of(operand.memory) + f" + {texts[operand.register]} bytes" * (texts[operand.register] != "0")


def memory_name(function: Function, memory: int) -> str:
    memories = (*function.inputs, *function.outputs, "workspace")
    if function.model and memory >= len(memories):
        return short_name(function.model.tensors[memory - len(memories)])
    return memories[memory]


def _region_facts(function: Function, plan: Plan, region: Region) -> dict[str, Any]:
    when = condition_text(plan, region)
    if region.rejection:
        return {"when": when, "rejection": region.rejection}
    texts, name_of = formulas(plan, region.operations), partial(memory_name, function)

    def launch_facts(launch: Launch) -> dict[str, Any]:
        return {
            "kernel": launch.kernel.partition("@")[0],
            "grid": [texts[axis] for axis in launch.grid],
            "arguments": [operand_text(operand, texts, name_of) for operand in launch.operands],
            "options": {name: str(value) for name, value in launch.options},
            "place": launch.location,
        }

    steps = [[list(map(launch_facts, choice)) for choice in step] for step in region.steps]
    outputs = [_io_text(spec, texts) for spec in region.outputs]
    return {"when": when, "outputs": outputs, "workspace": texts[region.workspace], "steps": steps}


def plan_outline(function: Function, plan: Plan) -> object:
    """What the plan does, for comparison. Locations and kernel ids are left out, since any edit changes them."""

    def bare(launch: Launch) -> Launch:
        return replace(launch, kernel=launch.kernel.partition("@")[0], location="")

    regions = [replace(one.with_launches(bare), rejection=one.rejection and "rejected") for one in plan.regions]
    return function.outputs, plan.operations, regions


def _steps_text(region: Region, texts: Sequence[str], is_brief: bool) -> str:
    launches = [step[0][-1] for step in region.steps]
    if is_brief and launches:
        kernels = {launch.kernel for launch in launches}
        return f"{_launches_text(launch_count(region))} of {counted(len(kernels), 'kernel')}"
    return "; ".join(
        f"{launch.kernel.partition('@')[0]}[{', '.join(texts[axis] for axis in launch.grid)}]"
        + f" of {len(step)} configs" * (len(step) > 1)
        for launch, step in zip(launches, region.steps, strict=True)
    )


def plan_lines(function: Function, plan: Plan) -> Iterator[str]:
    """The lines that `inspect` prints of a plan: its signature, then one for each region."""
    needs = f" with {plan.multiprocessors} SMs" * bool(plan.multiprocessors)
    yield f"{signature_text(function, plan)}  {plan.target}{needs}  {function.origin}"
    if is_brief := _is_long(function, plan):
        yield f"  {_costs_text(plan)}"
    for region in plan.regions:
        when = condition_text(plan, region)
        if region.rejection:
            yield f"  {when}: rejected at {region.rejection}"
            continue
        texts = formulas(plan, region.operations)
        outputs = ", ".join(_io_text(spec, texts) for spec in region.outputs)
        yield f"  {when}: {_steps_text(region, texts, is_brief) or 'no launch'} -> {outputs or 'nothing'}"


def function_facts(function: Function) -> dict[str, Any]:
    """A function's entry in `inspect --json`."""
    plans = [
        {
            "target": plan.target,
            "signature": signature_text(function, plan),
            "may_write": [function.inputs[index] for index in plan.written_inputs],
            "multiprocessors": plan.multiprocessors or None,
            "regions": [_region_facts(function, plan, region) for region in plan.regions],
        }
        for plan in function.plans
    ]
    workspace = workspace_range(function.plans)
    return {
        "name": function.name,
        "origin": function.origin,
        "inputs": list(function.inputs),
        "outputs": list(function.outputs),
        "required": list(function.required),
        "assumes": [f"{function.inputs[check.input]} {check.answer}" for check in function.input_checks],
        "model": function.model.name if function.model else None,
        "launches": max((launch_count(region) for plan in function.plans for region in plan.regions), default=0),
        "workspace_bytes": {"least": workspace[0], "most": workspace[1]} if workspace else None,
        "plans": plans,
    }
