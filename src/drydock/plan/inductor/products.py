"""Matrix products, as one template that Inductor fuses epilogues into. Its tiles are arguments, to be tuned."""

import functools
import math
from typing import Any

import sympy
import torch
from torch._inductor import ir as inductor_ir
from torch._inductor import lowering
from torch._inductor.codegen.common import KernelTemplate
from torch._inductor.codegen.triton import TritonScheduling
from torch._inductor.kernel.mm_common import addmm_epilogue, mm_args
from torch._inductor.select_algorithm import SymbolicGridFn, TritonTemplateKernel
from torch._inductor.utils import Placeholder
from torch._inductor.virtualized import V

from drydock.plan.export.nodes import aten
from drydock.plan.inductor.tiles import product_configs
from drydock.schema.torch_releases import is_at_least

_SOURCE = r"""
{{def_kernel("A", "B")}}
    M = {{size("A", -2)}}
    N = {{size("B", -1)}}
    K = {{size("A", -1)}}
    rows = (M + BLOCK_M - 1) // BLOCK_M
    columns = (N + BLOCK_N - 1) // BLOCK_N
    tile = tl.program_id(0).to(INDEX_DTYPE)
{% if BATCHED %}
    idx_q = tile // (rows * columns)
    tile %= rows * columns
    A += idx_q * ({{stride("A", 0)}})
    B += idx_q * ({{stride("B", 0)}})
{% endif %}
    # Programs that run together take 8 rows of tiles, so that they share what L2 holds.
    first = tile // (8 * columns) * 8
    height = tl.minimum(rows - first, 8)
    idx_m = ((first + tile % (8 * columns) % height) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    idx_n = (tile % (8 * columns) // height * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    inner = tl.arange(0, BLOCK_K).to(INDEX_DTYPE)
    A += idx_m * ({{stride("A", -2)}}) + inner[None, :] * ({{stride("A", -1)}})
    B += inner[:, None] * ({{stride("B", -2)}}) + idx_n * ({{stride("B", -1)}})
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
{% if COMPENSATED %}
    lost = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
{% endif %}
    for start in range(0, K, BLOCK_K):
        if {{K_DIVISOR}} % BLOCK_K == 0:
            a = tl.load(A, idx_m < M, 0.0)
            b = tl.load(B, idx_n < N, 0.0)
        else:
            a = tl.load(A, (idx_m < M) & (inner[None, :] < K - start), 0.0)
            b = tl.load(B, (idx_n < N) & (inner[:, None] < K - start), 0.0)
{% if COMPENSATED %}
        # Kahan's sum of the blocks. A plain one errs more than cuBLAS, which splits a long sum.
        part = tl.dot(a, b, lost, input_precision="ieee")
        total = acc + part
        lost = tl.where(tl.abs(total) < float("inf"), part - (total - acc), 0.0)
        acc = total
{% elif ROUNDS %}
        # The tensor cores would cut the low bits off, where cuBLAS rounds.
        a = (a.to(tl.int32, bitcast=True) + tl.where(a == a, 0x1000, 0)).to(tl.float32, bitcast=True)
        b = (b.to(tl.int32, bitcast=True) + tl.where(b == b, 0x1000, 0)).to(tl.float32, bitcast=True)
        acc = tl.dot(a, b, acc, input_precision="tf32")
{% else %}
        acc = tl.dot(a, b, acc)
{% endif %}
        A += BLOCK_K * tl.cast({{stride("A", -1)}}, INDEX_DTYPE)
        B += BLOCK_K * tl.cast({{stride("B", -2)}}, INDEX_DTYPE)
    mask = (idx_m < M) & (idx_n < N)
    {{store_output(INDICES, "acc", "mask", val_shape=("BLOCK_M", "BLOCK_N"))}}
"""
_DTYPES = (torch.float16, torch.bfloat16, torch.float32)


@functools.cache
def _template() -> Any:
    return KernelTemplate._template_from_string(_SOURCE)


def _sizes(*sizes: Any) -> tuple[Any, ...]:
    """Stands for the grid, which depends on the config: the batch, the rows and the columns."""
    return (sympy.Integer(1), *sizes[:-1])[-3:]


def _allows_tf32() -> bool:
    return not torch.version.hip and torch.backends.cuda.matmul.fp32_precision == "tf32"


def _product(left: Any, right: Any, bias: Any = None, alpha: float = 1, beta: float = 1) -> Any:
    m, n, k, layout, left, right, *biases = mm_args(left, right, *([] if bias is None or beta == 0 else [bias]))  # type: ignore[no-untyped-call]
    inputs, sizes = (*biases, left, right), V.graph.sizevars
    for node in inputs:
        node.freeze_layout()
    is_fp32, is_batched = layout.dtype == torch.float32, len(layout.size) == 3
    is_narrow = TritonScheduling.can_use_32bit_indexing(math.prod(layout.size) + 2**16, inputs)
    hint = sizes.optimization_hint if is_at_least((2, 11)) else sizes.size_hint
    hints = [hint(size) for size in (math.prod(layout.size[:-2]), m, n, k)]
    settings = {
        "BATCHED": is_batched,
        "INDICES": ("idx_q", "idx_m", "idx_n")[not is_batched :],
        "COMPENSATED": is_fp32 and not _allows_tf32(),
        "ROUNDS": is_fp32 and _allows_tf32(),
        "K_DIVISOR": max(size for size in (1, 16, 32, 64, 128, 256) if sizes.statically_known_multiple_of(k, size)),
    }
    add_bias: Any = addmm_epilogue(torch.float32, alpha, beta)  # type: ignore[no-untyped-call]

    def epilogue(product: Any, *bias: Any) -> Any:
        return (
            add_bias(product, *bias)
            if bias
            else product
            if alpha == 1
            else V.ops.mul(product, V.ops.constant(alpha, torch.float32))
        )

    def make_kernel(output: Any, hint_override: Any = None) -> tuple[Any, Any]:
        kernel = TritonTemplateKernel(
            kernel_name=str(Placeholder.KERNEL_NAME),
            input_nodes=inputs,
            output_node=output,
            defines=f"INDEX_DTYPE: tl.constexpr = tl.int{32 if is_narrow else 64}\n",
            num_stages=1,
            num_warps=1,
            grid_fn=SymbolicGridFn(_sizes),
            meta={
                "configs": product_configs(hints, layout.dtype.itemsize, settings["COMPENSATED"]),
                "is_narrow": is_narrow,
            },
            call_sizes=layout.size,
            prefix_args=len(biases),
            epilogue_fn=epilogue,
        )
        return kernel, functools.partial(kernel.render, _template(), settings)

    return inductor_ir.TensorBox.create(inductor_ir.TritonTemplateBuffer(layout, inputs, make_kernel))


def product_lowerings() -> dict[Any, Any]:
    def lowered(operator: Any, has_bias: bool) -> Any:
        def lower(*tensors: Any, **scales: float) -> Any:
            left, right = tensors[-2:]
            if left.get_dtype() not in _DTYPES or 0 in (*left.get_size(), *right.get_size()):
                return lowering.fallback_handler(operator, add_to_fallback_set=False)(*tensors, **scales)  # type: ignore[no-untyped-call]
            return _product(left, right, tensors[0] if has_bias else None, **scales)

        return lower

    operators = {aten.mm: False, aten.bmm: False, aten.addmm: True, aten.baddbmm: True}
    return {packet.default: lowered(packet.default, has_bias) for packet, has_bias in operators.items()}
