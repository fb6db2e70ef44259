"""Runs the script for one target, and hands each of its launches to the recorder."""

from collections.abc import Callable, Iterable
from concurrent.futures import wait
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from types import ModuleType

from drydock.builder.capture_process.miss_replay import MissReplay, unknown_kernels
from drydock.builder.capture_process.varying import Varying, check_all_were_found, with_default_warps
from drydock.capture import ScriptRun, after_import, hand_to_kernel, is_on_trial, run_script
from drydock.capture.inductor.launches import InductorLaunch, watch_inductor
from drydock.capture.journal import journal
from drydock.capture.multiprocessors import note_count_read
from drydock.capture.script import Trail
from drydock.compiler.adapters import Adapter, adapter_for
from drydock.compiler.import_stubs import import_legacy_triton
from drydock.compiler.jit.benchmarks import fake_benchmarks
from drydock.compiler.jit.calls import TIERS, Call
from drydock.compiler.jit.direct import call_from, intercept_compile
from drydock.compiler.jit.fakes import driver_parts
from drydock.compiler.jit.intercept import Interceptor
from drydock.compiler.jit.libraries import fake_libraries
from drydock.compiler.jit.signature import call_from_signature
from drydock.compiler.outcomes import choices, recorded
from drydock.jobs.front_ends import FrontEnds
from drydock.jobs.keeping import Keeper
from drydock.jobs.pipeline import Pipeline
from drydock.jobs.pool.relay import Relay
from drydock.jobs.processes import process_count
from drydock.jobs.recorder import Recorder
from drydock.jobs.request import Captured, CaptureRequest, Progress
from drydock.jobs.variants import variant_task
from drydock.plan.declarations import FunctionBuilder
from drydock.schema.copies import shared
from drydock.schema.errors import DrydockError, suggestion


class _NothingInstalled:
    """What `drydock.install` gives during a build, which must see every launch."""

    def __init__(self, bundle: object, *, strict: bool) -> None:
        pass

    def undo(self, *_exception: object) -> None:
        pass

    def __enter__(self) -> "_NothingInstalled":
        return self

    __exit__ = undo


class Capture:
    def __init__(self, request: CaptureRequest, builder: Relay) -> None:
        self.request = request
        self.builder = builder
        self.on_call: Callable[[], None] = lambda: None  # hears of each call that is about to be recorded
        self._options = request.options
        self._target = request.device
        self._hooks: tuple[Interceptor, Recorder] | None = None
        self._pipeline: Pipeline | None = None

    def begin(self) -> None:
        """The record starts empty. Its functions get a folder that no other process writes to."""
        self._trail = Trail()
        self._warnings: list[str] = []
        self._left_out: dict[str, None] = {}  # the names of kernels that --kernel left out
        self._varying = Varying(self._options.vary, len(self._options.targets))
        self._replay = MissReplay(self.request.misses)
        own = replace(self.request, folder=Path(mkdtemp(dir=self.request.folder)))
        self._functions = FunctionBuilder(own, lambda: self._hooks, lambda now: self.builder.send(Progress(0, 0, now)))
        self._functions.listen()

    def _new_recorder(self, adapter: Adapter) -> Recorder:
        options, relay, earlier = self._options, self.builder, self._pipeline.pending if self._pipeline else {}
        self._pipeline = Pipeline(
            partial(variant_task, adapter, options.trust_release),
            FrontEnds(adapter, self.request.folder, process_count(options.jobs)),
            relay.submit,
            lambda *counts: relay.send(Progress(*counts)),
        )
        self._pipeline.pending |= {key: pending for key, pending in earlier.items() if pending.result.done()}
        tiers, keeper = TIERS[:1] if options.exact_only else TIERS, Keeper(self.request.folder)
        return Recorder(
            adapter, self._pipeline, tiers, lambda: self.on_call(), keeper if options.keep_partial else None
        )

    def wait_for_compiler(self) -> None:
        wait([pending.result for pending in list(self._pipeline.pending.values())] if self._pipeline else [])

    def forget_calls(self) -> None:
        """A fork leaves its parent's calls to its parent, and keeps what was compiled for them."""
        journal.warnings.clear()
        journal.waived_checks.clear()
        if self._hooks:
            self._hooks = self._hooks[0], self._new_recorder(adapter_for(self._target))
        self.begin()

    def paused(self) -> AbstractContextManager[object]:
        """Meanwhile the launches of other threads wait."""
        return self._recorder.lock if self._hooks else nullcontext()

    def count_notes(self) -> int:
        return len(journal.warnings) + len(journal.waived_checks) + len(self._left_out) + len(self._warnings)

    def _intercept(self, _triton: ModuleType) -> None:
        adapter = adapter_for(self._target)
        if not self.request.gpu:
            adapter.install_fake_driver(driver_parts(self._target, self._foreign_launch, note_count_read))
        options, recorder = self._options, self._new_recorder(adapter)
        self._hooks = Interceptor(adapter, self, options.options, options.all_configs, self.request.gpu), recorder
        self._hooks[0].install()
        if not self.request.gpu:
            intercept_compile(adapter, self._compile)
            fake_benchmarks(journal.warn)
            fake_libraries(hand_to_kernel)

    def _foreign_launch(self, name: str, arguments: Iterable[object]) -> None:
        hand_to_kernel(arguments)
        self._warnings.append(
            f"warning: {name} was compiled by triton.compile in a way that a bundle cannot follow (from a file, for "
            "another target, or before Triton 3.0), so it is left out. Launch it as kernel[grid](...)."
        )

    @property
    def _recorder(self) -> Recorder:
        assert self._hooks
        return self._hooks[1]

    def _is_wanted(self, call: Call) -> bool:
        # With a signature the file is only imported, and anything that it launches meanwhile is left out.
        is_wanted = not self._options.signatures and self._options.kernel in (None, call.function.__name__)
        if not is_wanted:
            self._left_out[call.function.__name__] = None
        return is_wanted

    def launch(self, call: Call, is_warmup: bool) -> object:
        if not self._is_wanted(call):
            hand_to_kernel(call.values.values())
            return None
        handle = self._recorder.launch(call, is_warmup)
        self._add_variations(call)
        return handle

    def _add_variations(self, call: Call) -> None:
        self._replay.observe(call)
        self._varying.add(call, self._recorder)
        if usual := with_default_warps(call):
            self._recorder.try_extra(usual, "the default num_warps")

    def _add_misses(self, recorder: Recorder) -> None:
        for miss, call in self._replay.calls():
            try:
                recorder.try_extra(call, miss.location)
            except Exception as error:  # a host may have passed anything, and Triton rejects it in its own ways
                self._replay.skip(miss, str(error).rstrip("."))

    def _compile(self, call: Call) -> object:
        return self._recorder.compile(call, keep=self._is_wanted(call) and not is_on_trial())

    def _launch_for_inductor(self, launch: InductorLaunch) -> None:
        """On a real GPU: record the config that Inductor chose, and launch it."""
        chosen = launch.candidates[0]
        call = call_from(adapter_for(self._target), *launch.compile_arguments(chosen))
        if call is None:
            self._foreign_launch(launch.function.__name__, ())
        elif self._is_wanted(call):
            self._recorder.launch(call, is_warmup=True)
        chosen.run()

    def try_config(self, call: Call) -> None:
        if self._is_wanted(call):
            self._recorder.try_config(call)
            self._add_variations(call)

    def fits(self, call: Call) -> bool:
        return not self._is_wanted(call) or self._recorder.fits(call)

    def prepare(self) -> None:
        shared("install", _NothingInstalled)
        after_import("triton", self._intercept)
        import_legacy_triton(after_import)
        if self.request.gpu:
            watch_inductor(self._launch_for_inductor)
            after_import(choices.PADDING, choices.record_padding)
            after_import(choices.SELECTION, choices.record_selections)

    def run(self) -> Captured:
        """Call this once, after `prepare`, in the same process or in a fork of it."""
        request, options = self.request, self._options
        self.begin()
        run_name = options.script.stem if options.signatures else "__main__"
        target = None if request.gpu else self._target
        try:
            script = run_script(options.program, options.args, target, run_name=run_name, data=options.data)
        except (DrydockError, KeyboardInterrupt):
            if self._hooks and self._recorder.keeper:
                with suppress(DrydockError):  # the script's own failure is the one to report
                    self._recorder.keeper.keep_whole(self.recorded())
            raise
        if not self._hooks:
            return self.recorded(script)
        interceptor, recorder = self._hooks
        for signature in options.signatures:
            call = call_from_signature(
                interceptor, script.namespace, str(options.program), options.kernel or "", signature
            )
            try:
                recorder.launch(call, is_warmup=False)
                self._add_variations(call)
            except (AssertionError, ValueError) as error:  # Triton's checks of the options
                raise DrydockError(f"{options.kernel}: {error}") from None
        return self.recorded(script)

    def recorded(self, script: ScriptRun | None = None) -> Captured:
        """Wait for the compiler, and return all that this process has recorded. It may then record more."""
        script = script or self._trail.so_far()
        files = tuple(file for file in script.imported_files if not file.is_relative_to(self.request.folder))
        if not self._hooks:
            return Captured((), script.warnings, script.waived_checks, files)
        interceptor, recorder = self._hooks
        if recorder.keeper:
            self.wait_for_compiler()
            recorder.keeper.flush()
        self._varying.start_waiting(recorder)
        self._add_misses(recorder)
        kernels = recorder.finish()
        functions = self._functions.finish(kernels)
        for option, kernel in interceptor.overruled.items():
            self._warnings.append(
                f"warning: --option {option} does not apply where a launch sets it, as that of {kernel} does."
            )
        sources = (script, recorder, self._replay, self._functions)
        warnings = dict.fromkeys([*(warning for source in sources for warning in source.warnings), *self._warnings])
        seen = frozenset({*self._varying.seen, *self._replay.seen, *(("left out", name) for name in self._left_out)})
        return Captured(tuple(kernels), tuple(warnings), script.waived_checks, files, functions, dict(recorded), seen)

    def checked(self, whole: Captured) -> Captured:
        """An option may name what any one of the script's processes launched."""
        options, left_out = self._options, sorted(name for kind, name in whole.seen if kind == "left out")
        if options.kernel and not options.signatures and not whole.kernels and left_out:
            raise DrydockError(
                f"{options.program} launched no kernel named {options.kernel} on {self.request.target}."
                f"{suggestion(options.kernel, left_out)} It launched: {', '.join(left_out)}."
            )
        if whole.kernels:
            check_all_were_found(options.vary, whole.seen)
        return replace(whole, warnings=(*whole.warnings, *unknown_kernels(self.request.misses, whole.seen)))
