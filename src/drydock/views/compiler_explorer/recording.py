"""Records a script's calls as listings. Each is compiled as the JIT would compile it, and gets no contract."""

import os
from functools import partial
from pathlib import Path

from drydock.builder.pass_dumps import read_passes
from drydock.compiler.adapters import Adapter, Request
from drydock.compiler.jit.calls import TIERS, Call, exact_request
from drydock.compiler.job import Compiled, Failure, Fault, Parsed
from drydock.compiler.stages.locations import at_definition, definition_of
from drydock.jobs.front_ends import FrontEnds
from drydock.jobs.pipeline import Pipeline, Task
from drydock.jobs.pool.workers import Workers
from drydock.jobs.recorder import Recorder
from drydock.jobs.reporting import as_warning
from drydock.jobs.toolchain.linker import UnlinkedJob
from drydock.schema.constants import to_value
from drydock.schema.errors import DrydockError
from drydock.views.compiler_explorer.listing import Listing


def _specialisation(request: Request) -> dict[str, str]:
    shown = {}
    for index, name in enumerate(request.function.arg_names):
        if (index,) in request.constants:
            value = request.constants[index,]
            shown[name] = str(getattr(value, "__name__", None) or getattr(value, "value", value))
        else:
            hints = request.hints.get((index,), {})
            divisor = f":{hints['tt.divisibility']}" if "tt.divisibility" in hints else ""
            shown[name] = f"{request.types.get((index,))}{divisor}"
    return {**shown, **{name: str(value) for name, value in request.options.items() if name not in shown}}


class ListingRecorder(Recorder):
    """Unlike a build, it lists a kernel that does not fit the target, and goes on after one that does not compile."""

    def __init__(self, adapter: Adapter, workers: Workers, folder: Path, jobs: int, with_passes: bool) -> None:
        front_ends = FrontEnds(adapter, folder, jobs, portable=False, dump_passes=with_passes)
        pipeline = Pipeline(self._task_for, front_ends, lambda job: workers.submit(UnlinkedJob.of(job)))
        self._process = os.getpid()
        super().__init__(adapter, pipeline, TIERS[:1], self._refuse_forks)

    def _refuse_forks(self) -> None:
        if os.getpid() != self._process:
            raise DrydockError("a kernel was launched in a forked process, where it cannot be listed.")

    def _task_for(self, call: Call, _tier: str) -> Task | None:
        if not (request := exact_request(self._adapter, call)):
            return None
        if fault := self._adapter.hook_fault():
            self._warn_at(definition_of(call.function), f"the code shown may differ from Triton's: {fault}")
        constants = tuple((path, to_value(value)) for path, value in request.constants.items())
        key = (constants, repr((request.types, request.hints, request.options)))
        return Task(key, request, partial(self._listing, call.function.__name__, _specialisation(request)))

    def _listing(self, name: str, specialisation: dict[str, str], parsed: Parsed, compiled: Compiled) -> Listing:
        release = self._adapter.release
        # Triton counts the front end's output as a stage from 3.4.
        stages = {"source": parsed.job.text, **compiled.stages} if release.number >= (3, 4) else compiled.stages
        metadata = {**compiled.metadata, "triton_version": release.version}
        return Listing(name, specialisation, stages, metadata, compiled.binary, read_passes(compiled))

    def fits(self, call: Call) -> bool:
        result = pending.result.result() if (pending := self.begin(call)) else None
        return not result or not (isinstance(result, Failure) or self._shortfall(result[1]))

    def _shortfall(self, compiled: Compiled) -> str | None:
        target = self._adapter.target
        if "shared" not in target.assumed and (needed := compiled.metadata["shared"]) > target.shared_per_block:
            return f"needs {needed} bytes of shared memory, and {target.name} has {target.shared_per_block}"
        return None

    def _warn_at(self, definition: tuple[str, int], message: str) -> None:
        self.warnings.append(as_warning(at_definition(definition, f"{message}.")))

    def listings_and_errors(self) -> tuple[list[Listing], list[str]]:
        launched = {pending for record in self._records.values() for pending, _ in record.uses}
        listings, errors = [], []
        for pending in self._pipeline.pending.values():
            if not isinstance(result := pending.result.result(), Failure):
                listings.append(result[0])
                if reason := self._shortfall(result[1]):
                    self._warn_at(pending.definition, f"a variant of {pending.name} cannot run: it {reason}")
            elif pending in launched or result.fault == Fault.ERROR:
                errors.append(result.message)
            else:
                self._warn(result, f"an autotune config of {pending.name} is skipped")
        return listings, errors
