"""Makes a variant of a compiled job."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from drydock.compiler.adapters import Adapter
from drydock.compiler.adapters.options import cluster_fault
from drydock.compiler.basis import basis_of
from drydock.compiler.jit.calls import Call, Slot, foldable_integers, specialise
from drydock.compiler.job import Compiled, Failure, Fault, Job, Parsed
from drydock.compiler.mlir import Module
from drydock.compiler.outcomes.errors import out_of_resources
from drydock.compiler.releases import Release
from drydock.jobs.contract import check_rules_are_known, drivers_needed, make_contract
from drydock.jobs.limits import check_call
from drydock.jobs.ones import guarded_against
from drydock.jobs.pipeline import Task
from drydock.jobs.pool.results import facts_of
from drydock.schema.errors import DrydockError
from drydock.schema.kernel import Blob, Guard, GuardFlag, Option, Source, Variant
from drydock.schema.target import Target

_UNITS = {
    "shared memory": "bytes of shared memory",
    "tensor memory": "columns of tensor memory",
    "threads": "threads a block",
}


@dataclass(frozen=True)
class Outline:
    """What is known of a variant before it is compiled."""

    tier: str
    guards: tuple[Guard, ...]
    options: tuple[Option, ...]
    slots: Sequence[Slot]


def job_stages(job: Job, sources: Mapping[str, bytes]) -> dict[str, bytes]:
    """What a bundle keeps of a job's input, so that it can be shown and compiled again."""
    record = {"options": job.options, "gluon": job.is_gluon}
    return {
        job.after_stage: job.text.encode(),
        "job": json.dumps(record, sort_keys=True, default=str).encode(),
        **{f"job:{name}": content for name, content in job.files.items()},
        **{f"file:{name}": content for name, content in sources.items()},
    }


def make_variant(
    outline: Outline,
    compiled: Compiled,
    inputs: Mapping[str, bytes],
    target_name: str,
    release: Release,
    *,
    trust_release: bool = False,
) -> Variant:
    facts = facts_of(compiled)
    if facts.target != target_name:
        raise DrydockError(
            f"the binary is for {facts.target}, not {target_name}. Choose the target with --target alone"
        )
    contract = make_contract(outline.slots, compiled.metadata, release, facts)
    if not trust_release:
        check_rules_are_known(contract, release)
    ptx = compiled.stages.get("ptx")
    binary_driver, ptx_driver = drivers_needed(facts, ptx)
    metadata = json.dumps({**compiled.metadata, "triton_version": release.version}, indent=2, sort_keys=True)
    return Variant(
        target=target_name,
        triton=release.version,
        tier=outline.tier,
        guards=outline.guards,
        options=outline.options,
        config=None,
        contract=contract,
        binary=Blob.of(compiled.binary),
        arch_specific=facts.arch_specific,
        binary_driver=binary_driver,
        # PTX for one architecture runs nowhere that its cubin does not.
        ptx=Blob.of(ptx.encode()) if ptx and not facts.arch_specific else None,
        ptx_driver=ptx_driver,
        registers=facts.registers,
        spill_bytes=facts.spill_bytes,
        stages={**inputs, **{name: text.encode() for name, text in compiled.stages.items()}, "json": metadata.encode()},
    )


def _unguarded_hint(variant: Variant) -> str | None:
    """The parameter of which the IR assumes more than its guard checks, if there is one.

    When Triton takes a descriptor apart for a target without TMA, it leaves later arguments' hints at their old
    positions, on whatever lies there now. Its own JIT launches that binary regardless.
    """
    params = variant.contract.params
    if not any(param.source == Source.BASE for param in params) or "ttir" not in variant.stages:
        return None
    module = Module(variant.stages["ttir"].decode())
    guards = [inner for guard in variant.guards for _, inner in guard.walk()]
    for formal, param in zip(module.formals, params, strict=False):
        guard = guards[param.guard]
        checked = guard.divisor if param.source == Source.ARGUMENT else 16 if param.source == Source.BASE else 1
        assumes_range = "tt.pointer_range" in formal.hints and formal.type.startswith("!tt.ptr")
        assumes_more = formal.hints.get("tt.divisibility", 1) > checked or (
            assumes_range and not guard.flags & GuardFlag.UNDER_2_GIB
        )
        if assumes_more and module.uses(formal):
            return param.name
    return None


def _lacking_resource(variant: Variant, compiled: Compiled, target: Target) -> tuple[int, int, str] | None:
    """As Triton's OutOfResources has it."""
    contract = variant.contract
    needs = (
        (contract.shared + contract.static_shared, target.shared_per_block, "shared memory"),
        (compiled.metadata.get("tmem_size") or 0, target.tensor_memory_columns, "tensor memory"),
        (contract.threads, 1024, "threads"),
    )
    return next((need for need in needs if need[0] > need[1]), None)


def shortfall(variant: Variant, compiled: Compiled, target: Target) -> str | None:
    """Why the variant cannot run on its target, if it cannot."""
    if fault := cluster_fault(math.prod(variant.contract.cluster), target):
        return fault
    if not (lack := _lacking_resource(variant, compiled, target)):
        return None
    needed, limit, what = *lack[:2], _UNITS[lack[2]]
    return f"it needs {needed} {what}, and {target.name} has {limit}. Use smaller blocks, or fewer stages or warps"


def variant_task(adapter: Adapter, trust_release: bool, call: Call, tier: str) -> Task | None:
    """The pipeline's task for a build: specialise the call, and make a variant with a checked contract."""
    if not (wanted := specialise(adapter, call, tier)):
        return None
    name, outline = call.function.__name__, Outline(tier, wanted.guards, wanted.options, wanted.slots)
    basis = basis_of(call.function, wanted.request.constants.values())

    def prepare() -> None:
        has_tma = adapter.target.backend == "cuda" and int(adapter.target.arch) >= 90
        check_call(name, wanted.guards, wanted.options, wanted.slots, has_tma=has_tma)
        wanted.request.foldable = foldable_integers(adapter, call, wanted.guards)

    def finish(parsed: Parsed, compiled: Compiled) -> Variant | Failure:
        target, inputs = adapter.target, job_stages(parsed.job, parsed.sources)
        try:
            variant = make_variant(outline, compiled, inputs, target.name, adapter.release, trust_release=trust_release)
        except DrydockError as error:
            return Failure(Fault.CONTRACT, f"{name}: {error}.")
        if param := _unguarded_hint(variant):
            return Failure(Fault.UNSOUND, f"Triton {variant.triton} moves another argument's hint onto {param}.")
        if reason := shortfall(variant, compiled, target):
            raised = out_of_resources(*lack) if (lack := _lacking_resource(variant, compiled, target)) else None
            return Failure(Fault.UNFIT, f"{name} cannot run: {reason}.", raised=raised, compiled=compiled)
        return replace(variant, guards=guarded_against(variant.guards, parsed.doubts), basis=basis)

    return Task((wanted.guards, wanted.options, wanted.slots, basis), wanted.request, finish, prepare)
