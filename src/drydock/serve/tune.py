"""`drydock tune`: times the configs of a bundle's kernels and of its models' steps, and stores the winners.

The script runs from the bundle and nothing is compiled, so a miss is an error. Triton's autotuner does the timing, with
its own `reset_to_zero`, `restore_value`, hooks and `do_bench`. The bundle is replaced in one step.
"""

import contextlib
import hashlib
import itertools
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from drydock.bundle import read_bundle
from drydock.bundle.sources import with_used_source
from drydock.bundle.writer import encode_bundle, replace_file
from drydock.capture.main_module import Program
from drydock.compiler import live
from drydock.compiler.wrappers import tuning_key
from drydock.schema.errors import DrydockError
from drydock.schema.function import Step
from drydock.schema.kernel import Config, Contents, GuardKind, Kernel, Variant, Win
from drydock.serve.declarations import Meeting
from drydock.serve.findings import Findings, Measured, Timing
from drydock.serve.install import Installation, Selection, Server
from drydock.serve.processes.measuring import Results, for_good
from drydock.serve.scripts import require_gpu


class _Tuner(Server):
    def __init__(self, path: Path, results: Results) -> None:
        super().__init__(path, strict=True)
        self.results = results
        self.timings: list[Timing] = []
        self._times: list[float] | None = None
        tuners = live.launch_classes()[1]
        stock_bench = tuners._bench

        def bench(tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> list[float]:
            self._times = self._times or []
            if not self.select(tuner, config, args, kwargs):
                return [float("inf")] * 3
            with results.alone_on_gpu():
                measured = stock_bench(tuner, *args, config=config, **kwargs)
            quantiles = [measured] * 3 if isinstance(measured, float) else list(measured)
            self._times.append(quantiles[0])
            return quantiles

        live.patch(self._patches, tuners, "_bench", bench)

    def run_tuned(self, tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        # Triton's autotune cache would skip the timing, and would record unbuilt configs as infinitely slow.
        tuner.cache_results = False
        self._times = None
        result = self.stock_tuned_run(tuner, *args, **kwargs)
        times, self._times = self._times, None
        if times and (found := self._select_winner(tuner, args, kwargs)):
            kernel = found.kernel._decoded()
            key = tuning_key(tuner, dict(zip(tuner.arg_names, args, strict=False), **kwargs))
            winner = kernel.variants[found.variant]
            self.timings.append(Timing(kernel, winner, Win(found.device, key), tuple(sorted(times))))
            self.results.add("launched", self.timings[-1].without_code())
        return result

    def _select_winner(self, tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Selection | None:
        """The winner has run by now, so its pre_hook, which may clear an output, must not run again."""
        winner = tuner.best_config
        with live.patched(winner, "pre_hook", None):
            return self.select(tuner, winner, args, kwargs)


def _tuning_group(variant: Variant) -> tuple[object, ...]:
    """One timing applies to all variants of a group. Triton tunes each combination of dtypes separately."""
    tensors = (GuardKind.POINTER, GuardKind.DESCRIPTOR)
    return (variant.target, *(guard.dtype if guard.kind in tensors else "" for guard in variant.guards))


def _with_timing(timing: Timing, variant: Variant) -> Variant:
    config, winner = variant.config, timing.winner
    if not config or not winner.config or _tuning_group(variant) != _tuning_group(winner):
        return variant
    wins, keys = [win for win in config.wins if win != timing.win], config.keys
    if (config.values, variant.options) == (winner.config.values, winner.options):
        wins.append(timing.win)
        keys = keys if keys is None or timing.is_of_step else tuple(dict.fromkeys((*keys, timing.win.key)))
    return replace(variant, config=replace(config, wins=tuple(wins), keys=keys, untuned=False))


def _accepted_calls(variant: Variant) -> tuple[object, ...]:
    """A key that is equal for variants that accept the same calls and differ only in their config."""
    assert variant.config
    pairs = zip(variant.guards, variant.config.values, strict=True)
    chosen = [option for option in variant.options if option.chosen]
    return (variant.target, *(None if tuned.kind else guard for guard, tuned in pairs), *chosen)


def _without_losers(variants: Sequence[Variant], is_planned: bool) -> Iterator[Variant]:
    """A losing config stays if it accepts a call that no winner does, or survived pruning at a key where none did.

    A plan may prune at sizes that no key records, so a kernel that a function launches keeps all its prunable configs.
    """
    winners: dict[tuple[object, ...], list[Config]] = {}
    for variant in variants:
        if variant.config and variant.config.wins:
            winners.setdefault(_accepted_calls(variant), []).append(variant.config)
    for variant in variants:
        config = variant.config
        rivals = winners.get(_accepted_calls(variant), []) if config and not config.wins else []
        allowed = {key for rival in rivals for key in rival.keys or ()}
        is_pruned_by_plan = is_planned and config and config.keys is not None
        if is_pruned_by_plan or not (config and rivals and allowed.issuperset(config.keys or ())):
            yield variant


def _offers_other_configs(kernel: Kernel, steps: Sequence[Step]) -> bool:
    """Whether its steps differ in their configs. One that lost in one step may then be all that another has."""
    configs = [variant.config for variant in kernel.variants if variant.config]
    tuned = {index for config in configs for index, value in enumerate(config.values) if value.kind}
    menus = {
        frozenset((launch.options, *(launch.operands[index].value for index in sorted(tuned))) for *_, launch in step)
        for step in steps
        if step[0][-1].kernel == kernel.qualified_name
    }
    return len(menus) > 1


def _with_winners(contents: Contents, timings: Sequence[Timing], drop_losers: bool) -> Contents:
    kernels = []
    planned = {launch.kernel for function in contents.functions for plan in function.plans for launch in plan.launches}
    regions = (region for function in contents.functions for plan in function.plans for region in plan.regions)
    steps = [step for region in regions for step in region.steps]
    for kernel in contents.kernels:
        variants = list(kernel.variants)
        for timing in timings:
            if timing.kernel.id == kernel.id:
                variants = [_with_timing(timing, variant) for variant in variants]
        drops = drop_losers and not _offers_other_configs(kernel, steps)
        kept = _without_losers(variants, kernel.qualified_name in planned) if drops else variants
        kernels.append(replace(kernel, variants=tuple(kept)))
    return replace(contents, kernels=tuple(kernels))


def _digest_of(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else None
    return None


def _write_unless_changed(output: Path, digest: bytes | None, parts: Sequence[bytes | bytearray]) -> None:
    """If another command wrote `output` meanwhile, the tuned bundle takes a free name, so that no work is lost."""
    names = (output.with_name(f"{output.stem}.tuned-{number}.dock") for number in itertools.count(1))
    destination = Path(os.path.realpath(output))
    draft = destination.with_name(f".drydock-tuned-{secrets.token_hex(6)}.tmp")
    try:
        # The slow write comes before the check, which leaves another command next to no time.
        replace_file(draft, parts)
        if (present := _digest_of(output)) in (digest, None):
            if present:
                shutil.copymode(destination, draft)
            draft.replace(destination)
            return
        shutil.move(draft, kept := next(name for name in names if not os.path.lexists(name)))
    finally:
        draft.unlink(missing_ok=True)
    raise DrydockError(
        f"{output} changed while it was tuned, so it is kept. Tune it again. This run's result is {kept}."
    )


@contextlib.contextmanager
def _tuning(bundle: Path, contents: Contents, results: Results) -> Iterator[tuple[_Tuner, Findings, Measured]]:
    server = _Tuner(bundle, results)
    meeting = Meeting(server.path, contents, server.standing_aside)
    with Installation(server), meeting.timing() as measured:
        results.add_after_each_declaration(
            lambda: (meeting.findings, replace(measured, timings=[one.without_code() for one in measured.timings]))
        )
        yield server, meeting.findings, measured


def join(bundle: str, results: str) -> None:
    """A subprocess of the script starts tuning."""
    for_good.enter_context(_tuning(Path(bundle), read_bundle(Path(bundle)), Results(results)))


def tune(bundle: Path, script: Program, arguments: Sequence[str], output: Path, drop_losers: bool) -> Measured:
    output = output.absolute()  # the script may change folder
    digest = _digest_of(output)
    contents = with_used_source(read_bundle(bundle))
    require_gpu("tune")
    with _tuning(bundle, contents, results := Results()) as (server, findings, measured):
        status, launched, declared = results.run_script("tune", {"bundle": str(bundle.absolute())}, script, arguments)
    measured.timings[:0] = (*server.timings, *launched)
    for their_findings, theirs in declared:
        findings.add(their_findings)
        measured.add(theirs)
    if findings.faults:
        raise DrydockError("\n".join([f"{bundle} is unchanged, since a model cannot be run:", *findings.faults]))
    if status:
        raise DrydockError(f"{script} ended with status {status}, so {bundle} is unchanged.")
    if not measured.timings and not measured.profiles:
        problem = f"{script} launched no kernel that has several autotune configs, so there is nothing to tune."
        raise DrydockError("\n".join([problem, *measured.notes]))
    contents = replace(contents, functions=tuple(map(measured.added_to, contents.functions)))
    _write_unless_changed(output, digest, encode_bundle(_with_winners(contents, measured.timings, drop_losers)))
    return measured
