"""Records the calls that a script makes, and decides which of their variants its kernels get."""

import contextlib
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from drydock.capture import hand_to_kernel
from drydock.compiler.adapters import Adapter
from drydock.compiler.basis import basis_of
from drydock.compiler.jit.calls import TIERS, Call, without_tensors
from drydock.compiler.jit.compiled import Parts
from drydock.compiler.jit.handle import Handle
from drydock.compiler.job import Failure, Fault, Ones, compiler_environment
from drydock.compiler.stages.locations import definition_of, package_relative
from drydock.jobs.errors import Errors
from drydock.jobs.keeping import Keeper
from drydock.jobs.limits import Tally
from drydock.jobs.ones import ConstantVariants, ones_in
from drydock.jobs.pipeline import Pending, Pipeline
from drydock.jobs.pool.results import registers_and_spills
from drydock.jobs.reporting import as_warning
from drydock.schema.constants import to_value
from drydock.schema.errors import DrydockError
from drydock.schema.identity import fingerprint
from drydock.schema.kernel import Argument, ArgumentFlag, Config, Kernel, Variant, joined_literals
from drydock.schema.values import OMITTED

_FATAL = (Fault.CONTRACT, Fault.DISK)  # these fail the build even in a variant that it could do without


@dataclass
class _KernelRecord:
    """A kernel that the script has called."""

    kernel: Kernel
    definition: tuple[str, int]
    computed: set[str] = field(default_factory=set)  # the arguments that heuristics supplied
    literals: dict[str, bool] = field(default_factory=dict)
    uses: dict[tuple[Pending, Config | None], str] = field(default_factory=dict)  # each variant's most exact tier
    # For each of those, the exact variants of the calls that it serves.
    users: dict[tuple[Pending, Config | None], set[Pending]] = field(default_factory=dict)
    tried: list[tuple[dict[str, Pending], Config | None]] = field(default_factory=list)  # used if they fit
    extra: list[tuple[dict[str, Pending], Config | None, str]] = field(default_factory=list)  # see `try_extra`

    def use(self, by_tier: dict[str, Pending], config: Config | None, users: set[Pending] | None = None) -> None:
        for tier, pending in by_tier.items():
            self.uses[pending, config] = min(self.uses.get((pending, config), tier), tier, key=TIERS.index)
            self.users.setdefault((pending, config), set()).update(users or {by_tier[TIERS[0]]})

    def as_called(self) -> Kernel:
        """The kernel with no variants, and with what its calls have shown of its arguments."""
        arguments = tuple(
            replace(one, flags=one.flags | ArgumentFlag.COMPUTED) if one.name in self.computed else one
            for one in self.kernel.arguments
        )
        return replace(self.kernel, arguments=arguments, literals=self.literals)

    def drop(self, failed: set[Pending]) -> None:
        """A fallback that compiles goes too, or serving would launch it where the JIT raises."""
        self.uses = {use: tier for use, tier in self.uses.items() if not self.users[use] <= failed}


def _arguments_of(function: Any) -> Iterator[Argument]:
    for param, declared in zip(function.params, function.signature.parameters.values(), strict=True):
        flags = {
            ArgumentFlag.CONSTEXPR: param.is_constexpr,
            ArgumentFlag.KEYWORD_ONLY: declared.kind == declared.KEYWORD_ONLY,
            ArgumentFlag.VARIADIC: declared.kind == declared.VAR_POSITIONAL,
        }
        default = OMITTED if declared.default is declared.empty else to_value(declared.default)
        yield Argument(param.name, ArgumentFlag(sum(flag for flag, is_set in flags.items() if is_set)), default)


class Recorder:
    def __init__(
        self,
        adapter: Adapter,
        pipeline: Pipeline,
        tiers: tuple[str, ...],
        on_call: Callable[[], None],
        keeper: Keeper | None = None,
    ) -> None:
        self.keeper = keeper
        self._adapter = adapter
        self._pipeline = pipeline
        self._tiers = tiers
        self._on_call = on_call
        self._records: dict[str, _KernelRecord] = {}
        self._fallbacks: dict[Pending, tuple[Call, str, object]] = {}  # the call, tier and state that each came from
        self._seen_ones: dict[Pending, set[Ones]] = {}
        self._tally = Tally()
        self._errors = Errors(adapter)
        self._handles: dict[Pending, Handle] = {}
        self.lock = threading.RLock()
        self.warnings: list[str] = []

    @contextlib.contextmanager
    def _started(self, call: Call, tiers: tuple[str, ...]) -> Iterator[tuple[_KernelRecord, dict[str, Pending]]]:
        """Start compiling the call, and hold the lock while the caller updates its kernel's record."""
        function = call.function
        with self.lock:
            self._on_call()
            identity = fingerprint(function)
            if identity not in self._records:
                path, line = definition = definition_of(function)
                origin, doc = f"{package_relative(path)}:{line}", inspect.cleandoc(function.fn.__doc__ or "")
                kernel = Kernel(function.__name__, identity, origin, tuple(_arguments_of(function)), (), doc)
                self._records[identity] = _KernelRecord(kernel, definition)
            record = self._records[identity]
            record.computed |= call.computed
            record.literals = joined_literals([record.literals, call.literals])
            by_tier = self._pipeline.start(record.kernel, record.definition, call, tiers)
            self._tally.add(record.kernel, list(by_tier.values()))
            ones = frozenset(ones_in(call.values[param.name] for param in call.function.params))
            for tier, pending in by_tier.items():
                self._seen_ones.setdefault(pending, set()).add(ones)
                if tier != TIERS[0] and pending not in self._fallbacks:
                    self._fallbacks[pending] = without_tensors(call), tier, self.state_of(call)
            yield record, by_tier

    def _log(self, record: _KernelRecord, by_tier: dict[str, Pending], config: Config | None) -> None:
        if self.keeper:
            self.keeper.add(record.as_called(), by_tier, config)

    def state_of(self, call: Call) -> object:
        """A call that was put off compiles to the same code only while this is unchanged."""
        return fingerprint(call.function), tuple(compiler_environment().items()), basis_of(call.function)

    def key_of(self, call: Call) -> object:
        with self.lock:
            return self._pipeline.key_of(call)

    def launch(self, call: Call, is_warmup: bool) -> object:
        """A kernel that is only warmed up need not fit the target."""
        with self._started(call, self._tiers) as (record, by_tier):
            record.use(by_tier, call.config)
            self._log(record, by_tier, call.config)
            if not (exact := by_tier.get(TIERS[0])):
                return None
            on_launch = partial(self._launched, exact)
            handle = self._handles.setdefault(exact, self._handle(call, exact, on_launch))
        self._errors.after_compile(exact, call)
        if not is_warmup:
            on_launch(call.values.values())
        return handle

    def _launched(self, exact: Pending, arguments: Iterable[object]) -> None:
        self._errors.before_launch(exact)
        hand_to_kernel(arguments)

    def compile(self, call: Call, *, keep: bool) -> object:
        """Do as `triton.compile` does: a kernel that does not fit the target fails the build only if it is launched."""
        with self._started(call, self._tiers if keep else TIERS[:1]) as (record, by_tier):
            if keep:
                record.tried.append((by_tier, None))
                self._log(record, by_tier, None)
        if not (exact := by_tier.get(TIERS[0])):
            return None
        if keep:
            self._errors.after_compile(exact, call, is_optional=True)
        use = cache(lambda: self.launch(call, is_warmup=True))

        def on_launch(arguments: Iterable[object]) -> None:
            use()
            self._launched(exact, arguments)

        return self._handle(call, exact, on_launch)

    def _handle(self, call: Call, exact: Pending, on_launch: Callable[[Iterable[object]], None]) -> Handle:
        def parts(must_fit: bool) -> Parts:
            product, compiled = self._errors.result_of(exact, must_fit)
            stages = product.stages if product else compiled.stages
            return Parts(compiled.metadata, stages, compiled.binary, *registers_and_spills(compiled))

        return Handle(self._adapter, call.function, exact.source, parts, on_launch)

    def try_config(self, call: Call) -> None:
        with self._started(call, self._tiers) as (record, by_tier):
            record.tried.append((by_tier, call.config))
            self._log(record, by_tier, call.config)

    def try_extra(self, call: Call, label: str, tiers: tuple[str, ...] | None = None) -> None:
        """Add a call that the script did not make. If it does not compile or fit, the build only warns."""
        with self._started(call, tiers or self._tiers) as (record, by_tier):
            record.extra.append((by_tier, call.config, label))

    def begin(self, call: Call) -> Pending | None:
        """Start on the call's exact variant, without keeping it. Calls that share one get the same object back."""
        with self._started(call, TIERS[:1]) as (_, by_tier):
            return by_tier.get(TIERS[0])

    def failure_of(self, call: Call) -> str | None:
        """Why the call's exact variant cannot be built or run, if it cannot."""
        result = pending.result.result() if (pending := self.begin(call)) else None
        if isinstance(result, Failure) and result.fault in _FATAL:
            raise DrydockError(result.message)
        return result.message if isinstance(result, Failure) and result.fault != Fault.UNSOUND else None

    def variant_of(self, call: Call) -> Variant | None:
        """The call's exact variant, if that can be built and run."""
        result = pending.result.result() if (pending := self.begin(call)) else None
        return None if result is None or isinstance(result, Failure) else result[0]

    def keep(self, call: Call, may_be_unaligned: bool) -> None:
        """Keep a function's call. A function builds each exact variant that it can need, so it has no aligned tier."""
        tiers = tuple(tier for tier in self._tiers if tier != "aligned") if may_be_unaligned else TIERS[:1]
        with self._started(call, tiers) as (record, by_tier):
            record.use(by_tier, call.config)
            self._errors.insist_on(by_tier.values())

    def fits(self, call: Call) -> bool:
        exact = self.begin(call)
        if exact and isinstance(result := exact.result.result(), Failure) and result.fault == Fault.ERROR:
            self._errors.after_compile(exact, call)  # the autotuner lets this one through
        return self._config_fits(exact)

    def _config_fits(self, exact: Pending | None) -> bool:
        if not exact or not isinstance(result := exact.result.result(), Failure) or result.fault == Fault.UNSOUND:
            return True
        if result.fault in (Fault.ERROR, *_FATAL) and not self._errors.is_excused(exact):
            raise DrydockError(result.message)
        if result.fault == Fault.CRASH:
            self._warn(result, f"an autotune config of {exact.name} is skipped")
        return False

    def _warn(self, failure: Failure, consequence: str) -> None:
        self.warnings.append(as_warning(failure.message, consequence))

    def _use_extra_calls(self, record: _KernelRecord) -> None:
        configs = {config and config.values for _, config in record.uses}
        for by_tier, config, label in record.extra:
            if not by_tier or (config and config.values not in configs):  # a config that turned out not to fit
                continue
            if isinstance(result := by_tier[TIERS[0]].result.result(), Failure):
                if result.fault == Fault.DISK:
                    raise DrydockError(result.message)
                self._warn(result, f"a variant of {record.kernel.name} for {label} is left out")
            else:
                record.use(by_tier, config)

    def _start_with_ones(self, fallback: Pending, ones: Ones) -> Pending | None:
        call, tier, state = self._fallbacks[fallback]
        if self.state_of(call) != state:
            self.warnings.append(
                f"warning: {fallback.name} may refuse an integer of 1: the script changed what the kernel reads before "
                "the variant for that could be built. Make such a call in the script."
            )
            return None
        with self._started(replace(call, ones=call.ones | ones), (tier,)) as (_, by_tier):
            return by_tier.get(tier)

    def _use_constant_variants(self) -> None:
        """Only the front end shows which are needed. One that does not compile does not under the JIT either."""
        used = dict.fromkeys(pending for record in self._records.values() for pending, _ in record.uses)
        families = {
            pending: ConstantVariants(pending, partial(self._start_with_ones, pending), self._seen_ones[pending])
            for pending in used
            if pending in self._fallbacks
        }
        growing = list(families.values())
        while growing:
            growing = [family for family in growing if family.grow()]
        for record in self._records.values():
            for fallback, config in list(record.uses):
                for pending in filter(None, families[fallback].started.values()) if fallback in families else ():
                    if not isinstance(result := pending.result.result(), Failure) or result.fault != Fault.ERROR:
                        record.use({self._fallbacks[fallback][1]: pending}, config, record.users[fallback, config])

    def finish(self) -> list[Kernel]:
        """Wait for the compiler. An exact variant that failed fails the build; a fallback only warns."""
        kernels, errors, excused = [], [], self._errors.settle(self.warnings)
        for record in self._records.values():
            record.drop(excused)
            for by_tier, config in record.tried:
                if self._config_fits(by_tier.get(TIERS[0])):
                    record.use(by_tier, config)
            self._use_extra_calls(record)
        self._use_constant_variants()
        for record in self._records.values():
            kernel, variants = record.as_called(), []
            for (pending, config), tier in record.uses.items():
                result = pending.result.result()
                if not isinstance(result, Failure):
                    variants.append(replace(result[0], tier=tier, config=config))
                elif result.fault == Fault.UNSOUND:
                    self._warn(result, f"the {tier} variant of {kernel.name} is left out")
                elif tier == TIERS[0] or result.fault in _FATAL:
                    errors.append(result.message)
                else:
                    loss = f"the {tier} fallback of {kernel.name} is left out, so calls that need it are refused"
                    self._warn(result, loss)
            kernels += [replace(kernel, variants=tuple(variants))] if variants else []
        if errors:
            raise DrydockError("\n".join(dict.fromkeys(errors)))
        # Jobs that no variant needs are awaited too, so that they reach the cache and the next build skips them.
        wait([pending.result for pending in self._pipeline.pending.values()])
        return kernels
