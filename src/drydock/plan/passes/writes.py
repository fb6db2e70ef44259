"""Which of a function's inputs its kernels may write, as their IR shows."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from drydock.compiler.mlir import Module
from drydock.plan.passes.address_flow import escaping
from drydock.schema.errors import DrydockError
from drydock.schema.function import IOFlag, Operand, Plan, ValueKind
from drydock.schema.kernel import Kernel, Source, Variant
from drydock.schema.stages import EDITED_TIER


def written_arguments(module: Module) -> set[int]:
    """The indices of the pointers and descriptors that the kernel may write through."""
    pointers = {each.value: index for index, each in enumerate(module.formals) if each.type.startswith("!tt.")}
    return written_values(module, pointers)


def written_values(module: Module, addresses: Mapping[str, int]) -> set[int]:
    """The numbers of those `addresses`, which are values of the IR, that reach anything but a load."""
    found = escaping(module.body)
    return {number for value, number in addresses.items() if value in found}


def written_guards(variant: Variant) -> set[int]:
    params = [param for param in variant.contract.params if param.source not in (Source.NULL, Source.SCRATCH)]
    # An edit or an override may be of a later stage, and the ttir then proves nothing.
    is_overridden = any(option.name == "ir_override" and option.value.text for option in variant.options)
    ttir = b"" if variant.tier == EDITED_TIER or is_overridden else variant.stages.get("ttir", b"")
    with contextlib.suppress(DrydockError):  # without IR that can be read, any argument may be written
        module = Module(ttir.decode())
        if len(module.formals) == len(params):
            return {params[index].guard for index in written_arguments(module)}
    return {param.guard for param in params}


def written_names(arguments: Sequence[str], variant: Variant) -> set[str]:
    owners = [name for name, guard in zip(arguments, variant.guards, strict=True) for _ in guard.walk(name)]
    return {owners[guard] for guard in written_guards(variant)}


def written_memories(plan: Plan, kernels: Mapping[str, Kernel]) -> set[int]:
    """`kernels` maps qualified names to kernels of the plan's target."""
    written: set[int] = set()
    known: dict[str, set[str]] = {}
    for launch in plan.launches:
        names = [argument.name for argument in kernels[launch.kernel].arguments]
        if launch.kernel not in known:
            variants = kernels[launch.kernel].variants
            known[launch.kernel] = {name for variant in variants for name in written_names(names, variant)}
        for name, operand in zip(names, launch.operands, strict=True):
            written |= set(_memories(operand)) if name in known[launch.kernel] else set()
    return written


def mark_written(plan: Plan, written: set[int]) -> Plan:
    """Flag the inputs that are among these memories."""
    inputs = [
        replace(spec, flags=spec.flags | IOFlag.MAY_BE_WRITTEN) if index in written else spec
        for index, spec in enumerate(plan.inputs)
    ]
    return replace(plan, inputs=tuple(inputs))


def _memories(operand: Operand) -> Iterator[int]:
    if operand.kind == ValueKind.POINTER:
        yield operand.memory
    for item in operand.items:
        yield from _memories(item)
