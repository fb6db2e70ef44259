"""Puts the plans of all declarations and targets into functions, in the order in which the runtime tries them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from drydock.jobs.assemble import target_order
from drydock.plan.passes.joining_models import join_models
from drydock.schema.errors import DrydockError
from drydock.schema.function import Function, Launch, Plan
from drydock.schema.input_checks import InputCheck
from drydock.schema.kernel import Kernel, qualified_name


def _renamed(plan: Plan, names: Mapping[tuple[str, str], str]) -> Plan:
    def renamed(launch: Launch) -> Launch:
        return replace(launch, kernel=names.get((plan.target, launch.kernel), launch.kernel))

    return replace(plan, regions=tuple(region.with_launches(renamed) for region in plan.regions))


def _interface(function: Function) -> object:
    plan = function.plans[0]
    outputs = next((region.outputs for region in plan.regions if not region.rejection), ())
    return function.parameters, function.result, [spec.kind for spec in (*plan.inputs, *outputs)]


def _checks(parts: Sequence[Function]) -> tuple[InputCheck, ...]:
    """The checks are made before a plan is chosen, so those of all declarations must hold together."""
    checks: dict[object, InputCheck] = {}
    for part in parts:
        for check in part.input_checks:
            if (earlier := checks.setdefault(check[:3], check)) != check:
                raise DrydockError(
                    f"{part.origin}: error: {part.name} acts on whether {part.inputs[check.input]} {check.answer}, as "
                    f"here, or {earlier.answer}, as in an earlier declaration. Give it another name with name=..."
                )
    return tuple(sorted(checks.values()))


def join_functions(parts: Iterable[Function], kernels: Sequence[Kernel]) -> tuple[Function, ...]:
    """Each part has one plan, which knows its kernels by the ids that they had on its target."""
    names = {
        (target, qualified_name(kernel.name, other)): kernel.qualified_name
        for kernel in kernels
        for target, other in kernel.other_ids.items()
    }
    by_name: dict[str, list[Function]] = defaultdict(list)
    for part in join_models(list(parts)):
        by_name[part.name].append(part)
    functions = []
    for name, (first, *others) in sorted(by_name.items()):
        if any(kernel.name == name for kernel in kernels):
            raise DrydockError(f"{first.origin}: error: {name} is also the name of a kernel. Declare it with name=...")
        for other in others:
            if _interface(other) != _interface(first):
                raise DrydockError(
                    f"{other.origin}: error: {name} has other parameters, fixed values or results here, for "
                    f"{other.plans[0].target}, than at {first.origin}, for {first.plans[0].target}. Declarations "
                    "of one name may differ only in their tensors. Give it another with name=..."
                )
        plans = dict.fromkeys(_renamed(part.plans[0], names) for part in (first, *others))
        ordered = tuple(sorted(plans, key=lambda plan: target_order(plan.target)))
        required = tuple(dict.fromkeys(one for part in (first, *others) for one in part.required))
        functions.append(replace(first, plans=ordered, required=required, input_checks=_checks([first, *others])))
    return tuple(functions)
