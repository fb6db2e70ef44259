"""Holds a function against eager torch, in a sequence of calls that share the model's state.

Each call is made one launch at a time, in a workspace of NaN, and then through `drydock.load`. Outputs, state and
inputs are compared. A size with a bad index or too little memory is reported and left out. A function fails if it
cannot be checked at its example, or if the script does not declare it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import Any

import torch

from drydock.schema.errors import DrydockError
from drydock.schema.model import Role
from drydock.serve.findings import Comparison, Findings
from drydock.serve.models.declared import Declared, ModelMemory, copies
from drydock.serve.models.departure import first_departure
from drydock.serve.models.eager import Held, InvalidIndex, Lockstep, Pair
from drydock.serve.models.judging import Verdict
from drydock.serve.models.layouts import assign, bytes_of, copy_of
from drydock.serve.models.sizes import Sizes, inputs_for, sizes_text
from drydock.serve.models.stored import Launcher, PlannedCall, Run

_NOISY_RUNS = 24  # each shows a near-tie about half the time
_REPLAYS = 2  # further calls at the example's sizes, which an instance makes into a graph


class _Unchecked(Exception):
    """No valid inputs were found for this call."""


class _Session:
    """A model's state as the plans, an instance and eager torch each have it."""

    def __init__(self, memory: ModelMemory, instance: Any) -> None:
        self.memory, self.instance = memory, instance
        self.held: dict[Any, Held] = {}
        self._initial, self._initially_held = memory.state(), dict[Any, Held]()
        self._adopted: set[int] = set()

    def reset(self) -> None:
        self.memory.restore(self._initial)
        self.held = dict(self._initially_held)
        if self.instance is not None and self.memory.numbers(Role.STATE):
            self.instance.reset()

    def adopt_values(self) -> Iterator[str]:
        """Give eager the bundle's constants, which a CPU computed. Yield those that differ by more than rounding."""
        memory = self.memory
        for number in sorted({*memory.numbers(Role.CONSTANT, Role.STATE)} & memory.live.keys() - self._adopted):
            self._adopted.add(number)
            live, stored = memory.live[number], memory.model.tensors[number]
            ours = copy_of(memory.tensors[number])
            bytes_of(ours).copy_(self._initial.get(number, bytes_of(ours)))
            one, other = ours.to(live.device).double(), live.double()
            if stored.is_in_state_dict or torch.equal(one, other):
                continue
            tolerance = 16 * torch.finfo(live.dtype).eps if live.is_floating_point() else 0
            near = tolerance * float(other.nan_to_num(0, 0, 0).abs().max())
            if not torch.allclose(one, other, 0, near, equal_nan=True):
                yield stored.name
            with (lockstep := Lockstep()).running({}):
                assign(live, ours)
            self.held |= lockstep.held
            self._initially_held |= lockstep.held


class _Call:
    def __init__(self, declared: Declared, session: _Session, call: PlannedCall, inputs: Sequence[Any]) -> None:
        self.declared, self.session, self.call, self.inputs = declared, session, call, inputs
        self.before = session.memory.state()
        memory = session.memory
        self.state = [number for number in memory.numbers(Role.STATE) if number in memory.live]

    def run_ours(self, launcher: Launcher) -> Run:
        run = self.declared.new_run(self.call, self.inputs)
        for number, launch in enumerate(run.launches(launcher), 1):
            try:
                launcher.launch(launch, run)
            except DrydockError as error:
                raise DrydockError(
                    f"launch {number}, {launch.kernel.name} for {launch.stored.location}: {error}"
                ) from None
        return run

    def run_eager(self, lockstep: Lockstep) -> list[Pair]:
        """The outputs, the inputs as they are afterwards, and the state."""
        declared, inputs = self.declared, copies(self.inputs)
        with lockstep.running(self.session.held):
            outputs = lockstep.call(lambda: declared.call(declared.example.fn, inputs), declared.example.fn)
            pairs = list(map(lockstep.pair, [*outputs, *inputs, *(declared.memory.live[at] for at in self.state)]))
        for given in inputs:
            lockstep.held.pop(given.untyped_storage() if isinstance(given, torch.Tensor) else None, None)
        return pairs

    def forgotten_state(self, lockstep: Lockstep) -> Iterator[str]:
        memory = self.session.memory
        known = {memory.live[number].untyped_storage() for number in self.state}
        for name, tensor in self.declared.live.items():
            if (storage := tensor.untyped_storage()) in lockstep.held and storage not in known:
                whole, (after, _) = lockstep.held[storage]
                before = self.session.held[storage].values.eager if storage in self.session.held else whole
                known.add(storage)
                if not torch.equal(bytes_of(before), bytes_of(after)):
                    yield f"eager torch changes {name}, which is not state in the bundle"

    def excuse_ties(self, verdicts: Sequence[tuple[int, Verdict]], has_ties: bool) -> None:
        wrong = sum(verdict.wrong_count for _, verdict in verdicts)
        for seed in range(_NOISY_RUNS):
            failing = [(at, verdict) for at, verdict in verdicts if verdict.wrong_count]
            kinds = {verdict.noise_to_try(has_ties) for _, verdict in failing}
            left = sum(verdict.wrong_count for _, verdict in failing)
            if not kinds or "" in kinds or (seed >= 4 and left > max(16, wrong // 2)):
                return
            noisy = self.run_eager(Lockstep(noise=(min(kinds), seed)))
            for at, verdict in failing:
                verdict.excuse(noisy[at].reference)


class Checker:
    def __init__(self, launcher: Launcher, findings: Findings, with_eager: bool = True) -> None:
        self._launcher, self._findings, self._with_eager = launcher, findings, with_eager
        self._sessions: dict[ModelMemory, _Session] = {}

    def check(self, declared: Declared) -> None:
        function, memory, findings = declared.stored.function, declared.memory, self._findings
        if memory not in self._sessions:
            self._sessions[memory] = _Session(memory, self._launcher.instance(function, memory.weights))
        session = self._sessions[memory]
        for name in session.adopt_values() if self._with_eager else ():
            findings.faults.append(
                f"{function.name}: {name} has other values in the bundle than in the script. If they are random, make "
                "them on the CPU from a seed, or put them in the state_dict."
            )
        sizes = Sizes(declared.stored, declared.planned, self._launcher.affords)
        for bounds in sizes.missed:
            ranges = (
                f"{one.name} {low} to {high}"
                for one, (low, high) in zip(declared.planned.plan.dimensions, bounds, strict=True)
            )
            findings.notes.append(
                f"{function.name}: no small enough call was found in a region of {', '.join(ranges)}."
            )
        for call in [*sizes.calls, *[declared.planned] * _REPLAYS * (session.instance is not None)]:
            where = f"{function.name} at {sizes_text(call)}"
            try:
                faults = self._check_call(declared, session, call)
            except (_Unchecked, torch.OutOfMemoryError) as reason:
                is_example = call is declared.planned
                (findings.faults if is_example else findings.notes).append(f"{where} was not checked: {reason}")
                faults = []
                session.reset()
            except DrydockError as error:
                faults = [str(error)]
            if faults:
                findings.faults += [f"{where}: {fault.rstrip('.')}." for fault in faults]
                session.reset()
                return

    def _valid_call(self, declared: Declared, session: _Session, planned: PlannedCall) -> tuple[_Call, Run]:
        """The plan goes first, since it survives a bad index. Made-up inputs may have one, and state may fill up."""
        for continues, resets in ((True, False), (True, True), (False, True)):
            if resets:
                session.reset()
            call = _Call(declared, session, planned, inputs_for(planned, declared.inputs, continues))
            run = call.run_ours(self._launcher)
            if not (fault := session.memory.fault()):
                return call, run
        try:
            call.run_eager(Lockstep(checks_indices=True))
        except InvalidIndex as error:
            raise _Unchecked(f"its inputs have a bad index ({error}).") from None
        raise DrydockError(f"it reports a fault that eager torch does not have: {fault}")

    def _run_instance(self, call: _Call) -> list[Any]:
        if (instance := call.session.instance) is None:
            return []
        inputs = copies(call.inputs)
        outputs = call.declared.call(instance[call.declared.stored.function.name], inputs)
        torch.cuda.synchronize()
        instance.synchronize()  # which reports a fault
        return [*outputs, *inputs]

    def _check_call(self, declared: Declared, session: _Session, planned: PlannedCall) -> list[str]:
        function, memory = declared.stored.function, session.memory
        call, run = self._valid_call(declared, session, planned)
        if not self._with_eager:
            self._run_instance(call)
            self._findings.comparisons.append(Comparison(function.name, sizes_text(planned), ""))
            return []
        try:
            pairs = call.run_eager(lockstep := Lockstep())
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise DrydockError(
                f"it cannot be checked, since eager torch raises {type(error).__name__}: {error}"
            ) from None
        names = [*function.outputs, *function.inputs, *(memory.model.tensors[at].name for at in call.state)]
        ours = [*run.outputs(), *run.inputs, *(memory.tensors[at] for at in call.state)]
        stepped = [(at, Verdict(value, pairs[at])) for at, value in enumerate(ours)]
        whole = [(at, Verdict(value, pairs[at])) for at, value in enumerate(self._run_instance(call))]
        call.excuse_ties([*stepped, *whole], lockstep.has_ties)
        self._note_figures(call, names, [*stepped, *whole])
        faults = list(call.forgotten_state(lockstep))
        if wrong := [f"{names[at]} {verdict.fault()}" for at, verdict in stepped if verdict.wrong_count]:
            memory.restore(call.before)
            read_only = {len(planned.sizes) + at for at in memory.numbers(Role.WEIGHT, Role.CONSTANT, Role.FAULT)}
            again = declared.new_run(planned, call.inputs)
            storages = {
                ours[at].untyped_storage() for at, one in stepped if one.wrong_count and torch.is_tensor(ours[at])
            }
            failing = {at for at, one in enumerate(run.memories) if one.untyped_storage() in storages}
            first = first_departure(again, self._launcher, read_only, failing, call.run_eager)
            faults.append(f"{wrong[0]}. {f'So do {len(wrong) - 1} more tensors. ' * (len(wrong) > 1)}{first}")
        elif wrong := [f"{names[at]} {verdict.fault()}" for at, verdict in whole if verdict.wrong_count]:
            faults.append(f"{wrong[0]}. Its launches are right when they are made one at a time")
        session.held = lockstep.held
        return faults

    def _note_figures(self, call: _Call, names: Sequence[str], verdicts: Sequence[tuple[int, Verdict]]) -> None:
        """Of the worst output, and the worst of the state and the written inputs."""
        function = call.declared.stored.function
        outputs, inputs = len(function.outputs), len(function.inputs)
        written = {*(outputs + at for at in call.call.plan.written_inputs), *range(outputs + inputs, len(names))}
        for group in (range(outputs), written):
            if found := [(at, verdict) for at, verdict in verdicts if at in group]:
                at, worst = max(found, key=lambda pair: (pair[1].wrong_count > 0, pair[1].figures.share))
                row: Any = (
                    function.name,
                    sizes_text(call.call),
                    names[at],
                    *astuple(worst.figures),
                    not worst.wrong_count,
                )
                self._findings.comparisons.append(Comparison(*row))
