"""`drydock.build`."""

import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from drydock.builder.options import check_options, options_from
from drydock.builder.partial import Failures
from drydock.builder.paths import check_output, output_path
from drydock.builder.probe import check_can_build
from drydock.builder.read_only import with_read_only
from drydock.builder.supervise import Runner
from drydock.builder.targets import choose_targets, with_target_name
from drydock.bundle import write_bundle
from drydock.bundle.sources import with_used_source
from drydock.compiler.releases import RELEASES
from drydock.jobs.assemble import assemble
from drydock.jobs.cache.job_cache import JobCache
from drydock.jobs.dispatch import Dispatcher, JobCounts, Remote
from drydock.jobs.inputs.misses import read_misses
from drydock.jobs.processes import private_folder
from drydock.jobs.reporting import Reporter
from drydock.jobs.request import BuildOptions, Captured, CaptureRequest, Progress
from drydock.jobs.toolchain.fetch import cache_folder, find_toolchain
from drydock.plan.passes.joining import join_functions
from drydock.schema.errors import DrydockError, UsageError
from drydock.schema.kernel import Contents
from drydock.schema.target import assumption_warning


class _PlainReporter:
    def note(self, message: str) -> None:
        print(message, file=sys.stderr)

    def progress(self, target: str, progress: Progress) -> None:
        """A library call shows no progress."""


@dataclass(frozen=True)
class Built:
    contents: Contents
    waived_checks: tuple[str, ...]
    imported_files: tuple[Path, ...]
    counts: JobCounts
    failures: Failures

    def raise_if_partial(self, output: Path) -> None:
        """Call this once the bundle is written."""
        self.failures.raise_if_any(f"{output} holds what had been recorded, and is marked as partial.")


def _nothing_launched(options: BuildOptions, target: str) -> DrydockError:
    if options.signatures:
        return UsageError(f"{options.program} does not import Triton, so it has no kernel {options.kernel}.")
    wanted = f"no kernel named {options.kernel}" if options.kernel else "no Triton kernel"
    return DrydockError(
        f"{options.program} launched {wanted} on {target}, so there is nothing to build. Add a call such as "
        "kernel[grid](...), or pass --kernel NAME --signature TYPES."
    )


def _cache_for(options: BuildOptions, reporter: Reporter) -> JobCache | None:
    try:
        return JobCache(cache_folder()) if options.cache else None
    except DrydockError as error:
        reporter.note(f"warning: {error}")
        return None


def _cluster_for(options: BuildOptions) -> AbstractContextManager[Remote | None]:
    if options.scheduler is None:
        return nullcontext()
    from drydock.jobs.cluster.client import Cluster  # late, since it imports asyncio

    return closing(Cluster(options.scheduler, options.triton))


def build_contents(options: BuildOptions, reporter: Reporter, runner: Runner | None = None) -> Built:
    """Run the script once for each target, since it may choose its kernels by the device."""
    check_options(options)
    targets = choose_targets(options, reporter)
    misses = read_misses(options.misses)
    toolchain = find_toolchain(options.triton, tuple(targets.values()), reporter.note)
    environments = [toolchain.environment(target) for target in targets.values()]
    for target in targets.values():
        check_can_build(toolchain, target.name)
        if assumption := assumption_warning(target):
            reporter.note(assumption)
    if not toolchain.release.is_known:
        reporter.note(
            f"warning: Triton {toolchain.release.version} is newer than this Drydock, which knows up to "
            f"{RELEASES[-1]}. It is tried with that release's launch rules, and each binary is checked against them."
        )
    runner, cache, counts = runner or Runner(), _cache_for(options, reporter), JobCounts()
    runs: list[Captured] = []
    failures = Failures()
    with _cluster_for(options) as cluster:
        for (name, target), environment in zip(targets.items(), environments, strict=True):
            gpu = target.device if options.on_gpu else None
            with private_folder() as folder:
                request = CaptureRequest(options, target, Path(folder), misses, gpu)
                try:
                    with (
                        runner.workers(request, environment) as workers,
                        closing(Dispatcher(request, toolchain, environment, workers, cache, cluster, counts)) as jobs,
                    ):
                        run = runner.capture(request, environment, jobs, partial(reporter.progress, name))
                except (DrydockError, KeyboardInterrupt, SystemExit) as error:
                    run = failures.salvage(error, request, name)
            for warning in run.warnings:
                if not any(warning in earlier.warnings for earlier in runs):
                    reporter.note(warning)
            if not run.kernels and not failures.errors:
                raise _nothing_launched(options, name)
            runs.append(with_target_name(run, name))
            if failures.is_interrupted:
                break
    if not any(run.kernels for run in runs):
        failures.raise_if_any("nothing had been recorded, so there is nothing to keep.")
    if cache and cache.write_error:
        reporter.note(
            f"warning: the cache in {cache.folder} cannot be written ({cache.write_error}), so the next build will "
            "compile again. Set DRYDOCK_CACHE_DIR to another folder, or pass --no-cache."
        )
    profiles = {name: dataclasses.asdict(target) for name, target in targets.items()}
    kernels = tuple(map(with_read_only, assemble(kernel for run in runs for kernel in run.kernels)))
    functions = join_functions((function for run in runs for function in run.functions), kernels)
    outcomes = {key: outcome for run in runs for key, outcome in run.outcomes.items()}
    return Built(
        with_used_source(Contents(kernels, profiles, functions, outcomes, tuple(failures.reasons))),
        tuple(dict.fromkeys(check for run in runs for check in run.waived_checks)),
        tuple(dict.fromkeys(file for run in runs for file in run.imported_files)),
        counts,
        failures,
    )


def build(
    script: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    module: str | None = None,
    targets: str | Sequence[str] = (),
    triton: str | None = None,
    jobs: int | None = None,
    args: str | Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    exact_only: bool = False,
    configs: Literal["first", "all"] = "first",
    data: bool = True,
    vary: str | Sequence[str] = (),
    misses: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    on_gpu: bool = False,
    kernel: str | None = None,
    signatures: str | Sequence[str] = (),
    strip: bool = False,
    trust_release: bool = False,
    timeout: float | None = None,
    budget: int | None = None,
    cache: bool = True,
    scheduler: str | None = None,
    keep_partial: bool = False,
) -> Path:
    """Do what `drydock build` does, and return the bundle's path. The script runs in a child process.

    Each keyword is the flag of that name in `drydock build --help`. `targets`, `options` and `signatures` are the
    repeatable `--target`, `--option` and `--signature`. `data=False` is `--no-data`, `cache=False` is `--no-cache`, and
    `args` are the script's own arguments.
    """
    chosen = options_from(locals())
    path = output_path(output) if output else Path(f"{chosen.script.stem}.dock")
    check_output(path, chosen.script, *chosen.misses)
    built = build_contents(chosen, _PlainReporter())
    write_bundle(path, built.contents, strip=strip)
    built.raise_if_partial(path)
    return path
