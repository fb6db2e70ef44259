"""Dots that miss the tensor cores, and those that ptxas warns of."""

import re
from collections.abc import Iterator

from drydock.schema.stages import PTXAS_WARNINGS
from drydock.views.inspect.advice.item import Advice
from drydock.views.inspect.advice.reading.ir import Op
from drydock.views.inspect.advice.reading.subject import Subject

DOTS = ("dot", "dot_async", "dot_scaled", "warp_group_dot", "tc_gen5_mma", "tc_gen5_mma_scaled")
_PTXAS_REMEDIES = {
    "[Ee]xtern|function call": "Remove the calls: `tl.device_print`, asserts under `debug=True`, and `noinline`.",
    "register res|minimum register": "Use smaller blocks or more warps, or raise `maxnreg`.",
    "accumulator|input registers": "Leave a dot's accumulator and operands alone until the loop has ended.",
    "divergent": "Take the dot out of its `if`.",
    "debugging": "Unset DISABLE_PTXAS_OPT.",
    "register count": "Set `maxnreg`.",
}


def _tensor_core_remedy(subject: Subject, dot: Op) -> str | None:
    left, right = dot.tensors[:2]
    if 0 < subject.sm < 80 or subject.variant.target.startswith("gfx10"):
        return None  # Triton uses no tensor cores there
    if subject.is_gluon:
        return "Use the target's matrix instruction and its layouts."
    if min(*left.shape[-2:], *right.shape[-2:]) < 16:
        return "Pad each of its dimensions to at least 16."
    if left.dtype == "f32" and subject.is_nvidia:
        return 'If the precision allows, pass `input_precision="tf32"` or `"tf32x3"`, or use 16-bit operands.'
    return f"This target and release have no matrix instruction for {left.dtype} at this shape: try 16-bit operands."


def tensor_core_advice(subject: Subject) -> Iterator[Advice]:
    for dot in subject.ttgir.named("dot") if "tt.dot" in subject.ttgir_text else ():
        result = dot.tensors[-1]
        if result.layout.startswith("#blocked") and (remedy := _tensor_core_remedy(subject, dot)):
            count = result.size * dot.tensors[0].shape[-1] // subject.variant.contract.threads
            cost = (
                f"This {dot.tensors[0].dtype} dot misses the {'tensor' if subject.is_nvidia else 'matrix'} cores: "
                f"each thread does {count} scalar multiply-adds for it."
            )
            yield Advice("tensor_cores", subject.ttgir.origin(dot), cost, remedy, needs_edit=dot.tensors[0].bits < 32)


def ptxas_advice(subject: Subject) -> Iterator[Advice]:
    warnings = subject.metadata.get(PTXAS_WARNINGS)
    for warning in map(str, warnings) if isinstance(warnings, list) else ():
        words = re.sub(r" (?:in|for) (?:the )?function '.*", "", warning).rstrip(".")
        dots = subject.ttgir.named(*DOTS) if "wgmma" in words else []
        origin = subject.ttgir.origin(max(dots, key=lambda dot: len(dot.loops))) if dots else ()
        remedies = (remedy for pattern, remedy in _PTXAS_REMEDIES.items() if re.search(pattern, words))
        remedy = next(remedies, "Try other block sizes or another `num_stages`.")
        yield Advice("ptxas", origin, f"ptxas warns of a potential performance loss: {words}.", remedy)
