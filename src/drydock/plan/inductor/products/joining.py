"""Makes one launch of products that share their left side, such as those of q, k and v. Each keeps its own epilogue."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from drydock.plan.inductor.kernels import Generated, Kernels
from drydock.plan.inductor.products.template import product_in
from drydock.plan.passes.switches import is_on

_ANNOTATIONS = {"i32": ": tl.int32", "i64": ": tl.int64", "fp32": ": tl.float32", "fp64": ": tl.float64"}
_MOST = 4  # each is compiled as a branch of its own


def groups_of_products(nodes: Sequence[Any]) -> list[list[Any]]:
    """The scheduler's products. Those of a group can all run in the place of its first."""
    groups: list[list[Any]] = []
    latest: dict[object, tuple[int, list[Any]]] = {}
    made_at: dict[str, int] = {}  # a write in place gives its buffer a new name
    for position, node in enumerate(nodes):
        if product := product_in(node):
            left = product.left
            key = (left.get_name(), str(left.get_layout()), product.axes, product.parts, product.is_ieee)
            start, group = latest.get(key, (-1, []))
            is_ready = all(made_at.get(one.name, -1) < start for one in node.unmet_dependencies)
            if not (group and is_ready and len(group) < _MOST and is_on("joined_products")):
                groups.append(group := [])
                latest[key] = (position, group)
            group.append(node)
        made_at |= dict.fromkeys(node.get_buffer_names(), position)
    return groups


def own_name(name: str, number: int) -> str:
    return f"{name}_of{number}"


def joined(parts: Sequence[Generated], kernels: Kernels) -> Generated:
    """Its programs from `start_ofN` on are those of part N. The parts share their constexprs."""
    helpers, parameters, plain, branches = [], [], [], []
    shared = [one.name for one in parts[0].function.params if one.is_constexpr]
    for number, function in enumerate(part.function for part in parts):
        source = function.src.replace(f"def {function.__name__}(", f"def part{number}(place, ", 1)
        helpers.append("@triton.jit\n" + source.replace("tl.program_id(0)", "place").rstrip() + "\n")
        own = {own_name(one.name, number): one for one in function.params if not one.is_constexpr}
        start = own_name("start", number)
        parameters += [name + _ANNOTATIONS.get(one.annotation, "") for name, one in own.items()]
        parameters.append(f"{start}: tl.int32")
        plain += [*(name for name, one in own.items() if one.do_not_specialize), start]
        is_last = number + 1 == len(parts)
        test = "else" if is_last else f"{'elif' if number else 'if'} place < {own_name('start', number + 1)}"
        branches += [f"    {test}:", f"        part{number}(place - {start}, {', '.join([*own, *shared])})"]
    parameters += [f"{name}: tl.constexpr" + " = False" * (name == "DEPENDENT") for name in shared]
    after = "\n".join([f"({', '.join(parameters)}):", "    place = tl.program_id(0)", *branches, ""])
    name = "joined_" + parts[0].function.__name__.partition("_")[2]
    return replace(parts[0], function=kernels.function(helpers, plain, name, after))
