"""Makes one launch of products that share their left side, such as those of q, k and v. Each keeps its own epilogue."""

import re
from collections.abc import Sequence
from dataclasses import replace
from textwrap import dedent, indent
from typing import Any

from drydock.plan.inductor.kernels import Generated, Kernels
from drydock.plan.inductor.products.template import product_in
from drydock.plan.passes.switches import is_on
from drydock.schema.function import PLAN_KERNEL_PREFIX

_ANNOTATIONS = {"i32": ": tl.int32", "i64": ": tl.int64", "fp32": ": tl.float32", "fp64": ": tl.float64"}
_MOST = 4  # each has its own epilogue to compile
_SECTION = re.compile(r"^ *# (?:Own|Shared): .*$", re.MULTILINE)
_GIVEN = {"prefetch": "idx_n, N", "finish": "acc, idx_m, idx_n, in_columns, mask"}  # to the two sections that are own
_TILE = "BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr"
_CHOICE = """\
    if tl.program_id(0) >= start_of{number}:
        program = tl.program_id(0) - start_of{number}
        B = B_of{number}
        N = {columns}
        if A_tiles is not None:
            B_tiles = B_tiles_of{number}"""


def _likeness(product: Any) -> object:
    """Equal for products that one loop can run."""
    left, right = product.left, product.right
    if len(product.get_size()) > 2 or not product.is_narrow or not product.get_size()[1].is_Integer:
        return object()
    return left.get_name(), str(left.get_layout()), tuple(right.get_stride()), product.axes, product.is_ieee


def groups_of_products(nodes: Sequence[Any]) -> list[list[Any]]:
    """The scheduler's products. Those of a group can all run in the place of its first."""
    groups: list[list[Any]] = []
    latest: dict[object, tuple[int, list[Any]]] = {}
    made_at: dict[str, int] = {}  # a write in place gives its buffer a new name
    for position, node in enumerate(nodes):
        if product := product_in(node):
            start, group = latest.get(key := _likeness(product), (-1, []))
            is_ready = all(made_at.get(one.name, -1) < start for one in node.unmet_dependencies)
            if not (group and is_ready and len(group) < _MOST and is_on("joined_products")):
                groups.append(group := [])
                latest[key] = (position, group)
            group.append(node)
        made_at |= dict.fromkeys(node.get_buffer_names(), position)
    return groups


def own_name(name: str, number: int) -> str:
    return f"{name}_of{number}" if number else name


def _own_sections(function: Any) -> list[str]:
    """The lines that prefetch the epilogue's vectors, and the epilogue."""
    _, vectors, _, epilogue = _SECTION.split(function.src)
    return [vectors, epilogue]


def joined(parts: Sequence[Generated], columns: Sequence[int], kernels: Kernels) -> Generated:
    """Programs from `start_ofN` on take part N's right side and epilogue.

    They share the first part's loop, since Triton would give each loop shared memory of its own.
    """
    first = parts[0].function
    shared = [one.name for one in first.params if one.is_constexpr]
    helpers, parameters, plain, choosing = [], [], [], ["    program = tl.program_id(0).to(INDEX_DTYPE)"]
    branches: list[list[str]] = [[], []]
    for number, function in enumerate(part.function for part in parts):
        own = {own_name(one.name, number): one for one in function.params if not one.is_constexpr}
        parameters += [name + _ANNOTATIONS.get(one.annotation, "") for name, one in own.items()]
        plain += [name for name, one in own.items() if one.do_not_specialize]
        start, end = own_name("start", number), own_name("start", number + 1)
        if number:
            parameters += [f"B_of{number}", f"{start}: tl.int32"]
            plain.append(start)
            choosing.append(_CHOICE.format(number=number, columns=columns[number]))
        test = "else" if number + 1 == len(parts) else f"{'elif' if number else 'if'} tl.program_id(0) < {end}"
        for (name, given), text, lines in zip(_GIVEN.items(), _own_sections(function), branches, strict=True):
            header = f"def {name}{number}({given}, {', '.join(one.name for one in own.values())}, {_TILE}):"
            helpers.append(f"@triton.jit\n{header}\n{indent(dedent(text).strip() or 'pass', '    ')}\n")
            lines += [f"{test}:", f"    {name}{number}({given}, {', '.join(own)}, BLOCK_M, BLOCK_N)"]
    parameters += [f"{name}: tl.constexpr" + " = False" * (name == "DEPENDENT") for name in shared]
    head, _, loop, _ = _SECTION.split(first.src.partition("\n")[2])
    vectors, epilogues = (indent("\n".join(lines), " " * depth) for lines, depth in zip(branches, (8, 4), strict=True))
    body = [head.replace(choosing[0], "\n".join(choosing)).rstrip(), vectors, loop.strip("\n"), epilogues]
    after = "\n".join([f"({', '.join(parameters)}):", *body, ""])
    name = "joined_" + first.__name__.removeprefix(PLAN_KERNEL_PREFIX)
    return replace(parts[0], function=kernels.function(helpers, plain, name, after))
