"""Compiles the stages after an edited one. The resulting variant replaces the kernel's unedited ones."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from drydock.builder.recompile import Note, job_of, recompile, stored_object
from drydock.builder.resume.files import EditedFile, origin_of, read_edited
from drydock.builder.resume.signature import SignatureError, blank_comments, blank_locations, guards_for
from drydock.bundle.binary import BinaryFacts, read_binary
from drydock.compiler.jit.calls import Slot
from drydock.compiler.job import Compiled, Failure, Job
from drydock.compiler.releases import Release
from drydock.jobs.variants import Outline, make_variant, shortfall
from drydock.plan.passes.writes import mark_written, written_memories
from drydock.schema.errors import DrydockError, UsageError
from drydock.schema.function import Plan
from drydock.schema.kernel import Contents, Guard, Kernel, Source, Variant
from drydock.schema.stages import EDITED_TIER, MLIR_STAGES
from drydock.schema.target import Target, any_target, architecture_of

# A job's metadata starts with its options. These two are later replaced by what a stage computes.
_COMPUTED_IN = {"cluster_dims": "ttgir", "num_warps": "llir"}
# If a variant's assembly was edited, this key of its job record holds the shared memory that its llir still needs.
_LLIR_SHARED = "llir_shared"


@dataclass(frozen=True)
class Edits:
    files: Sequence[Path]
    variants: Sequence[int]  # the numbers of the variants that the files may have come from
    stage: str | None = None
    shared: int | None = None


def _module_attribute(file: EditedFile, name: str) -> re.Match[str] | None:
    pattern = rf'\.{name}"\s*=\s*(\d{{1,4}})\b'
    return re.search(pattern, blank_comments(file.stage, file.text)) if file.stage in ("glir", "ttgir") else None


def _job(variant: Variant, file: EditedFile) -> Job:
    job = job_of(variant)
    options = dict(job.options)
    if options.get("ir_override"):  # the override would replace the edit
        options["ir_override"] = None
    if warps := _module_attribute(file, "num-warps"):  # older releases do not read this back from the IR
        options["num_warps"] = int(warps[1])
    if (ctas := _module_attribute(file, "num-ctas")) and int(ctas[1]) != options.get("num_ctas"):
        raise file.error_at(
            ctas.start(1), "num-ctas changes how the grid is launched. Build with that num_ctas instead"
        )
    return replace(job, text=file.text, after_stage=file.stage, options=options)


def _compile_error(variant: Variant, job: Job, file: EditedFile, failure: Failure, note: Note) -> DrydockError:
    message = file.located(failure)
    if not message and file.stage in MLIR_STAGES:
        # MLIR blamed the Python line that the operation came from. Without locations it blames the file.
        (again,) = recompile([(variant, replace(job, text=blank_locations(file.text)))], note)
        message = file.located(again) if isinstance(again, Failure) else None
    reason = failure.message.replace(" Try another --triton, or other options.", "")
    return DrydockError(message or f"{file.path} did not compile: {reason}")


def _variant_slots(variant: Variant, guards: Sequence[Guard]) -> Iterator[Slot]:
    flat = [inner for guard in guards for _, inner in guard.walk()]
    for param in variant.contract.params:
        if param.source in (Source.TENSOR_MAP, Source.BASE):
            yield Slot(param.name.removesuffix(".base"), "tensordesc", flat[param.guard], param.guard)
        elif param.source in (Source.ARGUMENT, Source.NULL) and param.type != "scratch":
            yield Slot(param.name, param.type, flat[param.guard], param.guard)


def _metadata(variant: Variant, stage: str, compiled: Compiled, facts: BinaryFacts) -> dict[str, Any]:
    inherited = stored_object(variant, "json")
    if stage == "llir":
        inherited["shared"] = stored_object(variant, "job").get(_LLIR_SHARED, inherited["shared"])
    kept = {
        key: inherited[key] for key, maker in _COMPUTED_IN.items() if key in inherited and maker not in compiled.stages
    }
    return {**inherited, **compiled.metadata, **kept, "name": facts.symbol}


def _check_binary(variant: Variant, file: EditedFile, facts: BinaryFacts, metadata: dict[str, Any]) -> None:
    """`make_variant` checks the same, but its message would blame the Triton release and not the edit."""
    sizes, threads = tuple(param.size for param in variant.contract.params), metadata["num_warps"] * facts.warp_size
    comparisons = {
        "parameter list": (f"the sizes {facts.parameter_sizes}", f"the sizes {sizes}"),
        "number of threads": (facts.threads or threads, threads),
        "cluster": (facts.cluster or variant.contract.cluster, variant.contract.cluster),
        "target": (facts.target, architecture_of(variant.target)),
    }
    for what, (in_binary, in_contract) in comparisons.items():
        if in_binary != in_contract:
            raise DrydockError(
                f"{file.path} fails the contract check: the {what} changed. The new binary has {in_binary}, and the "
                f"contract has {in_contract}. Undo that, and make the change in the Python source."
            )


def _inputs(variant: Variant, job: Job) -> dict[str, bytes]:
    """The stages to store with the edit. Earlier ones are kept as they were, and compiling replaces the later ones."""
    record = {**stored_object(variant, "job"), "options": job.options, "after_stage": job.after_stage}
    shared = record.pop(_LLIR_SHARED, variant.contract.shared)
    if job.after_stage in ("ptx", "amdgcn"):
        record[_LLIR_SHARED] = shared
    return {**variant.stages, job.after_stage: job.text.encode(), "job": json.dumps(record, sort_keys=True).encode()}


def _target_of(contents: Contents, variant: Variant) -> Target:
    """The build may have been told a limit that Drydock does not list."""
    target, profile = any_target(variant.target), contents.profiles.get(variant.target)
    shared = profile.get("shared_per_block") if isinstance(profile, dict) else None
    return replace(target, shared_per_block=shared) if isinstance(shared, int) else target


def _edited(
    variant: Variant, target: Target, job: Job, file: EditedFile, compiled: Compiled, shared: int | None, note: Note
) -> Variant:
    try:
        guards = guards_for(variant, file.stage, file.text)
    except SignatureError as error:
        raise file.error_at(error.offset, str(error)) from None
    facts = read_binary(compiled.binary)
    metadata = _metadata(variant, file.stage, compiled, facts)
    _check_binary(variant, file, facts, metadata)
    if shared is not None:
        if shared < metadata["shared"]:
            note(f"warning: --shared is {shared}, and the code was laid out for {metadata['shared']} bytes.")
        metadata["shared"] = shared
    # Edited PTX is among the stages, since a newer GPU may be given it in place of the cubin.
    compiled = Compiled(metadata, {**compiled.stages, file.stage: file.text}, compiled.binary)
    outline = Outline(EDITED_TIER, guards, variant.options, list(_variant_slots(variant, guards)))
    release = Release(variant.triton)
    edited = make_variant(outline, compiled, _inputs(variant, job), target.name, release, trust_release=True)
    if reason := shortfall(edited, compiled, target):
        raise DrydockError(f"{file.path} cannot run: {reason}.")
    return replace(edited, target=variant.target, config=variant.config, basis=variant.basis)


def resume(contents: Contents, kernel: Kernel, edits: Edits, note: Note) -> Contents:
    """Return the bundle with only the kernel's edited variants: those of these files, and those of earlier edits."""
    if edits.shared is not None and edits.shared < 0:
        raise UsageError(f"--shared is {edits.shared}, and must be a number of bytes.")
    files: dict[int, EditedFile] = {}
    for path in edits.files:
        file = read_edited(path, edits.stage)
        number = origin_of(file, kernel, edits.variants, note)
        if files.setdefault(number, file) is not file:
            raise UsageError(f"{files[number].path} and {path} are both edits of variant {number}. Pass one of them.")
    work = [(kernel.variants[number], _job(kernel.variants[number], file)) for number, file in files.items()]
    variants = {number: variant for number, variant in enumerate(kernel.variants) if variant.tier == EDITED_TIER}
    for (number, file), (variant, job), result in zip(files.items(), work, recompile(work, note), strict=True):
        if isinstance(result, Failure):
            raise _compile_error(variant, job, file, result, note)
        try:
            variants[number] = _edited(variant, _target_of(contents, variant), job, file, result, edits.shared, note)
        except (KeyError, TypeError):
            raise DrydockError("the bundle is damaged: a variant's metadata is incomplete. Build it again.") from None
    if dropped := len(kernel.variants) - len(variants):
        note(f"Left out {dropped} unedited variant{'s' * (dropped > 1)} of {kernel.name}; calls for those are refused.")
    edited = replace(kernel, variants=tuple(variants[number] for number in sorted(variants)))
    kernels = {one.qualified_name: edited if one is kernel else one for one in contents.kernels}

    def plan_with(plan: Plan) -> Plan:
        if any(launch.kernel == kernel.qualified_name for launch in plan.launches):  # the times are the old code's
            plan = replace(plan, regions=tuple(replace(region, profiles=()) for region in plan.regions))
        return mark_written(plan, written_memories(plan, kernels))

    functions = (replace(function, plans=tuple(map(plan_with, function.plans))) for function in contents.functions)
    return replace(contents, kernels=tuple(kernels.values()), functions=tuple(functions))
