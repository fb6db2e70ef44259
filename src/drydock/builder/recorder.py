"""Turns the calls that a script makes into variants, compiling while the script goes on."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from drydock.builder.orders import Order
from drydock.builder.variants import Outline, job_stages, make_variant, shortfall, unguarded_hint
from drydock.builder.workers import Compiler
from drydock.capture import hand_to_kernel
from drydock.compiler.adapters import Adapter, Request
from drydock.compiler.calls import TIERS, Call, Unsupported, specialise
from drydock.compiler.handle import Handle
from drydock.compiler.jobs import Compiled, Failure, Fault, Parsed, Result, compiler_environment
from drydock.compiler.locations import at_definition, definition_of, located, package_relative
from drydock.compiler.snapshots import FrontEnds, Receiver
from drydock.model.constants import to_value
from drydock.model.errors import DrydockError
from drydock.model.identity import fingerprint
from drydock.model.kernel import Argument, ArgumentFlag, Config, Kernel, Variant
from drydock.model.values import OMITTED

_FATAL = (Fault.CONTRACT, Fault.DISK)  # even in a variant that the build could do without


@dataclass(eq=False)
class _Pending:
    """A variant on its way."""

    outline: Outline
    definition: tuple[str, int]
    result: "Future[tuple[Variant, Compiled] | Failure]" = field(default_factory=Future)

    def wait(self) -> tuple[Variant, Compiled]:
        result = self.result.result()
        if isinstance(result, Failure):
            raise DrydockError(result.message)
        return result


@dataclass
class _Seen:
    """A kernel that the script has launched. Each use is a variant under one config, with its best tier."""

    kernel: Kernel
    definition: tuple[str, int]
    computed: set[str] = field(default_factory=set)
    pending: dict[object, _Pending] = field(default_factory=dict)
    uses: dict[tuple[_Pending, Config | None], str] = field(default_factory=dict)
    tried: list[tuple[dict[str, _Pending], Config | None]] = field(default_factory=list)  # used if they fit
    extra: list[tuple[dict[str, _Pending], Config | None, str]] = field(default_factory=list)

    def use(self, by_tier: dict[str, _Pending], config: Config | None) -> None:
        for tier, pending in by_tier.items():
            self.uses[pending, config] = min(self.uses.get((pending, config), tier), tier, key=TIERS.index)


@contextmanager
def _failing(pending: _Pending) -> Iterator[None]:
    """Passes an exception on another thread to whoever waits for the variant, who would otherwise wait for ever."""
    try:
        yield
    except Exception as error:
        pending.result.set_exception(error)


def _arguments_of(function: Any) -> tuple[Argument, ...]:
    arguments = []
    for param, declared in zip(function.params, function.signature.parameters.values(), strict=True):
        flags = {
            ArgumentFlag.CONSTEXPR: param.is_constexpr,
            ArgumentFlag.KEYWORD_ONLY: declared.kind == declared.KEYWORD_ONLY,
            ArgumentFlag.VARIADIC: declared.kind == declared.VAR_POSITIONAL,
        }
        default = OMITTED if declared.default is declared.empty else to_value(declared.default)
        arguments.append(
            Argument(param.name, ArgumentFlag(sum(flag for flag, is_set in flags.items() if is_set)), default)
        )
    return tuple(arguments)


class Recorder:
    def __init__(
        self, order: Order, adapter: Adapter, compiler: Compiler, on_progress: Callable[[int, int], None]
    ) -> None:
        self._order = order
        self._tiers = TIERS[:1] if order.exact_only else TIERS
        self._adapter = adapter
        self._compiler = compiler
        self._front_ends = FrontEnds(adapter, order.folder, order.jobs)
        self._on_progress = on_progress
        self._seen: dict[str, _Seen] = {}
        self._recording = threading.RLock()
        self._counting = threading.Lock()
        self._started = self._finished = 0
        self.warnings: list[str] = []

    def launch(self, call: Call, is_warmup: bool) -> object:
        if not is_warmup:
            hand_to_kernel(call.values.values())
        with self._recording:
            seen = self._kernel_of(call)
            pending = self._start(seen, call, self._tiers)
            seen.use(pending, call.config)
        return self._handle(pending, hand_to_kernel)

    def compile(self, call: Call, *, keep: bool) -> object:
        """As for `triton.compile`: a kernel that does not fit the target fails the build only if it is launched."""
        with self._recording:
            seen = self._kernel_of(call)
            pending = self._start(seen, call, self._tiers if keep else TIERS[:1])
            seen.tried += [(pending, None)] if keep else []

        def on_launch(arguments: Iterable[object]) -> None:
            hand_to_kernel(arguments)
            self.launch(call, is_warmup=True)

        return self._handle(pending, on_launch)

    def _handle(self, pending: dict[str, _Pending], on_launch: Callable[[Iterable[object]], None]) -> Handle | None:
        if not pending:
            return None
        exact = pending[TIERS[0]]

        def outcome() -> tuple[Compiled, int, int]:
            variant, compiled = exact.wait()
            return compiled, variant.registers, variant.spill_bytes

        return Handle(outcome, "cubin" if self._adapter.target.backend == "cuda" else "hsaco", on_launch)

    def try_config(self, call: Call) -> None:
        with self._recording:
            seen = self._kernel_of(call)
            seen.tried.append((self._start(seen, call, self._tiers), call.config))

    def try_extra(self, call: Call, label: str, tiers: tuple[str, ...] | None = None) -> None:
        """A call that the script did not make. If it does not compile or fit, the build only warns."""
        with self._recording:
            seen = self._kernel_of(call)
            seen.extra.append((self._start(seen, call, tiers or self._tiers), call.config, label))

    def begin(self, call: Call) -> object:
        """Start on the call's exact variant, without keeping it. Calls that share one get the same object back."""
        with self._recording:
            return self._start(self._kernel_of(call), call, TIERS[:1]).get(TIERS[0])

    def failure_of(self, call: Call) -> str | None:
        """Why the call's exact variant cannot be built or run, if it cannot."""
        pending = self.begin(call)
        result = pending.result.result() if isinstance(pending, _Pending) else None
        if isinstance(result, Failure) and result.fault in _FATAL:
            raise DrydockError(result.message)
        return result.message if isinstance(result, Failure) and result.fault != Fault.UNSOUND else None

    def keep(self, call: Call) -> None:
        """For a function, which builds every exact variant that it can need: only unaligned tensors need a fallback."""
        with self._recording:
            seen = self._kernel_of(call)
            seen.use(self._start(seen, call, tuple(tier for tier in self._tiers if tier != "aligned")), call.config)

    def fits(self, call: Call) -> bool:
        with self._recording:
            seen = self._kernel_of(call)
            pending = self._start(seen, call, TIERS[:1])
        return self._config_fits(seen.kernel.name, pending)

    def _config_fits(self, name: str, pending: dict[str, _Pending]) -> bool:
        result = pending[TIERS[0]].result.result() if pending else None
        if not isinstance(result, Failure) or result.fault == Fault.UNSOUND:
            return True
        if result.fault in (Fault.ERROR, *_FATAL):
            raise DrydockError(result.message)
        if result.fault == Fault.CRASH:
            self.warnings.append(_as_warning(result, f"an autotune config of {name} is skipped"))
        return False

    def _kernel_of(self, call: Call) -> _Seen:
        function = call.function
        identity = fingerprint(function)
        if identity not in self._seen:
            path, line = definition = definition_of(function)
            origin, doc = f"{package_relative(path)}:{line}", inspect.cleandoc(function.fn.__doc__ or "")
            self._seen[identity] = _Seen(
                Kernel(function.__name__, identity, origin, _arguments_of(function), (), doc), definition
            )
        self._seen[identity].computed |= call.computed
        return self._seen[identity]

    def _start(self, seen: _Seen, call: Call, tiers: tuple[str, ...]) -> dict[str, _Pending]:
        found: dict[str, _Pending] = {}
        jobs: list[tuple[Request, Receiver]] = []
        environment = tuple(compiler_environment().items())
        for tier in tiers:
            try:
                wanted = specialise(self._adapter, call, tier)
            except Unsupported as error:
                raise DrydockError(at_definition(seen.definition, f"{seen.kernel.name}: {error}.")) from None
            if wanted is None:
                break
            new = _Pending(Outline(tier, wanted.guards, wanted.options, wanted.slots), seen.definition)
            found[tier] = seen.pending.setdefault((wanted.guards, wanted.options, wanted.slots, environment), new)
            if found[tier] is new:
                jobs.append((wanted.request, partial(self._parsed, seen.kernel.name, new)))
        if jobs:
            self._count(started=len(jobs))
            self._front_ends.start(jobs, seen.kernel.id)
        return found

    def _count(self, started: int = 0, finished: int = 0) -> None:
        with self._counting:
            self._started += started
            self._finished += finished
            self._on_progress(self._finished, self._started)

    def _parsed(self, name: str, pending: _Pending, parsed: Parsed | Failure) -> None:
        def settle(result: tuple[Variant, Compiled] | Failure) -> None:
            paths = parsed.paths if isinstance(parsed, Parsed) else {}
            self._count(finished=1)
            pending.result.set_result(
                located(result, pending.definition, paths) if isinstance(result, Failure) else result
            )

        def compiled(future: "Future[Result]") -> None:
            with _failing(pending):
                assert isinstance(parsed, Parsed)
                result = future.result()
                settle(result if isinstance(result, Failure) else self._variant(name, pending, parsed, result))

        with _failing(pending):
            if isinstance(parsed, Failure):
                settle(parsed)
            else:
                self._compiler.submit(parsed.job).add_done_callback(compiled)

    def _variant(
        self, name: str, pending: _Pending, parsed: Parsed, compiled: Compiled
    ) -> tuple[Variant, Compiled] | Failure:
        target, inputs = self._adapter.target, job_stages(parsed.job, parsed.sources)
        try:
            variant = make_variant(
                pending.outline,
                compiled,
                inputs,
                target.name,
                self._adapter.release,
                trust_release=self._order.trust_release,
            )
        except DrydockError as error:
            return Failure(Fault.CONTRACT, f"{name}: {error}.")
        if param := unguarded_hint(variant):
            return Failure(Fault.UNSOUND, f"Triton {variant.triton} moves another argument's hint onto {param}.")
        if reason := shortfall(variant, compiled, target):
            return Failure(Fault.UNFIT, f"{name} cannot run: {reason}.")
        return variant, compiled

    def _use_extra_calls(self, seen: _Seen) -> None:
        configs = {config and config.values for _, config in seen.uses}
        for by_tier, config, label in seen.extra:
            if not by_tier or (config and config.values not in configs):  # a config that turned out not to fit
                continue
            if isinstance(result := by_tier[TIERS[0]].result.result(), Failure):
                if result.fault == Fault.DISK:
                    raise DrydockError(result.message)
                self.warnings.append(_as_warning(result, f"a variant of {seen.kernel.name} for {label} is left out"))
            else:
                seen.use(by_tier, config)

    def finish(self) -> list[Kernel]:
        """Wait for the compiler. An exact variant that failed fails the build; a fallback only warns."""
        kernels, errors = [], []
        for seen in self._seen.values():
            for by_tier, config in seen.tried:
                if self._config_fits(seen.kernel.name, by_tier):
                    seen.use(by_tier, config)
            self._use_extra_calls(seen)
            variants = []
            for (pending, config), tier in seen.uses.items():
                result = pending.result.result()
                if not isinstance(result, Failure):
                    variants.append(replace(result[0], tier=tier, config=config))
                elif result.fault == Fault.UNSOUND:
                    self.warnings.append(_as_warning(result, f"the {tier} variant of {seen.kernel.name} is left out"))
                elif tier == TIERS[0] or result.fault in _FATAL:
                    errors.append(result.message)
                else:
                    loss = f"the {tier} fallback of {seen.kernel.name} is left out, so calls that need it are refused"
                    self.warnings.append(_as_warning(result, loss))
            arguments = tuple(
                replace(argument, flags=argument.flags | ArgumentFlag.COMPUTED)
                if argument.name in seen.computed
                else argument
                for argument in seen.kernel.arguments
            )
            kernels += [replace(seen.kernel, arguments=arguments, variants=tuple(variants))] if variants else []
        if errors:
            raise DrydockError("\n".join(dict.fromkeys(errors)))
        # Even those that nothing needs, or each rebuild would start on them again.
        wait([pending.result for seen in self._seen.values() for pending in seen.pending.values()])
        return kernels


def _as_warning(failure: Failure, consequence: str) -> str:
    return failure.message.replace(": error: ", f": warning: {consequence}: ", 1)
