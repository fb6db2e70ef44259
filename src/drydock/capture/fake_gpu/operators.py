"""Tracks devices and uncomputed data through every operator, those of backward passes included."""

import functools
from dataclasses import dataclass
from typing import Any

import torch

from drydock.capture.checks.reads import note_uncomputed_read
from drydock.capture.checks.sizes import note_comparison
from drydock.capture.fake_gpu import execution, no_data, processes, recipes
from drydock.capture.fake_gpu.device_mode import destination
from drydock.capture.fake_gpu.patching import names_gpu
from drydock.capture.files import is_drydock, is_user_code, stack
from drydock.capture.journal import journal
from drydock.capture.storage import (
    StorageState,
    graph_captures,
    holds_uncomputed,
    lasting_state_of,
    set_device,
    state_of,
    storage_of,
    tensors_in,
)

UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_RESIZES = {"resize_", "resize_as_"}
# These set every element of their first argument without reading it.
_OVERWRITES = {"zero_", "fill_", "copy_", "normal_", "uniform_", "random_"}
_DEVICE_ASSERTS = {"_assert_async", "_linalg_check_errors"}
_FORWARDING = ("/torch/_ops.py", "/torch/utils/_device.py")
_COMPARISONS = {"equal", "allclose", "isclose", "eq", "ne", "lt", "le", "gt", "ge", "sub"}


@dataclass(frozen=True)
class _Traits:
    name: str
    written: tuple[tuple[int, str], ...]
    ignores_first_values: bool
    returns_host_value: bool
    shape_depends_on_data: bool
    is_random: bool
    changes_only_layout: bool


@functools.cache
def _traits_of(operator: Any) -> _Traits:
    schema = operator._schema
    name = schema.name.removeprefix("aten::")
    is_inplace_view = torch.Tag.inplace_view in operator.tags
    return _Traits(
        name=name,
        written=tuple(
            (index, argument.name)
            for index, argument in enumerate(schema.arguments)
            if (argument.alias_info and argument.alias_info.is_write)
            or (index == 0 and operator.namespace == "c10d")  # collectives do not say so
        ),
        ignores_first_values=name in _OVERWRITES or name.endswith("_like") or name.startswith("new_"),
        returns_host_value=torch.Tag.data_dependent_output in operator.tags,
        shape_depends_on_data=torch.Tag.dynamic_output_shape in operator.tags,
        # Attention has the tag for its dropout, which inference turns off.
        is_random=torch.Tag.nondeterministic_seeded in operator.tags and "attention" not in name,
        changes_only_layout=operator.is_view or name == "set_" or (is_inplace_view and name not in _RESIZES),
    )


def run_operator(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    traits = _traits_of(operator)
    inputs = list(tensors_in((*args, *kwargs.values())))
    states = [state_of(tensor) for tensor in inputs]
    uncomputed = any(state.uncomputed for state in states[traits.ignores_first_values :])
    left_out = any(state.left_out for state in states[traits.ignores_first_values :])
    on_gpu = destination.on_gpu
    if on_gpu is None:
        on_gpu = any(state.on_gpu for state in states) if states else destination.on_gpu_without_inputs
    if names_gpu(kwargs.get("device")):
        on_gpu, kwargs = True, kwargs | {"device": torch.device("cpu")}

    if traits.name in _COMPARISONS:
        _check_devices(inputs, states)
    if traits.name == "equal" and uncomputed:
        note_comparison(shapes_differ=args[0].shape != args[1].shape)
        if args[0].shape != args[1].shape:
            return False

    substitute = no_data.leave_out(operator, args, kwargs, inputs)
    if substitute:
        uncomputed = left_out = True

    reads_values = uncomputed and traits.returns_host_value
    if traits.shape_depends_on_data and holds_uncomputed(deciders := _shape_deciders(traits, inputs, kwargs)):
        note_uncomputed_read(decides_shape=True, left_out=any(state_of(tensor).left_out for tensor in deciders))

    written = list(tensors_in(args[at] if at < len(args) else kwargs.get(name) for at, name in traits.written))
    if traits.changes_only_layout:
        written = []
    origin = _Origin(traits, inputs, states, written, on_gpu)
    if substitute or origin.lacks_data or getattr(kwargs.get("device"), "type", None) == "meta":
        origin.note_call(operator, args, kwargs)
    size_before = _size_of(args[0]) if traits.name in _RESIZES else 0
    if uncomputed and traits.name in _DEVICE_ASSERTS:
        return _waive_failure(operator, args, kwargs)
    if substitute:
        (result,) = substitute
    else:
        result, computed = execution.execute(operator, args, kwargs, on_gpu=on_gpu, uncomputed=uncomputed)
        uncomputed |= not computed or (on_gpu and processes.takes_from_other_ranks(operator))
        if traits.name in UNINITIALISED or traits.name in _RESIZES:
            execution.zero_storage(storage_of(result), size_before)
    if reads_values:  # only now, since an error in the operands' shapes or dtypes owes nothing to their values
        note_uncomputed_read(left_out=left_out)

    created = [tensor for tensor in tensors_in([result]) if state_of(tensor) not in states]
    no_data.count_memory(created)
    for tensor in created:
        if on_gpu:
            set_device(tensor, True)
    for tensor in () if traits.name == "set_" else (*created, *written):  # its result is a storage that existed
        state = state_of(tensor)
        if uncomputed:
            state.uncomputed = True
            state.left_out |= left_out
        elif traits.name in _OVERWRITES and _fills_storage(tensor):
            state.uncomputed = state.left_out = False
        for capture in graph_captures:
            capture.append(state)
    origin.mark(result)
    return result


class _Origin:
    """Where the values that one operator gives come from. A model needs to know that of its constants."""

    def __init__(
        self, traits: _Traits, inputs: list[Any], states: list[StorageState], written: list[Any], on_gpu: bool
    ) -> None:
        self._traits, self._inputs, self._written = traits, inputs, written
        has_meta = any(tensor.is_meta for tensor in inputs)
        self._states = [lasting_state_of(tensor) for tensor in inputs] if has_meta else states
        self.lacks_data = has_meta or any(state.left_out for state in states)
        self._ignores_first = traits.ignores_first_values and all(map(_fills_storage, written))
        read = self._states[self._ignores_first :]
        self._is_drawn = (traits.is_random and on_gpu) or any(state.is_drawn for state in read)
        is_copy = traits.name in ("clone", "_to_copy")
        self._is_uninitialised = traits.name in UNINITIALISED or (is_copy and read[0].is_uninitialised)
        self._call: recipes.Call | None = None

    def note_call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if not (self._traits.is_random or self._traits.changes_only_layout):
            self._call = recipes.note(operator, args, kwargs, self._inputs, self._written, self._ignores_first)

    def mark(self, result: Any) -> None:
        if self._traits.changes_only_layout:
            return
        for tensor in self._written:
            self._mark(tensor, None)
        for position, tensor in enumerate(tensors_in([result])):
            if lasting_state_of(tensor) not in self._states:
                self._mark(tensor, position)

    def _mark(self, tensor: Any, position: int | None) -> None:
        state = lasting_state_of(tensor)
        state.is_drawn, state.is_uninitialised = self._is_drawn, self._is_uninitialised
        state.recipe = self._call and self._call.step_for(tensor, position)


def run_higher_order(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    states = [state_of(tensor) for tensor in tensors_in((*args, *kwargs.values()))]
    result = operator(*args, **kwargs)
    for tensor in tensors_in([result]):
        set_device(tensor, any(state.on_gpu for state in states))
        state_of(tensor).inherit(states)
    return result


def _check_devices(inputs: list[Any], states: list[StorageState]) -> None:
    """Only the script's own calls are held to this, since torch's Python code sees CPU tensors and makes more."""
    if len({state.on_gpu for tensor, state in zip(inputs, states, strict=True) if state.on_gpu or tensor.dim()}) < 2:
        return
    files = (frame.f_code.co_filename for frame in stack())
    callers = (file for file in files if not is_drydock(file) and not file.endswith(_FORWARDING))
    if is_user_code(next(callers, "<none>")):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
        )


def _shape_deciders(traits: _Traits, inputs: list[Any], kwargs: dict[str, Any]) -> list[Any]:
    if traits.name in ("index", "masked_select"):
        return [tensor for tensor in inputs[1:] if tensor.dtype in (torch.bool, torch.uint8)]
    return inputs if kwargs.get("output_size") is None else []


def _size_of(tensor: Any) -> int:
    storage = storage_of(tensor)
    return 0 if storage is None else int(storage.nbytes())


def _fills_storage(tensor: Any) -> bool:
    if tensor.layout is not torch.strided or tensor.is_nested or not tensor.is_contiguous():
        return False
    return bool(tensor.nbytes == (tensor.untyped_storage().nbytes() if tensor.is_meta else _size_of(tensor)))


def _waive_failure(operator: Any, args: Any, kwargs: dict[str, Any]) -> None:
    try:
        operator(*args, **kwargs)
    except RuntimeError:
        journal.waive()
