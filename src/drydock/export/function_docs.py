"""The documentation of an exported function, as plain text. Each host escapes it."""

from collections.abc import Iterator, Sequence

from drydock.export.function_interface import FunctionInterface
from drydock.export.kernel_docs import SCALAR_WORDS, either
from drydock.schema.expressions import Applied, Expression, Variable, add, as_line, evaluate, multiply
from drydock.schema.function import IOSpec, Opcode, Operation, Plan, Region, ValueKind


def _sizes(plan: Plan, operations: Sequence[Operation]) -> list[Expression | None]:
    """The expression of each register, or None if it is neither a constant nor linear in one dimension."""
    sizes: list[Expression | None] = list(map(Variable, range(len(plan.dimensions))))
    for operation in operations:
        if operation.code == Opcode.CONSTANT:
            sizes.append(operation.constant)
            continue
        left, right = sizes[operation.left], sizes[operation.right]
        linear = None if left is None or right is None else as_line(Applied(operation.code, left, right))
        sizes.append(linear and add(multiply(linear[1], Variable(linear[0] or 0)), linear[2]))
    return sizes


def _size_text(plan: Plan, size: Expression | None) -> str:
    linear = None if size is None else as_line(size)
    if not linear or linear[0] is None:
        return str(linear[2]) if linear else "?"
    return f"{linear[1]}*" * (linear[1] != 1) + plan.dimensions[linear[0]].name + f"{linear[2]:+}" * bool(linear[2])


def _common_size(found: Sequence[tuple[Region, Expression | None]]) -> Expression | None:
    """Find one formula for the size in all regions. A region that pins the size holds the formula's value."""

    def agrees(candidate: Expression, region: Region, size: Expression | None) -> bool:
        corners = zip(*region.bounds, strict=True)
        return size == candidate or (
            isinstance(size, int) and bool(region.bounds) and all(evaluate(candidate, at) == size for at in corners)
        )

    candidates = dict.fromkeys(size for _, size in found if size is not None)
    return next((one for one in candidates if all(agrees(one, *pair) for pair in found)), None)


def _io_text(plan: Plan, spec: IOSpec, shape: Sequence[Expression | None]) -> str:
    return SCALAR_WORDS.get(spec.kind.name) or f"{spec.dtype}[{', '.join(_size_text(plan, size) for size in shape)}]"


def _output_texts(plan: Plan) -> Iterator[str]:
    regions = [(region, _sizes(plan, region.operations)) for region in plan.served_regions]
    for index in range(len(regions[0][0].outputs) if regions else 0):
        kinds = {(region.outputs[index].dtype, len(region.outputs[index].shape)) for region, _ in regions}
        spec = regions[0][0].outputs[index]
        if len(kinds) > 1:
            yield "a tensor"
            continue
        axes = (
            [(region, sizes[region.outputs[index].shape[axis]]) for region, sizes in regions]
            for axis in range(len(spec.shape))
        )
        yield _io_text(plan, spec, list(map(_common_size, axes)))


def _declaration(plan: Plan, names: Sequence[str], remarks: Sequence[str]) -> str:
    sizes = _sizes(plan, plan.operations)
    inputs = [_io_text(plan, spec, [sizes[size] for size in spec.shape]) for spec in plan.inputs]
    width = max(map(len, names), default=0)
    rows = zip(names, (*inputs, *_output_texts(plan)), remarks, strict=False)
    lines = [f"  {name:{width}}  {text}{remark}" for name, text, remark in rows]
    ranges = [
        f"{one.least} <= {one.name} <= {one.most}"
        for one in plan.dimensions
        if plan.inputs[one.input].kind != ValueKind.FLOAT
    ]
    needs = [f"a GPU with {plan.multiprocessors} SMs"] if plan.multiprocessors else []
    return "\n".join(lines + [f"  for {', '.join(ranges + needs)}"] * bool(ranges + needs))


def documentation(interface: FunctionInterface, names: Sequence[str], checked_names: Sequence[str]) -> str:
    """The docstring, then the shapes of each declaration. `names` are those of the inputs, then of the outputs.

    A size that has no short formula is shown as `?`.
    """
    function = interface.function
    remarks = [", which may be written" * one.written for one in interface.inputs]
    for index, one in enumerate(interface.outputs, len(interface.inputs)):
        owners = [names[memory] for memory in one.memories if memory != index]
        where = f", {'at some sizes ' * one.owns_memory}in the memory of {either(owners)}" if owners else ""
        remarks.append(f", returned{where}")
    targets = ", ".join(dict.fromkeys(plan.target for plan in function.plans))
    checked = [f"{name} = {one.value}" for name, one in zip(checked_names, interface.checked, strict=True)]
    paragraphs = (
        f"Calls {function.name}, from {function.origin}, on {targets}.",
        function.doc,
        *dict.fromkeys(_declaration(plan, names, remarks) for plan in function.plans),
        f"Pass {', '.join(checked)}, as it was built; any other value is refused." if checked else "",
    )
    return "\n\n".join(filter(None, paragraphs))
