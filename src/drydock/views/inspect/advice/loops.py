"""Loops that are not pipelined, or that convert layouts."""

from collections.abc import Iterator

from drydock.views.inspect.advice.item import Advice, on_lines
from drydock.views.inspect.advice.products import DOTS
from drydock.views.inspect.advice.reading.ir import Op, trip_count
from drydock.views.inspect.advice.reading.subject import Subject

_LOADS = ("load", "buffer_load", "descriptor_load", "experimental_descriptor_load")
_COPIES = ("async_copy_global_to_local", "async_tma_copy_global_to_local")
_BUFFERS = ("local_alloc", "memdesc_index", "memdesc_subview")
_STAGING = ("convert_layout", "trans", "memdesc_trans", "local_alloc", "local_load")
_LEAST_TRIPS = 4
_LEAST_ELEMENTS = 8  # for each thread


def _is_long(loop: Op) -> bool:
    return (trip_count(loop) or _LEAST_TRIPS) >= _LEAST_TRIPS


def _awaited_loads(dots: list[Op], loop: Op, copies: dict[Op, Op]) -> Iterator[Op]:
    """The loads of tiles that the dots use in the same iteration."""
    pending, seen = [value for dot in dots for value in dot.operands[:2]], set(dots)
    while pending:
        op, _, role = pending.pop()
        if role != "result" or op in seen or loop not in op.loops:
            continue
        seen.add(op)
        if op in copies or op.name in _LOADS:
            if op in copies or (op.tensors and sum(extent >= 16 for extent in op.tensors[0].shape) > 1):
                yield copies.get(op, op)
        else:
            pending += [*op.operands, *(value for one in op.body if one.name == "yield" for value in one.operands)]


def _pipelining_remedy(subject: Subject, loop: Op, loads: list[Op], dots: list[Op]) -> str | None:
    stages = next(iter(loop.numbers("tt.num_stages")), subject.option("num_stages"))
    if loop.name == "while":
        return "Triton pipelines only `for` loops: write it as one."
    if stages == 1:
        # On AMD, one stage is the usual choice for a chain of dots.
        is_usual = not subject.is_nvidia and len(dots) > 1
        return None if is_usual else f"It has `num_stages=1`: try {3 if subject.is_nvidia else 2}."
    if any(load.parent is not loop for load in loads):
        return "Triton pipelines no load under an `if`: use a mask, or end the loop sooner."
    if any(op.name in ("barrier", "assert", "print") for op in loop.body):
        return "Triton pipelines no loop that has a barrier, an assert or a print: take it out of the loop."
    widths = [bits for load in loads for bits in subject.global_widths.get((subject.ttgir.origin(load)[:1], False), ())]
    if subject.is_nvidia and min(widths, default=32) >= 32:
        return "Keep the loads' addresses and masks free of what earlier iterations loaded or computed."
    return None


def pipelining_advice(subject: Subject) -> Iterator[Advice]:
    """Gluon leaves pipelining to the kernel. A load that is too narrow to be pipelined has advice of its own."""
    if not subject.has_loop or subject.is_gluon or 0 < subject.sm < 80:
        return
    ir, by_loop = subject.ttgir, dict[Op, list[Op]]()
    copies: dict[Op, Op] = {}  # by the buffer that it fills before any dot has run
    for op in ir.named(*DOTS, *_COPIES):
        if (loop := ir.inner_loop_of(op)) and _is_long(loop):
            if op.name in DOTS:
                by_loop.setdefault(loop, []).append(op)
            elif loop not in by_loop:
                copies |= {value.op: op for value in op.operands[1:] if value.op.name in _BUFFERS}
    for loop, dots in by_loop.items():
        loads = list(_awaited_loads(dots, loop, copies))
        if loads and (remedy := _pipelining_remedy(subject, loop, loads, dots)):
            where = on_lines(map(ir.origin, loads), ir.origin(loop))
            cost = f"This loop is not pipelined: in each iteration, the dot waits for global memory{where}."
            yield Advice("pipelining", ir.origin(loop), cost, remedy)


def _staging(dots: list[Op]) -> set[Op]:
    """The operations that only bring an operand into its dot's layout."""
    found = set()
    for op, _, _ in (value for dot in dots for value in dot.operands[:2]):
        while op.name in _STAGING and op.operands and op not in found:
            found.add(op)
            op = op.operands[0].op
    return found


def _is_avoidable(conversion: Op, stored: set[Op]) -> bool:
    """Every way to write a dot converts what is loaded to meet its result, and the result to store it."""
    source, result = (tensor.layout for tensor in conversion.tensors)
    if source.startswith("#mma"):
        return conversion not in stored and not result.endswith("dot_op")
    return not result.endswith("dot_op") and not (source.startswith("#blocked") and result.startswith("#mma"))


def conversion_advice(subject: Subject) -> Iterator[Advice]:
    if not subject.has_loop or "convert_layout" not in subject.ttgir_text:
        return
    ir = subject.ttgir
    staged = {one.origin[:1] for one in subject.accesses if one.space == "shared" and one.is_store and one.in_loop}
    stored = {value.op for op in ir.ops if op.name.endswith(("store", "atomic_rmw")) for value in op.operands}
    for_dots = _staging(ir.named(*DOTS))
    for op in ir.named("convert_layout"):
        loop, tensors = ir.inner_loop_of(op), op.tensors
        if not loop or op.parent is not loop or op in for_dots or not _is_long(loop):
            continue
        if tensors[0].size < _LEAST_ELEMENTS * subject.variant.contract.threads:
            continue
        if not _is_avoidable(op, stored):
            continue
        origin = ir.origin(op)
        if origin[:1] in staged:
            cost = (
                f"Each iteration converts the layout of a {'x'.join(map(str, tensors[0].shape))} block: "
                f"{tensors[0].size * tensors[0].bits // 8} bytes go through shared memory and back."
            )
            remedy = (
                "Make the tensors that meet here contiguous along the same dimension, "
                "or transpose and reshape outside the loop."
            )
            yield Advice("conversion", origin, cost, remedy)
