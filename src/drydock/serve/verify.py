"""`drydock verify`: each launch of a script runs through both the JIT and the bundle, and each model beside eager."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from drydock.bundle import read_bundle
from drydock.bundle.binary import read_binary
from drydock.capture.inductor.launches import InductorLaunch, watch_inductor
from drydock.capture.main_module import Program
from drydock.compiler import live
from drydock.launch.loaded import Kernel
from drydock.schema.errors import DrydockError, Refusal
from drydock.schema.kernel import Guard, GuardFlag, GuardKind, Variant
from drydock.schema.stages import EDITED_TIER
from drydock.schema.tensors import is_tensor
from drydock.serve.compare import Outcome, compare, is_capturing
from drydock.serve.compiled.handles import bound
from drydock.serve.declarations import Meeting
from drydock.serve.findings import Findings
from drydock.serve.install import Installation, Server
from drydock.serve.processes.measuring import Results, for_good
from drydock.serve.reach import arrays_in, unseen_write
from drydock.serve.scripts import require_gpu


@dataclass
class Verification:
    counts: Counter[tuple[str, Outcome]] = field(default_factory=Counter)  # by kernel
    faults: dict[str, None] = field(default_factory=dict)
    models: Findings = field(default_factory=Findings)

    def add(self, kernel: str, outcome: Outcome, fault: str) -> None:
        self.counts[kernel, outcome] += 1
        if fault:
            self.faults[fault] = None


def _has_unused_hint(guard: Guard, value: Any) -> bool:
    if guard.kind == GuardKind.TUPLE:
        return any(map(_has_unused_hint, guard.items, value))
    if guard.kind not in (GuardKind.POINTER, GuardKind.INTEGER) or isinstance(value, bool):
        return False
    number = value.data_ptr() if is_tensor(value) else value
    return (number % 16 == 0 and guard.divisor < 16) or (number == 1 and not guard.flags & GuardFlag.DECLARED)


def _matches_jit(function: Any, variant: Variant, values: Mapping[str, Any]) -> bool:
    """Whether the JIT would compile this variant. An exact one is a fallback for a call that allows more hints."""
    if variant.tier not in ("exact", "edited") or variant.triton != live.running_release():
        return False
    return not any(
        _has_unused_hint(guard, values[param.name])
        for param, guard in zip(function.params, variant.guards, strict=True)
        if param.name in values and not (param.do_not_specialize or getattr(param, "do_not_specialize_on_alignment", 0))
    )


def _evaluated(grid: Any, values: dict[str, Any]) -> Any:
    """Run a grid function once, since it may have effects. Each launch still gets what it did to the arguments."""
    if not callable(grid):
        return grid
    axes = grid(values)
    return lambda meta: meta.update(values) or axes


def _first_ir(variant: Variant, compile_: Callable[[], Any]) -> str:
    """The JIT's own IR. Gluon has no ttir, and a variant that was stripped or edited says nothing of it."""
    stages = variant.stages if variant.stages and variant.tier != EDITED_TIER else compile_().asm
    text = stages["ttir" if "ttir" in stages else "ttgir"]
    return text.decode() if isinstance(text, bytes) else str(text)


def _is_same_code(compiled: Any, variant: Variant) -> bool:
    theirs = compiled.asm["cubin" if "cubin" in compiled.asm else "hsaco"]
    return variant.tier != EDITED_TIER and read_binary(theirs).text == read_binary(variant.binary.read()).text


class _Verifier(Server):
    serves_inductor = False  # its own binaries are what the bundle's are held against

    def __init__(self, path: Path, results: Results | None = None) -> None:
        super().__init__(path, strict=False)
        self._results = results or Results()
        self.verification = Verification()
        self._comparing = threading.RLock()  # another thread's launch would be undone when memory is restored
        self._patches.callback(watch_inductor(self._launch_for_inductor))

    def _launch_for_inductor(self, launch: InductorLaunch) -> None:
        """Inductor chooses its own hints, and its own config: the first of its configs that was built is compared."""
        refusals = []
        for each in launch.candidates:
            try:
                self.check_hooks(launch.function)
                kernel, kwargs = self.lookup.find(launch.function, launch.args, each.kwargs)
                return self._launch_both(launch.function, kernel, each.grid, launch.args, kwargs, inductor=each.run)
            except Refusal as refusal:
                refusals.append(refusal)
        self.miss(launch.function, refusals[0])
        launch.candidates[0].run()
        return None

    def _note(self, kernel: str, outcome: Outcome, fault: str = "") -> None:
        self.verification.add(kernel, outcome, fault)
        self._results.add("launched", (kernel, outcome, fault))

    def miss(self, function: Any, refusal: Refusal) -> None:
        self._note(function.__name__, Outcome.MISSED, str(refusal))

    def launch(self, function: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Kernel:
        served, kernel, kwargs = self.find(function, args, kwargs)
        self._launch_both(function, kernel, grid, args, kwargs)
        return served

    def launch_kernel(
        self, function: Any, kernel: Kernel, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> bool:
        """A compiled kernel's launch is held against the JIT's for the same arguments. Both are waited for."""
        try:
            self.check_hooks(function)
            self._launch_both(function, kernel, grid, args, {name: kwargs[name] for name in kwargs.keys() - {"stream"}})
        except Refusal as refusal:
            self.miss(function, refusal)
            return False
        return True

    def _launch_both(
        self,
        function: Any,
        kernel: Kernel,
        grid: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        inductor: Callable[[], object] | None = None,
    ) -> None:
        variant = kernel._decoded().variants[kernel._select(*args, **kwargs)[0]]
        values = bound(function, args, kwargs)
        grid = _evaluated(grid, values)

        def served() -> None:
            if missed := self._route.launch(kernel, grid, *args, **kwargs):
                raise missed[0]

        if is_capturing():
            served()
            self._note(kernel.name, Outcome.CAPTURED)
            return
        jit = partial(self.unhooked_jit_run, function, grid, args, kwargs)
        # The kernels that Inductor writes make no pointers, and need not be compiled once more to show it.
        ir = "" if inductor and kernel.name.startswith("triton_") else _first_ir(variant, partial(jit, warmup=True))
        with self._comparing:
            if fault := unseen_write(kernel._decoded(), variant, values, ir):
                served()  # and not the JIT too, which would apply an update twice
                outcome = Outcome.UNCOMPARED
            else:
                exact = bool(inductor and variant.tier == "exact") or _matches_jit(function, variant, values)
                outcome, fault = compare(arrays_in(values), inductor or jit, served, exact)
        if outcome == Outcome.UNCOMPARED:
            fault = f"its machine code is not the JIT's, and its results cannot be compared, since {fault}"
            if _is_same_code(jit(warmup=True), variant):
                outcome, fault = Outcome.SAME_CODE, ""
        self._note(kernel.name, outcome, fault and f"{kernel.name} ({variant.tier}): {fault}.")


@contextmanager
def _verifying(bundle: Path, with_eager: bool, results: Results) -> Iterator[tuple[_Verifier, Meeting]]:
    with Installation(server := _Verifier(bundle, results)):
        meeting = Meeting(server.path, read_bundle(bundle), server.standing_aside)
        with meeting.checking(with_eager):
            results.add_after_each_declaration(lambda: (meeting.findings, meeting.met))
            yield server, meeting


def join(bundle: str, with_eager: bool, results: str) -> None:
    """A subprocess of the script starts verifying."""
    for_good.enter_context(_verifying(Path(bundle), with_eager, Results(results)))


def verify(bundle: Path, script: Program, arguments: Sequence[str], with_eager: bool = True) -> Verification:
    require_gpu("verify")
    with _verifying(bundle, with_eager, results := Results()) as (server, meeting):
        keywords = {"bundle": str(bundle.absolute()), "with_eager": with_eager}
        status, launched, declared = results.run_script("verify", keywords, script, arguments)
        for launch in launched:
            server.verification.add(*launch)
        for findings, met in declared:
            meeting.findings.add(findings)
            meeting.met |= met
    models = server.verification.models = meeting.findings
    server.verification.faults |= dict.fromkeys(models.faults)
    if status:
        server.verification.faults[f"{script} ended with status {status}."] = None
    elif not (
        models.comparisons or models.faults or {one for _, one in server.verification.counts} - {Outcome.CAPTURED}
    ):
        raise DrydockError(f"{script} launched no Triton kernel outside a graph capture, so nothing was verified.")
    return server.verification
