"""Makes one launch of small ones that do not depend on one another. Each has its own range of programs."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch._inductor.runtime.triton_compat import Config

from drydock.plan import ir
from drydock.plan.inductor.kernels import Generated, Kernels
from drydock.schema.expressions import Expression, add, multiply
from drydock.schema.function import PLAN_KERNEL_PREFIX

MOST_ELEMENTS = 1 << 22  # beyond this, a launch costs little beside its work, and moving it holds much memory
_FARTHEST = 16  # launches that one may move past
_MOST_ARGUMENTS = 192  # far within the 4 KiB that a kernel may take
_PLACES = {
    "tl.program_id(0)": "(program % columns)",
    "tl.program_id(1)": "(program // columns % rows)",
    "tl.program_id(2)": "(program // columns // rows)",
    "tl.num_programs(0)": "columns",
    "tl.num_programs(1)": "rows",
}


@dataclass(frozen=True)
class Part:
    """A small launch of one of Inductor's kernels."""

    kernel: Generated
    values: dict[str, Any]
    step: ir.Step

    def choice(self, number: int) -> tuple[Any, ir.Launch]:
        number = min(number, len(self.step) - 1)
        return self.kernel.configs[number], self.step[number][0]

    @property
    def is_flat(self) -> bool:
        return not re.search(r"tl\.program_id\([12]\)|tl\.num_programs", self.kernel.function.src)


@dataclass
class Group:
    """One launch. It has parts if others may join it."""

    step: ir.Step
    used: set[int]  # buffers
    written: set[int]
    parts: list[Part] = field(default_factory=list)

    def depends_on(self, other: "Group") -> bool:
        return bool(self.used & other.written or self.written & other.used)

    def can_join(self, other: "Group") -> bool:
        arguments = sum(len(part.kernel.function.params) + 3 for part in (*self.parts, *other.parts))
        return bool(self.parts and other.parts) and arguments <= _MOST_ARGUMENTS and not self.depends_on(other)


def can_be_part(kernel: Generated) -> bool:
    """Scans call functions of their own file."""
    return not re.search(r"_triton_helper_fn|tl\.num_programs\(2\)", kernel.function.src)


def grouped(launches: Sequence[Group]) -> list[Group]:
    groups: list[Group] = []
    for new in launches:
        for at in reversed(range(max(len(groups) - _FARTHEST, 0), len(groups))):
            old, between = groups[at], groups[at + 1 :]
            if not new.can_join(old):
                continue
            both = Group(old.step, old.used | new.used, old.written | new.written, old.parts + new.parts)
            if not any(map(new.depends_on, between)):
                groups[at] = both
                break
            if not any(map(old.depends_on, between)):
                groups[at:] = [*between, both]
                break
        else:
            groups.append(new)
    return groups


def _body(part: Part, name: str) -> str:
    source = part.kernel.function.src
    places = {"tl.program_id(0)": "program"} if part.is_flat else _PLACES
    source = functools.reduce(lambda text, pair: text.replace(*pair), places.items(), source[source.index("(") + 1 :])
    return f"@triton.jit\ndef {name}(program, {'' if part.is_flat else 'columns, rows, '}{source.rstrip()}\n"


def _sizes(part: Part) -> list[str]:
    return [] if part.is_flat else ["columns", "rows"]


def joined_kernel(parts: Sequence[Part], kernels: Kernels) -> Any:
    """A part's arguments have its number after their names, and `end` is the program after its last."""
    bodies: dict[Any, tuple[str, str]] = {}
    parameters, plain, calls = [], [], []
    for number, part in enumerate(parts):
        function, new = part.kernel.function, f"part{len(bodies)}"
        name, _ = bodies.setdefault(function, (new, _body(part, new)))
        own = [one for one in function.params if one.name != "DEPENDENT"]
        header = function.src[function.src.index("(") + 1 : function.src.index("):")].split(", ")
        parameters += [f"{size}_{number}: tl.int32" for size in ("end", *_sizes(part))]
        parameters += [
            text.replace(one.name, f"{one.name}_{number}", 1) for one, text in zip(own, header, strict=False)
        ]
        plain += [
            f"{one}_{number}" for one in ("end", *_sizes(part), *(one.name for one in own if one.do_not_specialize))
        ]
        start = f"end_{number - 1}" if number else "0"
        given = ", ".join(f"{one}_{number}" for one in (*_sizes(part), *(one.name for one in own)))
        calls += [
            f"    if ({start} <= program) & (program < end_{number}):",
            f"        {name}(program - {start}, {given})",
        ]
    lines = [f"({', '.join(parameters)}, DEPENDENT: tl.constexpr = False):", "    program = tl.program_id(0)"]
    names = (part.kernel.function.__name__.removeprefix(PLAN_KERNEL_PREFIX) for part in parts)
    words = dict.fromkeys(word for name in names for word in name.split("_")[2:] if word)
    after = "\n".join([*lines, "    wait(DEPENDENT)", *calls, ""])
    return kernels.function([body for _, body in bodies.values()], plain, "_".join(["joined", *words]), after)


def joined_choice(parts: Sequence[Part], number: int) -> tuple[Any, dict[str, Expression], Expression]:
    """Each part takes its config of this number, or its last. Gives the config, the sizes to pass, and the grid."""
    blocks: dict[str, int] = {}
    sizes: dict[str, Expression] = {}
    end: Expression = 0
    for at, part in enumerate(parts):
        config, launch = part.choice(number)
        end = add(end, functools.reduce(multiply, launch.grid))
        # A config may also hold the backend's options, which are for a whole launch.
        own = part.kernel.function.arg_names
        blocks |= {f"{name}_{at}": size for name, size in config.kwargs.items() if name in own}
        sizes |= {f"{name}_{at}": size for name, size in zip(("end", *_sizes(part)), (end, *launch.grid), strict=False)}
    return Config(blocks, max(part.choice(number)[0].num_warps for part in parts), 1), sizes, end
