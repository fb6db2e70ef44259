"""What `drydock show` prints or writes."""

import sys
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from drydock.schema.errors import DrydockError, UsageError
from drydock.schema.kernel import Contents, Kernel, Variant
from drydock.schema.stages import TEXT_STAGES
from drydock.views import stages
from drydock.views.printing import one_line, print_code, warn
from drydock.views.selection import find_kernel, find_variants, kernel_labels, kernels_text, listed
from drydock.views.show import stage_folder
from drydock.views.show.passes import chosen_passes, pass_lines
from drydock.views.source_lines import source_lines
from drydock.views.stages import PassesOf, Tools


@dataclass(frozen=True)
class ShowOptions:
    kernel: str | None = None
    stage: str | None = None
    variant: int | None = None
    target: str | None = None
    line: str | None = None
    passes: bool = False
    one_pass: str | None = None
    out: Path | None = None


def _kernels(contents: Contents, options: ShowOptions) -> list[tuple[str, Kernel]]:
    if options.kernel is not None:
        return [find_kernel(contents, options.kernel)]
    labels = kernel_labels(contents)
    if len(labels) != 1 and not (labels and options.out and options.variant is None):
        raise UsageError(f"name a kernel. The bundle has: {kernels_text(contents)}.")
    return list(zip(labels, contents.kernels, strict=True))


def _variants_with_stage(label: str, kernel: Kernel, numbers: list[int], stage: str | None) -> list[int]:
    having = [at for at in numbers if stage is None or stage in stages.stages_of(kernel.variants[at])]
    if not having:
        # A stripped variant of the right vendor explains more than one of the wrong vendor.
        errors = (stages.missing_stage(label, kernel.variants[at], stage or "") for at in (numbers[0], numbers[-1]))
        raise max(errors, key=lambda error: "--strip" in str(error))
    return having


def _write(
    contents: Contents, options: ShowOptions, stage: str | None, out: Path, tools: Tools, passes_of: PassesOf
) -> None:
    if options.line:
        raise UsageError("--out writes whole stages, so it does not go with --line.")
    names = dict(zip(contents.kernels, stage_folder.distinct_names(kernel_labels(contents)), strict=True))
    chosen, errors = [], []
    for label, kernel in _kernels(contents, options):
        try:
            numbers = _variants_with_stage(label, kernel, find_variants(kernel, options.variant, options.target), stage)
        except DrydockError as error:  # another kernel may have the target
            errors.append(error)
        else:
            chosen += [(f"{names[kernel]}.{number}", kernel, number) for number in numbers]
    if not chosen:
        raise errors[0]
    files = [stage_folder.variant_files(chosen, stage, tools)]
    if options.passes or options.one_pass:
        passes = passes_of([kernel.variants[number] for _, kernel, number in chosen])
        for (stem, _, _), own in zip(chosen, passes, strict=True):
            files += [stage_folder.pass_files(stem, chosen_passes(own, stage, options.one_pass))] if own else []
    if not any(kernel.variants[number].stages for _, kernel, number in chosen) and stage is None:
        warn("warning: the bundle is stripped, so only what comes from its binaries is written.")
    for path in stage_folder.write_files(out, chain(*files)):
        print(one_line(path))


def _print_passes(
    kernel: Kernel, variant: Variant, options: ShowOptions, stage: str | None, passes_of: PassesOf
) -> None:
    (passes,) = passes_of([variant])
    if not passes:
        raise DrydockError("this variant was resumed from a stage after the last MLIR pass, so none ran.")
    chosen, location = chosen_passes(passes, stage, options.one_pass), None
    if options.line:
        origins = source_lines("ttir", passes[0].before)
        location = stages.find_location(kernel, options.line, origins, stages.source_files(variant))
    print_code("\n".join(pass_lines(chosen, location)), "diff")


def _print_binary(kernel: Kernel, variant: Variant, stage: str) -> None:
    if sys.stdout.isatty():
        raise UsageError(f"a {stage} is binary, and this is a terminal. Redirect it to a file, or pass --out DIR.")
    sys.stdout.buffer.write(stages.stage_bytes(kernel, variant, stage))
    sys.stdout.buffer.flush()


def _print_stage(kernel: Kernel, variant: Variant, stage: str, line: str | None, tools: Tools) -> None:
    if line and stage not in TEXT_STAGES:
        raise UsageError(f"--line does not apply to {stage}, only to {', '.join(TEXT_STAGES)}.")
    if stage in stages.BINARY_STAGES:
        _print_binary(kernel, variant, stage)
        return
    (text,) = stages.stage_texts([(kernel, variant)], stage, tools)
    if line:
        origins = stages.origins_of(variant, stage, text)
        file, number = location = stages.find_location(kernel, line, origins, stages.source_files(variant))
        if not (text := stages.lines_from(location, text, origins)):
            others = sorted({at for origin in origins for name, at in origin if name == file})
            where = f"{one_line(file.removeprefix('/drydock/'))}:{number}"
            warn(f"No {stage} came from {where}. The lines with some: {listed(list(map(str, others))) or 'none'}.")
    print_code(text, stage)


def show(contents: Contents, options: ShowOptions, tools: Tools, passes_of: PassesOf) -> None:
    stage = None if options.stage is None else stages.check_stage(options.stage)
    if options.out:
        _write(contents, options, stage, options.out, tools, passes_of)
        return
    ((label, kernel),) = _kernels(contents, options)
    first, *others = _variants_with_stage(label, kernel, find_variants(kernel, options.variant, options.target), stage)
    variant = kernel.variants[first]
    if others:
        which = one_line(f"variant {first} of {label} ({variant.target}, {variant.tier})")
        warn(f"Showing {which}. It has {len(kernel.variants)}; choose with --variant or --target.")
    if options.passes or options.one_pass:
        _print_passes(kernel, variant, options, stage, passes_of)
    else:
        stage = stage or stages.assembly_of(variant)
        _variants_with_stage(label, kernel, [first], stage)
        _print_stage(kernel, variant, stage, options.line, tools)
