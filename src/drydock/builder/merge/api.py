"""Joins bundles into one that serves every call that any of them did. It needs no Triton, and compiles nothing."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from drydock.builder.merge.cards import by_target
from drydock.builder.merge.functions import Declared, join_declared
from drydock.builder.merge.kernels import check_edits, join_kernels
from drydock.builder.merge.parts import Conflicts, Input, Note, with_kernels
from drydock.jobs.assemble import join_targets, joined_parts
from drydock.plan.passes.joining import join_functions
from drydock.schema.errors import DrydockError
from drydock.schema.function import PLAN_KERNEL_PREFIX, Function
from drydock.schema.kernel import Contents, Kernel
from drydock.schema.target import any_target


def _launched(functions: Sequence[Function]) -> set[str]:
    return {launch.kernel for function in functions for plan in function.plans for launch in plan.launches}


def _build_order(target: str) -> tuple[str, tuple[int, int], str]:
    known = any_target(target)
    return known.backend, known.capability, target


def _note_shared_names(inputs: Sequence[Input], kernels: Sequence[Kernel], note: Note) -> None:
    most: Counter[str] = Counter()
    for one in inputs:
        most |= Counter(kernel.name for kernel in one.contents.kernels)
    for name, count in Counter(kernel.name for kernel in kernels).items():
        if count > most[name] and not name.startswith(PLAN_KERNEL_PREFIX):
            note(
                f"warning: {count} kernels are named {name}, since their source, globals or settings differ. "
                f"`install` picks the one that fits, and other hosts must choose with {name}@ID."
            )


def _check_names(inputs: Sequence[Input]) -> None:
    """Neither could be left out for the other, since other functions may launch the kernel or share the model."""
    owners = {kernel.name: one.name for one in inputs for kernel in one.contents.kernels}
    for one in inputs:
        for function in one.contents.functions:
            if function.name in owners:
                raise DrydockError(
                    f"{function.name} is a function in {one.name} and a kernel in {owners[function.name]}, and a "
                    "bundle has one thing of each name. Declare the function with name=..."
                )


def _joined_outcomes(inputs: Sequence[Input], note: Note) -> dict[str, Mapping[str, Any]]:
    """Serving repeats one choice for each question, and Inductor writes other kernels after another."""
    joined: dict[str, Mapping[str, Any]] = {}
    for one in inputs:
        own = one.contents.outcomes
        if lost := sum(joined[key].get("choice") != own[key].get("choice") for key in own.keys() & joined.keys()):
            note(
                f"warning: {lost} of Inductor's choices of template or padding in {one.name} give way to another "
                "bundle's, so its compiled functions may miss. Build those in one run."
            )
        joined = {**own, **joined}
    return joined


def merge(inputs: Sequence[Input], prefer: str | None, note: Note) -> Contents:
    """`prefer` is "first" or "last". Without it, inputs that disagree are refused."""
    inputs = inputs[::-1] if prefer == "last" else inputs
    check_edits(inputs)
    _check_names(inputs)
    conflicts = Conflicts()
    profiles: dict[str, Mapping[str, Any]] = {}
    kernels: list[Kernel] = []
    declared: dict[str, list[Declared]] = defaultdict(list, {one.name: [] for one in inputs})
    origins: dict[str, str] = {}  # a kernel that only moved in its file is the same on every target
    for _, parts in sorted(by_target(inputs), key=lambda pair: _build_order(pair[0])):
        joined, names = join_kernels(parts, conflicts)
        for kernel in map(joined_parts, joined):
            kernels.append(replace(kernel, origin=origins.setdefault(kernel.qualified_name, kernel.origin)))
        for part in parts:
            profiles = {**part.contents.profiles, **profiles}
            declared[part.name] += (
                Declared(part.name, replace(function, plans=(with_kernels(plan, names[part]),)))
                for function in part.contents.functions
                for plan in function.plans
            )
    plans = join_declared(list(declared.values()), conflicts)
    if not prefer:
        conflicts.refuse()
    conflicts.report(note)
    unused = _launched([one.function for each in declared.values() for one in each]) - _launched(plans)
    whole = join_targets(
        kernel
        for kernel in kernels
        if not (kernel.name.startswith(PLAN_KERNEL_PREFIX) and kernel.qualified_name in unused)
    )
    _note_shared_names(inputs, whole, note)
    outcomes = _joined_outcomes(inputs, note)
    partial = tuple(dict.fromkeys(reason for one in inputs for reason in one.contents.partial))
    return Contents(whole, profiles, join_functions(plans, whole), outcomes, partial)
