"""Whether a launch may write memory that `verify` cannot find, and so cannot restore between two runs.

That is a write through an address that is loaded or passed as an integer, through an array that is not torch's, or in
assembly. `memory.py` also finds, by checksums, a write to another of torch's tensors.
"""

import functools
import re
from collections.abc import Iterator, Mapping

from drydock.compiler.mlir import Module
from drydock.plan.passes.writes import written_guards, written_values
from drydock.schema.errors import DrydockError
from drydock.schema.kernel import GuardKind, Kernel, Source, Variant
from drydock.schema.tensors import is_descriptor, is_tensor
from drydock.serve.memory import torch_tensor_of

_MADE_POINTER = re.compile(r'(%[\w$.-]+) = "?tt\.int_to_ptr')
# A pointer that is loaded as one, or a tensor map that lies in memory.
_STORED_ADDRESS = re.compile(r"!tt\.ptr<!tt\.ptr|tt\.reinterpret_tensor_descriptor|experimental_descriptor_store")
_FOREIGN_CODE = re.compile(r"tt\.(?:elementwise_inline_asm|extern_elementwise).*")
_WRITING_INSTRUCTION = re.compile(r"(?<![a-z_.])(?:st|atom|red|cp|multimem)\.|_store_|_atomic_")


@functools.lru_cache(maxsize=256)
def _hidden_write(ir: str) -> str:
    for operation in _FOREIGN_CODE.findall(ir):
        has_operands = re.search(r" %[\w$.-]+(?:, | : )", operation)
        if _WRITING_INSTRUCTION.search(operation) or (has_operands and "pure = false" in operation):
            return "it has assembly or an extern call that may write anywhere"
    made = _MADE_POINTER.findall(ir)
    try:
        module = Module(ir) if made else None
    except DrydockError:
        return "it makes pointers of integers"
    is_written = module and (
        len(_MADE_POINTER.findall(module.body)) < len(made) or written_values(module, dict.fromkeys(made, 0))
    )
    return "it writes through an address that it loads or computes" if is_written or _STORED_ADDRESS.search(ir) else ""


def arrays_in(values: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """The tensors, wrappers and descriptors of a call, named as their guards are."""
    for name, value in values.items():
        if isinstance(value, tuple | list):
            yield from arrays_in({f"{name}[{index}]": item for index, item in enumerate(value)})
        elif is_tensor(value) or is_descriptor(value):
            yield name, value


def unseen_write(kernel: Kernel, variant: Variant, values: Mapping[str, object], jit_ir: str) -> str:
    """Why the launch may write outside the storages of its torch tensors, or "" if its code shows no such way."""
    guards = kernel.named_guards(variant)
    foreign = {name for name, array in arrays_in(values) if torch_tensor_of(array) is None}
    foreign |= {
        guards[param.guard][0]
        for param in variant.contract.params
        if param.source == Source.ARGUMENT
        and param.type.startswith("*")
        and guards[param.guard][1].kind == GuardKind.INTEGER
    }
    if foreign and (written := foreign & {guards[index][0] for index in written_guards(variant)}):
        return f"it may write through {min(written)}, which is no torch tensor"
    return _hidden_write(jit_ir)
