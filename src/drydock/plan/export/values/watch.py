"""What a trace leaves in the script's objects, and whether a plan can follow that from call to call.

A plan does at every call what the trace did once. It can keep a tensor that is replaced by one of its shape. Any other
change is allowed only if later calls compute the same in spite of it, which is found by making those calls.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, Protocol

import torch
from torch.utils._pytree import tree_leaves

from drydock.plan.export.values import spies
from drydock.plan.export.values.objects import MISSING, PLAIN, Place, Reachable, reachable_from
from drydock.plan.export.values.snapshot import Change, Pair, Snapshot, is_traced
from drydock.plan.export.values.terms import Terms
from drydock.schema.errors import DrydockError

_MOST_CALLS = 6
_MOST_NAMED = 3


class Listener(Protocol):
    def is_reached(self, tensor: torch.Tensor) -> bool: ...

    def note_rebound(self, tensor: torch.Tensor, places: set[tuple[int, Any]]) -> None:
        """The plan writes this tensor, since the function binds a new one in these places."""

    def note_forgotten(self, places: set[tuple[int, Any]]) -> None:
        """The function binds other objects in these places, and the plan does not."""


class Watch:
    def __init__(self, reachable: Reachable, listener: Listener) -> None:
        self._reachable, self._listener = reachable, listener
        self._snapshot = Snapshot(reachable)
        self.training: list[torch.nn.Module] = []  # those that the call asked for their mode
        self._pairs: list[Pair] = []
        self._state: set[tuple[int, Any]] = set()  # the places whose changes the plan follows
        self._twins: list[torch.Tensor] = []  # of the tensors there

    def restore(self) -> None:
        self._snapshot.restore()

    def replaced(self) -> list[Pair]:
        """Each real tensor that a function reads, with the value that `call` bound in its place.

        A value may be another of these tensors, so all must be read before any is written.
        """
        return self._pairs

    def call(self, run: Callable[[], Any], inputs: Sequence[object]) -> Any:
        """Call the function within the trace. To check it, `run` may be called again, outside the graph."""
        try:
            with spies.noting_training() as self.training:
                result = run()
        except Exception:
            if self.training and self._effects_in_eval_mode(run, Terms(inputs)) is not None:
                self._refuse_training()
            raise
        others = self._find_pairs()
        if others or self.training or self._snapshot.filled_caches():
            terms = Terms(inputs)
            self.restore()
            first = self._effects(run, terms)
            self._check_later_calls(run, terms, first)
            if self.training and self._effects_in_eval_mode(run, terms) != first:
                self._refuse_training()
        return result

    def _find_pairs(self) -> list[Change]:
        """Return the changes that are more than new values for tensors that some function reads."""
        with torch._C.DisableTorchFunction():
            pending = [(change, change.pairs()) for change in self._snapshot.changes()]
            followed: list[tuple[Change, list[Pair]]] = []
            moved: set[int] = set()  # a tensor that only takes the place of state is read too

            def is_read(pairs: list[Pair] | None) -> bool:
                return bool(pairs) and any(id(old) in moved or self._listener.is_reached(old) for old, _ in pairs or ())

            while ready := [(change, pairs or []) for change, pairs in pending if is_read(pairs)]:
                pending = [(change, pairs) for change, pairs in pending if not is_read(pairs)]
                moved |= {id(new) for _, pairs in ready for _, new in pairs}
                followed += ready
        self._state = {change.place.identity for change, _ in followed}
        values: dict[int, tuple[Pair, set[tuple[int, Any]]]] = {}
        for change, pairs in followed:
            for old, new in pairs:
                (_, first), places = values.setdefault(id(old), ((old, new), set()))
                places |= _places_of(change, old) if first is new else set()
        for (old, new), places in values.values():
            twin = old.detach()
            if not _is_same_memory(twin, new.detach()):  # as `self.count += 1` leaves it
                with torch._C.DisableTorchFunction():
                    self._listener.note_rebound(old, places)
                self._twins.append(twin)
                self._pairs.append((old, new))
        return [change for change, _ in pending]

    def _effects(self, run: Callable[[], Any], terms: Terms) -> Hashable:
        """Make a call, and put back the tensors that a plan would have written."""
        with terms.recording():
            result = run()
        state = [change for change in self._snapshot.changes() if change.place.identity in self._state]
        effects = terms.describe([result, *(change.new for change in state)])[0], frozenset(terms.writes().items())
        for change in state:
            change.place.set(change.old)
        for twin in self._twins:
            terms.note_changing(twin)
        terms.next_call()
        return effects

    def _check_later_calls(self, run: Callable[[], Any], terms: Terms, first: Hashable) -> None:
        changes = self._snapshot.changes()
        caches = self._snapshot.filled_caches()
        for change in changes:
            if not _is_larger_table(change, terms):
                self._listener.note_forgotten(_places_of(change))
        if not changes and not caches:
            return
        before, counters = _summary(changes), set()
        used: list[Change] = []
        for _ in range(_MOST_CALLS):
            try:
                is_same = self._effects(run, terms) == first
            except Exception:  # the first call did not fail, so this is owed to what it left
                is_same = False
            latest = self._snapshot.changes()
            if used or not is_same:
                firsts = {change.place.identity: change.new for change in changes}
                steps = [change._replace(old=firsts.get(change.place.identity)) for change in latest]
                _refuse_changes(used or changes, steps, caches, terms)
            now = _summary(latest)
            moving = [change for change in latest if now[change.place.path] != before.get(change.place.path)]
            moving = [change for change in moving if change.place.identity not in counters]
            if not moving and now.keys() == before.keys():
                return
            for change in moving:
                if spies.is_number(change.new):
                    counters.add(change.place.identity)
                    change.place.set(spies.counter(change.new, lambda change=change: used.append(change)))  # type: ignore[misc]
            before = now
        raise DrydockError(
            f"{_listed([change.place.path for change in moving or changes])} changes at every call, and a plan would "
            "not do that. Start each call with it cleared, or keep it in a tensor of a fixed shape."
        )

    def _effects_in_eval_mode(self, run: Callable[[], Any], terms: Terms) -> Hashable | None:
        self.restore()
        for module in self.training:
            module.training = False
        try:
            return self._effects(run, terms)
        except Exception:
            return None
        finally:
            for module in self.training:
                module.training = True

    def training_modules(self) -> str:
        paths = {id(module): path.lstrip(".") for module, path in self._reachable.modules}
        return _listed([f"{paths.get(id(one)) or 'the module'} ({type(one).__name__})" for one in self.training])

    def _refuse_training(self) -> NoReturn:
        raise DrydockError(
            f"{self.training_modules()} is in training mode, which changes what it computes. "
            "Call model.eval() before declaring."
        ) from None


def _is_resized(change: Change) -> bool:
    with torch._C.DisableTorchFunction():
        return change.pairs() is None


def _is_same_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        layouts = {str((tensor.stride(), tensor.storage_offset())) for tensor in (first, second)}
        return len(layouts) == 1 and first.untyped_storage()._cdata == second.untyped_storage()._cdata


def _places_of(change: Change, tensor: torch.Tensor | None = None) -> set[tuple[int, Any]]:
    """The place itself, and those of the tensors within what it held."""
    within: list[tuple[torch.Tensor, Place]] = reachable_from(change.old).tensors
    return {change.place.identity, *(place.identity for held, place in within if tensor is None or held is tensor)}


def _is_larger_table(change: Change, terms: Terms) -> bool:
    """A table that is made again for more positions leaves the old one right for other functions."""
    if not isinstance(change.old, torch.Tensor) or not isinstance(change.new, torch.Tensor):
        return False
    with torch._C.DisableTorchFunction():
        return str(change.old.shape) != str(change.new.shape) and not terms.is_changing(change.new)


def _summary(changes: list[Change]) -> dict[str, object]:
    """What of the changes could decide a branch."""

    def outline(value: object) -> object:
        if isinstance(value, torch.Tensor):
            return str(value.shape)
        return repr(value) if isinstance(value, tuple(PLAIN)) or is_traced(value) else type(value)

    with torch._C.DisableTorchFunction():
        return {change.place.path: [outline(leaf) for leaf in tree_leaves(change.new)] for change in changes}


def _refuse_changes(changes: list[Change], later: list[Change], caches: list[Any], terms: Terms) -> NoReturn:
    """`changes` are those of the first call, and `later` those since."""

    def holds_tensors(value: object) -> bool:
        return bool(reachable_from([value]).tensors)

    if not changes:
        names = _listed([f"{function.__name__}()" for function in caches])
        raise DrydockError(
            f"the cache of {names} keeps a tensor from one call for the next. Call the model once first."
        )
    resized = [change for change in changes + later if holds_tensors(change.old) and holds_tensors(change.new)]
    made = [change for change in changes if holds_tensors(change.new) and not holds_tensors(change.old)]
    plain = [change for change in changes if not holds_tensors(change.new)]
    if suspects := [change for change in resized if _is_resized(change)]:
        problem = "is replaced by a tensor of another shape or dtype, which the next call reads"
        remedy = "Allocate it at its largest size and write it in place, as a static cache does"
    elif suspects := [change for change in made if terms.is_changing(change.new) or not plain]:
        problem = "is made during a call, and the next call reads it"
        remedy = "Make it before declaring, as by calling the model once first, and zero_() it"
    else:
        suspects = [change for change in plain if change.old is not MISSING] or changes
        problem = "is a Python value that each call changes, and the next call depends on it"
        remedy = (
            "Keep it in a tensor on the GPU, pass it as an argument, or call the model once first if that settles it"
        )
    raise DrydockError(f"{_listed([change.place.path for change in suspects])} {problem}. {remedy}.")


def _listed(names: list[str]) -> str:
    first, *rest = (name.lstrip(".") for name in dict.fromkeys(names))
    more = f" and {len(rest) - _MOST_NAMED} more" if len(rest) > _MOST_NAMED else ""
    return f"{first}, like {', '.join(rest[:_MOST_NAMED])}{more}," if rest else first
