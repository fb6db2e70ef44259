"""Raises Triton's errors in the script wherever it may catch them, and keeps them for serving to raise again."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from drydock.capture.catching import may_catch
from drydock.compiler.adapters import Adapter
from drydock.compiler.hooks import async_mode
from drydock.compiler.jit.calls import Call
from drydock.compiler.jit.keys import key_of, question_of
from drydock.compiler.job import Compiled, Failure
from drydock.compiler.outcomes import recorded
from drydock.compiler.outcomes.errors import is_raised_on_loading, rebuilt, triton_errors
from drydock.jobs.pipeline import Pending
from drydock.jobs.pool.results import registers_and_spills
from drydock.jobs.reporting import as_warning
from drydock.schema.errors import DrydockError


def _failure_of(exact: Pending) -> Failure | None:
    return result if isinstance(result := exact.result.result(), Failure) else None


def _is_unfit(failure: Failure) -> bool:
    return bool(failure.raised and is_raised_on_loading(failure.raised))


def _may_catch(*kinds: type[Exception]) -> bool:
    return bool(async_mode()) or may_catch(kinds)


class Errors:
    """Each method takes a call's exact variant. An error that the script cannot catch waits for the build's end."""

    def __init__(self, adapter: Adapter) -> None:
        self._architecture = adapter.target.arch
        self._keys: dict[Pending, set[object]] = defaultdict(set)
        self._caught: set[Pending] = set()
        self._optional: set[Pending] = set()  # compiled by `triton.compile`, so not expected in the bundle
        self._needed: set[Pending] = set()

    def _raise_if_caught(self, exact: Pending, on_loading: bool) -> None:
        if not exact.result.done():
            kinds = (kind for name, kind in triton_errors().items() if on_loading or name != "OutOfResources")
            if not _may_catch(*kinds):
                return
        if (failure := _failure_of(exact)) and failure.raised and (on_loading or not _is_unfit(failure)):
            error = rebuilt(failure.raised)
            if _may_catch(type(error)):
                self._caught.add(exact)
                raise error

    def after_compile(self, exact: Pending, call: Call, *, is_optional: bool = False) -> None:
        self._keys[exact].add(key_of(call))
        if is_optional:
            self._optional.add(exact)
        self._raise_if_caught(exact, on_loading=False)

    def before_launch(self, exact: Pending) -> None:
        self._raise_if_caught(exact, on_loading=True)
        self._needed.add(exact)

    def insist_on(self, variants: Iterable[Pending]) -> None:
        self._needed.update(variants)

    def result_of(self, exact: Pending, must_fit: bool) -> tuple[Any, Compiled]:
        """Wait for the product and what the compiler gave. A kernel that does not fit has no product."""
        if not isinstance(result := exact.result.result(), Failure):
            return result
        if result.compiled and _is_unfit(result) and not must_fit:
            return None, result.compiled
        self._raise_if_caught(exact, on_loading=True)
        raise DrydockError(result.message)

    def is_excused(self, exact: Pending) -> bool:
        """Whether the script has caught its error, or never launched a kernel that only fails to fit."""
        failure = _failure_of(exact)
        return bool(failure and exact not in self._needed and (exact in self._caught or _is_unfit(failure)))

    def settle(self, warnings: list[str]) -> set[Pending]:
        """Wait for the compiler, and return the variants that the bundle does without."""
        excused = set()
        for exact, keys in self._keys.items():
            if not (failure := _failure_of(exact)) or not self.is_excused(exact):
                continue
            excused.add(exact)
            outcome: dict[str, Any] = {"raised": failure.raised}
            if compiled := failure.compiled:
                outcome |= {"metadata": compiled.metadata, "resources": registers_and_spills(compiled)}
            recorded.update({question_of(key, self._architecture): outcome for key in keys if key})
            if exact in self._caught:
                warnings.append(as_warning(failure.message, f"the script catches this, so {exact.name} lacks the call"))
            elif exact not in self._optional:
                warnings.append(as_warning(failure.message, f"a warmup of {exact.name} is left out"))
        return excused
