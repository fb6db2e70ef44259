"""A variant's contract as sections of rows. Each row is a name, a value, and what that means to whoever launches it."""

from typing import Any

from drydock.schema.kernel import Guard, GuardFlag, GuardKind, Kernel, Param, Source, Variant
from drydock.schema.target import KIB, backend_of
from drydock.views.inspect.facts import guard_text, remarks_of
from drydock.views.inspect.resources import resource_texts
from drydock.views.printing import one_line
from drydock.views.tables import counted, size_text

Row = tuple[str, object, str]

_SHARED_WITHOUT_OPTING_IN = 48 * KIB
_PORTABLE_CLUSTER = 8
TIERS = {
    "exact": "The JIT's own code. It assumes all that the JIT saw of a call: aligned pointers, and sizes that are 1 or "
    "multiples of 16.",
    "aligned": "A fallback for any sizes. It still assumes aligned pointers, and the integers that were 1.",
    "general": "A fallback for any sizes and addresses, with none of Triton's hints.",
    "edited": "Compiled by `drydock resume` from an edited stage.",
}
_SOURCES = {
    Source.NULL: "Pass a null pointer.",
    Source.TENSOR_MAP: "Pass the descriptor's CUtensorMap by value, from cuTensorMapEncodeTiled.",
    Source.BASE: "Pass the address of the descriptor's tensor.",
    Source.SHAPE: "Pass that size of the descriptor.",
    Source.STRIDE: "Pass that stride of the descriptor, in elements.",
    Source.NAN_PADDING: "Pass 1 if the descriptor pads with NaN, or else 0.",
    Source.TF32_ROUNDING: "Pass 1 if the descriptor rounds to TF32, or else 0.",
}


def _param_meaning(variant: Variant, param: Param) -> str:
    size, alignment = variant.contract.scratch_per_program, variant.contract.scratch_alignment
    if param.source != Source.SCRATCH:
        return _SOURCES.get(param.source, "")
    if not size:
        return "Pass a null pointer: this variant uses no scratch."
    return f"Pass GPU memory that no other launch is using: {size} bytes times the programs, aligned to {alignment}."


def _guard_meaning(guard: Guard) -> str:
    """An integer constant may be a constexpr, or an argument that was 1."""
    if guard.kind == GuardKind.CONSTANT:
        return "Compiled in, so a call must have this value."
    is_pointer = guard.kind == GuardKind.POINTER
    if guard.kind != GuardKind.INTEGER and not is_pointer:
        return ""
    hints = [f"a multiple of {guard.divisor}{' bytes' * is_pointer}"] * (guard.divisor > 1)
    hints += ["in an allocation under 2 GiB"] * (GuardFlag.UNDER_2_GIB in guard.flags)
    hints += ["other than 1"] * (GuardFlag.NOT_ONE in guard.flags) + [f"at most {guard.most}"] * bool(guard.most)
    subject = "address" if is_pointer else "value"
    return f"The {subject} must be {' and '.join(hints)}." if hints else f"Any {subject}."


def _launch_rows(variant: Variant) -> list[Row]:
    contract = variant.contract
    shared = "The launch's dynamic shared memory."
    if backend_of(variant.target) == "cuda" and contract.shared + contract.static_shared > _SHARED_WITHOUT_OPTING_IN:
        shared += (
            " Above 48 KiB the function must opt in first, as Drydock's runtime does: cuFuncSetAttribute(function, "
            f"CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, {contract.shared})."
        )
    blocks = contract.cluster[0] * contract.cluster[1] * contract.cluster[2]
    cluster = "Each program is a cluster, so multiply the grid by this." * (blocks > 1)
    cluster += " Set CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED first." * (blocks > _PORTABLE_CLUSTER)
    return [
        ("symbol", contract.symbol, ""),
        ("threads", contract.threads, "A block's, along x."),
        ("shared memory", f"{contract.shared} B", shared),
        ("cluster", " x ".join(map(str, contract.cluster)), cluster),
        ("cooperative", "yes" if contract.cooperative else "no", ""),
        ("dependent launch", "yes" if contract.dependent else "no", ""),
        ("scratch a program", f"{contract.scratch_per_program} B", ""),
    ]


def _next_step(variant: Variant, facts: dict[str, Any]) -> str:
    most, shared = facts["occupancy_next"], variant.contract.shared + variant.contract.static_shared
    used = (("registers", variant.registers, "registers a thread"), ("shared", shared, "bytes of shared memory"))
    needs = [f"{most[key]} {unit}" for key, amount, unit in used if most and amount > most[key]]
    return f" One more would fit with at most {' and '.join(needs)}." * bool(needs)


def _resource_rows(variant: Variant, facts: dict[str, Any]) -> list[Row]:
    texts, blocks = resource_texts(facts), facts["blocks_per_multiprocessor"]
    limit = "" if blocks is None else f"{counted(blocks, 'block')} at once, limited by {facts['occupancy_limit']}."
    return [
        ("registers", variant.registers, ""),
        ("spills", size_text(variant.spill_bytes), ""),
        ("occupancy", texts["occupancy"], limit + _next_step(variant, facts)),
        ("loads", texts["load"], "The bits that a thread moves at once."),
        ("stores", texts["store"], ""),
        ("binary", size_text(variant.binary.size), ""),
    ]


def contract_sections(kernel: Kernel, variant: Variant, facts: dict[str, Any]) -> list[tuple[str, list[list[str]]]]:
    """`facts` are the variant's `resource_facts`. Values are text, since JavaScript would round a 64-bit integer."""
    instructions = {**(facts["matrix_instructions"] or {}), **(facts["tma_instructions"] or {})}
    guards = zip(kernel.arguments, variant.guards, strict=True)
    remarks = " ".join(remarks_of(kernel, variant))
    sections: dict[str, list[Row]] = {
        "Variant": [
            ("target", variant.target, ""),
            ("tier", variant.tier, f"{TIERS.get(variant.tier, '')} A call runs the first variant whose guards hold."),
            *[("autotuning", remarks, "")] * bool(remarks),
        ],
        "Resources": _resource_rows(variant, facts),
        "Matrix and TMA instructions": [(name, count, "") for name, count in instructions.items()],
        "Launch": _launch_rows(variant),
        "The binary's parameters": [
            (one.name, f"{one.type}, {one.size} B", _param_meaning(variant, one)) for one in variant.contract.params
        ],
        "Guards": [(one.name, guard_text(guard), _guard_meaning(guard)) for one, guard in guards],
        "Options": [(one.name, one.value, "A call chose it." * one.chosen) for one in variant.options],
    }
    return [(title, [list(map(one_line, row)) for row in rows]) for title, rows in sections.items() if rows]
