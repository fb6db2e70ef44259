"""The template of a matrix product, which Inductor fuses epilogues into. Its tiles are arguments, to be tuned.

A convolution is the same product, with a row for each window of the image.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import sympy
import torch
from torch._inductor import ir as inductor_ir
from torch._inductor.codegen.common import KernelTemplate
from torch._inductor.codegen.triton import TritonScheduling
from torch._inductor.select_algorithm import SymbolicGridFn, TritonTemplateKernel
from torch._inductor.utils import Placeholder
from torch._inductor.virtualized import V
from torch.utils._sympy.symbol import SymT, symbol_is_type

from drydock.plan.passes.address_flow import PREFETCH_ASSEMBLY

TILES = ("BLOCK_M", "BLOCK_N", "BLOCK_K", "PREFETCH")
# The descriptors are None without TMA. `RANGE` keeps the configs of one range of rows apart from another's.
_PARAMETERS = ["A_tiles", "B_tiles", *(f"{name}: tl.constexpr" for name in ("RANGE", *TILES))]

# Where products are joined, the comments "Own" and "Shared" divide the source.
_SOURCE = r"""
{{def_kernel("A", "B")}}
    M = {{size(None, -2)}}
    N = {{size(None, -1)}}
    K = {{size("B", -2)}}
    program = tl.program_id(0).to(INDEX_DTYPE)
    rows = (M + BLOCK_M - 1) // BLOCK_M
    columns = (N + BLOCK_N - 1) // BLOCK_N
    tile = program
{% if BATCHED or PARTS > 1 %}
    idx_q = tile // (rows * columns)
    tile %= rows * columns
{% endif %}
    # Programs that run together take 8 rows of tiles, so that they share what L2 holds.
    first = tile // (8 * columns) * 8
    height = tl.minimum(rows - first, 8)
    top = (first + tile % (8 * columns) % height) * BLOCK_M
    left = tile % (8 * columns) // height * BLOCK_N
    idx_m = top + tl.arange(0, BLOCK_M)[:, None]
    idx_n = left + tl.arange(0, BLOCK_N)[None, :]
    in_rows = idx_m < M
    in_columns = idx_n < N
    if PREFETCH:
        # Together the programs bring all of B to L2, while the launch before this one still runs.
        for start in range(program * 256 * PREFETCH, N * K, rows * columns * {{PARTS}} * 256 * PREFETCH):
            {{prefetch("B + tl.minimum(start + tl.arange(0, 256) * PREFETCH, N * K - 1)")}}
        # Own: the vectors that the epilogue loads.
        {{prefetch_vectors()}}
    # Shared: the loop.
    wait(DEPENDENT)
{% if BATCHED %}
    A += idx_q * ({{stride("A", 0)}})
    B += idx_q * ({{stride("B", 0)}})
{% endif %}
{% if AXES %}
    image = idx_m
{% for axis in AXES | reverse %}
    extent = ({{size("A", axis.number)}} + {{2 * axis.padding - axis.reach}}) // {{axis.stride}} + 1
    from_{{axis.number}} = image % extent * {{axis.stride}} - {{axis.padding}}
    A += from_{{axis.number}} * ({{stride("A", axis.number)}})
    image //= extent
{% endfor %}
    A += image * ({{stride("A", 0)}})
{% else %}
    A += idx_m * ({{stride("A", -2)}})
{% endif %}
    B += idx_n * ({{stride("B", -1)}})
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
{% if COMPENSATED %}
    lost = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
{% endif %}
    for step in range((K // {{PARTS}} + BLOCK_K - 1) // BLOCK_K):
        at = ({% if PARTS > 1 %}idx_q * (K // {{PARTS}} // BLOCK_K) + {% endif %}step) * BLOCK_K
        if A_tiles is not None:
            a = A_tiles.load([top, at])
            b = B_tiles.load([left, at]).T
        else:
            inner = tl.arange(0, BLOCK_K).to(INDEX_DTYPE) + at
            in_a, in_b = in_rows, in_columns
            if {{K_DIVISOR}} % BLOCK_K != 0:
                in_a, in_b = in_a & (inner[None, :] < K), in_b & (inner[:, None] < K)
{% if AXES %}
            tap = inner[None, :] // {{size("A", 1)}}
            offset = inner[None, :] % {{size("A", 1)}} * ({{stride("A", 1)}})
{% for axis in AXES | reverse if axis.taps > 1 or axis.padding %}
            move = tap % {{axis.taps}} * {{axis.dilation}}
            tap //= {{axis.taps}}
            offset += move * ({{stride("A", axis.number)}})
{% if axis.padding %}
            in_a &= (from_{{axis.number}} + move >= 0) & (from_{{axis.number}} + move < {{size("A", axis.number)}})
{% endif %}
{% endfor %}
{% else %}
            offset = inner[None, :] * ({{stride("A", -1)}})
{% endif %}
            a = tl.load(A + offset, in_a, 0.0)
            b = tl.load(B + inner[:, None] * ({{stride("B", -2)}}), in_b, 0.0)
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
    mask = in_rows & in_columns
    # Own: the epilogue.
    {{store_output(INDICES, "acc", "mask", val_shape=("BLOCK_M", "BLOCK_N"))}}
"""


@dataclass(frozen=True)
class Axis:
    """How a convolution's windows lie along one axis of the image."""

    number: int
    taps: int
    stride: int
    padding: int
    dilation: int

    @property
    def reach(self) -> int:
        return self.dilation * (self.taps - 1) + 1


@functools.cache
def _template() -> Any:
    return KernelTemplate._template_from_string(_SOURCE)


def _prefetch(pointers: str) -> str:
    return f'tl.inline_asm_elementwise({PREFETCH_ASSEMBLY}, "=r,l", [{pointers}], tl.int32, False, 1)'


class _Kernel(TritonTemplateKernel):
    """Inductor would load a whole tile of a bias or of a norm's statistics, and compute with each of its rows."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._vectors: dict[str, None] = {}

    def load(self, name: str, index: sympy.Expr) -> Any:
        indices = {one.name for one in index.free_symbols if not symbol_is_type(one, SymT.SIZE)}
        if indices != {"idx_n"} or self._load_mask:
            return super().load(name, index)
        self._vectors |= {self.args.input(name): None} if index.is_Symbol else {}
        with mock.patch.multiple(self, template_out_shape=("1", "BLOCK_N"), template_mask="in_columns"):
            return super().load(name, index)

    def prefetch_vectors(self) -> str:
        """Which they are is known only once the epilogue is written."""
        self.render_hooks["<VECTORS>"] = lambda: "\n        ".join(
            _prefetch(f"{name} + tl.minimum(idx_n, N - 1)") for name in self._vectors
        )
        return "<VECTORS>"


class Product(inductor_ir.TritonTemplateBuffer):
    """With several `parts`, each has a share of the sum's terms, and the result has an axis for them."""

    def __init__(
        self,
        layout: Any,
        operands: Sequence[Any],
        epilogue: Callable[..., Any],
        is_tf32: bool,
        axes: Sequence[Axis] = (),
        parts: int = 1,
    ) -> None:
        """`operands` ends with the two factors. `epilogue` takes the product, and the operands before those."""
        for node in operands:
            node.freeze_layout()
        self.left, self.right, self.source = *operands[-2:], V.graph.current_node
        self.axes, self.parts, self._epilogue, self._operands = tuple(axes), parts, epilogue, operands
        self.is_ieee = self.left.get_dtype() == torch.float32 and not is_tf32
        self.is_narrow = TritonScheduling.can_use_32bit_indexing(math.prod(layout.size) + 2**16, operands)
        super().__init__(layout, operands, self._kernel)

    def _kernel(self, output: Any, hint_override: Any = None) -> tuple[Any, Any]:
        kernel = _Kernel(
            kernel_name=str(Placeholder.KERNEL_NAME),
            input_nodes=tuple(self._operands),
            output_node=output,
            defines=f"INDEX_DTYPE: tl.constexpr = tl.int{32 if self.is_narrow else 64}\n",
            num_stages=1,
            num_warps=1,
            grid_fn=SymbolicGridFn(lambda *_: (1, 1, 1)),  # the grid depends on the config
            meta={"parameters": _PARAMETERS, "is_narrow": self.is_narrow},
            call_sizes=self.get_size(),
            prefix_args=len(self._operands) - 2,
            epilogue_fn=self._epilogue,
        )
        is_multiple = functools.partial(V.graph.sizevars.statically_known_multiple_of, self.right.get_size()[-2])
        settings = {
            "AXES": self.axes,
            "PARTS": self.parts,
            "BATCHED": len(self.right.get_size()) == 3,
            "INDICES": ("idx_q", "idx_m", "idx_n")[-len(self.get_size()) :],
            "COMPENSATED": self.is_ieee,
            "ROUNDS": self.left.get_dtype() == torch.float32 and not self.is_ieee,
            "K_DIVISOR": max(filter(is_multiple, (1, 16, 32, 64, 128, 256))),
            "prefetch": _prefetch,
            "prefetch_vectors": kernel.prefetch_vectors,
        }
        return kernel, functools.partial(kernel.render, _template(), settings)


def product_in(node: Any) -> Any:
    """The product that one of the scheduler's nodes starts with, or None."""
    found = node.get_template_node() if node.is_template() else None
    return found if isinstance(found, Product) else None
