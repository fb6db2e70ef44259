"""Narrow and uncoalesced accesses to global memory."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

from drydock.schema.kernel import Source
from drydock.views.inspect.advice.item import Advice, joined, on_lines
from drydock.views.inspect.advice.reading.addresses import CLAMPS, CONTIGUOUS, FLAT, Addresses, Step, is_parameter
from drydock.views.inspect.advice.reading.ir import Op, Value, constant_of, trip_count
from drydock.views.inspect.advice.reading.subject import Subject

_WIDEST = 128
_LEAST_GAIN = 4  # 64 bits at a time are about as fast as 128
_LEAST_SHARE = 1 / 8  # of the kernel's traffic
_WASTE = 4  # an uncoalesced access counts this many times
_TRIPS = 8  # assumed of a loop whose count is only known at run time
_LEAST_BLOCK = 128  # the time of a smaller one is latency
_SECTOR = 32


def _traffic(op: Op) -> int:
    bits = op.tensors[0].size * op.tensors[0].bits
    for loop in op.loops:
        bits *= trip_count(loop) or _TRIPS
    return bits


def _name(subject: Subject, value: Value, access: Op) -> str:
    if is_parameter(value):
        return f"`{subject.variant.contract.params[value.place].name}`"
    if (number := constant_of(value)) is not None:
        return f"the constant {number}"
    where = on_lines([subject.ttir.origin(value.op)], subject.ttir.origin(access))
    return {"load": "the value loaded", "get_program_id": "the program's id"}.get(value.op.name, "the value") + where


def _names(subject: Subject, access: Op, values: Iterable[Value]) -> str:
    return joined(sorted({_name(subject, value, access) for value in values}))


def _alignment_remedies(subject: Subject, access: Op, causes: frozenset[Value], width: int) -> Iterator[str]:
    params, names = subject.variant.contract.params, partial(_names, subject, access)
    pointers = {one for one in causes if is_parameter(one) and params[one.place].type.startswith("*")}
    integers = set(filter(is_parameter, causes)) - pointers
    constants = {one for one in causes if one.op.name == "constant"}
    masks = {one for one in causes if one.op.name == "cmpi"}
    clamps = {one for one in causes if one.op.name in CLAMPS}
    if clamps:
        yield f"Use a mask in place of the clamp that gives {names(clamps)}."
    if masks:
        yield f"Write the mask with `<` or `>=`, and a bound that is a multiple of {width}."
    if pointers:
        yield f"Align {names(pointers)} to 16 bytes."
    if integers:
        yield (
            f"Triton cannot assume a multiple of 16 for {names(integers)}: pad the tensor to one, "
            f"or pass a multiple of {width} as a `tl.constexpr`."
        )
    if (pointers or integers) and subject.mentions("do_not_specialize"):
        yield "An argument in `do_not_specialize` gets no hint."
    if constants:
        yield f"Pad the tensor so that a multiple of {width} takes the place of {names(constants)}."
    if others := causes - pointers - integers - constants - masks - clamps:
        yield f"The alignment of {names(others)} is unknown: state it with `tl.multiple_of`, if it has one."


def _narrow(subject: Subject, addresses: Addresses, op: Op, axis: int) -> Iterator[Advice]:
    tensor, is_store = op.tensors[0], op.name == "store"
    elements = tensor.size // subject.variant.contract.threads
    width = min(_WIDEST // tensor.bits, tensor.shape[axis], elements)
    if width < _LEAST_GAIN:
        return
    causes: frozenset[Value] | None = addresses.causes(op.operands[0], axis, width)
    for mask in op.operands[1 + is_store :][:1]:
        of_mask = addresses.mask_causes(mask, axis, width)
        causes = None if causes is None or of_mask is None else causes | of_mask
    if not causes:
        return
    origin = subject.ttir.origin(op)
    for bits, count in sorted(subject.global_widths.get((origin[:1], is_store), {}).items()):
        if bits * _LEAST_GAIN <= width * tensor.bits and 2 * count * bits >= elements * tensor.bits:
            cost = (
                f"This {op.name} is narrow: each thread moves {bits} bits at a time, "
                f"in {elements * tensor.bits // bits} instructions where {elements // width} would do."
            )
            if bits < 32 and subject.sm >= 80 and op.loops and not is_store and subject.has_dot:
                cost += " It is too narrow for `cp.async`, and so is not pipelined."
            elif not subject.has_dot:
                cost += " That costs little while the kernel waits for DRAM, and more once its data is in the cache."
            remedy = " ".join(_alignment_remedies(subject, op, causes, width))
            needs_edit = any(one.op.name != "constant" for one in causes)
            yield Advice("narrow", origin, cost, remedy, is_store, needs_edit)
            return


def _uncoalesced(subject: Subject, addresses: Addresses, op: Op, steps: tuple[Step, ...]) -> Iterator[Advice]:
    tensor, origin = op.tensors[0], subject.ttir.origin(op)
    size = tensor.bits // 8
    if tensor.size < _LEAST_BLOCK or tensor.bits not in subject.global_widths.get((origin[:1], op.name == "store"), ()):
        return

    def least(step: Step) -> int:
        """A stride that is known to be a multiple of 16 is no less."""
        return min((addresses.divisor(one, None) for one in step.strides), default=abs(step.constant))

    nearest = min(reversed(steps), key=least)
    distance = _names(subject, op, nearest.strides) or abs(nearest.constant)
    used = -(-_SECTOR // max(least(nearest) * size, 1)) * size
    if least(nearest) > 1:
        cost = f"so it uses at most {used} of each {_SECTOR} bytes that it moves."
    else:
        cost = f"and unless that is 1 it may use only {size} of each {_SECTOR} bytes that it moves."
    remedy = "Make the tensor contiguous along one of the block's dimensions, or give the block a dimension that is."
    params = subject.variant.contract.params
    if any(is_parameter(one) and params[one.place].source == Source.STRIDE for one in nearest.strides):
        remedy = "This target has no TMA, and Triton forgets that a descriptor's last stride is 1: pass a pointer."
    cost = f"This {op.name} is uncoalesced: its elements lie {distance} apart, {cost}"
    yield Advice("uncoalesced", origin, cost, remedy, op.name == "store")


def _base(op: Op) -> Value:
    """The pointer that the access's addresses are computed from."""
    value = op.operands[0]
    while value.role == "result" and value.op.name in ("addptr", "splat", "broadcast", "expand_dims"):
        value = value.op.operands[0]
    return value


def access_advice(subject: Subject) -> Iterator[Advice]:
    transfers = [
        op for op in subject.ttir.ops if re.fullmatch(r"(\w*descriptor_)?(load|store)", op.name) and op.tensors
    ]
    traffic, addresses = list(map(_traffic, transfers)), Addresses()
    least = min(sum(traffic) * _LEAST_SHARE, max(traffic, default=0) / 2)  # unrolled code has only small shares
    strided: dict[tuple[str, Value, tuple[Step, ...]], list[Op]] = {}
    for op, own in zip(transfers, traffic, strict=True):
        if own * _WASTE < least or op.name not in ("load", "store") or "ptr<tensor" in op.text:
            continue
        shape = op.tensors[0].shape
        steps = {axis: addresses.step(op.operands[0], axis) for axis, extent in enumerate(shape) if extent > 1}
        if axes := [axis for axis, step in steps.items() if step == CONTIGUOUS]:
            yield from _narrow(subject, addresses, op, max(axes, key=shape.__getitem__)) if own >= least else ()
        elif None not in steps.values() and (moving := [step for step in steps.values() if step and step != FLAT]):
            strided.setdefault((op.name, _base(op), tuple(moving)), []).append(op)
    for (_, _, distances), ops in strided.items():
        # Accesses that interleave, such as to the even and the odd elements, share their sectors in the cache.
        if not any(not step.strides and abs(step.constant) <= len(ops) for step in distances):
            for op in ops:
                yield from _uncoalesced(subject, addresses, op, distances)
